"""A real replica dies or stands still, with one call at the provider and one in the queue."""

import pytest

from tests.support.fleet import code_of, policy_for

KEY = {"idempotency-key": "once"}


@pytest.fixture
async def stricken(provider, start_fleet):
    """A fleet whose first replica is a process with the only slot, and that replica's two calls."""
    pool = {"evidence": ["stored_chat"], "unknown_release_after": "1h"}
    fleet = await start_fleet(policy_for(provider, limits={"slots": 1}, pool=pool, lease="1s"), processes=True)
    await fleet.add_replicas()
    provider.hold()
    running = fleet.start_chat("a", headers=KEY)
    await provider.arrived(1)
    waiting = fleet.start_chat("b")
    await fleet.expect_books("b", queued=1)
    return fleet, running, waiting


async def expect_recovery(fleet, provider):
    """The slot is held until the provider has the answer, and then the answer is handed back."""
    await fleet.expect_books("a", running=0, unknown=1)
    await fleet.expect_books("b", queued=0, tokens_reserved=0)
    provider.release()
    await fleet.expect_books("a", completed=1, unknown=0, tokens_used=14)
    assert (await fleet.chat("a", replica=1, headers=KEY)).json()["id"] == provider.calls[0].id
    assert len(provider.calls) == 1


async def test_a_killed_replicas_call_is_recovered_and_its_waiter_costs_nothing(stricken, provider):
    fleet, _, _ = stricken
    fleet.replicas[0].kill()
    assert code_of(await fleet.chat("a", replica=1, headers=KEY)) == "outcome_unknown"
    await expect_recovery(fleet, provider)


async def test_a_paused_replica_wakes_to_serve_its_callers_and_counts_nothing_twice(stricken, provider):
    fleet, running, waiting = stricken
    fleet.replicas[0].pause()
    await expect_recovery(fleet, provider)

    fleet.replicas[0].resume()
    assert [(await call).status_code for call in (running, waiting)] == [200, 200]
    await fleet.expect_books("b", completed=1)
    await fleet.expect_books("a", completed=1, tokens_used=14)
    assert (len(provider.calls), provider.peak) == (2, 1)
