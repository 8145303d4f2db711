"""Endings that a tenant's webhook has yet to hear of."""

from typing import Literal

from fairlane.gateway.ledger.jobs.records import Event
from fairlane.gateway.ledger.jobs.shelf import Shelf, decode, in_ms


async def take(shelf: Shelf, limit: int, hold_s: float) -> list[Event]:
    _, taken = await shelf.run("take_events", {"limit": limit, "hold_ms": in_ms(hold_s)})
    return [decode(stored, Event) for stored in taken]


async def settle(
    shelf: Shelf, event: Event, outcome: Literal["delivered", "abandoned", "retrying"], delay_s: float = 0.0
) -> None:
    given = {"id": event.id, "tries": event.tries, "outcome": outcome, "delay_ms": in_ms(delay_s)}
    await shelf.run("settle_event", given)
