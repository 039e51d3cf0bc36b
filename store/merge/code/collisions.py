"""Finds the changes to different units that must not be merged one by one."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from ..sequence import Entry
from .changes import SIDES, Changes
from .formatting import plain
from .members import Member
from .names import follow, unwrapped
from .routes import overlap, routes
from .uses import bound_in_header, is_orphaned, is_used_anew, lost_members

_COUNTED = ("field", "member")
_WORD = re.compile(r"[\w$]+")
_TOKEN = re.compile(r"\w+|[-+*/%!]")
_DERIVED = re.compile(r"#\[derive\(([^)]*)")
_NUMBER = re.compile(r"(?:=|^#define \w+)\s*(-?\d\w*(?: *<< *\d+)?)[;,]?$")
_LAST_NUMBER = re.compile(r"(0x[\da-fA-F]+|\d+)(?: *<< *(\d\d?))?\W*$")
_VALUE = re.compile(r"""[=(]\s*(-?\d[\w <]*|"[^"]*"|'[^']*')""")


class Collision(NamedTuple):
    """Covers the entries from `first` to `last`, which are one clash unless `by_lines` is set."""

    first: int
    last: int
    by_lines: bool = False
    remark: str = ""  # what the clash's name adds, where its texts do not show the cause
    near: int = 0  # the index of the base's unit at which it starts


def collisions(changes: Changes, entries: list[Entry], texts: Sequence[str]) -> list[Collision]:
    """Return the collisions among units in their merged order. `texts` are the whole bodies."""
    finder = _Finder(changes, entries, texts)
    found: list[Collision] = []
    for each in sorted(finder.all()):
        if found and each.first <= found[-1].last:
            first, last, by_lines, remark, near = found[-1]
            last, by_lines = max(last, each.last), by_lines and each.by_lines
            found[-1] = Collision(first, last, by_lines, remark or each.remark, near)
        else:
            above = (entries[at] for at in reversed(range(each.first)))
            near = next((entry[0] + 1 for entry in above if changes.stays(entry)), 0)
            found.append(each._replace(near=near))
    return found


class _Finder:
    def __init__(self, changes: Changes, entries: list[Entry], texts: Sequence[str]) -> None:
        self.changes, self.entries, self.bodies = changes, entries, texts
        self.members, self.budget = changes.level.members, changes.budget
        self.files = [source.whole for source in changes.level.sources]
        self.known = {name for member in self.members[0] for name in member.defines}
        touched = changes.scripts[0].touched | changes.scripts[1].touched
        self.changed = [
            at for at, entry in enumerate(entries) if entry[0] < 0 or entry[0] in touched
        ]
        self.budget.spend(40 * len(self.changed))

    def all(self) -> Iterator[Collision]:
        stays = [at for at, entry in enumerate(self.entries) if self.changes.stays(entry)]
        for above, below in pairwise([-1, *stays, len(self.entries)]):
            if below > above + 1:
                yield from self._at_one_place(above, below)
        yield from self._nearly_emptied()
        yield from self._reshaped()
        yield from self._fixed_twice()
        yield from self._unsure_statements()
        yield from self._defined_twice()
        yield from self._still_used()
        yield from self._unbound()
        yield from self._used_too_early()
        yield from self._bare_after_valued()
        yield from self._under_another_marker()

    def _at_one_place(self, above: int, below: int) -> Iterator[Collision]:
        """Look at what was added and removed between two units that stay."""
        changes, entries = self.changes, self.entries
        here = entries[above + 1 : below]
        start = entries[above][0] + 1 if above >= 0 else 0
        end = entries[below][0] if below < len(entries) else len(self.members[0])
        own = {
            side: [e for e in here if changes.places(side, e) and not changes.places(3 - side, e)]
            for side in SIDES
        }
        added = {side: [self.members[side][entry[side]] for entry in own[side]] for side in SIDES}
        gone = {side: {i for i in range(start, end) if self._left(side, i)} for side in SIDES}
        shared = [e for e in here if e[0] < 0 <= min(e[1:]) and not changes.member(e).free]
        clashes = (
            bool(added[1] and added[2] and not self._commute(own))
            or (
                below < len(entries)
                and all(self._took_top(n, entries[below], own[n]) for n in SIDES)
            )
            or any(one[2] > other[2] for one, other in pairwise(shared))
            or any(self._is_replaced(i, added) for i in gone[1] & gone[2])
        )
        for side in SIDES:
            statements = any(not member.free for member in added[side])
            for i in gone[3 - side] - gone[side] if added[side] else ():
                may_govern = statements and self.members[0][i].kind != "import"
                clashes |= may_govern or bool(self._destinations(3 - side, i))
            for at in (above, below) if statements else ():
                if 0 <= at < len(entries) and self._reaches(3 - side, entries[at], at == above):
                    yield Collision(min(at, above + 1), max(at, below - 1))
        if any(self._destinations(1, i) != self._destinations(2, i) for i in gone[1] & gone[2]):
            yield Collision(above + 1, below - 1, remark=" (moved elsewhere)")
        elif clashes:
            yield Collision(above + 1, below - 1)

    def _took_top(self, side: int, below: Entry, added: list[Entry]) -> bool:
        """Tell whether a side put its addition between a unit and that unit's comment."""
        tops = [text.partition("\n")[0] for text in self.changes.texts(below)]
        taken = (self.changes.texts(entry)[side].partition("\n")[0] for entry in added)
        return tops[side] != tops[0] and tops[0] in taken

    def _left(self, side: int, i: int) -> bool:
        script = self.changes.scripts[side - 1]
        return script.at[i] < 0 or script.at[i] in script.moved

    def _commute(self, own: dict[int, list[Entry]]) -> bool:
        """Tell whether two sides' additions mean the same in either order."""
        valued: list[set[bool]] = []
        kinds = [{self.members[side][entry[side]].kind for entry in own[side]} for side in SIDES]
        if any("macro" in one and "import" in other for one, other in (kinds, kinds[::-1])):
            return False  # A macro may change what a header declares.
        first, second = (
            {route for entry in own[n] for route in self._routes(self.members[n][entry[n]], n)}
            for n in SIDES
        )
        self.budget.spend(len(first) * len(second))
        if overlap(first - self._old_routes, second - self._old_routes):
            return False
        for side in SIDES:
            added = [(self.members[side][entry[side]], side) for entry in own[side]]
            if not all(member.free for member, _ in added):
                return False
            fresh = (self.members[side][entry[side]] for entry in own[side] if entry[0] < 0)
            if any(m.kind != "import" and not self.known.isdisjoint(m.defines) for m in fresh):
                return False  # An overload or a new value belongs next to the one before it.
            # A field without a default cannot follow one with, and an enum counts on from a value.
            counted = (each for each in added if each[0].kind in _COUNTED)
            valued.append({"=" in self._code(*each) for each in counted})
        return not all(valued) or len(valued[0] | valued[1]) == 1

    def _code(self, member: Member, version: int) -> str:
        return self.changes.level.sources[version].text(member.nodes[0]).strip()

    def _is_replaced(self, i: int, added: dict[int, list[Member]]) -> bool:
        """Tell whether a unit that both removed may live on, under another name, in one of them."""
        if self.members[0][i].kind in ("import", "placeholder"):
            return False
        return any(member.kind != "import" for own in added.values() for member in own)

    def _destinations(self, side: int, i: int) -> list[str]:
        """Return the text above each place, if a side moved a declaration into another body."""
        member = self.members[0][i]
        if self.changes.scripts[side - 1].at[i] >= 0 or not member.free or member.kind == "import":
            return []
        self.budget.spend(30 + len(self.files[0]) / 500)
        opening = "".join(self._code(member, 0).split(maxsplit=12)[:12])
        old, new = (self.changes.level.sources[n].without_spaces.split(opening) for n in (0, side))
        return [above[-60:] for above in new[:-1]] if len(new) >= len(old) else []

    def _reaches(self, side: int, entry: Entry, downwards: bool) -> bool:
        """Tell whether a side's edit of a statement bears on what is added next to it."""
        old, new = self.members[0][entry[0]], self.members[side][entry[side]]
        if not self.changes.edits(side, entry) or (old.free and new.free):
            return False
        if [node.type for node in old.nodes] != [node.type for node in new.nodes]:
            return True
        if len(old.nodes) != 1:
            return len(old.nodes) > 1
        was, now = self._code(old, 0).split("\n"), self._code(new, side).split("\n")
        edge = -1 if downwards else 0
        return len(was) != len(now) and plain(was[edge]) != plain(now[edge])

    def _nearly_emptied(self) -> Iterator[Collision]:
        """Find a list that both shortened to one item or none, as `(a)` is no longer a tuple."""
        left = sum(entry[0] < 0 or min(entry) >= 0 for entry in self.entries)
        if self.changes.level.scope.has_commas and left < min(2, *map(len, self.members[1:])):
            yield Collision(0, len(self.entries) - 1)

    def _reshaped(self) -> Iterator[Collision]:
        """Find an item that one side added to a list whose items the other all gave a new form."""

        def form(entry: Entry, version: int) -> list[str]:
            nodes = self.members[version][entry[version]].nodes
            return [child.type for node in nodes for child in node.named_children]

        old = [entry for entry in self.entries if min(entry) >= 0]
        if not self.changes.level.scope.has_commas or len(old) < 2:
            return
        for side in SIDES:
            added = [at for at in self.changed if self.entries[at][0] < 0 <= self.entries[at][side]]
            others = (at for at in added if self.entries[at][3 - side] < 0)
            if added and all(form(entry, 0) != form(entry, 3 - side) for entry in old):
                yield from (Collision(at, at, remark=" (the others changed form)") for at in others)

    def _fixed_twice(self) -> Iterator[Collision]:
        """Find one edit that a side made to a value, and the other to its use just below."""

        def gained(entry: Entry, side: int) -> Counter[str]:
            old, new = (Counter(_TOKEN.findall(self.changes.texts(entry)[n])) for n in (0, side))
            return new - old

        for at, following in pairwise(self.changed):
            upper, lower = self.entries[at], self.entries[following]
            if following > at + 1 or min(*upper, *lower) < 0 or self.changes.member(lower).free:
                continue
            uses = _WORD.findall(self.changes.texts(lower)[0][:300])
            if {*uses}.isdisjoint(self.members[0][upper[0]].defines):
                continue
            for side in SIDES:
                edit = gained(upper, side)
                if edit and edit == gained(lower, 3 - side) and not gained(upper, 3 - side):
                    yield Collision(at, following)

    def _unsure_statements(self) -> Iterator[Collision]:
        """Leave to the line merge the statements that both changed, if they cannot be followed."""
        changes, entries = self.changes, self.entries

        def is_changed_statement(at: int) -> bool:
            if not 0 <= at < len(entries) or changes.member(entries[at]).free:
                return False
            return changes.edits(1, entries[at]) or changes.edits(2, entries[at])

        done = 0
        for at in self.changed:
            entry = entries[at]
            if at < done or entry[0] < 0 or self.members[0][entry[0]].free:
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

    def _defined_twice(self) -> Iterator[Collision]:
        """Find names, values and statements that each side brought in with a different unit."""
        gains: dict[int, dict[str, int]] = {1: {}, 2: {}}
        for at in self.changed:
            entry = self.entries[at]
            old, *new = (self._claims(version, n) for version, n in enumerate(entry))
            for side, own, other in ((1, *new), (2, *new[::-1])):
                is_statement = entry[side] >= 0 and not self.members[side][entry[side]].free
                fresh = own - old - other
                gains[side].update(dict.fromkeys(fresh - self.known if is_statement else fresh, at))
        for name in gains[1].keys() & gains[2].keys():
            places = gains[1][name], gains[2][name]
            yield Collision(min(places), max(places))

    def _claims(self, version: int, index: int) -> set[str]:
        """Return what a unit may not share with a sibling that the other side adds."""
        if index < 0:
            return set()
        member = self.members[version][index]
        claims = {*member.defines, "\1" + self.changes.names[version][index]}
        if member.kind == "function":
            claims.update(f"{name.lower()}()" for name in member.defines)  # PHP ignores case.
            claims |= self._routes(member, version) - self._old_routes
        elif member.kind == "type" and member.name:
            derived = _DERIVED.findall(self.changes.level.span(version, index).text)
            traits = _WORD.findall(" ".join(derived))
            claims.update(f"impl {trait} for {member.name.key}" for trait in traits)
        elif member.kind == "member" and (value := _VALUE.search(self._code(member, version))):
            claims.add(f"={value[1].strip()}")
        elif index and (number := self._number(version, index)):
            # Constants that count up are an enum in all but name.
            claims.update([f"={number}"] * (self._number(version, index - 1) not in ("", number)))
        if (number := self._next_in_series(version, index)) is not None:
            claims.add(f"={number}")
        return claims

    def _next_in_series(self, version: int, index: int) -> int | None:
        """Return the number that ends a unit, if it counts on from those above it."""
        own = self.members[version]
        if own[index].kind not in ("key", "member", "variable", "field", "macro"):
            return None
        # An enum's members and constants are a series sooner than other values are.
        is_enum = own[index].kind == "member" or "".join(own[index].defines).isupper()
        run = own[max(index - (1 if is_enum else 2), 0) : index + 1]
        numbers = [_last_number(self._code(each, version)) for each in run if each.nodes]
        if len(numbers) < 3 - is_enum:
            return None
        steps = pairwise(numbers)
        counts_on = all(a is not None and b in (a + 1, 2 * a or 1) for a, b in steps)
        return numbers[-1] if counts_on else None

    def _routes(self, member: Member, version: int) -> set[str]:
        if member.kind != "function":
            return set()
        source = self.changes.level.sources[version]
        names = follow(unwrapped(member.nodes[0], source.language), "name")
        return routes(source.between(member.code_start, names[0].start_byte) if names else "")

    @cached_property
    def _old_routes(self) -> set[str]:
        self.budget.spend(len(self.bodies[0]) / 200)
        return routes(self.bodies[0])

    def _number(self, version: int, index: int) -> str:
        member = self.members[version][index]
        if (
            member.kind not in ("variable", "field", "macro")
            or not "".join(member.defines).isupper()
        ):
            return ""
        found = _NUMBER.search(self._code(member, version)[:300])
        return found[1] if found else ""

    def _still_used(self) -> Iterator[Collision]:
        """Find names that one side removed, with all their uses, and the other uses anew."""
        for at in self.changed:
            entry = self.entries[at]
            if entry[0] < 0 or (old := self.members[0][entry[0]]).kind in ("case", "test"):
                continue
            scopes = [self.bodies, self.files] if old.free else [self.bodies]
            for side in SIDES:
                kept = self.members[side][entry[side]].defines if entry[side] >= 0 else ()
                edited = self.changes.texts(entry)[side]
                lost = lost_members(self.changes.level.sources[0], old, edited, self.budget)
                for name in sorted({*old.defines} - {*kept} | lost):
                    used = any(is_orphaned(name, side, own, self.budget) for own in scopes)
                    if old.kind == "import" and name not in self._defined[side]:
                        # The side's own uses prove nothing, since it may now import it further in.
                        used = used or is_used_anew(name, 3 - side, self.bodies, self.budget)
                    if used:
                        yield Collision(at, at, remark=f" ({name} is still used)")

    @cached_property
    def _defined(self) -> list[set[str]]:
        return [{name for member in own for name in member.defines} for own in self.members]

    def _unbound(self) -> Iterator[Collision]:
        """Find parameters and the like that one side removed, and the other uses anew."""
        source = self.changes.level.sources[0]
        for at in self.changed:
            texts = self.changes.texts(self.entries[at])
            if len({"", *texts}) < 4:
                continue
            old = self.members[0][self.entries[at][0]]
            for name in sorted(bound_in_header(source, old, texts, self.budget)):
                if any(is_orphaned(name, side, texts, self.budget) for side in SIDES):
                    yield Collision(at, at, remark=f" ({name} is still used)")

    def _used_too_early(self) -> Iterator[Collision]:
        """Find new uses of a name that the other side's order would put above its definition."""
        changes, entries = self.changes, self.entries
        if not any(script.moved for script in changes.scripts) and not any(
            entries[at][0] < 0 <= min(entries[at][1:]) for at in self.changed
        ):
            return
        for side in SIDES:
            defined = {
                name: at
                for at, entry in enumerate(entries)
                if entry[side] >= 0
                for name in self.members[side][entry[side]].defines
            }
            for at in self.changed:
                texts = changes.texts(entries[at])
                if texts[side] not in (texts[0], texts[3 - side]):
                    for word in {*_WORD.findall(texts[side])} - {*_WORD.findall(texts[0])}:
                        later = defined.get(word, at)
                        if later > at and entries[later][side] < entries[at][side]:
                            yield Collision(at, later)

    def _bare_after_valued(self) -> Iterator[Collision]:
        """Find a field or a member without a value that follows one with, as on neither side."""

        def has_value(entry: Entry, version: int) -> bool:
            return "=" in self._code(self.members[version][entry[version]], version)

        valued = None
        for at, entry in enumerate(self.entries):
            if self.changes.member(entry).kind not in _COUNTED or (entry[0] >= 0 > min(entry)):
                continue
            if has_value(entry, self.changes.version(entry)):
                valued = at
            elif valued is not None:
                above = self.entries[valued]
                sides = (n for n in SIDES if min(above[n], entry[n]) >= 0)
                if not any(has_value(above, n) and not has_value(entry, n) for n in sides):
                    yield Collision(valued, at)

    def _under_another_marker(self) -> Iterator[Collision]:
        """Find units that would end up on the other side of a line such as `private`."""
        changes = self.changes
        if not any(member.kind == "marker" for own in self.members for member in own):
            return
        sections = {side: list(_sections(self.members[side])) for side in SIDES}
        section, marker = "", None
        for at, entry in enumerate(self.entries):
            member = changes.member(entry)
            if member.name and member.kind == "marker":
                marker = at
                section = member.name.key if entry[0] < 0 or min(entry) >= 0 else section
            elif any(changes.places(n, entry) and sections[n][entry[n]] != section for n in SIDES):
                yield Collision(at if marker is None else marker, at)


def _last_number(code: str) -> int | None:
    """Return the value of the number that a short unit ends in, however it is spelled."""
    if len(code) > 200 or not (found := _LAST_NUMBER.search(code)):
        return None
    return int(found[1], 16 if "x" in found[1] else 10) << int(found[2] or 0)


def _sections(members: list[Member]) -> Iterator[str]:
    section = ""
    for member in members:
        section = member.name.key if member.name and member.kind == "marker" else section
        yield section
