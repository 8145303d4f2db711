"""Two replicas whose policy states twice the provider's true quota, under a flood."""

import asyncio
import os
import sys
import time
from collections.abc import Mapping

import aiohttp
import uvloop

from tests.benchmarks.figures import Figure, report
from tests.benchmarks.jobs.stage import open_stage
from tests.support.fleet import auth, chat_body, policy_for
from tests.support.provider import KEY, KEY_ENV, Quota

PERIOD_S, PERIODS, CALLERS = 10, 6, 40
CHARGE = 8 + 492  # a call's input and its cap
TRUE = {"requests": 200, "tokens": 200 * CHARGE}


class LimitHeaders(Mapping):
    """As OpenAI sends them: the limit, and what is left of it at the moment of each answer."""

    def __init__(self, provider, resource):
        self._provider, self._limit = provider, TRUE[resource]
        self._names = f"x-ratelimit-limit-{resource}", f"x-ratelimit-remaining-{resource}"

    def __iter__(self):
        return iter(self._names)

    def __len__(self):
        return len(self._names)

    def __getitem__(self, name):
        if name == self._names[0]:
            return str(self._limit)
        since = time.monotonic() - PERIOD_S
        recent = sum(it.at > since and it.state != "refused" for it in self._provider.calls)
        return str(max(0, round(self._limit * (1 - recent / TRUE["requests"]))))


async def measure(resource, with_headers):
    async with open_stage() as stage:
        provider = stage.provider
        provider.input_tokens, provider.hold_s = 8, 0.05
        provider.quota = Quota(period_s=PERIOD_S, **{resource: TRUE[resource]})
        if with_headers:
            provider.headers = LimitHeaders(provider, resource)
        policy = policy_for(provider, limits={resource: f"{2 * TRUE[resource]}/{PERIOD_S}s"})
        fleet = await stage.fleet(policy, 2, stage.redis().url, call_log=False)
        began_at = time.monotonic()

        async def caller(number):
            url, headers = f"{fleet.replicas[number % 2].url}/v1/chat/completions", auth("ab"[number // 2 % 2])
            while time.monotonic() < began_at + PERIODS * PERIOD_S:
                async with session.post(url, json=chat_body(max_tokens=CHARGE - 8), headers=headers) as answer:
                    await answer.read()

        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*map(caller, range(CALLERS)))
    later = [it for it in provider.calls if PERIOD_S <= it.at - began_at < PERIODS * PERIOD_S]
    refused = sum(it.state == "refused" for it in later)
    case = f"{resource}, {'with headers' if with_headers else '429s alone'}"
    used = (len(later) - refused) / (TRUE["requests"] * (PERIODS - 1))
    return [
        Figure(f"{case}: % of calls that drew a 429", 100 * refused / len(later), at_most=2),
        Figure(f"{case}: % of the true quota used", 100 * used, at_least=85),
    ]


async def measure_all():
    cases = await asyncio.gather(*(measure(resource, told) for resource in TRUE for told in (True, False)))
    return [figure for figures in cases for figure in figures]


if __name__ == "__main__":
    os.environ[KEY_ENV] = KEY
    sys.exit(0 if report(f"{__doc__} Figures are from after the first period.", uvloop.run(measure_all())) else 1)
