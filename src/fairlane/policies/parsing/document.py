"""YAML or JSON as a tree of text with line numbers.

No scalar is given a type here. The setting that reads it decides, so a tenant may be named `no` or `2024`.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from fairlane.policies.parsing.problems import Problem, quoted

MAX_FILE_BYTES = 16_000_000
_MAX_DEPTH = 20
_MAX_NODES = 2_000_000  # with every alias written out
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ESCAPED_PAIR = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_LEADING_DIGITS = re.compile(r"\$?[1-9]\d{0,2}(,\d{3})*")
_NEXT_DIGITS = re.compile(r"\d{3}(?!\d)")


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"  # None is an explicit null; a value left out is ""
    line: int
    setting: str

    def problem(self, message: str) -> Problem:
        return Problem(self.line, self.setting, message)


class Unreadable(Exception):
    """A problem after which nothing more can be read."""

    def __init__(self, line: int, message: str) -> None:
        self.problem = Problem(line, "", message)


def decode(source: bytes | str) -> str:
    if len(source) > MAX_FILE_BYTES:
        raise Unreadable(1, "The file is over 16 MB. Is it the right one?")
    try:
        text = source if isinstance(source, str) else source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Unreadable(line, "This line is not UTF-8. Save the file as UTF-8.") from None
    text = text.removeprefix("\ufeff").replace("\u00a0", " ")  # text copied from a web page has no-break spaces
    return re.sub(r"\r+\n|\r", "\n", text)


def read_document(text: str, problems: list[Problem]) -> Node:
    if text.lstrip().startswith("{"):
        # The one JSON spelling that YAML lacks: a character written as two escapes.
        text = _ESCAPED_PAIR.sub(lambda pair: pair[0] if len(pair[0]) == 2 else json.loads(f'"{pair[0]}"'), text)
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise Unreadable(line, f"There is a control character, U+{ord(found[0]):04X}. Remove it.")
    try:
        return _Builder(yaml.parse(text, _LOADER), problems).document()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text.split("\n")) from None


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> Unreadable:
    """The parser's own text is not used whole, because it quotes the line, and that may hold a secret."""
    at = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    start = min(error.context_mark.line + 1, at) if error.context_mark else at
    context, line = error.context or "", lines[at - 1]
    if "\t" in line[: len(line) - len(line.lstrip())] and "flow" not in context:
        return Unreadable(at, "This line is indented with a tab, which YAML forbids. Use spaces.")
    for number, text in enumerate(lines[:at], 1):
        if text.lstrip().startswith(("```", "//")):
            return Unreadable(number, "This line is a Markdown fence or a // comment. Remove it, or start it with #.")
    if "alias" in context:
        advice = 'Put a value that starts with * in quotes, like "*".'
    elif "flow" in context or "quoted" in context:
        advice = f"Check the commas, brackets and quotes from line {start} on."
    elif "simple key" in context:
        at, advice = start, "Write a setting as `name: value`, with a space after the colon."
    else:
        advice = "Check the indentation and the colons here and on the line before."
    return Unreadable(at, f"This is not valid YAML: {error.problem}. {advice}")


class _Builder:
    def __init__(self, events: Iterator[Any], problems: list[Problem]) -> None:
        self._events = events
        self._problems = problems
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._nodes = 0
        self._last: Any = None  # the event that began the latest value

    def document(self) -> Node:
        roots = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (root := self._node(event, "", 0)).value != "":
                roots.append(root)
        if not roots:
            raise Unreadable(1, "The file has no settings. `fairlane init` writes a first one.")
        if len(roots) > 1:
            raise Unreadable(roots[1].line, "A second document starts here. Remove the `---` above it.")
        return roots[0]

    def _node(self, event: Any, setting: str, depth: int, line: int = 0) -> Node:
        line = line or event.start_mark.line + 1
        if depth > _MAX_DEPTH or self._nodes > _MAX_NODES:
            raise Unreadable(line, "This is nested or repeated far more than any policy needs. Simplify it.")
        self._last = event
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), setting, line)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise Unreadable(line, "YAML tags are not supported. Remove the tag, or put the value in quotes.")
        before, self._nodes = self._nodes, self._nodes + 1
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("null", "Null", "NULL", "~")
            node = Node(None if is_null else event.value.strip(), line, setting)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(self._list(setting, depth + 1), line, setting)
        else:
            node = Node(self._mapping(setting, depth + 1), line, setting)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._nodes - before)
        return node

    def _alias(self, anchor: str, setting: str, line: int) -> Node:
        if anchor not in self._anchors:
            raise Unreadable(line, "No anchor above has this alias's name. Put a value that starts with * in quotes.")
        node, size = self._anchors[anchor]
        self._nodes += size
        return Node(node.value, line, setting)

    def _list(self, setting: str, depth: int) -> list[Node]:
        items: list[Node] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            if not (items and self._rejoin(items[-1], event)):
                items.append(self._node(event, setting, depth))
        return items

    def _mapping(self, setting: str, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        node = None
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise Unreadable(line, "A name must be plain text. Put it in quotes, or fill in the template.")
            if node is not None and self._rejoin(node, event):
                next(self._events)  # the empty value of what YAML took for a name
                continue
            key = event.value.strip()
            shown = key if key.isprintable() and len(key) <= 40 else quoted(key)
            node = self._node(next(self._events), f"{setting}.{shown}" if setting else shown, depth, line)
            if key == "<<":
                merged = self._merged(node) | merged
            elif key in own:
                self._problems.append(node.problem(f"It is already set on line {own[key].line}. Keep one of the two."))
            else:
                own[key] = node
        return merged | own

    def _merged(self, node: Node) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for part in node.value if isinstance(node.value, list) else [node]:
            if not isinstance(part.value, dict):
                raise Unreadable(part.line, "`<<` merges settings. Give it an alias of a mapping, like `<<: *base`.")
            merged = part.value | merged
        return merged

    def _rejoin(self, node: Node, event: Any) -> bool:
        """Inside brackets YAML cuts `5,000/min` at the comma. This puts it together again."""
        last = self._last
        cut = (
            isinstance(node.value, str)
            and isinstance(event, yaml.ScalarEvent)
            and event.start_mark is not None
            and event.start_mark.index == last.end_mark.index + 1
            and event.start_mark.line == last.end_mark.line
            and not event.style
            and _LEADING_DIGITS.fullmatch(node.value)
            and _NEXT_DIGITS.match(event.value)
        )
        if cut:
            node.value, self._last = f"{node.value},{event.value}", event
        return bool(cut)
