"""Reads one mapping of settings strictly, noting every problem and carrying on, so that all are told at once."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from fairlane.policies.parsing.document import Node
from fairlane.policies.parsing.problems import Problem, closest, suggest

T = TypeVar("T")

_UNDER_LIMITS = "It belongs under `limits`."
_HINTS = {
    "api_key": "A key does not belong in this file. Name its variable with `api_key_env`, or use `api_key_file`.",
    "key": "A key does not belong in this file. Give its hash, as `keys: [{sha256: ...}]`.",
    "secret": "A secret does not belong in this file. Use `secret_env` or `secret_file`.",
    "api_base": "Did you mean 'base_url'?",
    "url": "A pool's address is its `base_url`.",
    "rpm": "Write `limits: {requests: 500/min}`.",
    "tpm": "Write `limits: {tokens: 30k/min}`.",
    "concurrency": "Write `limits: {slots: 8}`.",
    "requests": _UNDER_LIMITS,
    "tokens": _UNDER_LIMITS,
    "slots": _UNDER_LIMITS,
}


class Surroundings(Protocol):
    """What a policy refers to outside itself. Each check raises ValueError, saying what is missing."""

    def check_secret(self, env: str | None, file: str | None) -> None: ...
    def check_command(self, program: str) -> None: ...
    def check_ca_file(self, path: str) -> None: ...


@dataclass(slots=True)
class Reading:
    """One pass over one file."""

    surroundings: Surroundings | None
    problems: list[Problem] = field(default_factory=list)

    def mapping(self, node: Node) -> dict[str, Node]:
        if isinstance(node.value, dict):
            return node.value
        if node.value:
            found = "a list" if isinstance(node.value, list) else "one value"
            self.problems.append(
                node.problem(f"Expected `name: value` pairs, with a space after each colon, not {found}.")
            )
        return {}

    def scalar(self, node: Node, read: Callable[[str], T]) -> T | None:
        if not isinstance(node.value, str):
            self.problems.append(node.problem("Expected one value. Remove the brackets, or put it in quotes."))
        elif not node.value:
            self.problems.append(node.problem("It has no value. Give it one, or remove the line."))
        else:
            try:
                return read(node.value)
            except ValueError as error:
                self.problems.append(node.problem(str(error)))
        return None

    def each(self, node: Node, read: Callable[[str], T]) -> list[tuple[Node, T]]:
        """The good items of a list. One value stands for a list of one."""
        items = node.value if isinstance(node.value, list) else [node]
        return [(item, value) for item in items if (value := self.scalar(item, read)) is not None]

    def check(self, node: Node, check: Callable[[Surroundings], None]) -> None:
        if self.surroundings is not None:
            try:
                check(self.surroundings)
            except ValueError as error:
                self.problems.append(node.problem(str(error)))


class Section:
    """A mapping with known names. A setting that is null counts as left out."""

    __slots__ = ("_known", "node", "nodes", "reading")

    def __init__(self, reading: Reading, node: Node, known: Collection[str]) -> None:
        self.reading = reading
        self.node = node
        self._known = known
        self.nodes = reading.mapping(node)
        for name, child in self.nodes.items():
            if name not in known:
                reading.problems.append(child.problem(f"No such setting here. {_hint(name, known)}"))

    def find(self, name: str) -> Node | None:
        node = self.nodes.get(name)
        return None if node is None or node.value is None else node

    def get(self, name: str, read: Callable[[str], T]) -> T | None:
        node = self.find(name)
        return None if node is None else self.reading.scalar(node, read)

    def many(self, name: str, read: Callable[[str], T]) -> tuple[T, ...] | None:
        node = self.find(name)
        return None if node is None else tuple(dict.fromkeys(value for _, value in self.reading.each(node, read)))

    def section(self, name: str, known: Collection[str]) -> "Section":
        return Section(self.reading, self.find(name) or self.node_for(name), known)

    def node_for(self, name: str) -> Node:
        """The setting, or an empty one at this section's line."""
        setting = f"{self.node.setting}.{name}" if self.node.setting else name
        return self.nodes.get(name) or Node(None, self.node.line, setting)

    def complain(self, name: str, message: str) -> None:
        self.reading.problems.append(self.node_for(name).problem(message))

    def require(self, name: str, example: str) -> None:
        node = self.find(name)
        misspelt = node is None and closest(name, [other for other in self.nodes if other not in self._known])
        if (node is None or node.value in ([], {})) and not misspelt and isinstance(self.node.value or {}, dict):
            self.complain(name, f"It is missing or empty. Add it, like `{name}: {example}`.")


def stated(**settings: Any) -> dict[str, Any]:
    """The settings that the file gave, so that the schema's defaults fill in the rest."""
    return {name: value for name, value in settings.items() if value is not None}


def _hint(name: str, known: Collection[str]) -> str:
    if ":" in name:
        return "Put a space after the colon."
    return _HINTS.get(name.lower()) or suggest(name, known)
