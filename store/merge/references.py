"""Finds a name whose definition one side removed, and to which the other side refers anew.

Source code has a rule of its own, which goes by its syntax tree.
"""

import re
from collections import Counter
from collections.abc import Container, Sequence
from itertools import product

from .difference import Difference
from .formats.links import Link
from .formats.records import STATE
from .outcome import Budget
from .owners import indent_of

_MOST = 20  # uses of one side whose order is checked


def orphans(
    links: Sequence[Link], text: str, differences: Sequence[Difference], budget: Budget
) -> set[str]:
    """Return the names that a side uses anew, and that the other removed or moved below the use."""

    def names(link: Link, form: str, within: str, depths: Container[int] = ()) -> Counter[str]:
        budget.spend(len(within) / 100)
        found = (m for m in re.finditer(form, within, re.M) if not depths or _depth(m) in depths)
        return Counter(
            name for m in found if m.lastindex for name in link.names_in(form, m[m.lastindex])
        )

    lost: set[str] = set()
    for link, (one, other) in product(links, (differences, differences[::-1])):
        ordered = list(names(link, link.in_order, other.added))[:_MOST] if link.in_order else ()
        lost.update(name for name in ordered if _comes_too_early(name, text, other))
        old, new = (names(link, link.definition, each) for each in (one.removed, one.added))
        gone = old.keys() - new.keys()
        if link.when_replaced:
            heirs = {new[name] for name in new.keys() - old.keys()} - {1}
            gone = {name for name in gone if old[name] in heirs and not STATE.fullmatch(name)}
        if not (gone and re.search(link.header, text)):
            continue
        old, new = (names(link, link.use, each) for each in (other.removed, other.added))
        if used := gone & (new - old).keys():
            # A key of the same name at another depth is another thing.
            removed = () if link.trace else re.finditer(link.definition, one.removed, re.M)
            depths = set(map(_depth, removed))
            used -= names(link, link.trace or link.definition, one.side, depths).keys()
            lost |= used - names(link, link.definition, text * link.may_return).keys()
    return lost


def _depth(definition: re.Match[str]) -> int:
    return indent_of(definition[0]) if definition[0].endswith(":") else 0


def _comes_too_early(name: str, text: str, difference: Difference) -> bool:
    """Tell whether a side's new line is the first with a name, which its own text had above."""

    def is_first(within: str) -> bool:
        if not (found := re.search(rf"{re.escape(name)}(?<!\w{re.escape(name)})\b", within)):
            return False
        line = within[within.rfind("\n", 0, found.start()) + 1 : found.end() + 1]
        return line in difference.added + "\n"

    return is_first(text) and not is_first(difference.side)
