"""`fairlane serve` and `fairlane reconcile`, from start to exit."""

from collections.abc import Callable
from functools import partial

from fairlane.gateway.control.policy_file import load_policy
from fairlane.gateway.ledger.private_redis import private_url
from fairlane.gateway.server.process import settle_garbage_collector
from fairlane.gateway.server.redis_urls import RedisUrls, redis_urls
from fairlane.gateway.server.replica import open_replica
from fairlane.gateway.server.runtime import open_core
from fairlane.gateway.server.settings import Settings
from fairlane.gateway.server.signals import Signals, first_of
from fairlane.gateway.server.sockets import Sockets, bound_sockets, url_of
from fairlane.gateway.server.workers import Workers


async def serve(settings: Settings) -> None:
    signals = Signals()
    load_policy(settings.config)  # a mistake in it is told before anything is started
    with bound_sockets(settings) as sockets:
        async with redis_urls(settings) as urls:
            announce = partial(_announce, sockets)
            if settings.workers == 1:
                await serve_replica(settings, sockets, urls, signals, announce)
            else:
                await Workers(settings, sockets, urls, signals).run(announce)


async def serve_replica(
    settings: Settings, sockets: Sockets, urls: RedisUrls, signals: Signals, on_started: Callable[[], object]
) -> None:
    async with open_replica(settings, sockets, urls) as replica:
        settle_garbage_collector()
        on_started()
        await signals.until_stopped(replica.runtime.core.control.reload)
        await first_of(replica.drain(), signals.hurried.wait())


async def reconcile(settings: Settings) -> None:
    signals = Signals()
    async with open_core(settings, settings.redis_url or private_url(settings.data_dir)) as core:
        print(f"Reconciling the pools: {', '.join(core.control.policy.pools)}", flush=True)
        await signals.until_stopped(core.control.reload)


def _announce(sockets: Sockets) -> None:
    print(
        f"Base URL for callers: {url_of(sockets.public)}/v1\nDashboard and admin:  {url_of(sockets.admin)}", flush=True
    )
