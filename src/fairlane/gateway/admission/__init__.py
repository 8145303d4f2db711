"""A call's way, from its identity to its settlement."""
