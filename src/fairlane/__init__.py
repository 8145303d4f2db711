"""Fairlane, an admission gateway for LLM providers. Every Python module is internal."""
