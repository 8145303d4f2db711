"""Limits, in the one shape that pools, tenants and users share."""

from dataclasses import dataclass
from enum import StrEnum

from fairlane.policies.units import period_text


class Resource(StrEnum):
    REQUESTS = "requests"
    TOKENS = "tokens"
    INPUT_TOKENS = "input_tokens"
    OUTPUT_TOKENS = "output_tokens"


@dataclass(frozen=True, slots=True)
class Rate:
    """At most `amount` of a resource in any window of `period_s`."""

    resource: Resource
    amount: int
    period_s: float

    def __str__(self) -> str:
        return f"{self.amount} {self.resource}/{period_text(self.period_s)}"


@dataclass(frozen=True, slots=True)
class Limits:
    """False when it limits nothing. No two rates have the same resource and period."""

    rates: tuple[Rate, ...] = ()
    slots: int | None = None

    def __bool__(self) -> bool:
        return bool(self.rates) or self.slots is not None
