"""Merges sequences of keyed units. Every format shares this merge."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby, pairwise, takewhile
from operator import add
from typing import NamedTuple

from ..text.diff import trim
from .lines import clash_of_changed_lines, clean_line_merge, merge_lines
from .outcome import (
    MAX_DEPTH,
    TOO_DEEP,
    GiveUp,
    MergeState,
    Place,
    prefer_changed,
    title_of,
    with_ending,
)
from .script import EditScript
from .units import GUESS, HEAD, STATEMENT, Parts, Split, Way, identities, is_guess, without_spaces

Entry = tuple[int, int, int]  # a unit's index in base, current and yours, or -1 where absent
_NOWHERE: Entry = (-1, -1, -1)
_SIDES = (1, 2)


class _Run(NamedTuple):
    """Neighbours that neither side changed, or else a single unit."""

    first: Entry
    last: Entry


def merge_by(
    way: Way, texts: Sequence[str], place: Place, state: MergeState, glue: str | None = None
) -> str:
    """Merge (base, current, yours) in the way that their splitter chose."""
    if isinstance(way, Split):
        return _SequenceMerge(texts, way, place, state).merge()
    if isinstance(way, Parts):
        return _merge_parts(way, place, state)
    if way == "whole":
        name = place.path or (state.at_line("", place.offset) if place.depth else "whole file")
        return state.clash(name, *texts, glue=glue)
    if way == "block":
        return clash_of_changed_lines(texts, place, state)
    return merge_lines(texts, place, state, prose=way == "prose")


def _merge_parts(parts: Parts, place: Place, state: MergeState) -> str:
    state.budget.spend(5 + len(parts.inner))
    merged: list[str] = []
    offset = place.offset
    for index, texts in enumerate(zip(*parts.versions, strict=True)):
        if texts[0] in texts[1:] or (state.same_once and texts[1] == texts[2]):
            merged.append(prefer_changed(*texts))
        else:
            way = parts.inner[index](texts, state.budget)
            inside = Place(parts.path(place.path, index), offset, place.depth + 1)
            merged.append(merge_by(way, texts, inside, state, parts.glue))
        offset += len(texts[0])
    return parts.join(merged)


class _SequenceMerge:
    """Merges one level of units, and looks inside those that both sides changed."""

    def __init__(self, texts: Sequence[str], split: Split, place: Place, state: MergeState) -> None:
        self.texts, self.split, self.place, self.state = texts, split, place, state
        self.versions = split.versions
        self.base = split.versions[0]
        self.same_once = split.same_once or state.same_once
        if place.depth >= MAX_DEPTH:
            raise GiveUp("too_deep", TOO_DEEP)
        state.budget.spend(100 + sum(len(units.texts) for units in split.versions) * 0.6)
        self.names = identities(split.versions)

    @cached_property
    def scripts(self) -> list[EditScript]:
        return [EditScript(self.split, self.names, side, self.state.budget) for side in _SIDES]

    def merge(self) -> str:
        if self.split.positional or self._is_ambiguous():
            return self._merge_by_position()
        if self._renames_collide():
            return self._clash_between_ends()
        if self._is_unclear() and (text := self._by_lines()) is not None:
            return text
        if self._only_seems_removed():
            return merge_lines(self.texts, self.place, self.state)
        has_order_clash = self._settle_order()
        groups = [(stays, list(runs)) for stays, runs in groupby(self._runs(), self._stays)]
        fits = [stays or self._fit_together([run.first for run in runs]) for stays, runs in groups]
        if not (all(fits) or has_order_clash) and (text := self._by_lines()) is not None:
            return text
        kept: list[tuple[_Run, str]] = []
        above = 0  # how many of the base's units lie above
        for (stays, runs), fit in zip(groups, fits, strict=True):
            if fit:
                kept += ((run, self._merge_run(run)) for run in runs)
            else:
                whole = _Run(runs[0].first, runs[-1].last)
                kept.append((whole, self._clash_of([run.first for run in runs], above)))
            above = runs[-1].last[0] + 1 if stays else above
        kept.sort(key=lambda each: self._key(each[0].first) != HEAD)
        return self._assemble([(run, text) for run, text in kept if text])

    def _by_lines(self) -> str | None:
        return clean_line_merge(self.texts, False, self.state)

    @cached_property
    def _contested(self) -> list[Entry]:
        """The units that both sides changed or removed, where lines could be merged instead."""
        both = self.scripts[0].touched & self.scripts[1].touched if self.split.by_lines else ()
        entries = map(self._entry, both)
        return [e for e in entries if self.base.texts[e[0]] not in self._texts(e)[1:]]

    def _is_unclear(self) -> bool:
        """Tell whether a side may have rewritten or regrouped a unit that the other changed."""
        return any(
            (min(entry) < 0 and is_guess(self.names[0][entry[0]]))
            or any(script.regroups(entry[0]) for script in self.scripts)
            for entry in self._contested
        )

    def _only_seems_removed(self) -> bool:
        """Tell whether one side has a contested unit inside another, where no clash would reach."""
        return any(
            sum(script.at[i] < 0 and script.regroups(i) for script in self.scripts) == 1
            for i, _, _ in self._contested
        )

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

    def _settle_order(self) -> bool:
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
            return False
        slots = [slot for side in (0, 1) for j in crossing[side] for slot in spans[side][j]]
        shown = range(min(slots) // 2, min((max(slots) + 1) // 2, len(self.base.texts)))
        shown = [i for i in shown if all(script.at[i] >= 0 for script in self.scripts)]
        orders = [shown, *(sorted(shown, key=script.at.__getitem__) for script in self.scripts)]
        base, current, yours = (", ".join(self._title(0, i) for i in order) for order in orders)
        name = f"order of {self.place.path}" if self.place.path else "order"
        chosen = self.state.clash(name, base, current, yours, tidy=str.strip)
        if chosen not in (current, yours):
            raise GiveUp("invalid", f"Settle the clash '{name}' with take: yours or current.")
        loser = int(chosen == current)
        for j in crossing[loser]:
            _, slot = self.scripts[loser].moved.pop(j)
            self.scripts[loser].placed[slot].remove(j)
        return True

    def _title(self, version: int, index: int) -> str:
        key, text = self.versions[version].keys[index], self.versions[version].texts[index]
        is_name = key and key[0] not in (GUESS, HEAD)
        return title_of(self.split.label("", key) if key and is_name else text)

    def _runs(self) -> Iterator[_Run]:
        """Yield all the units in their merged order."""
        current, yours = self.scripts
        moved = {i for script in self.scripts for i, _ in script.moved.values()}
        stops = current.touched | yours.touched | {s // 2 for s in (*current.placed, *yours.placed)}
        done, size = 0, len(self.base.texts)
        for i in sorted(stops | {size}):
            self.state.budget.spend(8)
            if done < i:
                yield _Run(self._entry(done), self._entry(i - 1))
            own = [self._entry(i)] if i < size and i not in moved else []
            for entry in self._placed(2 * i) + own + self._placed(2 * i + 1):
                yield _Run(entry, entry)
            done = i + 1

    def _entry(self, i: int) -> Entry:
        return i, self.scripts[0].at[i], self.scripts[1].at[i]

    def _placed(self, slot: int) -> list[Entry]:
        """Return what the sides added or moved to one place, the current side's first."""
        current, yours = self.scripts
        twins, taken = self._twins
        first = [
            self._entry(current.moved[j][0]) if j in current.moved else (-1, j, twins.get(j, -1))
            for j in current.placed.get(slot, ())
        ]
        waiting: list[Entry] = []
        for j in yours.placed.get(slot, ()):
            if j not in taken:
                waiting.append(self._entry(yours.moved[j][0]) if j in yours.moved else (-1, -1, j))
            elif waiting and (twin := (-1, taken[j], j)) in first:
                # What yours added above a unit that both added stays above it.
                self.state.budget.spend(len(first) / 10)
                at = first.index(twin)
                first[at:at], waiting = waiting, []
        if not (first and waiting):
            return first + waiting
        # Yours stays in the group that it was added to, if the other addition opens a new one.
        clings = slot > 1 and current.opens_group(slot) and not yours.opens_group(slot)
        upper, lower = (
            (waiting, first) if clings and max(e[2] for e in first) < 0 else (first, waiting)
        )
        imports = list(takewhile(self._is_import, lower))
        at = len(upper)
        while imports and at and -1 in upper[at - 1][1:] and not self._is_import(upper[at - 1]):
            at -= 1
        return upper[:at] + imports + upper[at:] + lower[len(imports) :]

    @cached_property
    def _twins(self) -> tuple[dict[int, int], dict[int, int]]:
        """Map current's index to yours, and back, for the units that both added under one name."""
        current, yours = (script.added() for script in self.scripts)
        twins = {j: yours[name] for name, j in current.items() if name in yours}
        known = set(self.base.keys)
        first, second = (
            {key: j for j in own.values() if (key := units.keys[j]) and key not in known}
            for own, units in zip((current, yours), self.versions[1:], strict=True)
        )
        twins = {j: second[key] for key, j in first.items() if key in second} | twins
        # Two statements are one addition only if they are at one place.
        slots = [{j: slot for slot, run in s.placed.items() for j in run} for s in self.scripts]
        twins = {
            j: k
            for j, k in twins.items()
            if slots[0][j] == slots[1][k] or self.split.kind(self.versions[1].texts[j]) != STATEMENT
        }
        return twins, {k: j for j, k in twins.items()}

    def _texts(self, entry: Entry) -> list[str]:
        return [u.texts[n] if n >= 0 else "" for u, n in zip(self.versions, entry, strict=True)]

    def _is_import(self, entry: Entry) -> bool:
        return self.split.is_import(max(self._texts(entry)))

    def _places(self, side: int, entry: Entry) -> bool:
        """Tell whether a side added the unit, moved it, or made another statement of it."""
        if entry[side] < 0 or entry[0] < 0:
            return entry[side] >= 0
        old, new = self.base.texts[entry[0]], self.versions[side].texts[entry[side]]
        is_moved = entry[side] in self.scripts[side - 1].moved
        return is_moved or self.split.form(old) != self.split.form(new)

    def _stays(self, run: _Run) -> bool:
        entry = run.first
        return min(entry) >= 0 and not (self._places(1, entry) or self._places(2, entry))

    def _fit_together(self, entries: list[Entry]) -> bool:
        """Tell whether what the sides added and removed between two units that stay can merge."""
        if self.state.purpose != "merge":
            return True
        self.state.budget.spend(10 * len(entries))
        added = [
            [e[n] for e in entries if self._places(n, e) and not self._places(3 - n, e)]
            for n in _SIDES
        ]
        texts = [[self.versions[n].texts[j] for j in added[n - 1]] for n in _SIDES]
        kinds = [set(map(self.split.kind, own)) for own in texts]
        gone = [e for e in entries if e[0] >= 0 > min(e) and not self._is_import(e)]
        for side, own in zip(_SIDES, texts, strict=True):
            lost = [entry for entry in gone if entry[3 - side] < 0]
            # What a side put in the place of a unit that both removed may be that unit.
            replaces = self.same_once and any(entry[side] < 0 for entry in lost)
            if replaces and not all(map(self.split.is_import, own)):
                return False
            # A statement has no sure place beside one that went into a block.
            other = self.scripts[2 - side]
            if STATEMENT in kinds[side - 1] and any(other.regroups(entry[0]) for entry in lost):
                return False
        if not all(added):
            return True
        opens = any(self.versions[n].keys[added[n - 1][-1]] == HEAD for n in _SIDES)
        if opens or kinds[0].isdisjoint(kinds[1]) or STATEMENT in kinds[0] | kinds[1]:
            return False
        self.state.both_added.append((self._title(1, added[0][0]), self._title(2, added[1][0])))
        return True

    def _clash_of(self, entries: list[Entry], above: int) -> str:
        """Report the units between two that stay as one clash."""
        texts: list[str] = []
        for version, units in enumerate(self.versions):
            own = sorted(entry[version] for entry in entries if entry[version] >= 0)
            texts.append(
                "".join([piece for n in own for piece in (units.gaps[n], units.texts[n])][1:])
            )
        name = self.state.at_line(self.place.path, self._offset(above))
        glue = self._gap(entries[0], entries[0])
        return self.state.clash(
            name, *texts, tidy=lambda t: self.split.tidy(t, ""), glue=glue, by_place=True
        )

    def _key(self, entry: Entry) -> str | None:
        places = zip(self.versions, entry, strict=True)
        return next((units.keys[n] for units, n in places if n >= 0), None)

    def _merge_run(self, run: _Run) -> str:
        if run.first != run.last:
            return self.base.join(run.first[0], run.last[0] + 1)
        base, current, yours = texts = self._texts(entry := run.first)
        if base in (current, yours):
            return prefer_changed(base, current, yours)
        plain = self.split.plain
        if self.same_once and plain(current) == plain(yours):
            return current
        i, key = entry[0], self._key(entry)
        path, offset, depth = self.place
        offset = self._offset(i) if i >= 0 else offset
        named = key is not None and key != HEAD and (i < 0 or key == self.names[0][i])
        if key is not None and named:
            path = self.split.label(path, key.lstrip(GUESS))
        place, inner = Place(path, offset, depth + 1), self.split.splitter(key)
        way: Way = "whole"
        if self._is_renamed(entry):
            way = "lines" if self.split.by_lines else way
        elif all(texts) or self._is_collection(key, texts):
            way = inner(texts, self.state.budget)
        if not isinstance(way, str):
            return merge_by(way, texts, place, self.state)
        if base and plain(base) in (plain(current), plain(yours)):
            return current if plain(base) == plain(yours) else yours
        if way != "whole" and all(texts) and any("\n" in text for text in texts):
            return merge_by(way, texts, place, self.state)
        if not named:
            new = f"{path}, new text" if path else "new text"
            path = self.state.at_line(path, offset) if i >= 0 else new
        glue = self._gap(entry, entry)

        def joined() -> str:
            way = "whole" if base else inner(texts, self.state.budget)
            if isinstance(way, str):
                return glue.join(filter(None, (current, yours)))
            return merge_by(way, texts, place, self.state.keeping_both())

        tidy = self.split.tidy
        return self.state.clash(path, *texts, tidy=lambda t: tidy(t, base or current), both=joined)

    def _is_renamed(self, entry: Entry) -> bool:
        """Tell whether a unit has another name now. A statement goes by its lines instead."""
        i, text = entry[0], self._texts(entry)[0]
        return any(
            self.split.kind(text) != STATEMENT
            or ("\n" in text and not script.shares_lines(i, script.replaced[i]))
            for script in self.scripts
            if i in script.replaced
        )

    def _is_collection(self, key: str | None, texts: list[str]) -> bool:
        """Tell whether both sides created a collection, whose contents may then be merged."""
        # To undo the making of a collection is to take out what it was made with.
        present = texts[:2] if self.state.purpose == "undo" and texts[0] else texts[1:]
        return bool(key and all(present) and self.split.joins(key))

    def _offset(self, i: int) -> int:
        return self.place.offset + self._gap_starts[i] + len(self.base.gaps[i])

    @cached_property
    def _gap_starts(self) -> list[int]:
        sizes = map(add, map(len, self.base.gaps), map(len, self.base.texts))
        return list(accumulate(sizes, initial=0))

    def _assemble(self, runs: list[tuple[_Run, str]]) -> str:
        if not runs:
            return self._wrap("")
        parts = [runs[0][1]]
        for (above, _), (below, text) in pairwise(runs):
            gap = self._gap(above.last, below.first)
            gap = self._restyled.get(gap, gap)
            parts += self.split.fit(self._kept(above.last), gap, self._kept(below.first)), text
        return self._wrap("".join(parts), self._kept(runs[-1][0].last))

    def _kept(self, entry: Entry) -> str:
        return prefer_changed(*(texts := self._texts(entry))) or max(texts)

    def _wrap(self, body: str, last: str = "") -> str:
        """Add what stands before the first unit and after the `last`."""
        filled = [units.gaps for units in self.versions if units.texts]
        empty = [units.gaps[0] for units in self.versions[::-1] if not units.texts]
        if not body and (empty or not filled):
            return empty[0]
        start, end = (_pick([gaps[at] for gaps in filled or [["", ""]]]) for at in (0, -1))
        end = self.split.fit(last, end, "")
        if body:
            return start + body + end
        # An emptied block keeps the line break before its closing brace.
        return end if start.isspace() and end.isspace() else start.rstrip() + end.lstrip()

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

    def _merge_by_position(self) -> str:
        """Merge units that cannot be told apart: two appends, or else what a line merge can."""
        if self.split.by_lines:
            return merge_lines(self.texts, self.place, self.state, prose=self.split.prose)
        base, current, yours = (units.texts for units in self.versions)
        size = len(base)
        if base in (current, yours):
            return self.texts[2 if base == current else 1]
        if current[:size] == base == yours[:size]:
            added = [set(map(without_spaces, texts[size:])) for texts in (current, yours)]
            if added[0].isdisjoint(added[1]):
                ours, theirs = self.versions[1:]
                self.state.both_added.append((self._title(1, size), self._title(2, size)))
                glue = self._gap(_NOWHERE, _NOWHERE)
                return self._wrap(ours.join(0, len(current)) + glue + theirs.join(size, len(yours)))
        return self._by_lines() or self._clash_between_ends()

    def _clash_between_ends(self) -> str:
        """Report all from the first changed unit to the last as one clash."""
        base, current, yours = (units.texts for units in self.versions)
        size, glue = len(base), self._gap(_NOWHERE, _NOWHERE)
        start = min(trim(base, texts).old_start for texts in (current, yours))
        ends = (trim(base[start:], texts[start:]).old_end for texts in (current, yours))
        tail = size - start - max(ends)
        spans = [units.join(start, len(units.texts) - tail) for units in self.versions]
        name = self.place.path or self.state.at_line("", self._offset(start))
        middle = self.state.clash(
            name, *spans, tidy=lambda text: self.split.tidy(text, spans[0]), glue=glue
        )
        units = self.versions[1]
        parts = units.join(0, start), middle, units.join(len(current) - tail, len(current))
        return self._wrap(glue.join(filter(None, parts)))


def _pick(gaps: list[str]) -> str:
    """Return the first gap that differs from the base's, which comes first."""
    return next((gap for gap in gaps if gap != gaps[0]), gaps[0])
