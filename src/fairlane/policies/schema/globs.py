"""How a model's name is matched against the names and globs in a policy."""

from collections.abc import Collection
from fnmatch import fnmatchcase


def is_glob(pattern: str) -> bool:
    return any(sign in pattern for sign in "*?[")


def best_match(patterns: Collection[str], name: str) -> str | None:
    """The name itself if it is listed, or else the first glob that matches it."""
    if name in patterns:
        return name
    return next((pattern for pattern in patterns if fnmatchcase(name, pattern)), None)
