"""Who is calling."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Identity:
    tenant: str
    key_id: str  # public: safe to log and to store
