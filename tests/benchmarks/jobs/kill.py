"""Jobs on two replicas, while both and Redis get SIGKILL, twice. The provider keeps no evidence."""

import asyncio
import time
from collections import Counter

from tests.benchmarks.figures import Figure
from tests.benchmarks.jobs.stage import SYNCED, open_stage
from tests.support.fleet import policy_for
from tests.support.jobs import JOBS, prompts_of, submit

SLOTS = 32
CALL_S = 0.2
KILLS = 2
GIVE_UP_AFTER_S = 300
_SUBMITTERS = 8


async def measure(count):
    async with open_stage() as stage:
        provider, redis = stage.provider, stage.redis(*SYNCED)
        provider.hold_s = CALL_S
        policy = policy_for(provider, limits={"slots": SLOTS}, pool={"unknown_release_after": "5s"}, lease="3s")
        fleet = await stage.fleet(policy, 2, redis.url)

        began = time.monotonic()
        provider.hold()  # so that the kills come mid-run however long submitting takes
        prompts = await _submit_all(fleet, count)
        provider.release()
        for kill in range(1, KILLS + 1):
            await provider.arrived(count * kill // (KILLS + 1))
            for replica in fleet.replicas:
                replica.kill()
            redis.restart()
            fleet.replicas.clear()
            await fleet.add_replicas(2, processes=True)
        while True:
            figures = (await fleet.status())["jobs"]["tenants"]["a"]
            if not any(figures["unfinished"].values()) or time.monotonic() - began > GIVE_UP_AFTER_S:
                break
            await asyncio.sleep(0.5)

        stored, runs = await _all_jobs(fleet), Counter(prompts_of(provider))
        statuses = Counter(job["status"] for job in stored)
        unrun = [job for job in stored if job["status"] == "completed" and not runs[prompts[job["id"]]]]
        return [
            Figure("jobs accepted", len(prompts), at_least=count),
            Figure("in a final state", sum(bool(job["ended_at"]) for job in stored), at_least=count),
            Figure("endings counted", sum(figures["ended"].values()), at_most=count),
            Figure("completed", statuses["completed"], at_least=count - KILLS * 2 * SLOTS),
            Figure("lost: in flight at a kill", statuses["lost"]),
            Figure("run twice at the provider", sum(times > 1 for times in runs.values()), at_most=0),
            Figure("completed without running", len(unrun), at_most=0),
            Figure("most calls at the provider at once", provider.peak, at_most=SLOTS),
            Figure("seconds in all", time.monotonic() - began),
        ]


async def _submit_all(fleet, count):
    """Each job's prompt, by its id."""
    numbers, prompts = iter(range(count)), {}

    async def submitter():
        for number in numbers:
            prompts[await submit(fleet, str(number), replica=number % 2)] = str(number)

    await asyncio.gather(*(submitter() for _ in range(_SUBMITTERS)))
    return prompts


async def _all_jobs(fleet):
    stored, query = [], {"limit": 100}
    while True:
        page = (await fleet.get(JOBS, params=query)).json()
        stored += page["data"]
        if not page["has_more"]:
            return stored
        query["after"] = page["last_id"]
