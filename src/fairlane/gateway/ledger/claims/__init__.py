"""Idempotency claims: one operation per name and tenant, and its answer for those who ask again."""

from fairlane.gateway.ledger.claims.claims import Claims, rescue_name
from fairlane.gateway.ledger.claims.types import Claim, StoredAnswer

__all__ = ["Claim", "Claims", "StoredAnswer", "rescue_name"]
