"""Defines the result of a merge, and the state that a merge keeps while it runs."""

import copy
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from ..base.requests import Resolution
from ..text.diff import count_breaks
from .difference import Difference

Problem = Literal["too_costly", "too_deep", "invalid"]
T = TypeVar("T")

MAX_DEPTH = 200
TOO_DEEP = f"The file nests more than {MAX_DEPTH} levels deep."
# Work is counted, not timed, so that the same texts always give the same result.
# A step is about a microsecond.
_STEPS = 900_000
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Clash:
    """Both sides changed this span. `same` means that they changed it in the same way."""

    name: str
    base: str
    current: str
    yours: str
    same: bool = False


@dataclass(frozen=True)
class Merge:
    """`text` is None while a clash is unresolved, or if there is a `problem`.

    `detail` explains the problem, or else the clashes of changes that do not overlap.
    """

    text: str | None
    clashes: tuple[Clash, ...] = ()
    problem: Problem | None = None
    detail: str = ""


Resolver = Callable[[Clash], Resolution | None]


class GiveUp(Exception):
    """Ends a merge with a problem."""

    def __init__(self, problem: Problem, detail: str) -> None:
        super().__init__(detail)
        self.problem: Problem = problem


class Budget:
    """Counts down the work that one merge may still do."""

    def __init__(self) -> None:
        self.steps: float = _STEPS

    def spend(self, steps: float) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise GiveUp("too_costly", "The file or its changes are too large to merge.")


class Place(NamedTuple):
    """Locates a span by its path of keys, its offset in the base, and its nesting."""

    path: str = ""
    offset: int = 0
    depth: int = 0


def prefer_changed(base: T, current: T, yours: T) -> T:
    """Return the side that differs from the base, or `current` if both do."""
    return yours if current == base else current


def with_ending(text: str, ending: str) -> str:
    """Return `text` with `ending` on every line that has one."""
    return re.sub(r"\r\n?|\n", ending, text)


def one_after_other(first: str, second: str, ending: str, glue: str | None = None) -> str:
    """Join two texts with `glue`, or else with a line ending where the first has none."""
    if glue is None:
        glue = "" if first.endswith(("\r", "\n")) else ending
    return first + glue + second if first and second else first or second


def _trimmed(text: str) -> str:
    return re.sub(r"(?<![ \t])[ \t]++(?=[\r\n]|$)", "", text)


def _unsettled(_clash: Clash) -> Resolution | None:
    return None


class MergeState:
    """Names the clashes of one merge, and settles those that have a resolution."""

    def __init__(self, base: str, ending: str, resolve: Resolver) -> None:
        self.budget = Budget()
        self.ending = ending
        self.clashes: list[Clash] = []
        self.unresolved = False
        self.unchecked = False  # whether any text was joined without regard to its syntax
        self.refusal = ""  # why a resolution cannot be used
        self.undoing = False  # whether yours takes back an earlier change
        self.same_once = False  # whether the same change on both sides counts once, as in code
        self.differences: list[Difference] = []  # what each side did to the whole file
        self._base, self._resolve = base, resolve
        self._names: Counter[str] = Counter()
        self._offset = self._line = 0

    def trial(self) -> "MergeState":
        """Return a state on the same budget, whose clashes are neither reported nor settled."""
        other = copy.copy(self)
        other.clashes, other._names = [], Counter()
        other._resolve = _unsettled
        return other

    def line(self, offset: int) -> int:
        """Return the number of the base's line at `offset`."""
        low, high = sorted((self._offset, offset))
        self.budget.spend((high - low) / 1000)
        breaks = count_breaks(self._base, high, low)
        self._line += breaks if offset > self._offset else -breaks
        self._offset = offset
        return self._line + 1

    def clash(
        self,
        name: str,
        base: str,
        current: str,
        yours: str,
        tidy: Callable[[str], str],
        glue: str | None = None,
    ) -> str:
        """Record a clash, and return the text that takes its place.

        `glue` goes between the two sides if both are taken. By default they get lines of their own.
        """
        self.budget.spend(30)
        if current == yours and self.same_once:
            return current
        if current == yours and base != self._base and _trimmed(base) == yours:
            return yours  # two editors trimmed the same trailing spaces, which cannot count twice
        if len(name) > _LONGEST_NAME:
            name = f"{name[:40]}…{name[-50:]}"
        stem = name
        while self._names[name]:
            self._names[stem] += 1
            name = f"{stem} ({self._names[stem]})"
        self._names[name] = 1
        self.clashes.append(Clash(name, base, current, yours, same=current == yours))
        resolution = self._resolve(self.clashes[-1]) or Resolution()
        if resolution.take == "both":
            self.unchecked = True
            return one_after_other(current, yours, self.ending, glue)
        if (text := resolution.text) is not None:
            self.unchecked = True
            if text in (base, current, yours):
                return text
            return tidy(text if "\r" in text else with_ending(text, self.ending))
        self.unresolved |= resolution.take is None
        return yours if resolution.take == "yours" else current
