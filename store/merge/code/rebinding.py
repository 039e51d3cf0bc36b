"""Checks that a merge leaves each name and keyword with the meaning that its writer gave it."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..outcome import Budget, GiveUp
from .bindings import NAME, binding_place, bindings, name_at, reach
from .keywords import DEPENDS_ON, misplaced
from .source import Source

_SPARE_STEPS = 200_000  # This check must not use up the budget, or lines would be merged instead.
_MOST_USES = 1000  # A word as common as `self` is not followed.
_BLANK = re.compile(rb"\s+")
_FAULTS = (
    "use '{}' where it is not defined",
    "let a local '{}' take over a use of another",
    "define '{}' twice",
)

_Span = tuple[int, int]


class _Binding(NamedTuple):
    word: bytes
    is_parameter: bool
    reach: _Span  # in the base


def check_bindings(base: Source, sides: list[Source], merged: Source, budget: Budget) -> None:
    """Raise GiveUp if a word has more faults in the merged file than the sides add up to."""
    versions = base, *sides
    for word in sorted(set(_suspects(base, sides, budget))):
        if budget.steps < _SPARE_STEPS or merged.data.count(word) > _MOST_USES:
            continue
        faults = ["use '{}' where it is not allowed"] if word in DEPENDS_ON else _FAULTS
        if not any(result := _count_faults(merged, word, budget)):
            continue
        counts = (_count_faults(source, word, budget) for source in versions)
        for fault, now, was, current, yours in zip(faults, result, *counts, strict=True):
            if now > max(current, yours, current + yours - was):
                shown = fault.format(word.decode()[:100])
                raise GiveUp("invalid", f"The merged text would {shown}.")


def _count_faults(source: Source, word: bytes, budget: Budget) -> Sequence[int]:
    if word in DEPENDS_ON:
        return [misplaced(source, word, budget)]
    return bindings(source, word, budget)


def _suspects(base: Source, sides: list[Source], budget: Budget) -> Iterator[bytes]:
    """Yield the words in one side's new lines whose meaning the other's changes could decide."""
    for side, other in (sides, sides[::-1]):
        wanted: dict[bytes, list[_Span]] = {}  # where in the base the other side adds each word
        for old, new in _changes(other, budget):
            for word in set(NAME.findall(other.data, *new)):
                wanted.setdefault(word, []).append(old)
        for old, new in _changes(side, budget):
            words = {*NAME.findall(base.data, *old), *NAME.findall(side.data, *new)}
            yield from (w for w, signs in DEPENDS_ON.items() if w in wanted and words & {*signs})
            was, now = (list(_bound(*each, wanted, budget)) for each in ((base, old), (side, new)))
            # A parameter that stays on an edited line, such as `self`, is bound as before.
            before, after = ({each.word for each in own if each.is_parameter} for own in (was, now))
            for word, is_parameter, (start, end) in was + now:
                is_kept = is_parameter and word in before and word in after
                if not is_kept and any(a <= end and start <= b for a, b in wanted[word]):
                    yield word


def _changes(side: Source, budget: Budget) -> Iterator[tuple[_Span, _Span]]:
    """Yield each change of a side, as its span in the base and its span there."""
    for above, below in pairwise(side.stretches):
        old = above.end - above.shift, below.start - below.shift
        budget.spend((old[1] - old[0] + below.start - above.end) / 20)
        yield old, (above.end, below.start)


def _bound(
    source: Source, change: _Span, wanted: dict[bytes, list[_Span]], budget: Budget
) -> Iterator[_Binding]:
    """Yield the wanted words that the lines of a change bind for code beyond those lines."""
    for found in NAME.finditer(source.data, *change):
        if found[0] not in wanted or budget.steps < _SPARE_STEPS:
            continue
        budget.spend(20 + len(wanted[found[0]]) / 5)
        if (node := name_at(source, *found.span())) and (place := binding_place(source, node)):
            start, end = reach(source, node, place).byte_range
            if start < change[0] or change[1] < end:
                yield _Binding(found[0], "parameter" in place, _in_base(source, start, end))


def _in_base(source: Source, start: int, end: int) -> _Span:
    # What is added below a block without brackets may become a part of it.
    end = blank.end() if (blank := _BLANK.match(source.data, end)) else end
    stretches = source.unchanged(start, end)
    return (start - stretches[0].shift, end - stretches[-1].shift) if stretches else (start, end)
