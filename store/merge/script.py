"""Finds what one side did to a sequence of units: edits, deletions, insertions and moves."""

from collections import Counter
from functools import cached_property
from itertools import compress
from operator import ne

from ..text.diff import Block, changed_blocks
from .likeness import pairs_in_order
from .outcome import Budget
from .units import HEAD, Split, is_guess

_DEPTH = " \t\r#"  # what shows a line's depth
_EVIDENCE = 30  # characters of its own lines that show a unit to be the same one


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
        pairs = {j: i for j, i in pairs.items() if self._is_rewritten(i, j)}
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
        return name != HEAD and (is_guess(name) or self._renames(name))

    def added(self) -> dict[str, int]:
        """Return the name and index of each new unit."""
        placed = (j for run in self.placed.values() for j in run if j not in self.moved)
        return {self._new[j]: j for j in placed}

    def opens_group(self, slot: int) -> bool:
        """Tell whether what this side put in a slot starts with a comment or a blank line."""
        j = self.placed[slot][0]
        is_commented = self.units.texts[j].lstrip().startswith(("# ", "// ", "/* ", "<!--"))
        return is_commented or self.units.gaps[j].count("\n") > 1

    def _is_rewritten(self, i: int, j: int) -> bool:
        """Tell whether `j` is unit `i` under another name, and not one that took its place."""
        if is_guess(self._old[i]) and is_guess(self._new[j]):
            return True
        return self.shares_lines(i, j)

    def shares_lines(self, i: int, j: int) -> bool:
        """Tell whether most of the lines that set unit `i` apart are still in `j`."""
        own = self._own_lines(i)
        kept = sum(map(len, own.intersection(self.units.texts[j].splitlines())))
        return kept >= _EVIDENCE and 2 * kept >= sum(map(len, own))

    def regroups(self, i: int) -> bool:
        """Tell whether unit `i` went to another depth, or gave lines to a new unit."""
        if self.at[i] < 0:
            opening = self.base.texts[i].partition("\n")[0]
            if self._line_counts[opening] <= 1 and opening.strip(_DEPTH) in self._bare_lines:
                return True
        if not self._lines_of_new_units or not (
            self._old[i] == HEAD or self._may_change(self._old[i])
        ):
            return False
        stayed = self.units.texts[self.at[i]] if self.at[i] >= 0 and i not in self.replaced else ""
        left = self._own_lines(i).difference(stayed.splitlines())
        return not left.isdisjoint(self._lines_of_new_units)

    @cached_property
    def _bare_lines(self) -> set[str]:
        return {line.strip(_DEPTH) for line in "\n".join(self.units.texts).splitlines()}

    def _own_lines(self, i: int) -> set[str]:
        """Return the lines that set unit `i` apart from its siblings."""
        lines = self.base.texts[i].splitlines()
        self._budget.spend(len(lines) / 2)
        return {line for line in lines if self._line_counts[line] == 1 and line.strip()}

    @cached_property
    def _line_counts(self) -> Counter[str]:
        lines = "\n".join(self.base.texts).splitlines()
        self._budget.spend(len(lines) / 4)
        return Counter(lines)

    @cached_property
    def _lines_of_new_units(self) -> set[str]:
        new = (*self.added().values(), *self.replaced.values())
        heirs = (j for j in new if self._new[j] == HEAD or self._may_change(self._new[j]))
        return {line for j in heirs for line in self.units.texts[j].splitlines()}
