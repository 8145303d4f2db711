"""What became of a lost call."""
