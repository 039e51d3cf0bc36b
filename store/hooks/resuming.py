"""Carries what a conversation knows over to its next server, since clients resume conversations."""

from collections.abc import Iterable
from contextlib import suppress

from ..backend import Backend
from ..base.errors import GateError
from ..db.tables import known_versions
from ..db.tables.known_versions import KnownVersion
from ..knowledge.known_text import KnownText
from ..knowledge.memory import Memory, Record
from ..knowledge.own_work import take_in
from ..view import View

_MOST_FILES = 1000


class SavedKnowledge:
    """Saves only versions that the agent knew exactly. The history has its later changes."""

    def __init__(self, conversation: str) -> None:
        self._conversation = conversation
        self._saved: dict[str, KnownVersion] = {}

    def restore(self, view: View, memory: Memory) -> None:
        with view.backend.tables() as sql:
            rows = known_versions.latest(sql, self._conversation, _MOST_FILES)
        for row in reversed(rows):
            self._saved[row.path] = row
            if not memory.sight(row.path):
                memory.amend(row.path, lambda _, row=row: Record(_sight(row), told=row.number))
                take_in(view, memory, row.path, resumed=True)

    def save(self, backend: Backend, records: Iterable[tuple[str, Record]]) -> None:
        """This is not synced, since a row that is lost costs only a read."""
        exact = (
            _row(path, sight)
            for path, record in records
            if (sight := record.sight) and sight.is_exactly(sight.digest)
        )
        if new := {row.path: row for row in exact if row != self._saved.get(row.path)}:
            with suppress(GateError), backend.transaction(durable=False) as sql:
                known_versions.put(sql, self._conversation, reversed(new.values()))
                self._saved |= new


def _row(path: str, sight: KnownText) -> KnownVersion:
    presumed = " ".join(map(str, sight.presumed))
    return KnownVersion(
        path, sight.number, sight.digest, int(sight.whole), int(sight.read), presumed
    )


def _sight(row: KnownVersion) -> KnownText:
    presumed = tuple(map(int, row.presumed.split()))
    return KnownText(row.number, row.digest, bool(row.whole), bool(row.shown), presumed=presumed)
