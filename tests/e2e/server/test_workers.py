"""`fairlane serve --workers 2`, as real processes."""

import signal
from contextlib import asynccontextmanager

import httpx
import psutil
import pytest

from tests.support.figures import samples_of, value_of
from tests.support.fleet import code_of, policy_for
from tests.support.replicas import have_ended
from tests.support.waiting import eventually


@pytest.fixture
async def fleet(start_fleet, provider):
    """Each request gets a new connection, because an old one stays with its worker."""
    fleet = await start_fleet(policy_for(provider, limits={"slots": 2}), processes=True, workers=2)
    await fleet.http.aclose()
    limits = httpx.Limits(max_keepalive_connections=0)
    fleet.http = httpx.AsyncClient(timeout=fleet.http.timeout, limits=limits, verify=False, trust_env=False)
    return fleet


@asynccontextmanager
async def stopped(worker):
    """The system picks which worker accepts a connection. With one stopped, it is the other."""
    worker.suspend()
    try:
        await eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        worker.resume()


async def test_keys_limits_and_metrics_are_the_same_whichever_worker_answers(fleet, provider):
    first, second = workers = fleet.replicas[0].workers()
    provider.hold()
    async with stopped(second):
        key = (await fleet.admin("POST", "/admin/keys", json={"tenant": "a"})).json()
        calls = [fleet.start_chat()]
        await provider.arrived(1)
    new_key = {"authorization": f"Bearer {key['secret']}"}
    async with stopped(first):
        calls.append(fleet.start_chat(headers=new_key))
        await provider.arrived(2)
        assert code_of(await fleet.chat(headers={"x-fairlane-max-wait": "0"})) == "wait_too_long"
        await fleet.admin("POST", f"/admin/keys/{key['id']}/revoke")
    provider.release()
    assert [(await call).status_code for call in calls] == [200, 200]
    await fleet.expect_books("a", completed=2, rejected=1)

    async def knows_all():
        samples = samples_of((await fleet.admin("GET", "/metrics")).text)
        labels = {"tenant": "a", "class": "interactive"}
        assert [value_of(samples, f"calls_{name}_total", **labels) for name in ("offered", "completed")] == [3, 2]
        return (await fleet.get("/v1/models", headers=new_key)).status_code == 401

    for worker in workers:
        async with stopped(worker):
            await eventually(knows_all)


async def test_sighup_reaches_every_worker_and_a_bad_file_changes_nothing(fleet):
    (replica,) = fleet.replicas
    fleet.write_policy("not a policy")
    await eventually(lambda: replica.output.count("did not load") == 2)  # each saw the change, and says so once

    replica.signal(signal.SIGHUP)
    await eventually(lambda: replica.output.count("did not load") == 4)
    assert (await fleet.chat()).status_code == 200


async def test_a_dead_worker_is_replaced_and_workers_die_with_their_parent(fleet):
    (replica,) = fleet.replicas
    dead, survivor = replica.workers()
    dead.kill()
    await eventually(lambda: have_ended([dead]) and len(replica.workers()) == 2)
    async with stopped(survivor):
        assert (await fleet.chat()).status_code == 200

    workers = replica.workers()
    replica.signal(signal.SIGKILL)
    await eventually(lambda: have_ended(workers))
