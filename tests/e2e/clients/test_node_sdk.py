"""OpenAI's Node SDK, in its OpenAI and Azure modes."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import provider_faults as faults
from tests.support.fleet import key_of
from tests.support.provider import TEXT
from tests.support.provider_answers import ARGUMENTS, VECTOR
from tests.support.replicas import run_cli
from tests.support.tools import require

FOLDER = Path(__file__).parent / "node"


@pytest.fixture(params=["openai", "azure"])
def run_node(request, fleet):
    require(shutil.which("node"), "Node.js")
    require((FOLDER / "node_modules").exists(), "the Node SDK: npm ci --prefix tests/e2e/clients/node")

    async def run(scenario):
        arguments = (scenario, request.param, fleet.replicas[0].url, key_of("a"))
        result = await run_cli(*arguments, cwd=FOLDER, command=("node", "calls.js"))
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


async def test_calls_of_every_kind(run_node, fleet):
    assert await run_node("working") == {
        "plain": TEXT,
        "streamed": TEXT,
        "toolArguments": ARGUMENTS,
        "response": TEXT,
        "streamedResponse": "completed",
        "vector": VECTOR,
        "refusal": "model_not_found",
    }
    await fleet.expect_books("a", completed=6)


async def test_a_broken_stream_raises(run_node, provider):
    provider.always = faults.cut(after=2)
    assert await run_node("broken") == {"chat": "provider_connection_lost", "responses": "provider_connection_lost"}
    assert len(provider.calls) == 2
