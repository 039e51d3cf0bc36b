"""Finds the changes to different units that must not be merged one by one."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from ..sequence import Entry
from .changes import SIDES, Changes
from .defined_twice import defined_twice, hidden_methods
from .formatting import plain
from .members import Member
from .merged import COUNTED, WORD, Collision, Merged
from .one_place import at_one_place
from .reshaped import reshaped
from .undefined import still_used, unbound, used_too_early

_TOKEN = re.compile(r"\w+|[-+*/%!]")


def collisions(changes: Changes, entries: list[Entry], texts: Sequence[str]) -> list[Collision]:
    """Return the collisions among units in their merged order. `texts` are the whole bodies."""
    found: list[Collision] = []
    for each in sorted(_find(Merged(changes, entries, texts))):
        if found and each.first <= found[-1].last:
            first, last, by_lines, remark, near = found[-1]
            last, by_lines = max(last, each.last), by_lines and each.by_lines
            found[-1] = Collision(first, last, by_lines, remark or each.remark, near)
        else:
            above = (entries[at] for at in reversed(range(each.first)))
            near = next((entry[0] + 1 for entry in above if changes.stays(entry)), 0)
            found.append(each._replace(near=near))
    return found


def _find(merged: Merged) -> Iterator[Collision]:
    yield from at_one_place(merged)
    yield from _removed_but_kept(merged)
    yield from _nearly_emptied(merged)
    yield from reshaped(merged)
    yield from _fixed_twice(merged)
    yield from _unsure_statements(merged)
    yield from defined_twice(merged)
    yield from hidden_methods(merged)
    yield from still_used(merged)
    yield from unbound(merged)
    yield from used_too_early(merged)
    yield from _bare_after_valued(merged)
    yield from _under_another_marker(merged)


def _removed_but_kept(merged: Merged) -> Iterator[Collision]:
    """Find a statement that both seem to have removed, though one has it under another comment."""

    def code(entry: Entry, version: int) -> str:
        member = merged.members[version][entry[version]]
        is_statement = member.nodes and not member.free
        return plain(merged.code(member, version)) if is_statement else ""

    changed = [(at, merged.entries[at]) for at in merged.changed]
    removed = {code(entry, 0): at for at, entry in changed if max(entry[1:]) < 0}
    for (at, entry), side in product(changed, SIDES) if removed else ():
        if entry[side] < 0 or entry[3 - side] >= 0 > entry[0]:
            continue
        kept = code(entry, side)
        if kept and kept in removed and (entry[0] < 0 or kept != code(entry, 0)):
            yield Collision(min(at, removed[kept]), max(at, removed[kept]))


def _nearly_emptied(merged: Merged) -> Iterator[Collision]:
    """Find a list that both shortened to one item or none, as `(a)` is no longer a tuple."""
    if not merged.changes.level.scope.has_commas:
        return
    left = sum(entry[0] < 0 or min(entry) >= 0 for entry in merged.entries)
    if left < min(2, *map(len, merged.members[1:])):
        yield Collision(0, len(merged.entries) - 1)


def _fixed_twice(merged: Merged) -> Iterator[Collision]:
    """Find one edit that a side made to a value, and the other to its use just below."""

    def gained(entry: Entry, side: int) -> Counter[str]:
        old, new = (Counter(_TOKEN.findall(merged.changes.texts(entry)[n])) for n in (0, side))
        return new - old

    for at, following in pairwise(merged.changed):
        upper, lower = merged.entries[at], merged.entries[following]
        if following > at + 1 or min(*upper, *lower) < 0 or merged.changes.member(lower).free:
            continue
        uses = WORD.findall(merged.changes.texts(lower)[0][:300])
        if {*uses}.isdisjoint(merged.members[0][upper[0]].defines):
            continue
        for side in SIDES:
            edit = gained(upper, side)
            if edit and edit == gained(lower, 3 - side) and not gained(upper, 3 - side):
                yield Collision(at, following)


def _unsure_statements(merged: Merged) -> Iterator[Collision]:
    """Leave to the line merge the statements that both changed, if they cannot be followed."""
    changes, entries = merged.changes, merged.entries

    def is_changed_statement(at: int) -> bool:
        if not 0 <= at < len(entries) or changes.member(entries[at]).free:
            return False
        return changes.edits(1, entries[at]) or changes.edits(2, entries[at])

    done = 0
    for at in merged.changed:
        entry = entries[at]
        if at < done or entry[0] < 0 or merged.members[0][entry[0]].free:
            continue
        if len(set(changes.texts(entry))) < 3:
            continue
        if all(entry[side] >= 0 and changes.is_same_unit(side, entry) for side in SIDES):
            continue
        if any(plain(changes.texts(entry)[0]) == plain(t) for t in changes.texts(entry)[1:]):
            continue
        first = last = at
        while is_changed_statement(first - 1):
            first -= 1
        while is_changed_statement(last + 1):
            last += 1
        run, done = entries[first : last + 1], last + 1
        moved = any(e[0] >= 0 and changes.places(side, e) for e in run for side in SIDES)
        yield Collision(first, last, by_lines=not moved)


def _bare_after_valued(merged: Merged) -> Iterator[Collision]:
    """Find a field or a member without a value that follows one with, as on neither side."""

    def has_value(entry: Entry, version: int) -> bool:
        return "=" in merged.code(merged.members[version][entry[version]], version)

    valued = None
    for at, entry in merged.changed_or(COUNTED):
        if merged.changes.member(entry).kind not in COUNTED or (entry[0] >= 0 > min(entry)):
            continue
        if has_value(entry, merged.changes.version(entry)):
            valued = at
        elif valued is not None:
            above = merged.entries[valued]
            sides = (n for n in SIDES if min(above[n], entry[n]) >= 0)
            if not any(has_value(above, n) and not has_value(entry, n) for n in sides):
                yield Collision(valued, at)


def _under_another_marker(merged: Merged) -> Iterator[Collision]:
    """Find units that would end up on the other side of a line such as `private`."""
    changes = merged.changes
    sections = {side: _sections(merged.members[side]) for side in SIDES}
    section, marker = "", None
    for at, entry in merged.changed_or({"marker"}):
        member = changes.member(entry)
        if member.kind == "marker":
            marker = at
            section = _section(member) if entry[0] < 0 or min(entry) >= 0 else section
        elif any(changes.places(n, entry) and sections[n][entry[n]] != section for n in SIDES):
            yield Collision(at if marker is None else marker, at)


def _sections(members: list[Member]) -> list[str]:
    """Return the nearest marker above each unit."""
    section = ""
    return [section := _section(m) if m.kind == "marker" else section for m in members]


def _section(marker: Member) -> str:
    return marker.name.key if marker.name and not marker.name.key.startswith("#endif") else ""
