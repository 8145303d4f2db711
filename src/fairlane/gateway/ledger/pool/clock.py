"""Where a pool's ledger gets the time. Tests replace it."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Clock:
    monotonic: Callable[[], float] = time.monotonic
    unix: Callable[[], float] = time.time  # only names the day of usage
    ledger: Callable[[], float] | None = None  # in place of Redis's own
