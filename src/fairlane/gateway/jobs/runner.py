"""Moves due jobs from the store into their pools' queues: enough to keep a pool busy, and no more.

Each lane keeps a few jobs waiting for their turn and claims another as one is sent. So the number in flight
grows while the pool starts calls at once, and stops growing as soon as it makes them wait.
"""

import asyncio
import os
import socket
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from fairlane.gateway.admission.call import new_request_id
from fairlane.gateway.core import Core
from fairlane.gateway.jobs.attempt import JobAttempt
from fairlane.gateway.jobs.shelves import Shelves
from fairlane.gateway.jobs.tasks import Tasks, surviving, wait_for
from fairlane.gateway.ledger.jobs import jobs

# These bound each lane in each process.
FEW_WAITING = 8
MAX_WAITING = 64
MAX_IN_FLIGHT = 1000
MAX_HELD_BYTES = 64_000_000

_BUFFER_S = 0.25  # a lane that moves fast keeps this much work waiting, to cover a slow disk or a distant Redis
_CLAIM_BYTES = 1_000_000
_REST_S = 0.25  # while Redis is away or the gateway is not ready


@dataclass(slots=True)
class _Lane:
    tenant: str
    name: str
    has_jobs: bool = True
    rests_until: float = 0.0
    attempts: set[JobAttempt] = field(default_factory=set)
    waiting: set[JobAttempt] = field(default_factory=set)  # those of them that wait for their turn
    held_bytes: int = 0
    recent_turns: deque[float] = field(default_factory=lambda: deque(maxlen=MAX_WAITING))
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, attempt: JobAttempt) -> None:
        self.attempts.add(attempt)
        self.held_bytes += attempt.size_bytes
        self.note(attempt)

    def note(self, attempt: JobAttempt) -> None:
        if attempt.is_waiting:
            self.waiting.add(attempt)
        else:
            self.waiting.discard(attempt)
            self.recent_turns.append(time.monotonic())
        self.changed.set()

    def remove(self, attempt: JobAttempt) -> None:
        self.attempts.remove(attempt)
        self.waiting.discard(attempt)
        self.held_bytes -= attempt.size_bytes
        self.changed.set()

    def buffer(self) -> int:
        while self.recent_turns and self.recent_turns[0] < time.monotonic() - _BUFFER_S:
            self.recent_turns.popleft()
        return max(FEW_WAITING, len(self.recent_turns))

    def rest(self, for_s: float) -> None:
        self.rests_until = max(self.rests_until, time.monotonic() + for_s)


class Runner:
    def __init__(self, core: Core, shelves: Shelves) -> None:
        self._core, self._shelves = core, shelves
        self._owner = f"{socket.gethostname()}:{os.getpid()}"
        self._lanes: dict[tuple[str, str], _Lane] = {}
        self._latest: dict[tuple[str, str], JobAttempt] = {}  # by tenant and job id
        self._tasks = Tasks()
        self._is_draining = False

    def attempts(self) -> Iterator[JobAttempt]:
        return (attempt for lane in self._lanes.values() for attempt in lane.attempts)

    def offer(self, tenant: str, lane_name: str) -> None:
        """The lane has jobs to claim."""
        if lane := self._lanes.get((tenant, lane_name)):
            lane.has_jobs = True
            lane.changed.set()
        elif not self._is_draining:
            lane = self._lanes[tenant, lane_name] = _Lane(tenant, lane_name)
            self._tasks.start(self._serve(lane))

    def withdraw(self, tenant: str, job_id: str) -> None:
        """The job has ended, so it must not keep a place in a pool's queue."""
        if attempt := self._latest.get((tenant, job_id)):
            attempt.withdraw()

    async def drain(self, within_s: float) -> None:
        """Claim no more, give back what waits, and let what was sent finish."""
        self._is_draining = True
        for lane in self._lanes.values():
            lane.changed.set()
        await self._tasks.finish(within_s)

    async def stop(self) -> None:
        await self._tasks.stop()

    async def _serve(self, lane: _Lane) -> None:
        while lane.attempts or (not self._is_draining and (lane.has_jobs or lane.rests_until > time.monotonic())):
            lane.changed.clear()
            if self._is_draining:
                for attempt in list(lane.waiting):
                    attempt.withdraw()
                await lane.changed.wait()
            elif (rest_s := lane.rests_until - time.monotonic()) > 0:
                await wait_for(lane.changed, rest_s)
            elif lane.has_jobs and (wanted := self._wanted(lane)):
                if not await self._claim(lane, wanted):
                    lane.has_jobs = True
                    lane.rest(_REST_S)
            else:
                await lane.changed.wait()
        del self._lanes[lane.tenant, lane.name]

    def _wanted(self, lane: _Lane) -> int:
        """Most of the tenant's queue is left to callers who hold a connection open."""
        tenant = self._core.control.policy.tenants.get(lane.tenant)
        buffer = min(lane.buffer(), max(1, tenant.queue.calls // 4)) if tenant else FEW_WAITING
        if len(lane.waiting) > buffer // 2 or lane.held_bytes >= MAX_HELD_BYTES:
            return 0
        return min(buffer - len(lane.waiting), MAX_IN_FLIGHT - len(lane.attempts))

    async def _claim(self, lane: _Lane, wanted: int) -> bool:
        if not self._core.ready:
            return False
        lane.has_jobs = False
        with surviving("Claiming jobs"):
            operations = [new_request_id() for _ in range(wanted)]
            for claimed in await jobs.claim(
                self._shelves[lane.tenant], lane.name, self._owner, operations, _CLAIM_BYTES
            ):
                attempt = JobAttempt(self._core, self._shelves, lane.tenant, claimed, lane.note)
                lane.has_jobs = True
                lane.add(attempt)
                self._tasks.start(self._run(lane, attempt))
            return True
        return False

    async def _run(self, lane: _Lane, attempt: JobAttempt) -> None:
        name = lane.tenant, attempt.job_id
        self.withdraw(*name)  # an earlier claim of ours, whose lease ran out
        self._latest[name] = attempt
        try:
            lane.rest(await attempt.run())
        finally:
            if self._latest.get(name) is attempt:
                del self._latest[name]
            lane.remove(attempt)
