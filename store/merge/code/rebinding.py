"""Checks that a merge leaves each name bound as the sides had it."""

from collections.abc import Iterator
from itertools import pairwise

from ..outcome import Budget, GiveUp
from .bindings import NAME, binding_place, bindings, name_at
from .source import Source

_SPARE_STEPS = 100_000  # This check must not use up the budget, or lines would be merged instead.
_MOST_USES = 1000  # A name as common as `self` is not followed.


def check_bindings(base: Source, sides: list[Source], merged: Source, budget: Budget) -> None:
    """Raise GiveUp if a name has a fault in the merged file that the sides' do not add up to."""
    for name in sorted(set(_suspects(base, sides, budget))):
        if budget.steps < _SPARE_STEPS or merged.data.count(name) > _MOST_USES:
            continue
        if not any(result := bindings(merged, name, budget)):
            continue
        versions = (bindings(source, name, budget) for source in (base, *sides))
        unbound, rebound = (
            now > max(current, yours, current + yours - was)
            for now, was, current, yours in zip(result, *versions, strict=True)
        )
        shown = name.decode()[:100]
        if unbound:
            raise GiveUp("invalid", f"The merged text would use '{shown}' where it is not defined.")
        if rebound:
            raise GiveUp("invalid", f"The merged text would define '{shown}' twice.")


def _suspects(base: Source, sides: list[Source], budget: Budget) -> Iterator[bytes]:
    """Yield the names in one side's new lines that the other binds in the lines that it changed."""
    changes = [list(_changed_spans(side, base)) for side in sides]
    budget.spend(sum(b - a + d - c for own in changes for a, b, c, d in own) / 20)
    new_names = [
        {name for _, _, start, end in own for name in NAME.findall(side.data, start, end)}
        for side, own in zip(sides, changes, strict=True)
    ]
    for side, own, wanted in zip(sides, changes, new_names[::-1], strict=True):
        spans = [span for a, b, c, d in own for span in ((base, a, b), (side, c, d))]
        for source, start, end in spans:
            for found in NAME.finditer(source.data, start, end):
                if found[0] in wanted and budget.steps > _SPARE_STEPS:
                    budget.spend(15)
                    node = name_at(source, *found.span())
                    place = binding_place(source, node) if node else ""
                    if place and (source is base or "parameter" in place):
                        wanted.remove(found[0])
                        yield found[0]


def _changed_spans(side: Source, base: Source) -> Iterator[tuple[int, int, int, int]]:
    """Yield the start and end of each change in the base, and then in the side."""
    for above, below in pairwise(side.stretches if side.like is base else ()):
        yield above.end - above.shift, below.start - below.shift, above.end, below.start
