"""Keeps single facts about a store, each under its key."""

from .sql import Sql


def get(sql: Sql, key: str) -> str | None:
    rows = sql.rows("SELECT value FROM meta WHERE key = ?", [key])
    return rows[0][0] if rows else None


def starting_with(sql: Sql, prefix: str) -> list[tuple[str, str]]:
    return sql.rows("SELECT key, value FROM meta WHERE key LIKE ?", [f"{prefix}%"])


def put(sql: Sql, key: str, value: str) -> None:
    query = "INSERT INTO meta VALUES (?,?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
    sql.run(query, [key, value])


def remove(sql: Sql, key: str) -> None:
    sql.run("DELETE FROM meta WHERE key = ?", [key])
