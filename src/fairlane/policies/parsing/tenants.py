"""`tenants`, each laid over `tenant_defaults`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Literal, get_args

from fairlane.policies import units
from fairlane.policies.parsing import scalars
from fairlane.policies.parsing.document import Node
from fairlane.policies.parsing.limits import LIMITS, caps_above, read_limits
from fairlane.policies.parsing.sections import Reading, Section, stated
from fairlane.policies.schema import Budget, FileKey, JobBounds, Limits, QueueBounds, Tenant, Users, Webhook
from fairlane.policies.schema.tenants import Mode

TENANT = (
    *("weight", "classes", "models", "limits", "pools", "queue", "max_input_tokens", "max_output_tokens"),
    *("budget", "users", "mode", "keys", "jobs", "webhook"),
)
_REPLACED_WHOLE = ("pools", "webhook")  # merged, these would widen what a tenant may use, or mix two secrets
_BUDGET_PERIODS: dict[str, Literal["day", "month"]] = {"day": "day", "d": "day", "month": "month", "mo": "month"}
_mode = scalars.one_of(get_args(Mode))
_attempts = scalars.within(units.read_count, "1", "100")


class TenantReader:
    def __init__(self, reading: Reading, classes: Collection[str], pools: Mapping[str, Limits], defaults: Node) -> None:
        self._reading = reading
        self._classes = tuple(classes)
        self._pools = pools
        self._key_lines: dict[str, int] = {}
        settings = dict(Section(reading, defaults, TENANT).nodes)
        if keys := settings.pop("keys", None):
            reading.problems.append(keys.problem("A key belongs to one tenant. Move it under that tenant."))
        self._defaults = replace(defaults, value=settings)
        self._read("", self._defaults)  # so that a mistake shows before a tenant inherits it

    def read(self, name: str, node: Node) -> Tenant:
        return self._read(name, _overlay(self._defaults, replace(node, value=self._reading.mapping(node))))

    def _read(self, name: str, node: Node) -> Tenant:
        section = Section(self._reading, node, TENANT)
        for setting in ("classes", "models", "pools"):
            if (given := section.find(setting)) and not given.value:
                section.complain(setting, "It is empty, so nothing would be allowed. List some, or remove it for all.")
        caps = section.section("limits", LIMITS)
        limits = read_limits(caps)
        pools = self._allowed_pools(section, caps)
        usable = self._pools if pools is None else {pool: self._pools[pool] for pool in pools}
        _check_caps(section, caps, limits, usable)
        settings = stated(
            weight=section.get("weight", scalars.weight),
            models=section.many("models", scalars.model),
            max_input_tokens=section.get("max_input_tokens", scalars.count),
            max_output_tokens=section.get("max_output_tokens", scalars.count),
            mode=section.get("mode", _mode),
            queue=section.find("queue") and _queue(section),
            budgets=section.find("budget") and _budgets(section),
            users=section.find("users") and _users(section, usable),
            keys=section.find("keys") and self._keys(section.node_for("keys")),
            jobs=section.find("jobs") and _jobs(section),
            webhook=section.find("webhook") and _webhook(section),
        )
        classes = section.many("classes", scalars.named_in(self._classes, "class")) or self._classes
        return Tenant(name=name, classes=classes, limits=limits, pools=pools, **settings)

    def _allowed_pools(self, section: Section, caps: Section) -> dict[str, Limits] | None:
        node, known = section.find("pools"), scalars.named_in(self._pools, "pool")
        if node is None:
            return None
        if not isinstance(node.value, dict):
            return dict.fromkeys(section.many("pools", known) or (), read_limits(caps))
        allowed = {}
        for pool, settings in node.value.items():
            own = Section(self._reading, settings, ("limits",)).section("limits", LIMITS)
            if self._reading.scalar(replace(settings, value=pool), known):
                _check_caps(section, own, read_limits(own), {pool: self._pools[pool]})
                both = replace(own.node, value=caps.nodes | own.nodes)
                allowed[pool] = read_limits(Section(self._reading, both, LIMITS))
        return allowed

    def _keys(self, node: Node) -> tuple[FileKey, ...]:
        keys = []
        for item in node.value if isinstance(node.value, list) else [node] if node.value else []:
            if not isinstance(item.value, dict):
                self._reading.problems.append(item.problem("Give a key's hash, not the key: `- sha256: ...`."))
                continue
            key = Section(self._reading, item, ("sha256", "name"))
            key.require("sha256", "<64 hexadecimal digits>")
            digest = key.get("sha256", _sha256)
            if digest in self._key_lines:
                key.complain("sha256", f"This key is already on line {self._key_lines[digest]}. Make a new one.")
            elif digest:
                self._key_lines[digest] = item.line
                keys.append(FileKey(digest, key.get("name", scalars.name) or ""))
        return tuple(keys)


def _overlay(base: Node, own: Node) -> Node:
    """Mappings merge setting by setting. Anything else, null included, replaces what it would inherit."""
    if isinstance(base.value, dict) and own.value == "":
        return base
    if not (isinstance(base.value, dict) and isinstance(own.value, dict)):
        return own
    merged = dict(base.value)
    for name, node in own.value.items():
        merged[name] = _overlay(merged[name], node) if name in merged and name not in _REPLACED_WHOLE else node
    return Node(merged, own.line, own.setting)


def _check_caps(tenant: Section, section: Section, caps: Limits, pools: Mapping[str, Limits]) -> None:
    """A default was checked against all pools. A tenant with only a small pool may still inherit it."""
    for setting, message in caps_above(caps, pools):
        is_default = section.node_for(setting).setting.startswith("tenant_defaults")
        if not is_default or tenant.node.setting == "tenant_defaults":
            section.complain(setting, message)


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError('Give the key\'s hash, which has 64 hexadecimal digits: printf %s "$KEY" | sha256sum')
    return text.lower()


def _queue(tenant: Section) -> QueueBounds:
    section = tenant.section("queue", ("calls", "bytes"))
    calls = section.get("calls", scalars.within(units.read_count, "0"))
    return QueueBounds(**stated(calls=calls, bytes=section.get("bytes", scalars.size)))


def _budgets(tenant: Section) -> tuple[Budget, ...]:
    section = tenant.section("budget", ("usd", "tokens"))
    budgets = [
        *(section.many("usd", scalars.quoting(lambda text: _budget("usd", text))) or ()),
        *(section.many("tokens", scalars.quoting(lambda text: _budget("tokens", text))) or ()),
    ]
    if len({(budget.unit, budget.period) for budget in budgets}) < len(budgets):
        tenant.complain("budget", "Two budgets have the same unit and period. Keep the lower one.")
    return tuple(sorted(budgets, key=lambda budget: (budget.unit != "usd", budget.period)))


def _budget(unit: Literal["usd", "tokens"], text: str) -> Budget:
    amount_text, period = units.split_rate(text, "500/month")
    if period not in _BUDGET_PERIODS:
        raise ValueError("A budget is per day or per month. For other periods use `limits`.")
    amount = round(units.read_dollars(amount_text) * 1e6) if unit == "usd" else units.read_count(amount_text)
    if amount > units.MAX_AMOUNT:
        raise ValueError("It is too large: the most is a billion dollars.")
    return Budget(unit, amount, _BUDGET_PERIODS[period])


def _users(tenant: Section, pools: Mapping[str, Limits]) -> Users | None:
    section = tenant.section("users", ("from", "limits"))
    section.require("from", '"header:X-User-Id"')
    caps = section.section("limits", LIMITS)
    limits = read_limits(caps)
    _check_caps(tenant, caps, limits, pools)
    users = section.get("from", _user_source)
    return users and replace(users, limits=limits)


@scalars.quoting
def _user_source(text: str) -> Users:
    source, _, detail = (part.strip() for part in text.lower().partition(":"))
    if source == "header" and detail:
        return Users("header", scalars.header_name(detail))
    if (source, detail) in (("key", ""), ("body", "user")):
        return Users("key" if source == "key" else "body")
    raise ValueError('Write key, "body:user" or "header:NAME".')


def _jobs(tenant: Section) -> JobBounds:
    section = tenant.section("jobs", ("stored", "bytes", "keep", "attempts"))
    settings = stated(
        max_jobs=section.get("stored", scalars.within(units.read_count, "0")),
        max_bytes=section.get("bytes", scalars.size),
        keep_s=section.get("keep", scalars.positive_duration),
        max_attempts=section.get("attempts", _attempts),
    )
    return JobBounds(**settings)


def _webhook(tenant: Section) -> Webhook:
    section = tenant.section("webhook", ("url", "secret_env", "secret_file"))
    section.require("url", "https://app.example.com/hooks/fairlane")
    env, file = section.get("secret_env", scalars.variable), section.get("secret_file", scalars.plain)
    if bool(section.find("secret_env")) == bool(section.find("secret_file")):
        tenant.complain("webhook", "Webhooks are signed. Give one of `secret_env` and `secret_file`.")
    elif env or file:
        place = section.node_for("secret_env" if env else "secret_file")
        section.reading.check(place, lambda around: around.check_secret(env, file))
    return Webhook(section.get("url", scalars.url) or "", env, file)
