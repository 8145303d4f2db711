"""Keyed calls through three replicas while they are killed and paused, and Redis is restarted."""
