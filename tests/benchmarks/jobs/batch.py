"""One large batch on one replica, beside an interactive tenant with a class reserve."""

import asyncio
import json
import random
import time

import psutil

from tests.benchmarks.figures import Figure
from tests.benchmarks.jobs.stage import SYNCED, open_stage
from tests.support.fleet import auth, chat_body, policy_for
from tests.support.jobs import CHAT, batch_line, prompts_of

SLOTS = 100
RESERVE = "5%"
CALL_S = 0.3
INTERACTIVE_PER_S = 8
GIVE_UP_AFTER_S = 900
_FILLER = " The quick brown fox jumps over the lazy dog." * 20


async def measure(lines):
    async with open_stage() as stage:
        provider = stage.provider
        provider.hold_s = CALL_S
        slow_log = ("--slowlog-log-slower-than", "1000", "--slowlog-max-len", "1000000")
        ledger, store = stage.redis(*slow_log), stage.redis(*slow_log, *SYNCED)
        policy = policy_for(provider, limits={"slots": SLOTS}, lease="10s")
        policy["classes"]["interactive"]["reserve"] = RESERVE
        fleet = await stage.fleet(policy, 1, ledger.url, jobs_redis_url=store.url)
        source = stage.folder / "input.jsonl"
        with source.open("wb") as content:
            content.writelines(batch_line(str(n), body=chat_body(f"{n}{_FILLER}")) for n in range(lines))
        await fleet.chat("b", content="interactive")

        watch = _Watch(fleet, provider)
        async with asyncio.TaskGroup() as group:
            watching = [group.create_task(watch.sample()), group.create_task(watch.call_interactively(group))]
            batch = await _run(fleet, source)
            answered = await _answered(fleet, batch["output_file_id"]) if "output_file_id" in batch else set()
            for task in watching:
                task.cancel()

        sent = [prompt for prompt in prompts_of(provider) if prompt != "interactive"]
        times = [call.at for call in provider.calls if call.raw.find(b"interactive") < 0]
        busy = [running for at, running in watch.running if times[0] <= at <= times[-1]]
        first_half_mb = watch.memory_mb[: len(watch.memory_mb) // 2]
        slowest_us = max((entry["duration"] for each in (ledger, store) for entry in _slow_calls(each)), default=0)
        return [
            Figure("input, MB", source.stat().st_size / 1e6),
            Figure("lines with an answer in the output file", len(answered), at_least=lines),
            Figure("lines run twice", len(sent) - len(set(sent)), at_most=0),
            Figure("lines a second", len(sent) / (times[-1] - times[0])),
            Figure("gateway memory before the upload, MB", watch.memory_mb[0]),
            Figure("its greatest growth until after the download, MB", max(watch.memory_mb) - watch.memory_mb[0], 25),
            Figure("of that, in the second half of the run, MB", max(watch.memory_mb) - max(first_half_mb)),
            Figure("longest call in either Redis, by its slow log, ms", slowest_us / 1000, at_most=50),
            Figure("interactive calls", len(watch.waits_ms)),
            Figure("interactive calls refused", watch.refused, at_most=0),
            Figure("interactive p99 wait, ms", sorted(watch.waits_ms)[len(watch.waits_ms) * 99 // 100], at_most=250),
            Figure("slots in use at the provider, mean %", 100 * sum(busy) / len(busy) / SLOTS, at_least=85),
            Figure("most calls at the provider at once", provider.peak, at_most=SLOTS),
        ]


class _Watch:
    def __init__(self, fleet, provider):
        self._fleet, self._provider = fleet, provider
        self._gateway = psutil.Process(fleet.replicas[0].process.pid)
        self.memory_mb = [self._gateway.memory_info().rss / 1e6]
        self.running, self.waits_ms, self.refused = [], [], 0

    async def sample(self):
        while True:
            self.memory_mb.append(self._gateway.memory_info().rss / 1e6)
            self.running.append((time.monotonic(), self._provider.running))
            await asyncio.sleep(0.023)  # shares no beat with the calls

    async def call_interactively(self, group):
        gaps = random.Random(1)
        while True:
            group.create_task(self._call())
            await asyncio.sleep(gaps.expovariate(INTERACTIVE_PER_S))

    async def _call(self):
        answer = await self._fleet.chat("b", content="interactive")
        if answer.is_success:
            self.waits_ms.append(float(answer.headers["x-fairlane-wait-ms"]))
        else:
            self.refused += 1


async def _run(fleet, source):
    with source.open("rb") as content:
        upload = await fleet.request("POST", "/v1/files", data={"purpose": "batch"}, files={"file": content})
    batch = (await fleet.post("/v1/batches", {"input_file_id": upload.json()["id"], "endpoint": CHAT})).json()
    give_up_at = time.monotonic() + GIVE_UP_AFTER_S
    while batch["status"] in ("validating", "in_progress") and time.monotonic() < give_up_at:
        batch = (await fleet.get(f"/v1/batches/{batch['id']}?wait=5")).json()
    return batch


async def _answered(fleet, file_id):
    async with fleet.http.stream("GET", f"{fleet.base_url}/files/{file_id}/content", headers=auth("a")) as download:
        names, rest = set(), b""
        async for piece in download.aiter_bytes():
            *whole, rest = (rest + piece).split(b"\n")
            names.update(json.loads(line)["custom_id"] for line in whole)
        return names


def _slow_calls(server):
    return server.client.slowlog_get(1_000_000)
