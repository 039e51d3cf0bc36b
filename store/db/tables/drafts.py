"""Keeps refused requests, so that they can land without being sent again."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from ...base.limits import DRAFT_SECONDS
from ...base.paths import within
from ...base.records import Draft
from .sql import Sql, inside, rows_in

_COLUMNS = "d.id, d.agent, d.error, d.note, d.size, d.paths, d.time, d.landed, d.key"
_WAITING = (
    f"SELECT {_COLUMNS} FROM drafts d"
    " WHERE d.landed IS NULL AND d.superseded IS NULL AND d.time >= ?"
)
_EXPIRED_AT_ONCE = 8


def add(sql: Sql, draft: Draft, now: float, landed: int | None = None) -> None:
    fields = (draft.id, now, draft.agent, draft.error, draft.note, draft.size)
    sql.run(
        "INSERT INTO drafts (id, time, agent, error, note, size, paths, landed, key, body)"
        " VALUES (?,?,?,?,?,?,?,?,?,?)",
        (*fields, json.dumps(draft.paths), landed, draft.key, draft.body),
    )
    for path in draft.paths:
        sql.run("INSERT INTO draft_paths VALUES (?,?,?)", (path, now, draft.id))
    # Each new draft clears a few expired ones, so no call pays for a long backlog.
    query = "SELECT id FROM drafts WHERE time < ? ORDER BY time LIMIT ?"
    for (old,) in sql.rows(query, [now - DRAFT_SECONDS, _EXPIRED_AT_ONCE]):
        remove(sql, old)


def supersede(sql: Sql, names: Sequence[str], commit: int = 0) -> None:
    """Stop listing these drafts as waiting. They can still be landed."""
    for draft in names:
        sql.run("UPDATE drafts SET superseded = ? WHERE id = ?", [commit, draft])


def remove(sql: Sql, draft: str) -> None:
    for paths, time in sql.rows("SELECT paths, time FROM drafts WHERE id = ?", [draft]):
        for path in json.loads(paths):
            query = "DELETE FROM draft_paths WHERE path = ? AND time = ? AND draft = ?"
            sql.run(query, [path, time, draft])
    sql.run("DELETE FROM drafts WHERE id = ?", [draft])


def get(sql: Sql, draft: str) -> Draft | None:
    rows = sql.rows(f"SELECT {_COLUMNS}, d.body FROM drafts d WHERE d.id = ?", [draft])
    return _draft(rows[0][:-1], rows[0][-1]) if rows else None


def is_open(sql: Sql, draft: str) -> bool:
    return bool(sql.rows("SELECT 1 FROM drafts WHERE id = ? AND landed IS NULL", [draft]))


def waiting(sql: Sql, path: str, limit: int) -> list[Draft]:
    """Return the open drafts for a file or a folder, newest first and without their bodies."""
    oldest, sample = sql.now() - DRAFT_SECONDS, 4 * limit
    # A busy folder's are among the store's newest, and a quiet folder has few to sort.
    rows = sql.rows(f"{_WAITING} ORDER BY d.time DESC LIMIT ?", [oldest, sample])
    newest = (_draft(row, b"") for row in rows)
    found = [draft for draft in newest if any(within(each, path) for each in draft.paths)]
    if len(found) >= limit or len(rows) < sample:
        return found[:limit]
    below, bounds = inside("p.path", path)
    rows = sql.rows(
        f"{_WAITING} AND d.id IN (SELECT p.draft FROM draft_paths p WHERE p.path = ? OR ({below}))"
        " ORDER BY d.time DESC LIMIT ?",
        [oldest, path, *bounds, limit],
    )
    return [_draft(row, b"") for row in rows]


def latest(sql: Sql, path: str, seconds: float, limit: int, least: int) -> list[tuple[str, str]]:
    """List those of a file's newest drafts that still wait, and have at least that size.

    Each has its id and its agent, and the newest is first.
    """
    recent = "SELECT draft FROM draft_paths WHERE path = ? ORDER BY time DESC LIMIT ?"
    rows = sql.rows(
        f"SELECT d.id, d.agent, d.time FROM ({recent}) p JOIN drafts d ON d.id = p.draft"
        " WHERE d.landed IS NULL AND d.superseded IS NULL AND d.size >= ? ORDER BY d.time DESC",
        [path, limit, least],
    )
    oldest = sql.now() - seconds if rows else 0
    return [(draft, agent) for draft, agent, time in rows if time >= oldest]


def waiting_on_moved_files(sql: Sql, limit: int) -> list[Draft]:
    """Return those of the newest waiting drafts that name a path which a file has moved from."""
    rows = sql.rows(f"{_WAITING} ORDER BY d.time DESC LIMIT ?", [sql.now() - DRAFT_SECONDS, limit])
    found = [_draft(row, b"") for row in rows]
    query = "SELECT DISTINCT path FROM versions WHERE other IS NOT NULL AND path IN"
    paths = list({path for draft in found for path in draft.paths})
    left = {path for (path,) in rows_in(sql, query, paths)}
    return [draft for draft in found if left.intersection(draft.paths)]


def conflicts_since(sql: Sql, path: str, time: float, most: int) -> int:
    query = (
        "SELECT 1 FROM draft_paths p JOIN drafts d ON d.id = p.draft "
        "WHERE p.path = ? AND p.time > ? AND d.error = 'conflict' LIMIT ?"
    )
    return len(sql.rows(query, [path, time, most]))


def endings(sql: Sql, ids: Sequence[str]) -> list[tuple[str, int | None, int | None]]:
    """Return each draft with the commits that have landed it and superseded it."""
    return rows_in(sql, "SELECT id, landed, superseded FROM drafts WHERE id IN", ids)


def names(sql: Sql) -> list[str]:
    return [name for (name,) in sql.rows("SELECT id FROM drafts")]


def open_since(sql: Sql, time: float) -> list[str]:
    rows = sql.rows("SELECT id FROM drafts WHERE landed IS NULL AND time >= ?", [time])
    return [name for (name,) in rows]


def expired(sql: Sql) -> list[str]:
    rows = sql.rows("SELECT id FROM drafts WHERE time < ?", [sql.now() - DRAFT_SECONDS])
    return [name for (name,) in rows]


def naming(sql: Sql, paths: Iterable[str], folder: str) -> set[str]:
    """Return the drafts that name one of the paths, or anything below the folder."""
    below, bounds = inside("path", folder)
    query = "SELECT draft FROM draft_paths WHERE"
    rows = sql.rows(f"{query} {below}", bounds) + rows_in(sql, f"{query} path IN", paths)
    return {name for (name,) in rows}


def _draft(row: Any, body: bytes) -> Draft:
    draft, agent, error, note, size, paths, time, landed, key = row
    return Draft(draft, agent, error, note, size, json.loads(paths), body, time, landed, key)
