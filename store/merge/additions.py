"""Says when one side's additions to a sequence still fit after the other side's changes.

An addition must keep its neighbours, be like what the other side added at its place, and have the
shape of its siblings. Anything else is a clash.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from .difference import words
from .formats.records import STATE
from .likeness import likeness
from .outcome import MergeState
from .script import EditScript
from .shapes import has_retired_shape
from .units import FOLLOWER, GUESS, HEAD, ID_WORD, LEAD, Split, Units, is_guess

# Entries pass through a list of such a name one by one, and none depends on its neighbours.
_STAGE = re.compile(
    r"(?:^|[>./])\W*+(?:to.?dos?|backlog|queue|inbox|open|pending|ready|next|doing|in.?progress"
    r"|active|blocked|(?:in.)?review|done|completed?|finished|closed|archived?|unreleased)"
    r"(?:.?(?:tasks|items|issues))?[^a-z>./]*+(?:$|[>./])",
    re.IGNORECASE,
)
_FINISHED = re.compile(r"x|done|completed?|finished|closed|archived?")
_TASK = re.compile(r"\s*+\S++ \[.\] ")
_REMARK = re.compile(r"\s*+(?:# |; |// |<!--)")
_ALIKE = 0.7
_TITLE = 200  # Only this many characters of a unit or a path are read.


class Additions:
    """Judges both sides' additions to the sequence at `path`."""

    def __init__(
        self, split: Split, scripts: Sequence[EditScript], path: str, state: MergeState
    ) -> None:
        self._split, self._scripts, self._state = split, scripts, state
        self._base = split.versions[0]
        self._is_stage = bool(_STAGE.search(path[-_TITLE:]))

    def fit(self) -> bool:
        current, yours = self._scripts
        if self._split.same_once and _replace_one_unit(current, yours):
            return False
        if not all(map(self._are_alike, current.placed.keys() & yours.placed.keys())):
            return False
        return all(
            all(self._keeps_neighbours(side, slot) for slot in own.placed)
            and not _joins_new_group(own, self._scripts[1 - side])
            and not has_retired_shape(own, self._scripts[1 - side], self._state.budget)
            for side, own in enumerate(self._scripts)
        )

    def _are_alike(self, slot: int) -> bool:
        """Tell whether two additions at one place are whole, and made of the same kinds of unit."""
        first, second = (self._kinds(script.units, script.placed[slot]) for script in self._scripts)
        above = self._kinds(self._base, [slot // 2 - 1] if slot > 1 else [])
        is_whole = first[0] != FOLLOWER and LEAD not in (first[-1], *above)
        return first == second and is_whole and self._is_new(0, slot) == self._is_new(1, slot)

    def _kinds(self, units: Units, indices: Iterable[int]) -> list[str]:
        kinds = (
            HEAD if units.keys[n] == HEAD else self._split.kind(units.texts[n]) for n in indices
        )
        return [kind for kind, _ in groupby(kinds)]

    def _is_new(self, side: int, slot: int) -> bool:
        """Tell whether a side's addition is more than text that it took from another list."""
        script = self._scripts[side]
        j = script.placed[slot][0]
        is_text = self._split.prose or self._split.builds_on
        if not is_text or j in script.moved or self._is_stage or _stands_alone(script.units, j):
            return True
        return _mostly_among(script.units, j, self._state.differences[side].gained)

    def _keeps_neighbours(self, side: int, slot: int) -> bool:
        """Tell whether the other side kept the units around a slot, or let them go harmlessly."""
        own, other = self._scripts[side], self._scripts[1 - side]
        above, below = slot // 2 - 1, slot // 2
        anchor = above if above >= 0 and self._base.keys[above] != HEAD else below
        # A new group may be so like one of its members that it passes for an edit of that one.
        beyond = [i + step for i, step in ((above, -1), (below, 1)) if i in other.replaced]
        for i in other.touched.intersection((above, below, *beyond)):
            if own.at[i] < 0:
                continue
            if (j := other.at[i]) < 0:
                kept = self._may_go(i, 1 - side, is_above=i == above)
            else:
                is_same = self._kinds(other.units, [j]) in ([""], self._kinds(self._base, [i]))
                kept = (is_same or i != anchor) and not (i == above and self._is_recut(i, other))
            if not kept:
                return False
        return True

    def _is_recut(self, i: int, script: EditScript) -> bool:
        """Tell whether a side split a unit that others build on, or joined the next one to it."""
        growth = len(script.units.texts[script.at[i]]) - len(self._base.texts[i])
        is_split = growth < 0 and 2 * i + 2 in script.placed
        is_joined = growth > 0 and script.at[i + 1 : i + 2] == [-1]
        return self._split.builds_on and (is_split or is_joined)

    def _may_go(self, i: int, side: int, *, is_above: bool) -> bool:
        """Tell whether a unit that left the sequence was plainly deleted, or moved on by itself."""
        script, difference = self._scripts[side], self._state.differences[side]
        if _is_nested(i, script):
            return False
        if is_above and is_guess(self._base.keys[i]) and self._split.builds_on:
            return False
        if self._is_stage or _is_renamed(i, script):
            return True
        # Without new words, there is no new group that it could have gone to.
        is_finished = not difference.gained or any(map(_FINISHED.fullmatch, difference.gained))
        if _stands_alone(self._base, i):
            if is_finished:
                return True
        elif is_above and self._split.prose and difference.gained:
            return False  # Any new words may be the same item, reworded.
        return _mostly_among(self._base, i, difference.lost)


def _joins_new_group(own: EditScript, other: EditScript) -> bool:
    """Tell whether an addition would come under a comment that now heads the units above it."""
    base, end = own.base, 0
    for start in sorted(other.touched) if own.placed else ():
        if start < max(end, 1) or (j := other.at[start]) < 1 or _is_apart(base, start):
            continue
        if _is_apart(other.units, j) and _REMARK.match(other.units.texts[j]):
            ends = (i for i in range(start + 1, len(base.texts)) if _is_apart(base, i))
            end = next(ends, len(base.texts))
            slots = (own.placed.get(slot) for slot in range(2 * start + 2, 2 * end + 1))
            if any(run and not _is_apart(own.units, run[0]) for run in slots):
                return True
    return False


def _is_apart(units: Units, n: int) -> bool:
    return units.gaps[n].count("\n") > 1


def _is_nested(i: int, script: EditScript) -> bool:
    """Tell whether a unit's first line is now inside the unit above it."""
    if not i or (j := script.at[i - 1]) < 0:
        return False
    line = script.base.texts[i].lstrip().partition("\n")[0]
    return script.units.texts[j].count(line) > script.base.texts[i - 1].count(line)


def _is_renamed(i: int, script: EditScript) -> bool:
    """Tell whether a named unit gave its place to one like it, which is no wrapper around it."""
    key, heirs = script.base.keys[i], script.placed.get(2 * i + 1, ())
    if not key or is_guess(key) or len(heirs) != 1:
        return False
    old, new = script.base.texts[i], script.units.texts[heirs[0]]
    return old.count("\n") == new.count("\n") > 0 and likeness(old, new) >= _ALIKE


def _stands_alone(units: Units, n: int) -> bool:
    """Tell whether a unit is a task, a record with an id, or a field that changes hands."""
    key = units.keys[n] or ""
    has_id = not is_guess(key) and ("=" in key or key.isdigit() or ID_WORD.search(key))
    return bool(has_id or _TASK.match(units.texts[n]) or STATE.fullmatch(key.lstrip(GUESS)))


def _mostly_among(units: Units, n: int, changed: set[str]) -> bool:
    """Tell whether most words of a unit's key, or of its first lines, are among the `changed`."""
    key, text = units.keys[n], units.texts[n][:_TITLE]
    titles = [text] if key is None or is_guess(key) else [key, text] if "\n" in text else [key]
    return any(not own or 2 * len(own & changed) > len(own) for own in map(set, map(words, titles)))


def _replace_one_unit(current: EditScript, yours: EditScript) -> bool:
    """Tell whether each side has its own heir to a unit that it removed, or to a unit's comment."""

    def heirs(script: EditScript, i: int) -> set[str]:
        placed = (j for slot in (2 * i, 2 * i + 1) for j in script.placed.get(slot, ()))
        top = "" if script.at[i] < 0 else script.base.texts[i].partition("\n")[0] + "\n"
        return {text for j in placed if (text := script.units.texts[j]).startswith(top)}

    pairs = ((heirs(current, i), heirs(yours, i)) for i in current.touched & yours.touched)
    return any(first - second and second - first for first, second in pairs)
