"""Keeps the durable record of a commit that is under way."""

from dataclasses import asdict, dataclass
from typing import Self

from ..tables import codec
from ..tables.commits import Prepared
from ..tables.sql import Sql
from .steps import KINDS, Step


@dataclass(slots=True)
class Intent:
    steps: list[Step]
    prepared: Prepared
    made: list[str]
    """These folders were made for it. The outermost comes first."""
    emptied: list[str]
    """These folders are removed once it is recorded."""
    blobs: list[int]
    drafts: list[str]
    """These rows, and `blobs`, are dropped if it is undone."""
    id: int = 0

    def save(self, sql: Sql) -> None:
        self.id = sql.insert("INSERT INTO intents (body) VALUES (?)", [codec.dumps(self)])

    def drop(self, sql: Sql) -> None:
        sql.run("DELETE FROM intents WHERE id = ?", [self.id])

    def paths(self) -> list[str]:
        return [path for step in self.steps for path in (step.path, step.spare) if path]

    @classmethod
    def pending(cls, sql: Sql) -> list[Self]:
        return [cls._load(*row) for row in sql.rows("SELECT id, body FROM intents ORDER BY id")]

    @classmethod
    def _load(cls, row: int, body: str) -> Self:
        intent = codec.loads(cls, body)
        intent.id, intent.steps = row, [KINDS[each.kind](**asdict(each)) for each in intent.steps]
        return intent
