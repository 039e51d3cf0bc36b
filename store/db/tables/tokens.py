"""Keeps the access tokens' rows. A token itself is never stored, only its hash."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from .sql import Sql, rows_in

KEY = "tokens"
"""Tokens change under this transaction key."""
_COLUMNS = "name, read_only, prefixes, created, revoked"


class Token(NamedTuple):
    name: str
    read_only: bool = False
    prefixes: tuple[str, ...] | None = None
    """These are real, absolute paths. None stands for everything that a server offers."""
    created: float = 0.0
    revoked: float | None = None


def put(sql: Sql, token: Token, digest: bytes) -> None:
    sql.run("DELETE FROM tokens WHERE name = ?", [token.name])
    prefixes = None if token.prefixes is None else json.dumps(token.prefixes)
    sql.run(
        f"INSERT INTO tokens (hash, {_COLUMNS}) VALUES (?,?,?,?,?,?)",
        [digest, token.name, int(token.read_only), prefixes, token.created, token.revoked],
    )


def set_revoked(sql: Sql, name: str, time: float) -> None:
    sql.run("UPDATE tokens SET revoked = ? WHERE name = ?", [time, name])


def named(sql: Sql, name: str) -> Token | None:
    rows = sql.rows(f"SELECT {_COLUMNS} FROM tokens WHERE name = ?", [name])
    return _token(*rows[0]) if rows else None


def every(sql: Sql) -> list[Token]:
    return [_token(*row) for row in sql.rows(f"SELECT {_COLUMNS} FROM tokens ORDER BY created")]


def live(sql: Sql, digests: Iterable[bytes]) -> dict[bytes, Token]:
    query = f"SELECT hash, {_COLUMNS} FROM tokens WHERE revoked IS NULL AND hash IN"
    rows = rows_in(sql, query, digests)
    return {bytes(digest): _token(*row) for digest, *row in rows}


def _token(name: str, read_only: int, prefixes: str | None, *times: Any) -> Token:
    return Token(name, bool(read_only), tuple(json.loads(prefixes)) if prefixes else None, *times)
