"""`limits`, for a pool, a tenant or a user."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import ceil

from fairlane.policies import units
from fairlane.policies.parsing import scalars
from fairlane.policies.parsing.sections import Section
from fairlane.policies.schema import Limits, Rate, Resource

LIMITS = (*(resource.value for resource in Resource), "slots")
_MAX_PERIODS = 6  # each is a window that every grant must read


@lru_cache(maxsize=256)  # thousands of tenants tend to share a few caps
@scalars.quoting
def _rate(text: str) -> tuple[int, float]:
    amount_text, period_text = units.split_rate(text, "5000/min")
    amount, period_s = units.read_count(amount_text), units.read_period_s(period_text)
    if amount < 1:
        raise ValueError("The amount must be at least 1. For no limit, remove the line.")
    if not 1 <= period_s <= 31 * 86_400:
        raise ValueError("The period must be from 1s to 31 days.")
    return amount, period_s


def read_limits(section: Section) -> Limits:
    rates: list[Rate] = []
    for resource in Resource:
        if (node := section.find(resource)) is None:
            continue
        amounts: dict[float, int] = {}
        for item, (amount, period_s) in section.reading.each(node, _rate):
            if period_s in amounts:
                section.reading.problems.append(item.problem("Two limits have the same period. Keep the lower one."))
            amounts[period_s] = amount
        if len(amounts) > _MAX_PERIODS:
            section.complain(resource, f"Keep at most {_MAX_PERIODS} periods.")
        rates += [Rate(resource, amounts[period_s], period_s) for period_s in sorted(amounts)]
    return Limits(tuple(rates), section.get("slots", scalars.count))


def paced(limits: Limits, pacing_s: tuple[float, ...]) -> Limits:
    """Adds the even part of a requests-per-minute limit for each short period that has no limit of its own."""
    requests = {rate.period_s: rate.amount for rate in limits.rates if rate.resource is Resource.REQUESTS}
    if 60 not in requests:
        return limits
    added = [Rate(Resource.REQUESTS, ceil(requests[60] * s / 60), s) for s in sorted(pacing_s) if s not in requests]
    return Limits((*limits.rates, *added), limits.slots)


def caps_above(caps: Limits, pools: Mapping[str, Limits]) -> Iterator[tuple[str, str]]:
    """The settings whose cap is above the same limit of every pool, and so can never bind, each with a message."""
    if not pools:
        return
    if caps.slots and all(pool.slots and pool.slots < caps.slots for pool in pools.values()):
        largest = max(pools, key=lambda name: pools[name].slots or 0)
        yield "slots", _above(f"{caps.slots} slots", largest, pools[largest].slots)
    for cap in caps.rates:
        lower = {
            name: rate.amount
            for name, pool in pools.items()
            for rate in pool.rates
            if (rate.resource, rate.period_s) == (cap.resource, cap.period_s) and rate.amount < cap.amount
        }
        if len(lower) == len(pools):
            largest = max(lower, key=lower.__getitem__)
            yield cap.resource, _above(str(cap), largest, lower[largest])


def _above(cap: str, pool: str, limit: int | None) -> str:
    return f"The cap of {cap} is above the {limit} of pool {pool!r}. Lower it to {limit} or less, or remove it."
