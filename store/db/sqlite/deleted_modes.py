"""Keeps the permissions of files that are or may get deleted, so that an undo brings them back."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from ..tables.sql import Sql


def get(sql: Sql, path: str) -> int | None:
    rows = sql.rows("SELECT mode FROM deleted_modes WHERE path = ?", [path])
    return rows[0][0] if rows else None


def note(sql: Sql, path: str, mode: int) -> None:
    """Note the mode of a file that is there, unless a new file would get that mode anyway."""
    if mode in (0o644, 0o664, 0o666):
        sql.run("DELETE FROM deleted_modes WHERE path = ?", [path])
    else:
        put(sql, path, mode)


def note_present(sql: Sql, paths: Iterable[str]) -> None:
    """Note the modes that files have now. A `chmod` makes no version, so only a look tells."""
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG(mode := os.lstat(path).st_mode):
                note(sql, path, mode & 0o777)


def put(sql: Sql, path: str, mode: int) -> None:
    sql.run("INSERT OR REPLACE INTO deleted_modes VALUES (?,?)", [path, mode])
