"""Carries what a conversation knows over to its next server, since clients resume conversations.

Only versions that the agent knew exactly are saved. The history has its later changes.
"""

from contextlib import suppress

from ..backend import Backend
from ..base.errors import GateError
from ..base.names import Agent
from ..db.tables import known_versions
from ..db.tables.known_versions import KnownVersion
from ..knowledge.known_text import KnownText
from ..knowledge.memory import MAX_FILES_WATCHED, Memory, Record
from ..knowledge.own_work import take_in
from ..view import View

_MOST_FILES = 1000

Saved = dict[str, KnownVersion]


def restore(view: View, agent: Agent, memory: Memory) -> Saved:
    with view.backend.tables() as sql:
        rows = known_versions.latest(sql, agent.conversation, _MOST_FILES)
    for row in reversed(rows):
        if not memory.sight(row.path):
            memory.amend(row.path, lambda _, row=row: Record(_sight(row), told=row.number))
            take_in(view, memory, row.path, resumed=True)
    return {row.path: row for row in rows}


def save(backend: Backend, agent: Agent, memory: Memory, saved: Saved) -> None:
    """This is not synced, since a row that is lost costs only a read."""
    exact = (
        _row(path, sight)
        for path, record in memory.recent(MAX_FILES_WATCHED).items()
        if (sight := record.sight) and sight.is_exactly(sight.digest)
    )
    if new := {row.path: row for row in exact if row != saved.get(row.path)}:
        with suppress(GateError), backend.transaction(durable=False) as sql:
            known_versions.put(sql, agent.conversation, reversed(new.values()))
            saved |= new


def _row(path: str, sight: KnownText) -> KnownVersion:
    presumed = " ".join(map(str, sight.presumed))
    return KnownVersion(
        path, sight.number, sight.digest, int(sight.whole), int(sight.read), presumed
    )


def _sight(row: KnownVersion) -> KnownText:
    presumed = tuple(map(int, row.presumed.split()))
    return KnownText(row.number, row.digest, bool(row.whole), bool(row.shown), presumed=presumed)
