"""What is wrong with a policy file."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

_MAX_SHOWN = 20


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    line: int  # 0 when the file itself cannot be read
    setting: str  # such as pools.main.limits
    message: str  # what is wrong, then what to do. It never quotes a value that may be a secret


class PolicyError(Exception):
    """A policy file cannot be used. Its text has one line for each problem."""

    def __init__(self, file: str, problems: Iterable[Problem]) -> None:
        self.file = file
        self.problems = sorted(set(problems))
        lines = [self._describe(problem) for problem in self.problems[:_MAX_SHOWN]]
        if len(self.problems) > _MAX_SHOWN:
            lines.append(f"{file}: and {len(self.problems) - _MAX_SHOWN} more problems.")
        super().__init__("\n".join(lines))

    def _describe(self, problem: Problem) -> str:
        place = f"{self.file}:{problem.line}" if problem.line else self.file
        return ": ".join(part for part in (place, problem.setting, problem.message) if part)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:12]}...")


def closest(word: str, choices: Collection[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word[:64].lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: str, choices: Collection[str]) -> str:
    """A sentence that names the choice that was probably meant, or else lists them."""
    if match := closest(word, choices):
        return f"Did you mean {match!r}?"
    listed = list(choices)
    return f"Choose from: {', '.join(listed[:40])}{', ...' if len(listed) > 40 else ''}."
