"""Limits that bind where they should not, and refusals that mislead."""

import ast
import asyncio
from pathlib import Path

import aiohttp

import fairlane
from tests.support import provider_faults as faults
from tests.support.fleet import auth, chat_body, code_of, policy_for

NOW_OR_NEVER = {"x-fairlane-max-wait": "0"}


async def test_refusals_use_up_no_requests(provider, start_fleet):
    fleet = await start_fleet(policy_for(provider, limits={"requests": "2/hour", "slots": 1}))
    provider.hold()
    held = fleet.start_chat()
    await provider.arrived(1)
    assert [(await fleet.chat(headers=NOW_OR_NEVER)).status_code for _ in range(10)] == [429] * 10
    provider.release()
    assert ((await held).status_code, (await fleet.chat()).status_code) == (200, 200)
    await fleet.expect_books("a", rejected=10, completed=2)
    assert [window["used"] for window in (await fleet.status())["pools"]["main"]["windows"]] == [2]


async def test_hi_with_no_cap_fits_a_limit_of_a_thousand_tokens(provider, start_fleet):
    fleet = await start_fleet(policy_for(provider, limits={"tokens": "1000/min"}))
    assert (await fleet.chat(max_tokens=None)).status_code == 200
    assert provider.calls[0].body == chat_body(max_tokens=None)
    await fleet.expect_books("a", tokens_reserved=1000)


async def test_an_agents_next_large_turn_waits_and_gets_no_cap(provider, start_fleet, vocabularies):
    policy = policy_for(provider, limits={"tokens": "30000/min"})
    del policy["classes"]  # the default wait must be enough
    fleet = await start_fleet(policy)
    provider.input_tokens, turn = 20_000, " the" * 20_000
    assert (await fleet.chat(content=turn, max_tokens=None)).status_code == 200
    fleet.start_chat(content=turn, max_tokens=None)
    await fleet.expect_books("a", admitted=2, rejected=0)
    assert provider.calls[0].body == chat_body(turn, max_tokens=None)


async def test_five_hundred_calls_expire_behind_a_stalled_provider_and_leave_nothing(provider, start_fleet):
    tenants = {"a": {"queue": {"calls": 500}}, "b": {}}
    fleet = await start_fleet(policy_for(provider, limits={"slots": 1}, tenants=tenants))
    provider.hold()
    stalled = fleet.start_chat("b")
    await provider.arrived(1)

    async def jam(http):
        async with http.post(f"{fleet.base_url}/chat/completions", json=chat_body()) as answer:
            return answer.status

    headers = {**auth("a"), "x-fairlane-max-wait": "0.5"}
    async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=250)) as http:
        assert await asyncio.gather(*(jam(http) for _ in range(500))) == [429] * 500
    await fleet.expect_books("a", offered=500, queued=0)
    provider.release()
    await stalled
    assert ((await fleet.chat()).status_code, len(provider.calls)) == (200, 2)


async def test_a_pause_of_a_day_reaches_callers_as_a_minute_at_most(provider, fleet):
    provider.script(faults.throttle(86_400))
    fleet.start_chat()
    await fleet.expect_books("a", queued=1, attempts=1)
    refused = await fleet.chat("b", headers=NOW_OR_NEVER)
    assert (code_of(refused), len(provider.calls)) == ("wait_too_long", 1)
    assert int(refused.headers["retry-after"]) <= 60
    assert 0 < (await fleet.status())["pools"]["main"]["paused_s"] <= 60


def test_no_message_has_the_words_on_which_clients_stop_retrying():
    files = list(Path(fairlane.__file__).parent.rglob("*.py"))
    texts = [
        node.value.lower()
        for file in files
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    assert any("retry after" in text for text in texts)
    assert [text for text in texts if "insufficient quota" in text or "exceeded your" in text] == []
