"""Holds the units of one body in their merged order, for the rules that look for collisions."""

import re
from collections.abc import Container, Sequence
from functools import cached_property
from typing import NamedTuple

from ..sequence import Entry
from .changes import Changes
from .members import Member
from .names import follow, unwrapped
from .routes import routes

COUNTED = ("field", "member")  # the kinds whose defaults and values depend on their order
WORD = re.compile(r"[\w$]+")


class Collision(NamedTuple):
    """Covers the entries from `first` to `last`, which are one clash unless `by_lines` is set."""

    first: int
    last: int
    by_lines: bool = False
    remark: str = ""  # what the clash's name adds, where its texts do not show the cause
    near: int = 0  # the index of the base's unit at which it starts


class Merged:
    def __init__(self, changes: Changes, entries: list[Entry], texts: Sequence[str]) -> None:
        self.changes, self.entries, self.bodies = changes, entries, texts
        self.members, self.budget = changes.level.members, changes.budget
        self.files = [source.whole for source in changes.level.sources]
        self.known = {name for member in self.members[0] for name in member.defines}
        touched = changes.touched
        self.changed = [
            at for at, entry in enumerate(entries) if entry[0] < 0 or entry[0] in touched
        ]
        self.budget.spend(40 * len(self.changed))

    def changed_or(self, kinds: Container[str]) -> list[tuple[int, Entry]]:
        """Return the place and entry of each unit that changed or is of one of these kinds."""
        old = {i for i, member in enumerate(self.members[0]) if member.kind in kinds}
        places = [at for at, entry in enumerate(self.entries) if entry[0] in old] if old else []
        return [(at, self.entries[at]) for at in sorted({*self.changed, *places})]

    def code(self, member: Member, version: int) -> str:
        return self.changes.level.sources[version].text(member.nodes[0]).strip()

    def decorators(self, member: Member, version: int) -> str:
        """Return a declaration's text up to its name, without its doc comment."""
        if not member.free:
            return ""
        source = self.changes.level.sources[version]
        names = follow(unwrapped(member.nodes[0], source.language), "name|declarator")
        return source.between(member.code_start, names[0].start_byte) if names else ""

    def new_routes(self, member: Member, version: int) -> set[str]:
        """Return the routes that a function's decorators register, and that the base lacks."""
        found = routes(self.decorators(member, version) if member.kind == "function" else "")
        return found and found - self._old_routes

    @cached_property
    def _old_routes(self) -> set[str]:
        self.budget.spend(len(self.bodies[0]) / 200)
        return routes(self.bodies[0])

    @cached_property
    def defined(self) -> list[set[str]]:
        return [{name for member in own for name in member.defines} for own in self.members]
