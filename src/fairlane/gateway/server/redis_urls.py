"""Which Redis holds the ledger and which the jobs, starting private ones where none is named."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from fairlane.gateway.ledger.private_redis import PrivateRedis
from fairlane.gateway.server.settings import Settings


class RedisUrls(NamedTuple):
    ledger: str
    jobs: str


@asynccontextmanager
async def redis_urls(settings: Settings) -> AsyncIterator[RedisUrls]:
    """Private jobs get a server of their own: it syncs every write, and calls should not wait for that."""
    async with AsyncExitStack() as stack:
        ledger = settings.redis_url or (await stack.enter_async_context(PrivateRedis(settings.data_dir))).url
        jobs = settings.jobs_redis_url or settings.redis_url
        if jobs is None:
            jobs = (await stack.enter_async_context(PrivateRedis(settings.data_dir, name="jobs", fsync="always"))).url
        yield RedisUrls(ledger, jobs)
