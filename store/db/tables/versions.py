"""Keeps the history of each path, and which version is its current one (its head)."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...base.records import RETURNED, VersionRow
from .sql import Sql, inside, rows_in, run_in

COLUMNS = (
    "v.id, v.path, COALESCE(v.number, 0), v.commit_id, v.time, v.agent, v.action, v.note, v.size,"
    " v.digest, v.blob, v.other, v.candidates"
)
_HEADS = f"SELECT {COLUMNS}, h.stamp FROM heads h JOIN versions v ON v.id = h.version WHERE "

Heads = dict[str, tuple[VersionRow, str | None]]
"""Each path has its head, and the stamp under which those bytes were last seen on the disk."""


def from_columns(row: Sequence[Any]) -> VersionRow:
    """Return the version that `COLUMNS` selected."""
    return VersionRow._make((*row[:-1], tuple(row[-1].split("\n")) if row[-1] else ()))


def heads(sql: Sql, paths: Sequence[str]) -> Heads:
    return _heads(rows_in(sql, _HEADS + "h.path IN", paths))


def heads_in(sql: Sql, folder: str) -> Heads:
    """Return the heads of all that is or was in a folder, at any depth."""
    below, bounds = inside("h.path", folder)
    return _heads(sql.rows(_HEADS + below, bounds))


def select(sql: Sql, clauses: str, params: Sequence[Any]) -> list[VersionRow]:
    rows = sql.rows(f"SELECT {COLUMNS} FROM versions v WHERE {clauses}", params)
    return list(map(from_columns, rows))


def at(sql: Sql, path: str, number: int) -> VersionRow | None:
    found = select(sql, "v.path = ? AND v.number = ?", [path, number])
    return found[0] if found else None


def recent(sql: Sql, path: str, before: int, limit: int) -> list[VersionRow]:
    """Return a path's own versions with lower numbers, newest first."""
    clauses = "v.path = ? AND v.number < ? ORDER BY v.number DESC LIMIT ?"
    return select(sql, clauses, [path, before, limit])


def lineage(sql: Sql, path: str, before: int) -> Iterator[VersionRow]:
    """Yield a file's versions with lower numbers, newest first, through its earlier paths too.

    Numbers only fall, since a moved file's number goes on from the higher of its two paths'.
    """
    batch = 2
    while entries := recent(sql, path, before, batch):
        for entry in entries:
            yield entry
            before = entry.number
            if entry.other and entry.digest:
                # The source's own row for this move says nothing more.
                left = other_half(sql, entry)
                path, before = entry.other, left.number if left else 0
                break
        batch = min(batch * 4, 500)


def previous(sql: Sql, entry: VersionRow) -> VersionRow | None:
    """Return the same file's version before this one, at whatever path."""
    return next(
        (each for each in lineage(sql, entry.path, entry.number + 1) if each.id != entry.id), None
    )


def other_half(sql: Sql, move: VersionRow) -> VersionRow | None:
    """Return a move's arrival for its departure, which has no digest, or the other way round."""
    found = select(sql, "v.commit_id = ? AND v.path = ?", [move.commit, move.other])
    return next((each for each in found if bool(each.digest) != bool(move.digest)), None)


def departure(sql: Sql, path: str, after: int) -> VersionRow | None:
    """Return the first version after a number in which a path's file was removed or moved away."""
    clauses = "v.path = ? AND v.number > ? AND v.digest IS NULL ORDER BY v.number LIMIT 1"
    return next(iter(select(sql, clauses, [path, after])), None)


def follow(sql: Sql, path: str, number: int) -> tuple[str, VersionRow | None]:
    """Return the last path of the file that a path held at a number, and its removal if any."""
    while gone := departure(sql, path, number):
        later = at(sql, path, gone.number + 1)
        returned = later if later and later.action == RETURNED else None
        if not (arrival := other_half(sql, gone) if gone.other else returned):
            return path, gone
        path, number = arrival.path, arrival.number
    return path, None


def authors(sql: Sql, path: str, after: int) -> list[str]:
    """Return who made the latest few versions after a number, newest first and once each."""
    rows = sql.rows(
        "SELECT agent FROM versions WHERE path = ? AND number > ? ORDER BY number DESC LIMIT 20",
        [path, after],
    )
    return list(dict.fromkeys(agent for (agent,) in rows))


def following(sql: Sql, path: str, after: int, limit: int) -> list[VersionRow]:
    """Return a path's own versions with higher numbers, oldest first."""
    return select(
        sql, "v.path = ? AND v.number > ? ORDER BY v.number LIMIT ?", [path, after, limit]
    )


def latest_from(sql: Sql, path: str, number: int, limit: int) -> list[VersionRow]:
    """Return a path's newest versions, down to a number."""
    clauses = "v.path = ? AND v.number >= ? ORDER BY v.number DESC LIMIT ?"
    return select(sql, clauses, [path, number, limit])


def at_time(sql: Sql, path: str, time: float) -> VersionRow | None:
    clauses = "v.path = ? AND v.time <= ? ORDER BY v.number DESC LIMIT 1"
    return next(iter(select(sql, clauses, [path, time])), None)


def of_commit(sql: Sql, commit: int) -> list[VersionRow]:
    return select(sql, "v.commit_id = ? ORDER BY v.id", [commit])


def add(sql: Sql, entry: VersionRow, stamp: str | None = None, *, head: bool = True) -> VersionRow:
    """Append a version, whose `id` is not yet known."""
    row = sql.insert(
        "INSERT INTO versions (path, number, commit_id, time, agent, action, note, size, digest,"
        " blob, other, candidates) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
        (entry.path, entry.number or None, *entry[3:-1], "\n".join(entry.candidates) or None),
    )
    if entry.number and head:
        sql.run(
            "INSERT INTO heads VALUES (?,?,?) ON CONFLICT (path)"
            " DO UPDATE SET version = excluded.version, stamp = excluded.stamp",
            (entry.path, row, stamp),
        )
    return VersionRow(row, *entry[1:])


def oldest(sql: Sql, path: str) -> VersionRow | None:
    return next(iter(select(sql, "v.path = ? ORDER BY v.number LIMIT 1", [path])), None)


def newest(sql: Sql, path: str) -> VersionRow | None:
    """Return a path's last row. Unlike a head, a folder has one too."""
    return next(iter(select(sql, "v.path = ? ORDER BY v.id DESC LIMIT 1", [path])), None)


def all_heads(sql: Sql) -> Heads:
    return _heads(sql.rows(_HEADS + "1 = 1"))


def all_in(sql: Sql, folder: str) -> list[VersionRow]:
    """Return every row below a folder, as of one moment."""
    (below, bounds), (period, params) = inside("v.path", folder), sql.between(None, sql.position())
    return select(sql, f"{below} AND {period}", [*bounds, *params])


def of_folders(sql: Sql, folder: str | None) -> list[VersionRow]:
    """Return the rows about the folders below a folder, or about all."""
    below, bounds = inside("v.path", folder) if folder else ("1 = 1", [])
    return select(sql, f"{below} AND v.number IS NULL", bounds)


def set_head(sql: Sql, path: str, number: int, stamp: str | None) -> None:
    version = "SELECT id FROM versions WHERE path = ? AND number = ?"
    query = f"UPDATE heads SET version = ({version}), stamp = ? WHERE path = ?"
    sql.run(query, [path, number, stamp, path])


def has_digest(sql: Sql, digest: bytes) -> bool:
    """No index serves this, so it is for rare needs."""
    return bool(sql.rows("SELECT 1 FROM versions WHERE digest = ? LIMIT 1", [digest]))


def is_empty(sql: Sql) -> bool:
    return not sql.rows("SELECT 1 FROM versions LIMIT 1")


def remove(sql: Sql, ids: Sequence[int]) -> int:
    return run_in(sql, "DELETE FROM versions WHERE id IN", ids)


def lacks_text(sql: Sql, version: int) -> bool:
    return bool(sql.rows("SELECT 1 FROM versions WHERE id = ? AND blob IS NULL", [version]))


def set_text(sql: Sql, version: int, blob: int | None) -> None:
    sql.run("UPDATE versions SET blob = ? WHERE id = ?", [blob, version])


def set_author(sql: Sql, row: VersionRow) -> None:
    query = "UPDATE versions SET agent = ?, candidates = ?, note = ?, action = ? WHERE id = ?"
    sql.run(query, [row.agent, "\n".join(row.candidates) or None, row.note, row.action, row.id])
    # Only another's work can be lost, so the saves from here on must be compared again.
    later = "path = (SELECT path FROM versions WHERE id = ?) AND id >= ? AND harmless = 1"
    sql.run(f"UPDATE versions SET harmless = NULL WHERE {later}", [row.id, row.id])


def _heads(rows: list[Any]) -> Heads:
    return {row[1]: (from_columns(row[:-1]), row[-1]) for row in rows}
