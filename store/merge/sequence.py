"""Merges sequences of keyed units. Every format shares this merge."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from operator import add

from ..text.diff import trim
from .additions import Additions
from .lines import merge_lines
from .outcome import MAX_DEPTH, TOO_DEEP, GiveUp, MergeState, Place, prefer_changed, with_ending
from .script import EditScript
from .units import GUESS, HEAD, Parts, Split, Splitter, Way, identities, respelled, without_spaces

Entry = tuple[int, int, int]  # a unit's index in base, current and yours, or -1 where absent


def merge_text(texts: Sequence[str], splitter: Splitter, state: MergeState) -> str:
    """Merge (base, current, yours), which both sides changed."""
    return merge_by(splitter(texts, state.budget), texts, Place(), state)


def merge_by(way: Way, texts: Sequence[str], place: Place, state: MergeState) -> str:
    """Merge texts in the way that their splitter chose."""
    if isinstance(way, Split):
        if way.merger:
            return way.merger(texts, way, place, state)
        return SequenceMerge(texts, way, place, state).merge()
    if isinstance(way, Parts):
        return _merge_parts(way, place, state)
    if way == "whole":
        return state.clash(_name_of(place, state), *texts, tidy=str)
    return merge_lines(texts, place, state, prose=way == "prose")


def _name_of(place: Place, state: MergeState) -> str:
    return place.path or (f"line {state.line(place.offset)}" if place.depth else "whole file")


def _merge_parts(parts: Parts, place: Place, state: MergeState) -> str:
    state.budget.spend(5 + len(parts.inner))
    state.unchecked = True
    merged: list[str] = []
    offset = place.offset
    for index, texts in enumerate(zip(*parts.versions, strict=True)):
        if texts[0] in texts[1:]:
            merged.append(prefer_changed(*texts))
        else:
            way = parts.inner[index](texts, state.budget)
            inside = Place(parts.path(place.path, index), offset, place.depth + 1)
            if way == "whole":
                merged.append(
                    state.clash(_name_of(inside, state), *texts, tidy=str, glue=parts.glue)
                )
            else:
                merged.append(merge_by(way, texts, inside, state))
        offset += len(texts[0])
    return parts.join(merged)


class SequenceMerge:
    """Merges one level of units, and looks inside those that both sides changed."""

    def __init__(self, texts: Sequence[str], split: Split, place: Place, state: MergeState) -> None:
        self.texts, self.split, self.place, self.state = texts, split, place, state
        self.versions = split.versions
        self.base = split.versions[0]
        if place.depth >= MAX_DEPTH:
            raise GiveUp("too_deep", TOO_DEEP)
        state.budget.spend(100 + sum(len(units.texts) for units in split.versions) * 0.6)
        self.names = identities(split.versions)

    @cached_property
    def scripts(self) -> list[EditScript]:
        return [EditScript(self.split, self.names, side, self.state.budget) for side in (1, 2)]

    def merge(self) -> str:
        if self.split.only_appends:
            return self._merge_ends()
        if self._is_ambiguous():
            if self.split.by_lines:
                return merge_lines(self.texts, self.place, self.state, prose=self.split.prose)
            return self._merge_ends()
        if self._renames_collide():
            return self._merge_ends()
        # An undo is checked by the merge forwards, which applies this rule.
        additions = Additions(self.split, self.scripts, self.place.path, self.state)
        if not (self.state.undoing or additions.fit()):
            return self._clash_between_ends()
        self._settle_order()
        kept: list[tuple[Entry, Entry, str]] = []
        for first, last in self._runs():
            text = (
                self._merge_unit(first) if first == last else self.base.join(first[0], last[0] + 1)
            )
            if text:
                kept.append((first, last, text))
        kept.sort(key=lambda run: self._key(run[0]) != HEAD)
        return self._assemble(kept)

    def _is_ambiguous(self) -> bool:
        """Tell whether a change involves units that cannot be told from others."""
        repeated: set[str] = set()
        for names in self.names:
            if len(set(names)) < len(names):
                repeated.update(name for name, count in Counter(names).items() if count > 1)
        old = self.names[0]
        for script, new in zip(self.scripts, self.names[1:], strict=True):
            for a, b, c, d in script.blocks if repeated else ():
                amid = 0 < a == b < len(old) and repeated.issuperset(old[a - 1 : a + 1])
                if amid or not repeated.isdisjoint(old[a:b] + new[c:d]):
                    return True
        return False

    def _renames_collide(self) -> bool:
        """Tell whether one side gave a unit a name that the other side gave to a different one."""
        current, yours = (
            dict.fromkeys(script.added(), -1) | {names[j]: i for i, j in script.replaced.items()}
            for script, names in zip(self.scripts, self.names[1:], strict=True)
        )
        return any(yours.get(name, i) != i for name, i in current.items())

    def _settle_order(self) -> None:
        """Report moves that cross each other as one clash, and drop the losing side's."""
        spans = [
            {j: sorted((2 * i + 1, slot)) for j, (i, slot) in script.moved.items()}
            for script in self.scripts
        ]
        self.state.budget.spend(len(spans[0]) * len(spans[1]) / 4)
        crossing = [
            [j for j, (a, b) in own.items() if any(a <= d and c <= b for c, d in other.values())]
            for own, other in (spans, spans[::-1])
        ]
        if not crossing[0]:
            return
        slots = [slot for side in (0, 1) for j in crossing[side] for slot in spans[side][j]]
        shown = range(min(slots) // 2, min((max(slots) + 1) // 2, len(self.base.texts)))
        shown = [i for i in shown if all(script.at[i] >= 0 for script in self.scripts)]
        orders = [shown, *(sorted(shown, key=script.at.__getitem__) for script in self.scripts)]
        base, current, yours = (", ".join(map(self._title, order)) for order in orders)
        name = f"order of {self.place.path}" if self.place.path else "order"
        chosen = self.state.clash(name, base, current, yours, str.strip)
        if chosen not in (current, yours):
            self.state.refusal = f"Settle the clash '{name}' with take: yours or current."
        loser = int(chosen == current)
        for j in crossing[loser]:
            _, slot = self.scripts[loser].moved.pop(j)
            self.scripts[loser].placed[slot].remove(j)

    def _title(self, i: int) -> str:
        return (self.base.keys[i] or self.base.texts[i]).lstrip(GUESS).partition("\n")[0][:60]

    def _runs(self) -> Iterator[tuple[Entry, Entry]]:
        """Yield the first and last unit of each run, in merged order. Changed ones come singly."""
        current, yours = self.scripts
        twins = self._added_by_both()
        taken = {theirs: own for own, theirs in twins.items()}
        moved = {i for script in self.scripts for i, _ in script.moved.values()}
        stops = current.touched | yours.touched | {s // 2 for s in (*current.placed, *yours.placed)}

        def entry(i: int) -> Entry:
            return i, current.at[i], yours.at[i]

        def placed(slot: int) -> list[Entry]:
            first = [
                entry(current.moved[j][0]) if j in current.moved else (-1, j, twins.get(j, -1))
                for j in current.placed.get(slot, ())
            ]
            waiting: list[Entry] = []
            for j in yours.placed.get(slot, ()):
                if j not in taken:
                    waiting.append(entry(yours.moved[j][0]) if j in yours.moved else (-1, -1, j))
                elif waiting and (twin := (-1, taken[j], j)) in first:
                    # What yours added above a unit that both added stays above it.
                    self.state.budget.spend(len(first) / 10)
                    at = first.index(twin)
                    first[at:at], waiting = waiting, []
            if self._yours_goes_first(slot) and all(added[2] < 0 for added in first):
                return waiting + first
            return first + waiting

        done, size = 0, len(self.base.texts)
        for i in sorted(stops | {size}):
            self.state.budget.spend(8)
            if done < i:
                yield entry(done), entry(i - 1)
            own = [entry(i)] if i < size and i not in moved else []
            for single in placed(2 * i) + own + placed(2 * i + 1):
                yield single, single
            done = i + 1

    def _yours_goes_first(self, slot: int) -> bool:
        current, yours = self.scripts
        return yours.clings(current, slot)

    def _added_by_both(self) -> dict[int, int]:
        """Map current's index to yours, for units that both added under one name or new key."""
        current, yours = (script.added() for script in self.scripts)
        twins = {j: yours.pop(name) for name, j in current.items() if name in yours}
        known = set(self.base.keys)
        spelled = respelled if self.split.any_spelling else str
        first, second = (
            {spelled(key): j for j in own.values() if (key := units.keys[j]) and key not in known}
            for own, units in zip((current, yours), self.versions[1:], strict=True)
        )
        return {j: second[key] for key, j in first.items() if key in second} | twins

    def _key(self, entry: Entry) -> str | None:
        places = zip(self.versions, entry, strict=True)
        return next((units.keys[n] for units, n in places if n >= 0), None)

    def _merge_unit(self, entry: Entry) -> str:
        texts = [u.texts[n] if n >= 0 else "" for u, n in zip(self.versions, entry, strict=True)]
        base, current, yours = texts
        if base in (current, yours):
            return prefer_changed(base, current, yours)
        plain = self.split.plain or str
        if self.split.same_once and plain(current) == plain(yours):
            return current
        i, key = entry[0], self._key(entry)
        path, offset, depth = self.place
        offset = self._offset(i) if i >= 0 else offset
        named = key is not None and key != HEAD and (i < 0 or key == self.names[0][i])
        if key is not None and named:
            path = self.split.label(path, key.lstrip(GUESS))
        way: Way = "whole"
        if self._may_look_inside(entry, texts):
            way = self.split.splitter(key)(texts, self.state.budget)
        place = Place(path, offset, depth + 1)
        if not isinstance(way, str):
            return merge_by(way, texts, place, self.state)
        if base and self.split.plain and plain(base) in (plain(current), plain(yours)):
            return current if plain(base) == plain(yours) else yours
        if way != "whole" and all(texts) and any("\n" in text for text in texts):
            return merge_by(way, texts, place, self.state)
        if not named:
            where = f"line {self.state.line(offset)}" if i >= 0 else "new text"
            path = f"{path}, {where}" if path else where
        like, glue = base or current, self._gap(entry, entry)
        return self.state.clash(
            path, *texts, tidy=lambda text: self.split.tidy(text, like), glue=glue
        )

    def _may_look_inside(self, entry: Entry, texts: list[str]) -> bool:
        """Tell whether the texts are versions of one unit, whose contents may then be merged."""
        if all(texts):
            return all(self._keeps_record(side, entry) for side in (1, 2))
        # To undo the making of a collection is to take out what it was made with.
        present = texts[:2] if self.state.undoing and texts[0] else texts[1:]
        keys = {units.keys[n] for units, n in zip(self.versions, entry, strict=True) if n >= 0}
        key, joins = keys.pop(), self.split.joins
        return bool(joins and key and not keys and all(present) and joins(key, present))

    def _keeps_record(self, side: int, entry: Entry) -> bool:
        judge = self.split.same_record
        verdict = judge(side, entry[0], entry[side]) if judge else None
        return self.scripts[side - 1].keeps_record(entry[0]) if verdict is None else verdict

    def _offset(self, i: int) -> int:
        return self.place.offset + self._gap_starts[i] + len(self.base.gaps[i])

    @cached_property
    def _gap_starts(self) -> list[int]:
        sizes = map(add, map(len, self.base.gaps), map(len, self.base.texts))
        return list(accumulate(sizes, initial=0))

    def _assemble(self, runs: list[tuple[Entry, Entry, str]]) -> str:
        if not runs:
            return self._wrap("")
        parts = [runs[0][2]]
        for (_, above, _), (below, _, text) in pairwise(runs):
            gap = self._gap(above, below)
            parts += self._restyled.get(gap, gap), text
        return self._wrap("".join(parts))

    def _wrap(self, body: str) -> str:
        """Add what stands before the first unit and after the last."""
        filled = [units.gaps for units in self.versions if units.texts]
        empty = [units.gaps[0] for units in self.versions[::-1] if not units.texts]
        if not body and (empty or not filled):
            return empty[0]
        start, end = (_pick([gaps[at] for gaps in filled or [["", ""]]]) for at in (0, -1))
        return start + body + end if body else start.rstrip() + end.lstrip()

    def _gap(self, above: Entry, below: Entry) -> str:
        """Return the gap that the two have where they are neighbours, else a similar one."""
        places = list(zip(self.versions, above, below, strict=True))
        if gaps := [units.gaps[n] for units, m, n in places if 0 < n == m + 1]:
            return _pick(gaps)
        after_head = self._key(above) == HEAD
        nearby = [(units, n) for units, _, n in places] + [(units, m + 1) for units, m, _ in places]
        for units, n in nearby + [(units, n) for units in self.versions for n in (1, 2)]:
            if 0 < n < len(units.texts) and (units.keys[n - 1] == HEAD) == after_head:
                return units.gaps[n]
        return with_ending(self.split.glue, self.state.ending)

    @cached_property
    def _restyled(self) -> dict[str, str]:
        """Map the base's one gap to a side's, if that side changed it throughout."""
        old, *sides = (set(units.gaps[1:-1]) for units in self.versions)
        new = [gaps for gaps in sides if len(gaps) == 1 and gaps != old]
        spaced = len(old) == 1 and new and not self.split.by_lines
        return {min(old): min(new[0])} if spaced else {}

    def _merge_ends(self) -> str:
        """Take different units that both sides appended. Anything else is one clash."""
        self.state.unchecked = True
        base, current, yours = (units.texts for units in self.versions)
        size, glue = len(base), self._gap((-1, -1, -1), (-1, -1, -1))
        if base in (current, yours):
            return self.texts[2 if base == current else 1]
        if self.split.appends and current[:size] == base == yours[:size]:
            added = [set(map(without_spaces, texts[size:])) for texts in (current, yours)]
            if added[0].isdisjoint(added[1]):
                ours, theirs = self.versions[1:]
                return self._wrap(ours.join(0, len(current)) + glue + theirs.join(size, len(yours)))
        return self._clash_between_ends()

    def _clash_between_ends(self) -> str:
        """Report all from the first changed unit to the last as one clash."""
        self.state.unchecked = True
        base, current, yours = (units.texts for units in self.versions)
        size, glue = len(base), self._gap((-1, -1, -1), (-1, -1, -1))
        start = min(trim(base, texts).old_start for texts in (current, yours))
        ends = (trim(base[start:], texts[start:]).old_end for texts in (current, yours))
        tail = size - start - max(ends)
        spans = [units.join(start, len(units.texts) - tail) for units in self.versions]
        name = self.place.path or f"line {self.state.line(self._offset(start))}"
        middle = self.state.clash(
            name, *spans, tidy=lambda text: self.split.tidy(text, spans[0]), glue=glue
        )
        units = self.versions[1]
        parts = units.join(0, start), middle, units.join(len(current) - tail, len(current))
        return self._wrap(glue.join(filter(None, parts)))


def _pick(gaps: list[str]) -> str:
    """Return the first gap that differs from the base's, which comes first."""
    return next((gap for gap in gaps if gap != gaps[0]), gaps[0])
