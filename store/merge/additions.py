"""Says when one side's additions to a sequence still fit after the other side's changes.

An addition must keep its neighbours and its group, be like what the other side added at its place,
and have the shape of its siblings. Anything else is a clash.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse, groupby, islice, takewhile

from .difference import words
from .formats.records import STATE
from .likeness import likeness
from .outcome import MergeState
from .owners import indent_of, says_the_same
from .script import EditScript
from .shapes import has_retired_shape
from .units import DIVIDER, FOLLOWER, GUESS, HEAD, ID_WORD, LEAD, Split, Units, is_guess

# Entries pass through a list of such a name one by one, and none depends on its neighbours.
_STAGE = re.compile(
    r"(?:^|[>./])\W*+(?:to.?dos?|backlog|queue|inbox|open|pending|ready|next|doing|in.?progress"
    r"|active|blocked|(?:in.)?review|done|completed?|finished|closed|archived?|unreleased)"
    r"(?:.?(?:tasks|items|issues))?[^a-z>./]*+(?:$|[>./])",
    re.IGNORECASE,
)
_FINISHED = re.compile(r"x|done|completed?|finished|closed|archived?")
_TASK = re.compile(r"\s*+\S++ \[.\] ")
# This is a number among a unit's first two words. A time is none, unless it heads a section.
_NUMBER = re.compile(r"#++ \W*+([\d-]{10})|\W*+(?:[^\W\d]++\W++)?([^\W\d]*+\d{1,4}+)(?![-:/.]?\w)")
_BANNER = re.compile(r"(?:\A|\n\r?\n)((?: *+(?:#|;|//|/\*|<!--).*+\n){1,9}+)(?=\r?\n)")
# This is a setting that was turned into a comment.
_DISABLED = re.compile(r"""\W++[a-z][\w.-]*+(?:"?: \S++$| ?= ?\S|[<>=~]=)""")
_LEAD = 80  # A longer line above a list is text, which may be reworded.
_READ = 10_000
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
            and self._keeps_groups(own, self._scripts[1 - side])
            and not has_retired_shape(own, self._scripts[1 - side], self._state.budget)
            for side, own in enumerate(self._scripts)
        )

    def _are_alike(self, slot: int) -> bool:
        """Tell whether two additions at one place are whole, and made of the same kinds of unit."""
        first, second = (self._kinds(script.units, script.placed[slot]) for script in self._scripts)
        above = self._kinds(self._base, [slot // 2 - 1] if slot > 1 else [])
        is_whole = first[0] != FOLLOWER and LEAD not in (first[-1], *above)
        if first != second or not is_whole or self._is_new(0, slot) != self._is_new(1, slot):
            return False
        firsts = [(script.units, script.placed[slot][0]) for script in self._scripts]
        one, other = (units.texts[j] for units, j in firsts)
        if len({units.keys[j] or units.texts[j] for units, j in firsts}) == 1:
            return True  # They are one unit, and will be judged as one.
        # Both have taken the next number if they start with one that the unit above does not have.
        last = _number(self._base.texts[slot // 2 - 1]) if slot > 1 else ""
        is_taken = last and last != _number(one) == _number(other) != ""
        return not is_taken and indent_of(one) == indent_of(other)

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
        gained = self._state.differences[side].gained
        return _mostly(script.units, j, lambda word, _times: word in gained)

    def _keeps_groups(self, own: EditScript, other: EditScript) -> bool:
        """Tell whether each addition is still under the same comment, label or divider."""
        if not own.placed:
            return True
        new = [other.at[i] for i in other.touched if other.at[i] >= 0]
        new += other.added().values()
        changed = [(self._base, i) for i in other.touched] + [(other.units, j) for j in new]
        self._state.budget.spend(len(changed))
        # A unit that only moved is judged once.
        distinct = {units.texts[n]: (units, n) for units, n in changed}
        if not any(any(self._titles(units, n)) for units, n in distinct.values()):
            return True
        was = self._groups(self._base, {i for i in other.touched if other.at[i] < 0})
        now = self._groups(other.units, set(other.added().values()))
        kept = [-1]  # the side's last unit among each number of the base's
        for j in other.at:
            kept.append(kept[-1] if j < 0 else j)
        for slot, run in own.placed.items():
            wide, narrow = self._titles(own.units, run[0])
            # An addition may open a group of its own.
            depth = 0 if wide else 1 if narrow or _is_apart(own.units, run[0]) else 2
            for old, new in islice(
                zip(was[slot // 2], now[kept[slot // 2] + 1], strict=True), depth
            ):
                if bool(old) != bool(new) or not says_the_same(old, new):
                    return False
        return True

    def _groups(self, units: Units, single: set[int]) -> list[tuple[str, str]]:
        """List the titles that hold below each number of units. A blank line ends a narrow one."""
        self._state.budget.spend(3 * len(units.texts))
        groups = [("", "")]
        # A comment that came or went with its unit is only about that, unless one opens the list.
        first = int(HEAD in units.keys[:1])
        single = set() if units.texts[first:] and self._titles(units, first)[1] else single
        for n in range(len(units.texts)):
            wide, narrow = self._titles(units, n)
            narrow = narrow if n not in single or _is_apart(units, n) else ""
            above = "" if wide or _is_apart(units, n) else groups[-1][1]
            groups.append((wide or groups[-1][0], narrow or above))
        return groups

    def _titles(self, units: Units, n: int) -> tuple[str, str]:
        """Return what a unit may say of all units below it, and of those in its paragraph."""
        text, kind = units.texts[n], self._kinds(units, [n])[0]
        if kind == HEAD:
            lead = text.rpartition("\n")[2]
            is_title = self._split.prose and len(lead) < _LEAD and not ID_WORD.search(lead)
            return lead if is_title else "", ""
        below = range(n + 1, len(units.texts))[:1]
        if kind == DIVIDER or (kind == LEAD and self._kinds(units, below) != [FOLLOWER]):
            return text[:_TITLE].partition("\n")[0], ""
        if not self._split.has_comments:
            return "", ""
        banners = _BANNER.findall(text + units.gaps[n + 1]) if len(text) < _READ else []
        comments = takewhile(_is_comment, text[:_READ].splitlines())
        wide = "".join(banners[-1:]).splitlines()
        return _without_settings(wide), _without_settings(comments)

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
            if (j := other.at[i]) < 0 or (i == anchor and self._is_from_elsewhere(i, 1 - side)):
                kept = self._may_go(i, 1 - side, is_above=i == above)
            else:
                is_same = self._kinds(other.units, [j]) in ([""], self._kinds(self._base, [i]))
                kept = (is_same or i != anchor) and not (i == above and self._is_recut(i, other))
            if not kept:
                return False
        return True

    def _is_from_elsewhere(self, i: int, side: int) -> bool:
        """Tell whether what passes for an edit of a unit is other text that was moved there."""
        script, difference = self._scripts[side], self._state.differences[side]
        if i not in script.replaced:
            return False
        old, new = self._base.texts[i], script.units.texts[script.at[i]]
        came = set(words(new[:_TITLE])) - set(words(old))
        return bool(came) and came.isdisjoint(difference.gained)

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
        return _mostly(self._base, i, difference.has_lost)


def _number(text: str) -> str:
    return found[1] or found[2] if (found := _NUMBER.match(text, 0, _TITLE)) else ""


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", ";", "//", "/*", "<!--"))


def _without_settings(comments: Iterable[str]) -> str:
    return " ".join(filterfalse(_DISABLED.match, comments))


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


def _mostly(units: Units, n: int, is_changed: Callable[[str, int], bool]) -> bool:
    """Tell whether most words of a unit's key, or of its first lines, came or went with it."""
    key, text = units.keys[n], units.texts[n][:_TITLE]
    titles = [text] if key is None or is_guess(key) else [key, text] if "\n" in text else [key]
    counts = Counter(words(text.partition("\n")[0]))
    return any(
        not own or 2 * sum(is_changed(word, counts[word] or 1) for word in own) > len(own)
        for own in map(set, map(words, titles))
    )


def _replace_one_unit(current: EditScript, yours: EditScript) -> bool:
    """Tell whether each side has its own heir to a unit that it removed, or to a unit's comment."""

    def heirs(script: EditScript, i: int) -> set[str]:
        placed = (j for slot in (2 * i, 2 * i + 1) for j in script.placed.get(slot, ()))
        top = "" if script.at[i] < 0 else script.base.texts[i].partition("\n")[0] + "\n"
        return {text for j in placed if (text := script.units.texts[j]).startswith(top)}

    pairs = ((heirs(current, i), heirs(yours, i)) for i in current.touched & yours.touched)
    return any(first - second and second - first for first, second in pairs)
