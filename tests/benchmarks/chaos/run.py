"""One chaos run. The seed fixes the calls and the faults; how they interleave is up to the machine."""

import asyncio
import random
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import aiohttp

from tests.benchmarks.chaos import faults
from tests.benchmarks.chaos.callers import TENANTS, Callers, Operation
from tests.benchmarks.chaos.report import STATES, Report, imbalances, is_answer, runs_by_name
from tests.support.fleet import Fleet, policy_for
from tests.support.provider import ScriptedProvider
from tests.support.redis import RedisServer
from tests.support.waiting import eventually

SLOTS = 24
CALL_S = 0.1


class CountingProvider(ScriptedProvider):
    """Serves a call that is over the limit, as a 429 would hide a second run, and counts it."""

    over_slot_limit = 0

    def _over_quota(self, call):
        self.over_slot_limit += self.running >= SLOTS
        return False


@dataclass
class Stage:
    redis: RedisServer
    provider: CountingProvider
    fleet: Fleet
    lease_s: float


async def run_chaos(folder, *, seed, calls, fault_count, lease_s):
    rng = random.Random(seed)
    operations = [Operation.draw(number, rng) for number in range(calls)]
    planned = faults.draw(fault_count, rng)
    async with AsyncExitStack() as stack:
        stage = await _set_up(stack, folder, lease_s)
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        callers = Callers(session, stage.fleet, at_once=2 * SLOTS, patience_s=lease_s)
        async with asyncio.TaskGroup() as group:
            for index, fault in enumerate(planned):
                first, last = calls * index // fault_count, calls * (index + 1) // fault_count
                for operation in operations[first:last]:
                    group.create_task(callers.run(operation))
                mark = first + (last - first) * rng.uniform(0.2, 0.5)
                await eventually(lambda mark=mark: callers.begun >= mark, every_s=0.005)
                await fault(stage, rng)
        return await _judge(stage, callers, Counter(fault.__name__ for fault in planned))


async def _set_up(stack, folder, lease_s):
    redis = RedisServer("--appendonly", "yes", "--appendfsync", "always")
    stack.callback(redis.close)
    redis.start()
    provider = await CountingProvider().start()
    stack.push_async_callback(provider.stop)
    provider.key, provider.hold_s = None, CALL_S
    # A call that never left its dead replica has no evidence. The bound that frees it is longer than any pause.
    pool = {"evidence": ["stored_chat"], "unknown_release_after": f"{3 * lease_s:g}s"}
    tenants = {name: {} for name in TENANTS}
    policy = policy_for(provider, tenants=tenants, limits={"slots": SLOTS}, pool=pool, lease=f"{lease_s:g}s")
    del policy["pools"]["main"]["api_key_env"]
    fleet = await stack.enter_async_context(Fleet(folder, policy, redis.url, call_log=False))
    await fleet.add_replicas(3, processes=True)
    return Stage(redis, provider, fleet, lease_s)


async def _judge(stage, callers, fault_counts):
    provider = stage.provider
    pool = await _when_quiet(stage)
    runs, books = runs_by_name(provider.calls), pool["tenants"]
    columns = ("offered", "rejected", "replayed", "admitted", *STATES)
    return Report(
        calls=len(callers.words),
        requests=callers.requests,
        faults=fault_counts,
        endings=Counter("answered" if any(map(is_answer, words)) else words[0] for words in callers.words.values()),
        reached_provider=len(provider.calls),
        run_twice=sum(len(ids) > 1 for ids in runs.values()),
        wrong_answers=sum(
            is_answer(word) and word not in runs.get(name, ())
            for name, words in callers.words.items()
            for word in words
        ),
        slots=SLOTS,
        peak=provider.peak,
        over_slot_limit=provider.over_slot_limit,
        slots_stranded=pool["slots"]["active"] + pool["slots"]["unknown"],
        books=Counter({column: sum(it[column] for it in books.values()) for column in columns}),
        imbalances=imbalances(books, len(provider.calls)),
    )


async def _when_quiet(stage):
    """The pool's status once nothing is under way, or as it stands if that never happens."""
    pool = {}

    async def quiet():
        pool.update((await stage.fleet.status())["pools"]["main"])
        books = pool["tenants"]
        busy = pool["slots"]["active"] + pool["slots"]["unknown"] + sum(it["queued"] for it in books.values())
        return not busy and not imbalances(books, len(stage.provider.calls))

    with suppress(AssertionError):
        await eventually(quiet, every_s=0.2)
    return pool
