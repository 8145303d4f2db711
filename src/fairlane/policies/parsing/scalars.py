"""Readers of single values. Each raises ValueError, and quotes the value only if it cannot be a secret."""

import re
import shlex
from collections.abc import Callable, Collection
from typing import TypeVar
from urllib.parse import SplitResult, urlsplit

from fairlane.policies import units
from fairlane.policies.parsing.problems import quoted, suggest

T = TypeVar("T")
N = TypeVar("N", int, float)
S = TypeVar("S", bound=str)

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MAX_NAME_CHARACTERS = 128


def quoting(read: Callable[[str], T]) -> Callable[[str], T]:
    def reader(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise ValueError(f"Cannot use {quoted(text)}. {error}") from None

    return reader


def within(read: Callable[[str], N], least: str, most: str | None = None) -> Callable[[str], N]:
    """Bounds are spelt as the file would spell them."""
    low, high = read(least), read(most) if most else float("inf")

    def reader(text: str) -> N:
        value = read(text)
        if not low <= value <= high:
            raise ValueError(f"It must be from {least} to {most}." if most else f"It must be at least {least}.")
        return value

    return quoting(reader)


def one_of(choices: Collection[S]) -> Callable[[str], S]:
    """A fixed word, whatever its case and punctuation: `OpenAI`, `llama.cpp`."""
    by_letters = {re.sub(r"[\W_]", "", choice): choice for choice in choices}

    def reader(text: str) -> S:
        if choice := by_letters.get(re.sub(r"[\W_]", "", text.lower())):
            return choice
        raise ValueError(suggest(text, choices))

    return quoting(reader)


def named_in(names: Collection[str], kind: str) -> Callable[[str], str]:
    def reader(text: str) -> str:
        if text not in names:
            raise ValueError(f"There is no {kind} named {quoted(text)}. {suggest(text, names)}")
        return text

    return reader


count = within(units.read_count, "1")
size = within(units.read_bytes, "1B")
duration = quoting(units.read_duration_s)
positive_duration = within(units.read_duration_s, "1ms")
fraction = quoting(units.read_fraction)
dollars = within(units.read_dollars, "0", "1M")
_weight = within(units.read_number, "0.001", "1,000,000")


def weight(text: str) -> float:
    value = _weight(text)
    return int(value) if value.is_integer() else value


@quoting
def integer(text: str) -> int:
    return -units.read_count(text[1:]) if text.startswith("-") else units.read_count(text)


@quoting
def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("Write true or false.")
    return _BOOLEANS[text.lower()]


def plain(text: str) -> str:
    if not text.isprintable():
        raise ValueError("It holds a line break or an invisible character. Type it again without.")
    if text[:1] in ("\u201c", "\u2018"):
        raise ValueError('It is in typographic quotes. Use straight ones, like "this".')
    if "${" in text:
        raise ValueError("Variables are not expanded in a policy file. Write the value itself.")
    return text


def name(text: str) -> str:
    if not 0 < len(text) <= _MAX_NAME_CHARACTERS or not text.isprintable():
        raise ValueError(f"Choose a name of 1 to {_MAX_NAME_CHARACTERS} visible characters.")
    return text


def model(text: str) -> str:
    if "," in text:
        raise ValueError("Put several models in brackets, like [gpt-4o, gpt-4o-mini].")
    return plain(text)


def variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("Give the name of an environment variable, like OPENAI_API_KEY: no $, and not its value.")
    return text


def command(text: str) -> tuple[str, ...]:
    words = tuple(shlex.split(text)) if text.count("\0") == 0 else ()
    if not words or {"|", "&&", "||", ";", ">"} & set(words):
        raise ValueError("It runs without a shell. For a pipeline write: sh -c '...'")
    return words


def header_name(text: str) -> str:
    if not re.fullmatch(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+", text):
        raise ValueError("This is not a header's name. Write it like X-User-Id.")
    return text.lower()


def _split_url(text: str, example: str) -> SplitResult:
    plain(text)
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in text:
            return url
    except ValueError:
        pass  # its message may quote a password
    raise ValueError(f"This is not an HTTP address. Write it like {example}.")


def url(text: str) -> str:
    return _split_url(text, "https://host:8443").geturl()


def base_url(text: str) -> str:
    parts = _split_url(text, "http://host:8000/v1")
    if "@" in parts.netloc:
        raise ValueError("A password does not belong in this file. Use `api_key_env` or `api_key_file`.")
    if parts.query or parts.fragment:
        raise ValueError("Remove the part from ? or # on. Azure's api-version goes in `api_version`.")
    if re.search(r"/(completions|responses|embeddings)/*$", parts.path):
        raise ValueError("This is one endpoint's address. Keep only the part before it, which often ends in /v1.")
    return parts.geturl().rstrip("/")


def origin(text: str) -> str:
    """As a browser sends it: in lower case, with no path and no default port."""
    if text == "*":
        return text
    match = re.fullmatch(r"([a-z][a-z0-9+.-]*://[^/\s*?#@]+)/?", text.lower())
    if match is None:
        raise ValueError('Write a scheme and a host with no path or wildcard, like https://app.example.com, or "*".')
    return match[1].removesuffix({"http": ":80", "https": ":443"}.get(match[1].partition(":")[0], ""))
