"""What is decided. Pure: no I/O and no clock."""
