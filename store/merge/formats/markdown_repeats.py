"""Finds an id or an entry that stands twice in Markdown, in places that are merged apart."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from ..difference import Difference
from ..outcome import Budget
from ..units import respelled
from .markdown import headings_of, outside_code
from .markdown_names import BULLET, DEFINITION, field_of, id_of
from .records import repeats

_OWN_ID = re.compile(r'(?:\{#|<a name="|\sid=")([\w-]++)')
_ENTRY = re.compile(
    rf"\n{BULLET}(?:\[.\] )?([^\n]++)"  # an outermost item
    r"|\n\|(?![ :]*+--)([^|\n]++)(?![^\n]*+\n[| :]++-)"  # a row's first cell, but no header's
)


def repeated_ids(text: str, budget: Budget) -> Counter[str]:
    """Find the ids, footnotes and link labels that several lines start with, and anchors."""
    leading = (
        found[2] or " ".join(found[1].lower().split())
        for found in outside_code(DEFINITION, text, budget)
    )
    has_anchors = "{#" in text or '="' in text
    anchors = outside_code(_OWN_ID, text, budget) if has_anchors else ()
    return repeats([*leading, *(f"#{found[1]}" for found in anchors)])


def _entries(text: str, budget: Budget) -> dict[str, set[str]]:
    """Map each heading without an id to its outermost items, and the first cells of its tables."""
    headings = list(headings_of(text, budget))
    starts = [at for _, at, _ in headings]
    found: dict[str, set[str]] = {title: set() for _, _, title in headings if not id_of(title)}
    for entry in outside_code(_ENTRY, text, budget):
        title = (entry[1] or entry[2]).strip()
        if (above := bisect_right(starts, entry.start())) and not field_of(title):
            found.get(headings[above - 1][2], set()).add(respelled(title))
    return found


def listed_twice(differences: Sequence[Difference]) -> set[str]:
    """Return the new entries that the sides put into different lists, under headings of the base.

    Two sections that already share an entry are meant to repeat each other.
    """
    if differences[0].gained.isdisjoint(differences[1].gained):
        return set()
    first, second = (
        {respelled((found[1] or found[2]).strip()) for found in _ENTRY.finditer(f"\n{each.added}")}
        for each in differences
    )
    if not (shared := first & second):
        return shared
    budget = Budget()  # This repeats the merge's work, so it has a budget of its own.
    base = _entries(differences[0].base, budget)
    shared.difference_update(*base.values())
    first, second = (
        {entry: title for title in base for entry in own.get(title, set()) & shared}
        for own in (_entries(each.side, budget) for each in differences)
    )
    return {
        entry
        for entry in first.keys() & second.keys()
        if first[entry] == second[entry] or base[first[entry]].isdisjoint(base[second[entry]])
    }
