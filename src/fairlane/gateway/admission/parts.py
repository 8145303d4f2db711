"""What admission works with."""

from dataclasses import dataclass

from fairlane.gateway.control.control import Control
from fairlane.gateway.ledger.budgets import Budgets
from fairlane.gateway.ledger.claims import Claims
from fairlane.gateway.ledger.pool.ledgers import Ledgers
from fairlane.gateway.ledger.response_owners import ResponseOwners
from fairlane.gateway.measure.tokenizer import Tokenizer
from fairlane.gateway.provider.providers import Providers


@dataclass(frozen=True, slots=True)
class Parts:
    control: Control
    ledgers: Ledgers
    providers: Providers
    claims: Claims
    budgets: Budgets
    owners: ResponseOwners
    tokenizer: Tokenizer
