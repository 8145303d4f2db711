"""Tests wait for a condition, never for a length of time, so that a slow or a fast machine changes nothing."""

import asyncio
import inspect
import time

PATIENCE_S = 45


async def eventually(condition, every_s=0.02):
    """The first true value of `condition`, which may be async. A failed assertion inside it counts as false."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        out_of_time = time.monotonic() > deadline
        try:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
        except AssertionError:
            if out_of_time:
                raise
        else:
            if value:
                return value
            assert not out_of_time, f"never became true; its last value was {value!r}"
        await asyncio.sleep(every_s)
