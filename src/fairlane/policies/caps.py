"""A call's cap on its output: what the caller asked for, what the provider obeys, and what its tenant adds."""

from typing import Any, NamedTuple

from fairlane.policies.endpoints import Endpoint
from fairlane.policies.refusals import Code, Refusal
from fairlane.policies.schema import Preset, Tenant

CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict")  # the last is llama.cpp's
MAX_CAP = 2**31 - 1
MAX_CHOICES = 1024


class Caps(NamedTuple):
    by_field: dict[str, int]
    largest: int | None  # providers differ on which field wins
    answers: int  # how many the provider generates, each up to the cap


def read_caps(endpoint: Endpoint, fields: dict[str, Any]) -> Caps:
    """Raises `invalid_request` for a value that a provider might read as something other than we do."""
    if endpoint in (Endpoint.EMBEDDINGS, Endpoint.INPUT_TOKENS):
        return Caps({}, None, 0)
    is_legacy = endpoint is Endpoint.COMPLETIONS
    least = 0 if is_legacy else 1  # a completion of no tokens scores its prompt
    by_field = {key: _whole(fields, key, least, MAX_CAP) for key in CAP_FIELDS if fields.get(key) is not None}
    answers = 1
    for key in ("n", "best_of"):
        if fields.get(key) is not None:
            answers = max(answers, _whole(fields, key, 1, MAX_CHOICES))
    prompts = fields.get("prompt")
    if is_legacy and isinstance(prompts, list) and prompts and type(prompts[0]) is not int:
        answers *= len(prompts)
    return Caps(by_field, max(by_field.values()) if by_field else None, answers)


def is_capped(endpoint: Endpoint, caps: Caps, preset: Preset) -> bool:
    """Whether the caller set a cap in a field that this provider obeys."""
    if endpoint is Endpoint.RESPONSES:
        return "max_output_tokens" in caps.by_field
    if endpoint is Endpoint.CHAT and "max_completion_tokens" in caps.by_field:
        return not preset.ignores_max_completion_tokens or "max_tokens" in caps.by_field
    return endpoint in (Endpoint.CHAT, Endpoint.COMPLETIONS) and "max_tokens" in caps.by_field


def cap_field(endpoint: Endpoint, preset: Preset) -> str | None:
    """The field in which this provider takes a cap, if the endpoint has one."""
    if endpoint is Endpoint.CHAT:
        return "max_tokens" if preset.ignores_max_completion_tokens else preset.cap_field
    return {Endpoint.COMPLETIONS: "max_tokens", Endpoint.RESPONSES: "max_output_tokens"}.get(endpoint)


def added_cap(endpoint: Endpoint, caps: Caps, preset: Preset, tenant: Tenant) -> tuple[str, int] | None:
    """The field and value that hold a call to its tenant's `max_output_tokens`, where the caller's own do not."""
    if tenant.max_output_tokens is None or tenant.mode == "observe" or is_capped(endpoint, caps, preset):
        return None
    field = cap_field(endpoint, preset)
    return None if field is None else (field, caps.largest or tenant.max_output_tokens)


def _whole(fields: dict[str, Any], key: str, least: int, most: int) -> int:
    value = fields[key]
    if type(value) is not int or not least <= value <= most:
        raise Refusal(
            Code.INVALID_REQUEST,
            f"`{key}` must be a whole number from {least} to {most:,}, with no quotes or decimal point, or left out.",
            param=key,
        )
    return value
