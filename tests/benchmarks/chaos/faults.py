"""What goes wrong. Each fault has been mended by the time it returns."""

import asyncio


async def kill_replica(stage, rng):
    replica = rng.choice(stage.fleet.replicas)
    replica.url = None  # another program may get its port
    replica.kill()
    await replica.start()
    await replica.listening()


async def pause_replica(stage, rng):
    """For longer than a lease, so that it wakes to find its calls in other hands."""
    replica = rng.choice(stage.fleet.replicas)
    replica.pause()
    try:
        await asyncio.sleep(stage.lease_s * rng.uniform(1.2, 1.8))
    finally:
        replica.resume()


async def restart_redis(stage, rng):
    stage.redis.kill()
    await asyncio.sleep(rng.uniform(0, stage.lease_s))
    await asyncio.to_thread(stage.redis.start)


def draw(count, rng):
    """As many of each kind as possible, in a random order."""
    kinds = (kill_replica, pause_replica, restart_redis)
    return rng.sample([kinds[n % len(kinds)] for n in range(count)], count)
