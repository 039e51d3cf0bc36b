"""Keeps the permissions of deleted files, so that an undo brings them back as they were."""

from ..tables.sql import Sql


def get(sql: Sql, path: str) -> int | None:
    rows = sql.rows("SELECT mode FROM deleted_modes WHERE path = ?", [path])
    return rows[0][0] if rows else None


def put(sql: Sql, path: str, mode: int) -> None:
    sql.run("INSERT OR REPLACE INTO deleted_modes VALUES (?,?)", [path, mode])
