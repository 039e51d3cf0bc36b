"""Finds a unit that one side added in the old form, while the other gave its siblings a new one."""

import re
from collections.abc import Iterator

from ..sequence import Entry
from .changes import SIDES
from .merged import Collision, Merged
from .names import follow

_DECORATOR = re.compile(r"^[ \t]*(?:@|#?\[)([\w.:]+)", re.MULTILINE)
_ONLY_CHECKS = {"Override", "override"}


def reshaped(merged: Merged) -> Iterator[Collision]:
    find = _in_old_form if merged.changes.level.scope.has_commas else _undecorated
    for side in SIDES:
        entries = ((at, merged.entries[at]) for at in merged.changed)
        added = [at for at, entry in entries if max(entry[0], entry[3 - side]) < 0]
        for at in find(merged, side, added) if added else ():
            yield Collision(at, at, remark=" (the others changed form)")


def _in_old_form(merged: Merged, side: int, added: list[int]) -> list[int]:
    """Return the new items of a list, if the other side gave each old one other parts or keys."""

    def form(entry: Entry, version: int) -> list[str]:
        source = merged.changes.level.sources[version]
        nodes = merged.members[version][entry[version]].nodes
        parts = [child for node in nodes for child in node.named_children]
        keys = (source.text(key).strip("'\"") for part in parts for key in follow(part, "key"))
        return [part.type for part in parts] + sorted(keys)

    old = [entry for entry in merged.entries if min(entry) >= 0]
    is_new = len(old) > 1 and all(form(entry, 0) != form(entry, 3 - side) for entry in old)
    return added if is_new else []


def _undecorated(merged: Merged, side: int, added: list[int]) -> list[int]:
    """Return the new functions that lack a decorator which the other side gave to each old one."""

    def decorators(entry: Entry, version: int) -> set[str]:
        member = merged.members[version][entry[version]]
        return {*_DECORATOR.findall(merged.decorators(member, version))}

    def is_function(entry: Entry, versions: tuple[int, ...]) -> bool:
        return all(
            entry[n] >= 0 and merged.members[n][entry[n]].kind == "function" for n in versions
        )

    gains: list[set[str]] = []
    for entry in merged.entries:
        if is_function(entry, (0, 3 - side)):
            gains.append(decorators(entry, 3 - side) - decorators(entry, 0))
            if not gains[-1]:
                return []
    shared = gains[0].intersection(*gains) - _ONLY_CHECKS if len(gains) > 2 else set[str]()
    new = (at for at in added if is_function(merged.entries[at], (side,)))
    return [at for at in new if shared - decorators(merged.entries[at], side)]
