"""Defines the result of a merge, and the state that a merge keeps while it runs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any, Literal, NamedTuple, ParamSpec, TypeVar, cast

from ..base.requests import Resolution
from ..text.diff import count_breaks
from ..text.endings import to_lf

Problem = Literal["too_costly", "too_deep", "invalid"]
Purpose = Literal["merge", "undo", "both"]
"""An undo takes a change back, and `both` keeps all that two texts without a base have."""
T = TypeVar("T")
P = ParamSpec("P")

MAX_DEPTH = 200
TOO_DEEP = f"The file nests more than {MAX_DEPTH} levels deep."
# Work is counted, not timed, so that the same texts always give the same result.
# A step is about a microsecond.
STEPS = 900_000
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Clash:
    """Both sides changed this span. `same` means that they changed it in the same way."""

    name: str
    base: str
    current: str
    yours: str
    same: bool = False
    cause: str = ""
    """Why the verifier made a clash of changes that do not overlap."""
    by_place: bool = field(default=False, compare=False)
    """The sides meet at a place, and not in a name."""


@dataclass(frozen=True)
class Merge:
    """`text` is None while a clash is unresolved, or if there is a `problem`."""

    text: str | None
    clashes: tuple[Clash, ...] = ()
    problem: Problem | None = None
    detail: str = ""
    """The cause of the problem."""
    both_added: tuple[tuple[str, str], ...] = ()
    """The titles of the current addition and of yours, for each place at which both added."""


Resolver = Callable[[Clash], Resolution | None]


class Breach(NamedTuple):
    """A way in which a merged text breaks the contract."""

    detail: str
    name: str = ""
    """The name that stands twice, or that is used without its declaration."""


class GiveUp(Exception):
    """Ends a merge with a problem."""

    def __init__(self, problem: Problem, detail: str) -> None:
        super().__init__(detail)
        self.problem: Problem = problem


class Budget:
    """Counts down the work that one merge may still do, and keeps what it need not do twice."""

    def __init__(self) -> None:
        self.steps: float = STEPS
        self.done: dict[object, Any] = {}

    def spend(self, steps: float) -> None:
        self.steps -= steps
        if self.steps < 0:
            self.expect(0)

    def expect(self, steps: float) -> None:
        """Give up at once if this much work would not fit."""
        if self.steps < steps:
            raise GiveUp("too_costly", "The file or its changes are too large to merge.")

    def cached(self, function: Callable[P, T]) -> Callable[P, T]:
        """Return a function that keeps its results, since the versions share most lines."""
        if function not in self.done:
            self.done[function] = cache(function)
        return self.done[function]


def once(function: Callable[P, T]) -> Callable[P, T]:
    """Run a function only once for the same arguments, of which the last is the budget.

    So the verifier, which splits all four texts, pays only for the merged one.
    """

    @wraps(function)
    def remembered(*args: P.args, **kwargs: P.kwargs) -> T:
        done, key = cast(Budget, args[-1]).done, (function, args[:-1])
        if (result := done.get(key, done)) is done:  # A long key is slow to hash.
            result = done[key] = function(*args, **kwargs)
        return cast(T, result)

    return remembered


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
    return to_lf(text).replace("\n", ending)


def title_of(text: str) -> str:
    """Return the start of a text, on one line."""
    words = " ".join(text[:200].split())
    return words if len(words) <= 50 else f"{words[:49]}…"


class MergeState:
    """Names the clashes of one merge, and settles those that have a resolution."""

    def __init__(
        self, base: str, ending: str, budget: Budget, resolve: Resolver = lambda _: None
    ) -> None:
        self.budget, self.ending, self.resolve = budget, ending, resolve
        self.purpose: Purpose = "merge"
        self.same_once = False  # whether the same change on both sides counts once, as in code
        self.clashes: list[Clash] = []
        self.settled: list[str] = []  # the texts of the settled clashes, and what took their place
        self.unresolved = False
        self.both_added: list[tuple[str, str]] = []
        self._base = base
        self._names: Counter[str] = Counter()
        self._offset = self._line = 0

    def keeping_both(self) -> "MergeState":
        """Return a state that keeps once what both sides have, and all else that either has."""
        state = MergeState(self._base, self.ending, self.budget, lambda _: Resolution("both"))
        state.purpose, state.same_once = "both", True
        return state

    def at_line(self, path: str, offset: int, below: int = 0) -> str:
        """Name the base's line that is so many lines `below` the one at `offset`."""
        low, high = sorted((self._offset, offset))
        self.budget.spend((high - low) / 1000)
        breaks = count_breaks(self._base, high, low)
        self._line += breaks if offset > self._offset else -breaks
        self._offset = offset
        where = f"line {self._line + 1 + below}"
        return f"{path}, {where}" if path else where

    def clash(
        self,
        name: str,
        base: str,
        current: str,
        yours: str,
        *,
        tidy: Callable[[str], str] = str,
        glue: str | None = None,
        both: Callable[[], str] | None = None,
        by_place: bool = False,
    ) -> str:
        """Record a clash, and return the text that takes its place.

        If both sides are taken, `both` joins them, or else `glue` does, or else a line ending.
        """
        self.budget.spend(30)
        if current == yours and self.same_once:
            return current
        clash = Clash(self._unique(name), base, current, yours, current == yours, by_place=by_place)
        self.clashes.append(clash)
        resolution = self.resolve(clash) or Resolution()
        if resolution.take == "both":
            if glue is None:
                glue = "" if current.endswith(("\r", "\n")) else self.ending
            text = both() if both else glue.join(filter(None, (current, yours)))
        elif (text := resolution.text) is None:
            self.unresolved |= resolution.take is None
            text = yours if resolution.take == "yours" else current
        elif text not in (base, current, yours):
            text = tidy(text if "\r" in text else with_ending(text, self.ending))
        self.settled += base, current, yours, text
        return text

    def _unique(self, name: str) -> str:
        if len(name) > _LONGEST_NAME:
            name = f"{name[:40]}…{name[-50:]}"
        stem = name
        while self._names[name]:
            self._names[stem] += 1
            name = f"{stem} ({self._names[stem]})"
        self._names[name] = 1
        return name
