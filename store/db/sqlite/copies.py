"""Keeps a copy of each file that a command could destroy, where the history has only its hash.

This is a cache: a path has one row, which gives way to the next. A copy enters the history when
its file changes during a command.
"""

from collections.abc import Iterable, Iterator, Sequence

from ...base.records import Packed, VersionRow
from ..tables import blobs, versions
from ..tables.sql import Sql, inside, rows_in

_UNKEPT = (
    f"SELECT {versions.COLUMNS} FROM versions v WHERE v.blob IS NULL AND v.digest IS NOT NULL"
    " AND EXISTS (SELECT 1 FROM heads h WHERE h.path = v.path AND h.version = v.id)"
    " AND NOT EXISTS (SELECT 1 FROM copies c WHERE c.path = v.path AND c.digest = v.digest) AND"
)


def lacking_in(sql: Sql, folder: str, after: int) -> list[VersionRow]:
    """Return the heads after a position that have neither a text nor a copy."""
    # Joining '' to a column keeps the planner off that column's index.
    below, bounds = inside("v.path || ''" if after else "v.path", folder)
    rows = sql.rows(f"{_UNKEPT} v.id > ? AND {below}", [after, *bounds])
    return list(map(versions.from_columns, rows))


def lacking(sql: Sql, paths: Sequence[str]) -> list[VersionRow]:
    return list(map(versions.from_columns, rows_in(sql, f"{_UNKEPT} v.path IN", paths)))


def bytes_in(sql: Sql, folder: str) -> int:
    below, bounds = inside("path", folder)
    return sql.rows(f"SELECT COALESCE(SUM(size), 0) FROM copies WHERE {below}", bounds)[0][0]


def put(sql: Sql, head: VersionRow, data: bytes) -> None:
    """Keep a head's compressed text, unless its file has changed or has been forgotten since."""
    if lacking(sql, [head.path]) == [head]:
        row = [head.path, head.digest, head.size, data]
        sql.run("INSERT OR REPLACE INTO copies VALUES (?,?,?,?)", row)


def give_up(sql: Sql, head: VersionRow, *, to_history: bool) -> None:
    """Remove the copy of a file that has changed."""
    query = "SELECT data FROM copies WHERE path = ? AND digest = ? AND data IS NOT NULL"
    for (data,) in sql.rows(query, [head.path, head.digest]) if to_history else ():
        blob = blobs.save(sql, head.digest or b"", head.size, Packed(None, 0, 0, data))
        versions.set_text(sql, head.id, blob)
    sql.run("DELETE FROM copies WHERE path = ?", [head.path])


def drop_outdated(sql: Sql) -> None:
    sql.run(
        "DELETE FROM copies WHERE NOT EXISTS (SELECT 1 FROM heads h"
        " JOIN versions v ON v.id = h.version"
        " WHERE h.path = copies.path AND v.digest = copies.digest AND v.blob IS NULL)"
    )


def forget(sql: Sql, paths: Iterable[str]) -> None:
    """Remove copies. A row with no data stays, so that the same text is not copied again."""
    for path in paths:
        sql.run("DELETE FROM copies WHERE path = ?", [path])
        sql.run(
            "INSERT INTO copies SELECT h.path, v.digest, 0, NULL FROM heads h"
            " JOIN versions v ON v.id = h.version WHERE h.path = ? AND v.digest IS NOT NULL",
            [path],
        )


def each(sql: Sql) -> Iterator[tuple[str, bytes, bytes]]:
    """Yield each copy's path, digest and compressed text."""
    query = "SELECT path, digest, data FROM copies WHERE path > ? AND data IS NOT NULL"
    last = ""
    while rows := sql.rows(f"{query} ORDER BY path LIMIT 50", [last]):
        yield from rows
        last = rows[-1][0]
