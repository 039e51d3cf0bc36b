"""Finds additions that would not fit among their siblings after the other side's changes."""

import re
from collections.abc import Sequence
from itertools import pairwise

from .outcome import Budget
from .script import EditScript
from .spellings import is_spelled_otherwise
from .units import HEAD, Split, is_guess

_WORD = re.compile(r"\w+")


def are_entangled(split: Split, scripts: Sequence[EditScript], budget: Budget) -> bool:
    """Tell whether both sides' changes to a sequence must be settled together."""
    current, yours = scripts
    if _part_a_pair(split, current, yours):
        return True
    if split.same_once and _replace_one_unit(current, yours):
        return True
    return any(
        (split.builds_on and _follows_a_removed_unit(own, other))
        or _comments_the_top(own, other)
        or _misses_a_group(own, other, budget)
        or _splits_a_unit(own, other, budget)
        or is_spelled_otherwise(own, other, budget)
        for own, other in ((current, yours), (yours, current))
        if own.placed
    )


def _part_a_pair(split: Split, current: EditScript, yours: EditScript) -> bool:
    """Tell whether two additions at one place would part units that belong together."""
    if not split.parts_pair:
        return False
    for slot in current.placed.keys() & yours.placed.keys():
        above = current.base.texts[slot // 2 - 1] if slot > 1 else ""
        first, second = ([s.units.texts[j] for j in s.placed[slot]] for s in (current, yours))
        if split.parts_pair(above, first, second):
            return True
        if yours.clings(current, slot) and split.parts_pair(above, second, first):
            return True
    return False


def _replace_one_unit(current: EditScript, yours: EditScript) -> bool:
    """Tell whether each side has its own heir to a unit that it removed, or to a unit's comment."""

    def heirs(script: EditScript, i: int) -> set[str]:
        placed = (j for slot in (2 * i, 2 * i + 1) for j in script.placed.get(slot, ()))
        top = "" if script.at[i] < 0 else script.base.texts[i].partition("\n")[0] + "\n"
        return {text for j in placed if (text := script.units.texts[j]).startswith(top)}

    pairs = ((heirs(current, i), heirs(yours, i)) for i in current.touched & yours.touched)
    return any(first - second and second - first for first, second in pairs)


def _follows_a_removed_unit(own: EditScript, other: EditScript) -> bool:
    """Tell whether a side added a unit right below one without an id that the other removed."""
    above = (slot // 2 - 1 for slot in own.placed if slot > 1)
    return any(other.at[i] < 0 <= own.at[i] and is_guess(own.base.keys[i]) for i in above)


def _comments_the_top(own: EditScript, other: EditScript) -> bool:
    """Tell whether a side put a comment right above the first unit, and the other a new unit."""
    if not (0 in own.placed and 0 in other.placed and own.units.keys[0] == HEAD):
        return False
    return own.units.texts[0].startswith("#") and own.units.gaps[1].count("\n") == 1


def _misses_a_group(own: EditScript, other: EditScript, budget: Budget) -> bool:
    """Tell whether a side added a unit beside some that the other gathered into a new one."""
    beside = {i for slot in own.placed for i in (slot // 2 - 1, slot // 2)}
    removed = {i for i in other.touched if other.at[i] < 0}
    # The group may be so like one of its members that it passes for an edit of that one.
    heirs = {i: other.replaced[i] for i in other.replaced if {i - 1, i + 1} & removed}
    if beside.isdisjoint(left := removed | heirs.keys()):
        return False
    gone = {i: _words(other.base.texts[i]) for i in left}
    for j in (*other.added().values(), *heirs.values()):
        group = _words(other.units.texts[j])
        budget.spend(len(gone) * (0.1 + len(group) / 200))
        inside = {i for i, words in gone.items() if words and words <= group}
        if len(inside) > 1 and inside & beside:
            return True
    return False


def _splits_a_unit(own: EditScript, other: EditScript, budget: Budget) -> bool:
    """Tell whether a side moved lines into a new unit, and the other added a line below one."""

    def lines(text: str) -> list[tuple[str, ...]]:
        budget.spend(text.count("\n") + len(text) / 50)
        return [words for line in text.split("\n") if (words := tuple(_WORD.findall(line)))]

    continued: set[tuple[str, ...]] = set()
    for i in own.touched & other.touched:
        if min(own.at[i], other.at[i]) < 0:
            continue
        old, kept = own.base.texts[i], own.units.texts[own.at[i]]
        # What is added while a release is cut from a changelog is still unreleased.
        if kept.count("\n") < old.count("\n") and "unreleased" not in kept[:40].lower():
            lost, known = set(lines(old)).difference(lines(kept)), _words(old)
            pairs = pairwise(lines(other.units.texts[other.at[i]]))
            # A line that was only wrapped anew has no new word.
            continued |= lost & {line for line, below in pairs if not known.issuperset(below)}
    heirs = _words(" ".join(own.units.texts[j] for j in own.added().values() if continued))
    return any(map(heirs.issuperset, continued))


def _words(text: str) -> set[str]:
    """Return what stays of a text in another form, as when a list becomes a table."""
    return set(_WORD.findall(text))
