"""Finds the changes to different units that must not be merged one by one."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from ..sequence import Entry
from .changes import SIDES, Changes
from .defined_twice import defined_twice, hidden_methods
from .formatting import plain, same_code
from .members import Member
from .merged import WORD, Collision, Merged
from .routes import overlap
from .undefined import still_used, unbound, used_too_early

_COUNTED = ("field", "member")
_LAST = re.compile(r"(?:^|_|[a-z](?=[A-Z]))(?i:count|last|max|end|sentinel)$|^(?:NUM_|num[A-Z])")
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
    stays = [at for at, entry in enumerate(merged.entries) if merged.changes.stays(entry)]
    for above, below in pairwise([-1, *stays, len(merged.entries)]):
        if below > above + 1:
            yield from _at_one_place(merged, above, below)
    yield from _removed_but_kept(merged)
    yield from _nearly_emptied(merged)
    yield from _reshaped(merged)
    yield from _fixed_twice(merged)
    yield from _unsure_statements(merged)
    yield from defined_twice(merged)
    yield from hidden_methods(merged)
    yield from still_used(merged)
    yield from unbound(merged)
    yield from used_too_early(merged)
    yield from _bare_after_valued(merged)
    yield from _under_another_marker(merged)


def _at_one_place(merged: Merged, above: int, below: int) -> Iterator[Collision]:
    """Look at what was added and removed between two units that stay."""
    changes, entries = merged.changes, merged.entries
    here = entries[above + 1 : below]
    start = entries[above][0] + 1 if above >= 0 else 0
    end = entries[below][0] if below < len(entries) else len(merged.members[0])
    own = {
        side: [e for e in here if changes.places(side, e) and not changes.places(3 - side, e)]
        for side in SIDES
    }
    added = {side: [merged.members[side][entry[side]] for entry in own[side]] for side in SIDES}
    gone = {side: {i for i in range(start, end) if _left(merged, side, i)} for side in SIDES}
    shared = [e for e in here if e[0] < 0 <= min(e[1:]) and not changes.member(e).free]
    clashes = (
        bool(added[1] and added[2] and not _commute(merged, own))
        or (
            below < len(entries)
            and all(_took_top(merged, n, entries[below], own[n]) for n in SIDES)
        )
        or any(one[2] > other[2] for one, other in pairwise(shared))
        or any(_is_replaced(merged, i, added) for i in gone[1] & gone[2])
    )
    for side in SIDES:
        statements = any(not member.free for member in added[side])
        for i in gone[3 - side] - gone[side] if added[side] else ():
            may_govern = statements and merged.members[0][i].kind != "import"
            clashes |= may_govern or bool(_destinations(merged, 3 - side, i))
        for at in (above, below) if statements else ():
            if 0 <= at < len(entries) and _reaches(merged, 3 - side, entries[at], at == above):
                yield Collision(min(at, above + 1), max(at, below - 1))
    if any(_destinations(merged, 1, i) != _destinations(merged, 2, i) for i in gone[1] & gone[2]):
        yield Collision(above + 1, below - 1, remark=" (moved elsewhere)")
    elif clashes:
        yield Collision(above + 1, below - 1)


def _took_top(merged: Merged, side: int, below: Entry, added: list[Entry]) -> bool:
    """Tell whether a side put its addition between a unit and that unit's comment."""
    tops = [text.partition("\n")[0] for text in merged.changes.texts(below)]
    taken = (merged.changes.texts(entry)[side].partition("\n")[0] for entry in added)
    return tops[side] != tops[0] and tops[0] in taken


def _left(merged: Merged, side: int, i: int) -> bool:
    script = merged.changes.scripts[side - 1]
    return script.at[i] < 0 or script.at[i] in script.moved


def _commute(merged: Merged, own: dict[int, list[Entry]]) -> bool:
    """Tell whether two sides' additions mean the same in either order."""
    valued: list[set[bool]] = []
    kinds = [{merged.members[side][entry[side]].kind for entry in own[side]} for side in SIDES]
    if any("macro" in one and "import" in other for one, other in (kinds, kinds[::-1])):
        return False  # A macro may change what a header declares.
    first, second = (
        {route for entry in own[n] for route in merged.new_routes(merged.members[n][entry[n]], n)}
        for n in SIDES
    )
    merged.budget.spend(len(first) * len(second))
    if overlap(first, second):
        return False
    for side in SIDES:
        added = [(merged.members[side][entry[side]], side) for entry in own[side]]
        if not all(member.free for member, _ in added):
            return False
        if any(m.kind == "member" and any(map(_LAST.search, m.defines)) for m, _ in added):
            return False  # An enum's member that counts the others must stay last.
        fresh = (merged.members[side][entry[side]] for entry in own[side] if entry[0] < 0)
        if any(m.kind != "import" and not merged.known.isdisjoint(m.defines) for m in fresh):
            return False  # An overload or a new value belongs next to the one before it.
        # A field without a default cannot follow one with, and an enum counts on from a value.
        counted = (each for each in added if each[0].kind in _COUNTED)
        valued.append({"=" in merged.code(*each) for each in counted})
    return not all(valued) or len(valued[0] | valued[1]) == 1


def _is_replaced(merged: Merged, i: int, added: dict[int, list[Member]]) -> bool:
    """Tell whether a unit that both removed may live on, under another name, in one of them."""
    if merged.members[0][i].kind in ("import", "placeholder"):
        return False
    return any(member.kind != "import" for own in added.values() for member in own)


def _destinations(merged: Merged, side: int, i: int) -> list[str]:
    """Return the text above each place, if a side moved a declaration into another body."""
    member = merged.members[0][i]
    if merged.changes.scripts[side - 1].at[i] >= 0 or not member.free or member.kind == "import":
        return []
    merged.budget.spend(30 + len(merged.files[0]) / 500)
    opening = "".join(merged.code(member, 0).split(maxsplit=12)[:12])
    old, new = (merged.changes.level.sources[n].without_spaces.split(opening) for n in (0, side))
    return [above[-60:] for above in new[:-1]] if len(new) >= len(old) else []


def _reaches(merged: Merged, side: int, entry: Entry, downwards: bool) -> bool:
    """Tell whether a side's edit of a statement bears on what is added next to it."""
    old, new = merged.members[0][entry[0]], merged.members[side][entry[side]]
    if not merged.changes.edits(side, entry) or (old.free and new.free):
        return False
    if same_code(*(merged.changes.level.span(n, entry[n]) for n in (0, side)), merged.budget):
        return False
    if [node.type for node in old.nodes] != [node.type for node in new.nodes]:
        return True
    if len(old.nodes) != 1:
        return len(old.nodes) > 1
    was, now = merged.code(old, 0).split("\n"), merged.code(new, side).split("\n")
    edge = -1 if downwards else 0
    return len(was) != len(now) and plain(was[edge]) != plain(now[edge])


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


def _reshaped(merged: Merged) -> Iterator[Collision]:
    """Find an item that one side added to a list whose items the other all gave a new form."""

    def form(entry: Entry, version: int) -> list[str]:
        nodes = merged.members[version][entry[version]].nodes
        return [child.type for node in nodes for child in node.named_children]

    if not merged.changes.level.scope.has_commas:
        return
    old = [entry for entry in merged.entries if min(entry) >= 0]
    for side in SIDES if len(old) > 1 else ():
        added = [
            at for at in merged.changed if merged.entries[at][0] < 0 <= merged.entries[at][side]
        ]
        others = (at for at in added if merged.entries[at][3 - side] < 0)
        if added and all(form(entry, 0) != form(entry, 3 - side) for entry in old):
            yield from (Collision(at, at, remark=" (the others changed form)") for at in others)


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
    for at, entry in merged.changed_or(_COUNTED):
        if merged.changes.member(entry).kind not in _COUNTED or (entry[0] >= 0 > min(entry)):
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
        if member.name and member.kind == "marker":
            marker = at
            section = member.name.key if entry[0] < 0 or min(entry) >= 0 else section
        elif any(changes.places(n, entry) and sections[n][entry[n]] != section for n in SIDES):
            yield Collision(at if marker is None else marker, at)


def _sections(members: list[Member]) -> list[str]:
    """Return the nearest marker above each unit."""
    section = ""
    return [section := m.name.key if m.kind == "marker" and m.name else section for m in members]
