import json

import pytest

from fairlane.policies.parsing import parse_policy
from fairlane.policies.presets import PRESETS

AZURE = "https://team.example.com"


def pool(provider, **settings):
    return parse_policy(json.dumps({"pools": {"p": {"provider": provider, "models": ["m"], **settings}}})).pools["p"]


@pytest.mark.parametrize(
    ("provider", "base_url", "api_key_env", "refunds", "on_disconnect", "evidence"),
    [
        ("OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", False, "cancel", ("responses",)),
        ("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", True, "drain", ()),
        ("vLLM", "http://127.0.0.1:8000/v1", None, True, "cancel", ()),
        ("llama.cpp", "http://127.0.0.1:8080/v1", None, True, "cancel", ("occupancy",)),
        ("ollama", "http://127.0.0.1:11434/v1", None, True, "cancel", ()),
    ],
)
def test_a_preset_fills_in_a_pool(provider, base_url, api_key_env, refunds, on_disconnect, evidence):
    filled = pool(provider)
    assert (filled.base_url, filled.api_key_env, filled.refund_unused) == (base_url, api_key_env, refunds)
    assert (filled.on_disconnect, filled.evidence) == (on_disconnect, evidence)


def test_no_preset_makes_a_provider_keep_prompts():
    assert not any("stored_chat" in defaults.evidence for defaults in PRESETS.values())


def test_what_a_preset_gives_can_be_turned_off():
    bare = pool("openai", api_key_env=None, evidence=[], pacing=[], limits={"requests": "600/min"})
    assert (bare.api_key_env, bare.evidence, len(bare.limits.rates)) == (None, (), 1)
    assert pool("openai", api_key_file="key").api_key_env is None


@pytest.mark.parametrize(
    ("provider", "requests", "rates"),
    [
        ("openai", "60/min", ["60 requests/min", "1 requests/s"]),
        ("openai", "3/min", ["3 requests/min", "1 requests/s"]),
        ("openai", ["600/min", "50/s"], ["50 requests/s", "600 requests/min"]),
        ("openai", "600/day", ["600 requests/day"]),
        ("azure", "600/min", ["600 requests/min", "10 requests/s", "100 requests/10s"]),
        ("generic", "600/min", ["600 requests/min"]),
    ],
)
def test_pacing_below_a_minute(provider, requests, rates):
    assert list(map(str, pool(provider, base_url=AZURE, limits={"requests": requests}).limits.rates)) == rates


@pytest.mark.parametrize("path", ["", "/", "/openai", "/openai/v1/"])
def test_azures_path_follows_its_api_version(path):
    assert pool("azure", base_url=AZURE + path).base_url == f"{AZURE}/openai/v1"
    assert pool("azure", base_url=AZURE + path, api_version="2024-10-21").base_url == f"{AZURE}/openai"


def test_azure_takes_keys_in_its_own_header_and_tokens_as_bearer():
    assert pool("azure", base_url=AZURE).preset.auth == "api-key"
    assert pool("azure", base_url=AZURE, api_key_command=["az", "a b"]).preset.auth == "bearer"
    assert pool("azure", base_url=AZURE, api_key_command="vault read", auth="api-key").preset.auth == "api-key"


def test_only_a_known_providers_bare_address_gets_v1():
    assert pool("ollama", base_url="http://gpu:11434").base_url == "http://gpu:11434/v1"
    assert pool("generic", base_url="http://gpu:11434").base_url == "http://gpu:11434"
