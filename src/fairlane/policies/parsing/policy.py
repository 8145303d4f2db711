"""The top level of a policy file."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from fairlane.policies import units
from fairlane.policies.parsing import scalars
from fairlane.policies.parsing.document import Node, Unreadable, decode, read_document
from fairlane.policies.parsing.pools import POOL, read_pool
from fairlane.policies.parsing.problems import PolicyError
from fairlane.policies.parsing.sections import Reading, Section, Surroundings, stated
from fairlane.policies.parsing.tenants import TenantReader
from fairlane.policies.schema import CallClass, Cors, Policy, Replay

TOP = ("version", "pools", "classes", "tenant_defaults", "tenants", "lease", "drain", "max_body", "replay", "cors")
CLASS = ("weight", "max_wait", "max_run", "reserve")
_BUILT_IN_CLASSES = (CallClass("interactive", weight=4), CallClass("batch", max_wait_s=300.0, max_run_s=1800.0))


def parse_policy(source: bytes | str, name: str = "fairlane.yaml", surroundings: Surroundings | None = None) -> Policy:
    """Raises PolicyError with every problem found. Without `surroundings`, secrets and files are not looked for."""
    reading = Reading(surroundings)
    try:
        text = decode(source)
        policy = _read_policy(Section(reading, read_document(text, reading.problems), TOP))
    except Unreadable as error:
        raise PolicyError(name, [error.problem]) from None
    if reading.problems:
        raise PolicyError(name, reading.problems)
    return replace(policy, digest=_digest(policy), source=text)


def _read_policy(top: Section) -> Policy:
    if top.get("version", str) not in (None, "1", "1.0"):
        line = top.node_for("version").line
        raise Unreadable(line, "This Fairlane reads only `version: 1`. Write that, or upgrade Fairlane.")
    top.require("pools", "{main: {provider: openai, models: [gpt-4o]}}")
    if top.node_for("pools").value == "":
        top.complain("pools", "It is empty. Add a pool, indented under it.")
    pools = {name: read_pool(name, Section(top.reading, node, POOL)) for name, node in _named(top, "pools")}
    classes = _read_classes(top)
    pool_limits = {name: limits for name, (_, limits) in pools.items()}
    tenants = TenantReader(top.reading, classes, pool_limits, top.node_for("tenant_defaults"))
    replay = top.section("replay", ("keep", "bytes"))
    replay_bytes = replay.get("bytes", scalars.quoting(units.read_bytes))
    return Policy(
        pools={name: pool for name, (pool, _) in pools.items()},
        classes=classes,
        tenants={name: tenants.read(name, node) for name, node in _named(top, "tenants")},
        replay=Replay(**stated(keep_s=replay.get("keep", scalars.duration), bytes=replay_bytes)),
        cors=Cors(top.section("cors", ("origins",)).many("origins", scalars.origin) or ()),
        **stated(
            lease_s=top.get("lease", scalars.within(units.read_duration_s, "100ms", "1day")),
            drain_s=top.get("drain", scalars.duration),
            max_body_bytes=top.get("max_body", scalars.within(units.read_bytes, "100B", "1GiB")),
        ),
    )


def _named(top: Section, setting: str) -> Iterator[tuple[str, Node]]:
    for name, node in top.reading.mapping(top.node_for(setting)).items():
        try:
            yield scalars.name(name), node
        except ValueError as error:
            top.reading.problems.append(node.problem(str(error)))


def _read_classes(top: Section) -> dict[str, CallClass]:
    classes = {each.name: each for each in _BUILT_IN_CLASSES}
    for name, node in _named(top, "classes"):
        section = Section(top.reading, node, CLASS)
        if not name.isascii():
            top.reading.problems.append(node.problem("A class is named in a header. Choose an ASCII name."))
        if name not in classes and name.lower() in classes:
            top.reading.problems.append(node.problem(f"Did you mean {name.lower()!r}? Names are case-sensitive."))
        settings = stated(
            weight=section.get("weight", scalars.weight),
            max_wait_s=section.get("max_wait", scalars.duration),
            max_run_s=section.get("max_run", scalars.positive_duration),
            reserve=section.get("reserve", scalars.fraction),
        )
        classes[name] = replace(classes.get(name) or CallClass(name), **settings)
        if "reserve" in settings and round(sum(each.reserve for each in classes.values()), 9) > 1:
            section.complain("reserve", "The classes' reserves add up to more than 100%. Lower one.")
    return classes


def _digest(policy: Policy) -> str:
    # Order has a meaning only among pools of equal priority, among globs, and among a tenant's classes.
    order = [(pool.name, list(pool.models), list(pool.prices)) for pool in policy.pools.values()]
    return hashlib.sha256(msgspec.json.encode([policy, order], order="deterministic")).hexdigest()[:16]
