"""What follows an attempt that surely did not run: another turn, another pool, or the bad news."""

import asyncio
import random
import time

from fairlane.gateway.admission.headers import NEVER_RETRY, answer_headers
from fairlane.gateway.admission.misses import LATE, Miss
from fairlane.gateway.admission.parts import Parts
from fairlane.gateway.admission.passage import Passage
from fairlane.gateway.admission.settlement import Books
from fairlane.gateway.admission.turns import Turns
from fairlane.policies.refusals import Code, Refusal

MAX_ATTEMPTS = 3
_LONGEST_BACKOFF_S = 2.0  # the call holds its slot meanwhile


class Retries:
    def __init__(self, parts: Parts, turns: Turns, books: Books) -> None:
        self._claims = parts.claims
        self._turns = turns
        self._books = books

    async def take_turn_again(self, passage: Passage, miss: Miss) -> bool:
        """True once the call may be sent again. False: its caller has had the provider's error."""
        await self._mark_unsent(passage)
        if miss is LATE:
            await self._requeue(passage, sent=False, retry=False)
            return True
        if miss.may_resend and len(passage.call.attempts) < MAX_ATTEMPTS:
            if await self._move(passage, miss) or await self._wait_here(passage, miss):
                return True
        else:
            self._books.fail_unrun(passage, sent=miss.error is not None)
        await self._tell(passage, miss)
        return False

    async def _mark_unsent(self, passage: Passage) -> None:
        call = passage.call
        passage.may_have_run = False
        if passage.claim:
            await self._claims.mark_unsent(call.identity.tenant, passage.claim, call.request_id)
        if call.job is not None:
            await call.job.surely_not_run()

    async def _move(self, passage: Passage, miss: Miss) -> bool:
        others = await self._turns.options(passage, but={attempt.pool for attempt in passage.call.attempts})
        if others:
            self._books.fail_unrun(passage, sent=miss.error is not None)
            passage.call.outcome = "rejected"  # until the next pool admits it
            await self._turns.take(passage, others)
        return bool(others)

    async def _wait_here(self, passage: Passage, miss: Miss) -> bool:
        sent = miss.error is not None
        if miss.backoff_s is not None:
            backoff_s = min(miss.backoff_s * len(passage.call.attempts), _LONGEST_BACKOFF_S) * random.uniform(1, 1.25)
            if time.monotonic() + backoff_s >= passage.terms.start_by:
                self._books.fail_unrun(passage, sent)
                raise _unavailable(passage, miss)
            await asyncio.sleep(backoff_s)
        try:
            await self._requeue(passage, sent, retry=True)
        except Refusal as refusal:
            if refusal.code is not Code.PROVIDER_UNAVAILABLE:
                raise
            passage.call.outcome = "failed"  # the pool's retry budget is spent
            return False
        return True

    async def _requeue(self, passage: Passage, sent: bool, retry: bool) -> None:
        assert passage.ticket is not None
        passage.ticket.requeue(sent, retry)
        await self._turns.wait(passage)

    async def _tell(self, passage: Passage, miss: Miss) -> None:
        call, error = passage.call, miss.error
        if error is None:
            raise _unavailable(passage, miss)
        assert passage.ticket is not None
        call.status = error.status
        headers = answer_headers(call, [*error.headers, NEVER_RETRY], passage.ticket.headroom)
        await passage.caller.answer(error.status, headers, error.body)


def _unavailable(passage: Passage, miss: Miss) -> Refusal:
    return Refusal(
        Code.PROVIDER_UNAVAILABLE,
        f"The provider of pool {passage.call.pool!r} did not take the call ({miss.problem}), so it did not run. "
        "Try again shortly.",
    )
