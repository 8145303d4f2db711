"""The callers' HTTP address."""
