"""Lists the replaced files that stay on the disk, since another program still writes to them."""

import os
from collections.abc import Collection
from typing import NamedTuple

from ...base.records import DISPLACED
from ..tables.sql import Sql, rows_in


class DisplacedFile(NamedTuple):
    file: str
    path: str
    """It was at this path."""
    digest: bytes
    size: int | None
    """These two say how much of it is safe elsewhere."""


def add(sql: Sql, row: DisplacedFile) -> None:
    sql.run("INSERT OR IGNORE INTO displaced VALUES (?,?,?,?)", row)


def every(sql: Sql) -> list[DisplacedFile]:
    return [
        DisplacedFile(*row) for row in sql.rows("SELECT file, path, digest, size FROM displaced")
    ]


def update(sql: Sql, file: str, digest: bytes, size: int | None) -> None:
    sql.run("UPDATE displaced SET digest = ?, size = ? WHERE file = ?", [digest, size, file])


def remove(sql: Sql, file: str) -> None:
    sql.run("DELETE FROM displaced WHERE file = ?", [file])


def leftovers(sql: Sql) -> tuple[bool, list[tuple[str, int | None]]]:
    """Say whether there is any intent, and list the displaced files with their known sizes."""
    rows = sql.rows("SELECT NULL, NULL FROM intents UNION ALL SELECT file, size FROM displaced")
    files = [row for row in rows if row[0]]
    return len(files) < len(rows), files


def notes(sql: Sql, paths: Collection[str]) -> list[tuple[str, str]]:
    """Return the path and the note of each version that holds displaced bytes."""
    query = "SELECT path, note FROM versions WHERE action = ? AND note IS NOT NULL AND path IN"
    return rows_in(sql, query, paths, [DISPLACED])


def follow_moved(sql: Sql) -> None:
    """Release 0.1 moved these files to a folder beside the store, and kept their old names."""
    store = sql.rows("PRAGMA database_list")[0][2]
    for (file,) in sql.rows("SELECT file FROM displaced"):
        moved = f"{store}.displaced/{file.rpartition('/')[2]}"
        if os.path.lexists(moved) and not os.path.lexists(file):
            sql.run("UPDATE OR REPLACE displaced SET file = ? WHERE file = ?", [moved, file])
