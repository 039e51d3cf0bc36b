"""The durable record of a commit that is under way."""

import json
from dataclasses import dataclass
from typing import Any, Self

from ..base.records import Entry, Replay
from ..tables.audit import Event
from ..tables.commits import Prepared
from ..tables.sql import Sql
from .steps import KINDS, Step


@dataclass(slots=True)
class Intent:
    steps: list[Step]
    prepared: Prepared
    made: list[str]
    """Folders that were made for it, outermost first."""
    emptied: list[str]
    """Folders to remove once it is recorded."""
    blobs: list[int]
    drafts: list[str]
    """With `blobs`, the rows to drop if it is undone."""
    id: int = 0

    def save(self, sql: Sql) -> None:
        steps = [
            (type(s).__name__, s.path, s.spare, s.old, s.new, s.inode, s.offset) for s in self.steps
        ]
        body = [steps, self.prepared, self.made, self.emptied, self.blobs, self.drafts]
        text = json.dumps(body, default=bytes.hex)
        self.id = sql.insert("INSERT INTO intents (body) VALUES (?)", [text])

    def drop(self, sql: Sql) -> None:
        sql.run("DELETE FROM intents WHERE id = ?", [self.id])

    def paths(self) -> list[str]:
        return [path for step in self.steps for path in (step.path, step.spare) if path]

    @classmethod
    def pending(cls, sql: Sql) -> list[Self]:
        return [cls._load(*row) for row in sql.rows("SELECT id, body FROM intents ORDER BY id")]

    @classmethod
    def _load(cls, row: int, body: str) -> Self:
        steps, (event, entries, undoes, replays, *drafts), *rest = json.loads(body)
        prepared = Prepared(
            Event(*event),
            [_entry(fields) for fields in entries],
            [_entry(fields) for fields in undoes],
            {key: Replay(bytes.fromhex(mark), result) for key, (mark, result) in replays.items()},
            *drafts,
        )
        loaded: list[Step] = [
            KINDS[kind](path, spare, bytes.fromhex(old), bytes.fromhex(new), inode, offset)
            for kind, path, spare, old, new, inode, offset in steps
        ]
        made, emptied, blobs, own_drafts = rest
        return cls(loaded, prepared, made, emptied, blobs, own_drafts, row)


def _entry(fields: list[Any]) -> Entry:
    entry = Entry(*fields)
    return entry._replace(digest=entry.digest and bytes.fromhex(str(entry.digest)))
