"""Keeps the last version of each file that a conversation knew, for when it is resumed."""

from collections.abc import Iterable
from typing import NamedTuple

from ...base.limits import DRAFT_SECONDS
from .sql import Sql


class KnownVersion(NamedTuple):
    path: str
    number: int
    digest: bytes | None
    whole: int
    shown: int
    presumed: str
    """These are numbers of versions, with spaces between them."""


def put(sql: Sql, conversation: str, known: Iterable[KnownVersion]) -> None:
    now = sql.now()
    sql.run("DELETE FROM known_versions WHERE time < ?", [now - DRAFT_SECONDS])
    for each in known:
        key = [conversation, each.path]
        sql.run("DELETE FROM known_versions WHERE conversation = ? AND path = ?", key)
        sql.run("INSERT INTO known_versions VALUES (?,?,?,?,?,?,?,?)", [conversation, *each, now])


def latest(sql: Sql, conversation: str, limit: int) -> list[KnownVersion]:
    """Return a conversation's rows, the newest first."""
    query = f"SELECT {', '.join(KnownVersion._fields)} FROM known_versions WHERE conversation = ?"
    rows = sql.rows(f"{query} ORDER BY time DESC LIMIT ?", [conversation, limit])
    return [KnownVersion._make(row) for row in rows]
