"""Finds changes that merge one by one but not together, and makes a clash of each.

Two such changes meet in a name: both add it, or one removes it and the other uses it.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from ..text.diff import changed_blocks, split_lines
from .difference import words
from .entries import added_twice
from .formats.registry import Format
from .new_names import introduced_twice
from .outcome import GiveUp, MergeState
from .pointers import broken_pointers
from .references import orphans
from .units import respelled

# Past this many changes, or characters in them, the whole file is the better clash.
_MOST = 100
_READ = 200_000


class Fault(NamedTuple):
    name: str
    what: str

    @property
    def detail(self) -> str:
        return f"'{self.name[:100]}' would be {self.what}."


class _Span(NamedTuple):
    """One side (0 is current, 1 is yours) put these merged lines in the place of `old`."""

    start: int
    end: int
    side: int
    old: str
    fault: Fault


def faults(kind: Format, text: str, state: MergeState) -> list[Fault]:
    """List what is wrong with the names of the merged `text`, unless a clash shows it."""
    twice = (
        Fault(name, "defined twice")
        for name in dict.fromkeys(_repeated(kind, text, state))
        if not any(_shows(c.current, name) and _shows(c.yours, name) for c in state.clashes)
    )
    lost = orphans(kind.links, text, state.differences, state.budget)
    if kind.has_keys:
        lost |= broken_pointers(kind.split, text, state.differences)
    unshown = (
        name for name in sorted(lost) if not any(_shows(c.base, name) for c in state.clashes)
    )
    return [*twice, *(Fault(name, "used but not defined") for name in unshown)]


def _repeated(kind: Format, text: str, state: MergeState) -> Iterator[str]:
    sides, budget = [each.side for each in state.differences], state.budget
    if (find := kind.repeated_names) and (repeated := find(text, budget)):
        yield from repeated - (find(sides[0], budget) | find(sides[1], budget))
    if kind.entries:
        yield from sorted(added_twice(kind.entries, text, sides, budget))
    if kind.has_keys:
        for name in sorted(introduced_twice(kind.split, state.differences)):
            # A resolution may have left out one of the two.
            merged, *own = (each.lower().count(name.lower()) for each in (text, *sides))
            if not state.clashes or merged > max(own):
                yield name
    if kind.listed_twice and not state.clashes:
        yield from sorted(kind.listed_twice(state.differences))


def _shows(text: str, name: str) -> bool:
    return all(word in text.lower() for word in words(name.rpartition(" > ")[2]))


def as_clashes(found: Sequence[Fault], text: str, state: MergeState) -> str:
    """Report each change that mentions a fault's name as a clash, and return the settled text.

    One side's text of such a clash has the change and the other's lacks it. So taking one side
    throughout mends the fault. Raise GiveUp unless each change can be left out alone. With other
    clashes that is not known, since the changes would depend on how those are settled.
    """
    if state.clashes:
        raise GiveUp("invalid", found[0].detail)
    merged = split_lines(text)
    spans = sorted(islice(_spans(found[:_MOST], merged, state), _MOST + 1))
    overlap = any(one.end > other.start for one, other in pairwise(spans))
    if overlap or len(spans) > _MOST or {span.fault for span in spans} != set(found):
        raise GiveUp("invalid", found[0].detail)
    parts: list[str] = []
    done = 0
    for start, end, side, old, fault in spans:
        new = "".join(merged[start:end])
        ending = state.ending if end < len(merged) or text[-1:] in "\r\n" else ""
        chosen = state.clash(
            f"{fault.name[:60]} would be {fault.what}",
            old,
            *((old, new) if side else (new, old)),
            tidy=lambda given, ending=ending: given and given.rstrip("\r\n") + ending,
        )
        parts += *merged[done:start], chosen
        done = end
    return "".join(parts + merged[done:])


def _spans(found: Sequence[Fault], merged: list[str], state: MergeState) -> Iterator[_Span]:
    """Yield the changes that add or remove a fault's name, unless the changes are too many."""
    without = [split_lines(each.side) for each in state.differences[::-1]]
    blocks = [(n, block) for n in (0, 1) for block in changed_blocks(without[n], merged)]
    texts = [("".join(without[n][a:b]), "".join(merged[c:d])) for n, (a, b, c, d) in blocks]
    if sum(len(old) + len(new) for old, new in texts) > _READ:
        return
    for (side, (_, _, start, end)), (old, new) in zip(blocks, texts, strict=True):
        was, now = respelled(old), respelled(new)
        if fault := next((each for each in found if _differ_in(each.name, was, now)), None):
            if not state.differences[side].accounts_for(old, new):
                raise GiveUp("invalid", fault.detail)  # Undoing one end of a move loses a line.
            yield _Span(start, end, side, old, fault)


def _differ_in(name: str, old: str, new: str) -> bool:
    """Tell whether a change adds or removes a name, which may be the end of a path."""
    own = words(respelled(name.rpartition(" > ")[2].rpartition("#/")[2][:200]))
    return bool(own) and min(map(old.count, own)) != min(map(new.count, own))
