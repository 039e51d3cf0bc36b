"""Checks that a merge leaves each name and keyword with the meaning that its writer gave it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..outcome import Budget, GiveUp
from .bindings import NAME, binding_place, bindings, name_at
from .keywords import DEPENDS_ON, misplaced
from .source import Source

_SPARE_STEPS = 200_000  # This check must not use up the budget, or lines would be merged instead.
_MOST_USES = 1000  # A word as common as `self` is not followed.
_FAULTS = (
    "use '{}' where it is not defined",
    "let a local '{}' take over a use of another",
    "define '{}' twice",
)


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
    changes = [list(_changed_spans(base, side)) for side in sides]
    budget.spend(sum(end - start for own in changes for _, start, end in own) / 20)
    new_words = [
        {word for each, *span in own if each is not base for word in NAME.findall(each.data, *span)}
        for own in changes
    ]
    for own, wanted in zip(changes, new_words[::-1], strict=True):
        seen: set[bytes] = set()
        for source, start, end in own:
            for found in NAME.finditer(source.data, start, end):
                seen.add(word := found[0])
                if word in wanted and budget.steps > _SPARE_STEPS:
                    budget.spend(15)
                    if (node := name_at(source, *found.span())) and binding_place(source, node):
                        wanted.remove(word)
                        yield word
        yield from (word for word in wanted if not seen.isdisjoint(DEPENDS_ON.get(word, ())))


def _changed_spans(base: Source, side: Source) -> Iterator[tuple[Source, int, int]]:
    """Yield the start and end of each change, in the base and in the side."""
    for above, below in pairwise(side.stretches):
        yield base, above.end - above.shift, below.start - below.shift
        yield side, above.end, below.start
