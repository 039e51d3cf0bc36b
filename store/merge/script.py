"""Finds what one side did to a sequence of units: edits, deletions, insertions and moves."""

from collections import Counter
from functools import cached_property
from itertools import compress
from operator import ne

from ..text.diff import Block, changed_blocks
from .likeness import pairs_in_order
from .outcome import Budget
from .units import HEAD, Split, is_guess

_EVIDENCE = 30  # characters of distinctive lines that show two texts to be one record
_NO_DIGITS = str.maketrans("", "", "0123456789")


class EditScript:
    """Describes one side's changes to a sequence of units.

    Indices `i` count the base's units, and `j` the side's.
    Slot `2 * i` is the gap before unit `i`, and slot `2 * i + 1` is that unit's own place.
    """

    def __init__(self, split: Split, names: list[list[str]], side: int, budget: Budget) -> None:
        self.base, self.units = split.versions[0], split.versions[side]
        self._old, self._new = names[0], names[side]
        self._renames, self._budget = split.renames, budget
        self.blocks = changed_blocks(self._old, self._new)
        budget.spend(sum(15 + 3 * (b - a + d - c) for a, b, c, d in self.blocks))
        self.at: list[int] = []  # i -> j, or -1 if the unit was deleted
        self.touched: set[int] = set()  # every i whose text, gap or place changed
        self.placed: dict[int, list[int]] = {}  # slot -> the j that were added or moved there
        self.moved: dict[int, tuple[int, int]] = {}  # j -> (i, slot)
        self.replaced: dict[int, int] = {}  # i -> the j that took its place under another name

        size, new_size = len(self._old), len(self._new)
        i = j = 0
        for a, b, c, d in [*self.blocks, Block(size, size, new_size, new_size)]:
            self.at += [*range(j, c), *[-1] * (b - a)]
            for old, new in (
                (self.base.texts, self.units.texts),
                (self.base.gaps, self.units.gaps),
            ):
                self.touched.update(compress(range(i, a), map(ne, old[i:a], new[j:c])))
            self.touched.update(range(a, b))
            i, j = b, d
        removed = {self._old[i]: i for a, b, _, _ in self.blocks for i in range(a, b)}
        origins = {
            j: removed[self._new[j]]
            for _, _, c, d in self.blocks
            for j in range(c, d)
            if self._new[j] in removed
        }
        for j, i in origins.items():
            self.at[i] = j
        for block in self.blocks:
            self._place(block, origins)

    def _place(self, block: Block, origins: dict[int, int]) -> None:
        a, b, c, d = block
        old = [i for i in range(a, b) if self.at[i] < 0 and self._may_change(self._old[i])]
        new = [j for j in range(c, d) if j not in origins and self._may_change(self._new[j])]
        texts = [self.base.texts[i] for i in old], [self.units.texts[j] for j in new]
        pairs = {new[n]: old[o] for o, n in pairs_in_order(*texts, self._budget)}
        pairs = {
            j: i for j, i in pairs.items() if is_guess(self._old[i]) or self.shares_lines(i, j)
        }
        edited = set(pairs.values())
        for j in range(c, d):
            if (i := pairs.get(j, -1)) >= 0:
                self.at[i] = self.replaced[i] = j
                a = i + 1
                continue
            # It takes the place of a unit that went, but stands above one that was only edited.
            slot = 2 * a + (a < b and a not in edited)
            self.placed.setdefault(slot, []).append(j)
            if j in origins:
                self.moved[j] = origins[j], slot

    def _may_change(self, name: str) -> bool:
        return name != HEAD and (self._renames or is_guess(name))

    def added(self) -> dict[str, int]:
        """Return the name and index of each new unit."""
        placed = (j for run in self.placed.values() for j in run if j not in self.moved)
        return {self._new[j]: j for j in placed}

    def clings(self, other: "EditScript", slot: int) -> bool:
        """Tell whether this side adds to the group above a slot, and the other opens one."""
        if slot < 2 or not (self.placed.get(slot) and other.placed.get(slot)):
            return False
        return other._opens_group(slot) and not self._opens_group(slot)

    def _opens_group(self, slot: int) -> bool:
        j = self.placed[slot][0]
        is_commented = self.units.texts[j].lstrip().startswith(("# ", "// ", "/* ", "<!--"))
        return is_commented or self.units.gaps[j].count("\n") > 1

    def keeps_record(self, i: int) -> bool:
        """Tell whether the side's unit is surely the base's record, so that edits may combine."""
        if i in self.replaced:
            return self.shares_lines(i, self.at[i]) and not self._is_split(i)
        # After a renumbering, the same key holds another record.
        rest = _without_key(self.units.texts[self.at[i]], self._old[i])
        return self._displaced.get(rest, i) == i and not self._has_another_key(i)

    def _is_split(self, i: int) -> bool:
        """Tell whether a line that only unit `i` had has gone to a new unit."""
        left = set(self.base.texts[i].splitlines()) - set(self.units.texts[self.at[i]].splitlines())
        return any(self._line_counts[line] == 1 for line in left & self._added_lines)

    @cached_property
    def _added_lines(self) -> set[str]:
        return {line for j in self.added().values() for line in self.units.texts[j].splitlines()}

    def _has_another_key(self, i: int) -> bool:
        """Tell whether the base's record, but for its numbers, is now another changed unit."""
        if not any(map(str.isdigit, self._old[i][:40])):
            return False
        j = self.at[i]
        old = _renumbered_forms(self.base.texts[i], self._old[i])
        new = _renumbered_forms(self.units.texts[j], self._new[j])
        return any(was != now and was in self._rewritten for was, now in zip(old, new, strict=True))

    @cached_property
    def _rewritten(self) -> set[str]:
        kept = ((i, self.at[i]) for i in self.touched if self.at[i] >= 0)
        changed = [j for i, j in kept if self.units.texts[j] != self.base.texts[i]]
        changed += self.added().values()
        self._budget.spend(sum(3 + len(self.units.texts[j]) / 100 for j in changed))
        return {
            each for j in changed for each in _renumbered_forms(self.units.texts[j], self._new[j])
        }

    @cached_property
    def _displaced(self) -> dict[str, int]:
        changed = (i for i in self.touched if self.at[i] >= 0)
        changed = [i for i in changed if self.units.texts[self.at[i]] != self.base.texts[i]]
        changed += (i for i in self.touched if self.at[i] < 0)
        numbered = [i for i in changed if any(map(str.isdigit, self._old[i][:40]))]
        if len(numbered) < 2:
            return {}
        self._budget.spend(len(self._old))
        rests = list(map(_without_key, self.base.texts, self._old))
        counts = Counter(rests)
        return {rests[i]: i for i in numbered if counts[rests[i]] == 1}

    def shares_lines(self, i: int, j: int) -> bool:
        """Tell whether most of the lines that set unit `i` apart from the rest are still in `j`."""
        old = self.base.texts[i].splitlines()
        if len(old) < 2:
            return False
        own = [line for line in old if self._line_counts[line] == 1]
        new = set(self.units.texts[j].splitlines())
        kept = sum(len(line) for line in own if line in new)
        return kept >= _EVIDENCE and 2 * kept >= sum(map(len, own[1:]))

    @cached_property
    def _line_counts(self) -> Counter[str]:
        self._budget.spend(sum(text.count("\n") + 4 for text in self.base.texts) / 4)
        return Counter(line for text in self.base.texts for line in text.splitlines())


def _without_key(text: str, key: str) -> str:
    return text.replace(key.rpartition("=")[2].strip("\0]"), "", 1)


def _renumbered_forms(text: str, key: str) -> tuple[str, str]:
    """Return the text without its key, and without any number, since references change too."""
    return _without_key(text, key), text.translate(_NO_DIGITS)
