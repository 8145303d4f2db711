"""What `provider:` fills in. docs/providers.md says what each value rests on."""

from dataclasses import dataclass

from fairlane.policies.schema.pools import Evidence, OnDisconnect, Preset


@dataclass(frozen=True, slots=True)
class PoolDefaults:
    """A provider's behaviour, and the settings that a pool has unless it states its own."""

    preset: Preset
    base_url: str | None = None
    api_key_env: str | None = None
    refund_unused: bool = False
    on_disconnect: OnDisconnect = "drain"
    evidence: tuple[Evidence, ...] = ()  # never stored_chat, which makes the provider keep prompts


_GENERIC = PoolDefaults(Preset("generic", otel_name="openai", overload_codes=("server_is_overloaded",)))

_OPENAI = PoolDefaults(
    Preset(
        "openai",
        otel_name="openai",
        counting="larger_of_characters",
        cap_field="max_completion_tokens",  # reasoning models refuse max_tokens
        pacing_s=(1.0,),
        overload_codes=("server_is_overloaded",),
    ),
    base_url="https://api.openai.com/v1",
    api_key_env="OPENAI_API_KEY",
    on_disconnect="cancel",
    evidence=("responses",),
)

_AZURE = PoolDefaults(
    Preset(
        "azure",
        otel_name="azure.ai.openai",
        auth="api-key",
        counting="larger_of_characters",
        cap_field="max_completion_tokens",
        pacing_s=(1.0, 10.0),
        overload_codes=("server_is_overloaded",),
    ),
    api_key_env="AZURE_OPENAI_API_KEY",
    on_disconnect="cancel",
    evidence=("responses",),
)

_ANTHROPIC = PoolDefaults(
    Preset(
        "anthropic",
        otel_name="anthropic",
        counting="larger_of_characters",  # its tokenizer is not public
        reserves_output=False,
        cached_input_counts=False,
        pacing_s=(1.0,),
        overload_statuses=(529,),
        overload_codes=("overloaded_error",),
    ),
    base_url="https://api.anthropic.com/v1",
    api_key_env="ANTHROPIC_API_KEY",
    refund_unused=True,
)

# A server of your own has no token quota, so a token limit on it is about work done: unused output goes back.
# vLLM is often run as several servers behind one URL, where one server's occupancy proves nothing. It must opt in.
_VLLM = PoolDefaults(
    Preset("vllm", otel_name="vllm", occupancy="vllm"),
    base_url="http://127.0.0.1:8000/v1",
    refund_unused=True,
    on_disconnect="cancel",
)

_LLAMACPP = PoolDefaults(
    Preset("llamacpp", otel_name="llama.cpp", overload_codes=("unavailable_error",), occupancy="llamacpp"),
    base_url="http://127.0.0.1:8080/v1",
    refund_unused=True,
    on_disconnect="cancel",
    evidence=("occupancy",),
)

_OLLAMA = PoolDefaults(
    Preset("ollama", otel_name="ollama", ignores_max_completion_tokens=True),
    base_url="http://127.0.0.1:11434/v1",
    refund_unused=True,
    on_disconnect="cancel",
)

PRESETS = {each.preset.name: each for each in (_GENERIC, _OPENAI, _AZURE, _ANTHROPIC, _VLLM, _LLAMACPP, _OLLAMA)}
