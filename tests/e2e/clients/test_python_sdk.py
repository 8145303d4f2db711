"""OpenAI's Python SDK, given only a base URL and a key."""

import json

import openai
import pytest

from tests.support import provider_faults as faults
from tests.support.fleet import EMBEDDING_MODEL, MODEL, key_of, policy_for
from tests.support.provider import TEXT
from tests.support.provider_answers import ARGUMENTS, VECTOR

HELLO = {"model": MODEL, "messages": [{"role": "user", "content": "hi"}]}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}


@pytest.fixture(params=["openai", "azure"])
async def client(request, fleet):
    if request.param == "openai":
        opened = openai.AsyncOpenAI(base_url=fleet.base_url, api_key=key_of("a"))
    else:
        endpoint = fleet.replicas[0].url
        opened = openai.AsyncAzureOpenAI(azure_endpoint=endpoint, api_key=key_of("a"), api_version="2025-04-01-preview")
    async with opened:
        yield opened


async def test_chat_plain_streamed_and_with_tools(client, fleet):
    plain = await client.chat.completions.create(**HELLO)
    assert (plain.choices[0].message.content, plain._request_id[:4]) == (TEXT, "req_")

    stream = await client.chat.completions.create(**HELLO, stream=True)
    assert "".join([chunk.choices[0].delta.content or "" async for chunk in stream]) == TEXT

    async with client.chat.completions.stream(**HELLO, stream_options={"include_usage": True}) as counted:
        assert (await counted.get_final_completion()).usage == plain.usage

    asked = (await client.chat.completions.create(**HELLO, tools=[WEATHER])).choices[0].message
    (tool_call,) = asked.tool_calls
    assert (tool_call.function.name, tool_call.function.arguments) == ("weather", ARGUMENTS)
    result = {"role": "tool", "tool_call_id": tool_call.id, "content": json.dumps({"sky": "clear"})}
    messages = [*HELLO["messages"], asked, result]
    final = await client.chat.completions.create(model=MODEL, messages=messages, tools=[WEATHER])
    assert final.choices[0].message.content == TEXT

    await fleet.expect_books("a", offered=5, completed=5, tokens_used=5 * plain.usage.total_tokens)


@pytest.mark.filterwarnings("ignore:deprecated")  # the SDK's word on legacy completions
async def test_responses_embeddings_completions_and_models(client):
    first = await client.responses.create(model=MODEL, input="hi")
    async with client.responses.stream(model=MODEL, input="more", previous_response_id=first.id) as stream:
        assert (await stream.get_final_response()).output_text == TEXT
    assert (await client.responses.retrieve(first.id)).output_text == first.output_text == TEXT
    await client.responses.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        await client.responses.retrieve(first.id)

    embedded = await client.embeddings.create(model=EMBEDDING_MODEL, input=["one", "two"])
    assert [item.embedding for item in embedded.data] == [VECTOR, VECTOR]
    assert (await client.completions.create(model=MODEL, prompt="hi")).choices[0].text == TEXT
    assert {model.id async for model in client.models.list()} == {MODEL, EMBEDDING_MODEL}


async def test_a_broken_stream_raises(client, provider):
    provider.always = faults.cut(after=2)
    for start in (
        lambda: client.chat.completions.create(**HELLO, stream=True),
        lambda: client.responses.create(model=MODEL, input="hi", stream=True),
    ):
        with pytest.raises(openai.APIError) as caught:
            async for _ in await start():
                pass
        assert caught.value.code == "provider_connection_lost"
    assert len(provider.calls) == 2


async def test_it_rides_out_a_429_by_its_own_retries(start_fleet, provider):
    fleet = await start_fleet(policy_for(provider, limits={"slots": 1}))
    provider.hold()
    fleet.start_chat("b")
    await provider.arrived(1)
    statuses = []

    async def free_the_slot(answer):
        statuses.append(answer.status_code)
        provider.release()
        await fleet.expect_books("b", completed=1)

    http_client = openai.DefaultAsyncHttpxClient(event_hooks={"response": [free_the_slot]})
    options = {"http_client": http_client, "max_retries": 5}
    async with openai.AsyncOpenAI(base_url=fleet.base_url, api_key=key_of("a"), **options) as client:
        answer = await client.chat.completions.create(**HELLO, extra_headers={"X-Fairlane-Max-Wait": "0"})

    assert (statuses[0], answer.choices[0].message.content, len(provider.calls)) == (429, TEXT, 2)


async def test_it_does_not_retry_a_call_that_may_have_run(fleet, provider):
    provider.always = faults.drop()
    async with openai.AsyncOpenAI(base_url=fleet.base_url, api_key=key_of("a")) as client:
        with pytest.raises(openai.InternalServerError) as caught:
            await client.chat.completions.create(**HELLO)
    assert (caught.value.code, len(provider.calls)) == ("provider_connection_lost", 1)
