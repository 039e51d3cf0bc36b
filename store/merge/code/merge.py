"""Merges the units of one body of code: the sequence merge, with the rules that code adds."""

from collections.abc import Container, Sequence
from functools import cached_property, partial
from itertools import pairwise

from ..lines import merge_lines
from ..outcome import MergeState, Place, prefer_changed
from ..sequence import Entry, SequenceMerge
from ..units import Split, identities
from .changes import Changes
from .collisions import collisions
from .formatting import plain, same_code
from .level import Level
from .merged import Collision
from .order import in_order
from .relayout import merge_around_format


def merge_level(texts: Sequence[str], level: Split, place: Place, state: MergeState) -> str:
    assert isinstance(level, Level)
    return _CodeMerge(texts, level, place, state).merge()


class _CodeMerge(SequenceMerge):
    def __init__(self, texts: Sequence[str], level: Level, place: Place, state: MergeState) -> None:
        super().__init__(texts, level, place, state)
        self.level = level
        self.names = identities(level.versions, plain)  # A reformatted statement is the same one.
        self.changes = Changes(level, self.names, self.scripts, state.budget)

    def merge(self) -> str:
        if self._is_ambiguous():
            return merge_lines(self.texts, self.place, self.state)
        self._settle_order()
        entries = in_order(self.changes, self._runs())
        found = {each.first: each for each in collisions(self.changes, entries, self.texts)}
        kept: list[tuple[Entry, Entry, str]] = []
        at = 0
        while at < len(entries):
            if at in found:
                run = entries[at : found[at].last + 1]
                text = self._merge_run(run, found[at])
            elif len(run := entries[at : self._end_of_untouched(entries, at, found)]) > 1:
                text = self.base.join(run[0][0], run[-1][0] + 1)
            else:
                run, text = [entries[at]], self._merge_unit(entries[at])
            if text:
                kept.append((run[0], run[-1], text))
            at += len(run)
        return self._assemble(kept)

    def _end_of_untouched(self, entries: list[Entry], at: int, stops: Container[int]) -> int:
        """Return how far the units from `at` on can be copied from the base in one piece.

        The units at the ends of such a run come singly, since the seams beside them are checked.
        """
        if not at or self._wrapped_gap or not self._are_untouched(entries[at - 1], entries[at]):
            return at
        last, limit = at, len(entries) - 1
        while last < limit and last not in stops and self._are_untouched(*entries[last : last + 2]):
            last += 1
        return last

    def _are_untouched(self, above: Entry, below: Entry) -> bool:
        """Tell whether two units are neighbours in the base, and neither side changed them."""
        i, touched = above[0], self.changes.touched
        return 0 <= i == below[0] - 1 and i not in touched and i + 1 not in touched

    def _yours_goes_first(self, slot: int) -> bool:
        """Imports stay ahead of other additions."""
        if not super()._yours_goes_first(slot):
            return False
        current, yours = (
            self.level.members[n][self.scripts[n - 1].placed[slot][0]] for n in (1, 2)
        )
        return current.kind != "import" or yours.kind == "import"

    def _added_by_both(self) -> dict[int, int]:
        """Two statements are one addition only if they are at one place."""
        slots = [{j: slot for slot, run in s.placed.items() for j in run} for s in self.scripts]
        return {
            j: k
            for j, k in super()._added_by_both().items()
            if self.level.members[1][j].free or slots[0][j] == slots[1][k]
        }

    def _keeps_record(self, side: int, entry: Entry) -> bool:
        return self.changes.is_same_unit(side, entry)

    def _merge_unit(self, entry: Entry) -> str:
        base, current, yours = texts = self.changes.texts(entry)
        if base in (current, yours) or current == yours:
            return prefer_changed(*texts)
        spans = [self.level.span(version, n) for version, n in enumerate(entry) if n >= 0]
        if all(texts):
            return merge_around_format(spans, partial(self._merge_in, entry), self.state)
        if same_code(spans[0], spans[1], self.state.budget):
            return "" if base else current
        return super()._merge_unit(entry)

    def _merge_in(self, entry: Entry, state: MergeState) -> str:
        real, self.state = self.state, state
        try:
            return super()._merge_unit(entry)
        finally:
            self.state = real

    def _merge_run(self, run: list[Entry], collision: Collision) -> str:
        """Merge by lines, or report as one clash, units that cannot be merged one by one."""
        texts: list[str] = []
        for version, units in enumerate(self.versions):
            own = sorted(entry[version] for entry in run if entry[version] >= 0)
            pieces = [piece for n in own for piece in (units.gaps[n], units.texts[n])]
            texts.append("".join(pieces[1:]))
        path, _, depth = self.place
        offset = self._offset(min(collision.near, len(self.base.texts)))
        if collision.by_lines:
            return merge_lines(texts, Place(path, offset, depth + 1), self.state)
        name = f"{path}{', ' * bool(path)}line {self.state.line(offset)}{collision.remark}"
        glue = super()._gap(run[0], run[0])
        # With a remark, even texts that agree are a clash, since its cause lies outside them.
        self.state.same_once = not collision.remark
        text = self.state.clash(name, *texts, tidy=lambda t: self.split.tidy(t, ""), glue=glue)
        self.state.same_once = True
        return text

    def _assemble(self, runs: list[tuple[Entry, Entry, str]]) -> str:
        if not runs:
            return self._wrap("\0").partition("\0")[2].replace(",", "")
        parts = [runs[0][2]]
        for (_, above, upper), (below, _, lower) in pairwise(runs):
            gap = self._fitted(above, self._gap(above, below), below)
            if not self._stood_together(above, below, upper, lower):
                self.level.seams.append((upper + gap, lower))
            parts += gap, lower
        body = "".join(parts)
        start, _, end = self._wrap("\0").partition("\0")
        return start + body + self._fitted(runs[-1][1], end, None)

    def _stood_together(self, above: Entry, below: Entry, upper: str, lower: str) -> bool:
        return self._are_untouched(above, below) or any(
            0 < n == m + 1 and units.texts[m] == upper and units.texts[n] == lower
            for units, m, n in zip(self.versions, above, below, strict=True)
        )

    @cached_property
    def _wrapped_gap(self) -> str:
        """Return the gap between items, if a side gave each item of a one-line list a line."""
        old, *sides = (units.gaps[:-1] for units in self.versions)
        wrapped = [gaps[0] for gaps in sides if gaps and all("\n" in gap for gap in gaps)]
        is_new = self.level.scope.has_commas and wrapped and "\n" not in "".join(old)
        return "," + wrapped[0] if is_new else ""

    def _fitted(self, above: Entry, gap: str, below: Entry | None) -> str:
        """Give a gap the comma or the line ending that the unit above it needs."""
        version = self.changes.version(above)
        upper = self.level.members[version][above[version]]
        if below and "\n" not in gap:
            gap = self._wrapped_gap or gap
        if upper.ends_in_comment and (not upper.nodes or "\n" not in gap):
            own = self.versions[version].gaps[above[version] + 1]
            gap = own if own.count("\n") > gap.count("\n") else gap
        if not self.level.scope.has_commas:
            return gap
        if upper.has_comma or not upper.nodes:
            return gap.replace(",", "")
        needs_comma = below and "," not in gap and self.changes.member(below).nodes
        return "," + gap if needs_comma else gap
