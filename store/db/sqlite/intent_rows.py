"""Keeps the rows of the commits that are under way. The working copy knows what they say."""

from ..tables.sql import Sql


def add(sql: Sql, body: str, scope: str, carried: bytes | None) -> int:
    query = "INSERT INTO intents (body, scope, carried) VALUES (?,?,?)"
    return sql.insert(query, [body, scope, carried])


def update(sql: Sql, row: int, body: str, commit: int) -> None:
    sql.run("UPDATE intents SET body = ?, commit_id = ? WHERE id = ?", [body, commit, row])


def remove(sql: Sql, row: int) -> None:
    sql.run("DELETE FROM intents WHERE id = ?", [row])


def scopes(sql: Sql) -> list[tuple[int, str]]:
    """Return each row's id and scope, oldest first."""
    return sql.rows("SELECT id, scope FROM intents WHERE scope IS NOT NULL ORDER BY id")


def get(sql: Sql, row: int, *, whole: bool) -> tuple[str, int | None, bytes | None] | None:
    """Return a row's body and commit, and if it is wanted `whole`, a large move's versions."""
    query = f"SELECT body, commit_id, {'carried' if whole else 'NULL'} FROM intents WHERE id = ?"
    return next(iter(sql.rows(query, [row])), None)


def carried(sql: Sql) -> list[bytes]:
    return [each for (each,) in sql.rows("SELECT carried FROM intents WHERE carried IS NOT NULL")]
