"""Finds what many files hold now, and their versions, with few queries."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..base.digest import BLOCK, digest_of
from ..base.errors import GateError
from ..base.limits import MAX_FILE_BYTES
from ..base.records import DISPLACED, REINSTATED, State, VersionRow
from ..db.tables import versions
from ..db.tables.sql import Sql
from ..view import View
from .steps import Owner, lineage

_FEW_VERSIONS = 16


class CurrentFiles:
    """Fetches the paths' history together. It keeps no file's bytes, nor does the view."""

    def __init__(self, view: View, paths: Sequence[str], authors: Mapping[str, Owner] = {}) -> None:
        """`authors` made the changes that are not recorded yet."""
        self._view, self._authors = view, authors
        view.backend.snapshot([], reading=True)  # This settles a commit that a crash cut short.
        with view.backend.tables() as sql:
            self._heads = {path: head for path, (head, _) in versions.heads(sql, paths).items()}
            self._lineages = _short_lineages(sql, self._heads)

    def state(self, path: str) -> State:
        """Look at one file, and record any change from outside. A link counts as unknown."""
        return self._unchanged(path) or _looked_at(self._view, path)

    def lineage(self, head: VersionRow) -> list[VersionRow]:
        """Return a file's versions under all its names, newest first."""
        if not head.id:  # The store could not take it, as in a sandbox.
            if owner := self._authors.get(head.path):
                head = head._replace(agent=owner.name, candidates=owner.candidates, action="write")
            earlier = self._heads.get(head.path)
            return [head, *(self.lineage(earlier) if earlier else ())]
        entries = self._lineages.get(head.path)
        return entries if entries and entries[0] == head else lineage(self._view, head)

    def _unchanged(self, path: str) -> State | None:
        """Return the state of a small file that holds its head's text, so needs no recording."""
        head, backend = self._heads.get(path), self._view.backend
        if head and head.blob and head.size <= BLOCK:
            ((_, data),) = backend.peek([path])
            if isinstance(data, bytes) and digest_of(data) == head.digest:
                with suppress(GateError):
                    if backend.real_path(path) == path:
                        return State(path, "file", head, head.size, head.digest, data)
        return None


def _looked_at(view: View, path: str) -> State:
    try:
        if not view.access.is_link(path):
            state = View(view.access, reading=True).state(path, lazy=True)
            if state.size <= MAX_FILE_BYTES:
                return state
    except GateError as error:
        if error.code == "busy":
            raise
    return State(path, "absent")


def _short_lineages(sql: Sql, heads: dict[str, VersionRow]) -> dict[str, list[VersionRow]]:
    """Do what `lineage` does for the files that have few versions and were never moved."""
    paths = [path for path, head in heads.items() if 1 < head.number <= _FEW_VERSIONS]
    found = defaultdict(list, {path: [head] for path, head in heads.items() if head.number == 1})
    for entry in versions.up_to(sql, paths, _FEW_VERSIONS):
        found[entry.path].append(entry)
    return {
        path: sorted(entries, key=lambda each: -each.number)
        for path, entries in found.items()
        if not any(each.other or each.action in (DISPLACED, REINSTATED) for each in entries)
    }
