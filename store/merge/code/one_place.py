"""Finds the additions and removals at one place of a body that depend on each other."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ..sequence import Entry
from .changes import SIDES
from .formatting import plain, same_code
from .members import DEFINITIONS, Member
from .merged import COUNTED, Collision, Merged
from .routes import overlap

_VALUED = re.compile(r"=(?! (?:enum\.)?auto\()")
_LAST = re.compile(r"(?:^|_|[a-z](?=[A-Z]))(?i:count|last|max|end|sentinel)$|^(?:NUM_|num[A-Z])")


def at_one_place(merged: Merged) -> Iterator[Collision]:
    stays = [at for at, entry in enumerate(merged.entries) if merged.changes.stays(entry)]
    for above, below in pairwise([-1, *stays, len(merged.entries)]):
        if below > above + 1:
            yield from _between(merged, above, below)


def _between(merged: Merged, above: int, below: int) -> Iterator[Collision]:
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
            old = merged.members[0][i]
            may_govern = (statements and old.kind != "import") or not old.nodes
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
    headed = all(_is_section([merged.members[n][entry[n]] for entry in own[n]]) for n in SIDES)
    for side in SIDES:
        added = [(merged.members[side][entry[side]], side) for entry in own[side]]
        if not all(member.free or (headed and not member.nodes) for member, _ in added):
            return False
        if any(m.kind == "member" and any(map(_LAST.search, m.defines)) for m, _ in added):
            return False  # An enum's member that counts the others must stay last.
        fresh = (merged.members[side][entry[side]] for entry in own[side] if entry[0] < 0)
        if any(m.kind != "import" and not merged.known.isdisjoint(m.defines) for m in fresh):
            return False  # An overload or a new value belongs next to the one before it.
        # A field without a default cannot follow one with, and an enum counts on from a value.
        counted = (each for each in added if each[0].kind in COUNTED)
        valued.append({bool(_VALUED.search(merged.code(*each))) for each in counted})
    return not all(valued) or len(valued[0] | valued[1]) == 1


def _is_section(added: list[Member]) -> bool:
    """Tell whether an addition has a comment of its own as a heading, and ends in a definition."""
    return not added[0].nodes and added[-1].kind in DEFINITIONS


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
    if member.kind == "key" and member.text.isidentifier():
        return []  # A bare name elsewhere may as well be a use of it.
    merged.budget.spend(30 + len(merged.files[0]) / 500)
    opening = "".join(merged.code(member, 0).split(maxsplit=12)[:12])
    old, new = (merged.changes.level.sources[n].without_spaces.split(opening) for n in (0, side))
    return [above[-60:] for above in new[:-1]] if len(new) >= len(old) else []


def _reaches(merged: Merged, side: int, entry: Entry, downwards: bool) -> bool:
    """Tell whether a side's edit of a statement bears on what is added next to it."""
    old, new = merged.members[0][entry[0]], merged.members[side][entry[side]]
    if not merged.changes.edits(side, entry) or (old.free and new.free):
        return False
    span = merged.changes.level.span
    if same_code(span(0, entry[0]), span(side, entry[side]), merged.budget):
        return False
    if [node.type for node in old.nodes] != [node.type for node in new.nodes]:
        return True
    if len(old.nodes) != 1:
        return len(old.nodes) > 1
    was, now = merged.code(old, 0).split("\n"), merged.code(new, side).split("\n")
    edge = -1 if downwards else 0
    return len(was) != len(now) and plain(was[edge]) != plain(now[edge])
