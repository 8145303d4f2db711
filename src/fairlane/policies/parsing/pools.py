"""`pools`."""

from dataclasses import replace
from typing import Any, get_args
from urllib.parse import urlsplit

from fairlane.policies import units
from fairlane.policies.parsing import scalars
from fairlane.policies.parsing.limits import LIMITS, paced, read_limits
from fairlane.policies.parsing.sections import Section, stated
from fairlane.policies.presets import PRESETS, PoolDefaults
from fairlane.policies.schema import Limits, PatchCost, Pool, Preset, Price, TileCost
from fairlane.policies.schema.pools import Auth, CapField, Counting, Evidence, FairBy, OnDisconnect

_KEY_SOURCES = ("api_key_env", "api_key_file", "api_key_command")
POOL = (
    *("provider", "base_url", *_KEY_SOURCES, "headers", "api_version", "ca_file", "proxy"),
    *("models", "priority", "limits", "burst", "fair_by", "refund_unused", "prices"),
    *("assumed_output_tokens", "assumed_input_tokens", "image_tokens"),
    *("on_disconnect", "grace", "evidence", "unknown_release_after"),
    *("auth", "counting", "pacing", "reserves_output", "cached_input_counts", "cap_field"),
)
_KEY_HEADERS = ("authorization", "api-key", "x-api-key")
_FRAMING_HEADERS = ("content-length", "content-type", "content-encoding", "transfer-encoding", "connection")


def read_pool(name: str, section: Section) -> tuple[Pool, Limits]:
    """The pool, and its limits as the file states them."""
    defaults = PRESETS[section.get("provider", scalars.one_of(PRESETS)) or "generic"]
    preset = _preset(section, defaults.preset)
    limits = read_limits(section.section("limits", LIMITS))
    from_preset: dict[str, Any] = {
        "refund_unused": defaults.refund_unused,
        "on_disconnect": defaults.on_disconnect,
        "evidence": defaults.evidence,
    }
    evidence = section.many("evidence", scalars.one_of(get_args(Evidence)))
    settings = from_preset | stated(
        priority=section.get("priority", scalars.integer),
        burst=section.get("burst", scalars.fraction),
        fair_by=section.get("fair_by", scalars.one_of(get_args(FairBy))),
        refund_unused=section.get("refund_unused", scalars.boolean),
        assumed_output_tokens=section.get("assumed_output_tokens", scalars.count),
        assumed_input_tokens=section.get("assumed_input_tokens", scalars.count),
        on_disconnect=section.get("on_disconnect", scalars.one_of(get_args(OnDisconnect))),
        grace_s=section.get("grace", scalars.duration),
        evidence=evidence and tuple(sorted(evidence)),
        unknown_release_after_s=section.get("unknown_release_after", _release_after_s),
        image_tokens=_image_tokens(section),
    )
    pool = Pool(
        name=name,
        preset=preset,
        models=_models(section),
        limits=paced(limits, preset.pacing_s),
        prices=_prices(section),
        **_connection(section, defaults),
        **_key_source(section, defaults),
        **settings,
    )
    return pool, limits


def _preset(section: Section, preset: Preset) -> Preset:
    # Azure takes its own keys in `api-key`, but Entra ID's short-lived tokens as bearer tokens.
    implied_auth = "bearer" if section.find("api_key_command") else None
    overrides = stated(
        auth=section.get("auth", scalars.one_of(get_args(Auth))) or implied_auth,
        counting=section.get("counting", scalars.one_of(get_args(Counting))),
        pacing_s=section.many("pacing", scalars.within(units.read_duration_s, "1s", "30s")),
        reserves_output=section.get("reserves_output", scalars.boolean),
        cached_input_counts=section.get("cached_input_counts", scalars.boolean),
        cap_field=section.get("cap_field", scalars.one_of(get_args(CapField))),
    )
    return replace(preset, **overrides)


def _release_after_s(text: str) -> float | None:
    return None if text.lower() == "auto" else scalars.duration(text)


def _connection(section: Section, defaults: PoolDefaults) -> dict[str, Any]:
    provider = defaults.preset.name
    provider_is_misspelt = any(p.setting == section.node_for("provider").setting for p in section.reading.problems)
    if defaults.base_url is None and not provider_is_misspelt:
        section.require("base_url", "https://NAME.openai.azure.com" if provider == "azure" else "http://host:8000/v1")
    api_version = section.get("api_version", scalars.plain)
    if api_version and provider != "azure" and not provider_is_misspelt:
        section.complain("api_version", "Only Azure takes it. Add `provider: azure`, or remove it.")
    if ca_file := section.get("ca_file", scalars.plain):
        section.reading.check(section.node_for("ca_file"), lambda around: around.check_ca_file(ca_file))
    base_url = section.get("base_url", scalars.base_url) or defaults.base_url or ""
    return {
        "base_url": _with_path(base_url, provider, api_version),
        "api_version": api_version,
        "ca_file": ca_file,
        "proxy": section.get("proxy", scalars.url),
        "headers": _headers(section),
    }


def _with_path(base_url: str, provider: str, api_version: str | None) -> str:
    """A known provider's bare address gets the path under which that provider serves."""
    if provider == "azure":
        root = base_url.removesuffix("/openai/v1").removesuffix("/openai")
        if root != base_url or not urlsplit(root).path:
            return f"{root}/openai" if api_version else f"{root}/openai/v1"
    return base_url if provider == "generic" or urlsplit(base_url).path else f"{base_url}/v1"


def _key_source(section: Section, defaults: PoolDefaults) -> dict[str, Any]:
    given = [name for name in _KEY_SOURCES if section.find(name)]
    for extra in given[1:]:
        section.complain(extra, f"The key already comes from `{given[0]}`. Keep one of the two.")
    inherits = not given and "api_key_env" not in section.nodes  # `api_key_env: null` means no key
    env = defaults.api_key_env if inherits else section.get("api_key_env", scalars.variable)
    file = section.get("api_key_file", scalars.plain)
    node = section.find("api_key_command")
    is_list = node is not None and isinstance(node.value, list)
    words = [word for _, word in section.reading.each(node, str)] if node and is_list else None
    command = tuple(words) if words else section.get("api_key_command", scalars.command)
    place = section.node_for(given[0] if given else "provider")
    if env or file:
        section.reading.check(place, lambda around: around.check_secret(env, file))
    elif command:
        section.reading.check(place, lambda around: around.check_command(command[0]))
    return {"api_key_env": env, "api_key_file": file, "api_key_command": command}


def _headers(section: Section) -> dict[str, str]:
    reading, headers = section.reading, dict[str, str]()
    for written, node in reading.mapping(section.node_for("headers")).items():
        name = reading.scalar(replace(node, value=written), scalars.header_name)
        value = reading.scalar(node, scalars.plain)
        if name in _KEY_HEADERS:
            reading.problems.append(node.problem("A key does not belong in this file. Use `api_key_env` and `auth`."))
        elif name in _FRAMING_HEADERS or name in headers:
            reading.problems.append(node.problem("This header is already set. Remove the line."))
        elif value and not value.isascii():
            reading.problems.append(node.problem("A header's value must be ASCII. Percent-encode the rest."))
        elif name and value:
            headers[name] = value
    return headers


def _models(section: Section) -> dict[str, str | None]:
    section.require("models", "[gpt-4o]")
    reading, node = section.reading, section.find("models")
    if node is None or not isinstance(node.value, dict):
        return dict.fromkeys(section.many("models", scalars.model) or ())
    return {
        public: reading.scalar(theirs, scalars.model) if theirs.value else None
        for public, theirs in node.value.items()
        if reading.scalar(replace(theirs, value=public), scalars.model)
    }


def _prices(section: Section) -> dict[str, Price]:
    prices = {}
    for model, node in section.reading.mapping(section.node_for("prices")).items():
        price = Section(section.reading, node, ("input", "cached_input", "output"))
        price.require("input", "2.5")
        fresh = price.get("input", scalars.dollars) or 0.0
        cached = price.get("cached_input", scalars.dollars)
        prices[model] = Price(fresh, fresh if cached is None else cached, price.get("output", scalars.dollars) or 0.0)
    return prices


def _image_tokens(pool: Section) -> TileCost | PatchCost | None:
    section = pool.section("image_tokens", ("base", "per_tile", "per_patch", "max_patches"))
    if section.nodes.keys() == {"base", "per_tile"}:
        whole = scalars.within(units.read_count, "0")
        return TileCost(section.get("base", whole) or 0, section.get("per_tile", whole) or 0)
    if section.nodes.keys() == {"per_patch", "max_patches"}:
        per_patch = section.get("per_patch", scalars.within(units.read_number, "0.01", "1000"))
        return PatchCost(per_patch or 1.0, section.get("max_patches", scalars.count) or 1)
    if section.nodes:
        pool.complain("image_tokens", "Give either `base` and `per_tile`, or `per_patch` and `max_patches`.")
    return None
