"""Holds the queries with which `prune` and `forget` take history out of a store."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...base.records import OUTSIDE, Packed
from .sql import Sql, inside, rows_in, run_in

_PAGE = 20_000
_APPENDED = (
    "SELECT h.path, v.id, v.blob FROM heads h JOIN versions v ON v.id = h.version"
    " JOIN blobs b ON b.id = v.blob WHERE b.appends > 0"
)


class Stored(NamedTuple):
    """Says how one version's text is stored."""

    id: int
    path: str
    number: int
    time: float
    blob: int | None
    base: int | None
    appends: int | None
    size: int | None


def stored_versions(sql: Sql, place: str | None) -> Iterator[Stored]:
    """Yield each path's versions, oldest first."""
    select = (
        "SELECT v.id, v.path, v.number, v.time, v.blob, b.base, b.appends, length(b.data)"
        " FROM versions v LEFT JOIN blobs b ON b.id = v.blob WHERE v.number IS NOT NULL AND"
    )
    start, end, bound = ("", 0), "", list[str]()
    if place:
        yield from map(Stored._make, sql.rows(f"{select} v.path = ? ORDER BY v.number", [place]))
        first, last = inside("", place)[1]
        start, end, bound = (first, 0), "AND v.path < ?", [last]
    query = f"{select} (v.path, v.number) > (?, ?) {end} ORDER BY v.path, v.number LIMIT ?"
    while rows := sql.rows(query, [*start, *bound, _PAGE]):
        yield from map(Stored._make, rows)
        start = rows[-1][1:3]


def changed_by_agents(sql: Sql) -> list[str]:
    """Return the files that an agent has changed, or may have."""
    query = "SELECT DISTINCT path FROM versions WHERE agent != ? OR candidates IS NOT NULL"
    return [path for (path,) in sql.rows(query, [OUTSIDE]) if not path.endswith("/")]


def other_names(sql: Sql, path: str, after: int) -> list[str]:
    """Return the other ends of a path's moves after a number."""
    query = "SELECT other FROM versions WHERE path = ? AND number > ? AND other != ''"
    return [other for (other,) in sql.rows(query, [path, after])]


def moves(sql: Sql) -> dict[tuple[int, str, str], tuple[int, int]]:
    """Map each move's commit, source and target to its numbers there. A pruned one is 0."""
    found: dict[tuple[int, str, str], tuple[int, int]] = {}
    for commit, path, number, other, arrived, others_number in sql.rows(
        "SELECT v.commit_id, v.path, v.number, v.other, v.digest IS NOT NULL,"
        " COALESCE(o.number, 0) FROM versions v"
        " LEFT JOIN versions o ON o.commit_id = v.commit_id AND o.path = v.other"
        " AND (o.digest IS NULL) != (v.digest IS NULL)"
        " WHERE v.other IS NOT NULL AND v.number IS NOT NULL"
    ):
        if arrived:
            found[commit, other, path] = others_number, number
        else:
            found[commit, path, other] = number, others_number
    return found


def known_paths(sql: Sql, place: str) -> list[str]:
    """Return the paths at or below a place that have a history."""
    below, bounds = inside("path", place)
    rows = sql.rows(f"SELECT path FROM heads WHERE path = ? OR ({below})", [place, *bounds])
    return [path for (path,) in rows]


def with_text(sql: Sql) -> Iterator[tuple[str, int, bytes]]:
    """Yield the path, number and digest of every version whose text is kept."""
    query = "SELECT id, path, number, digest FROM versions WHERE id > ? AND blob IS NOT NULL"
    last = 0
    while rows := sql.rows(f"{query} ORDER BY id LIMIT ?", [last, _PAGE]):
        yield from (row[1:] for row in rows)
        last = rows[-1][0]


def with_text_or_note(
    sql: Sql, path: str, start: int, end: int, *, current: bool
) -> list[tuple[int, bytes, int]]:
    """Return ids, digests and sizes, oldest first. `current` includes the file as it is now."""
    spare = "" if current else "AND (h.path IS NULL OR v.digest IS NULL)"
    return sql.rows(
        "SELECT v.id, v.digest, v.size FROM versions v"
        " LEFT JOIN heads h ON h.path = v.path AND h.version = v.id"
        " WHERE v.path = ? AND v.number >= ? AND v.number < ?"
        f" AND (v.blob IS NOT NULL OR v.note IS NOT NULL) {spare} ORDER BY v.number",
        [path, start, end],
    )


def clear_versions(sql: Sql, ids: Sequence[int]) -> None:
    run_in(sql, "UPDATE versions SET blob = NULL, note = NULL WHERE id IN", ids)


def clear_head_note(sql: Sql, path: str) -> None:
    head = "SELECT version FROM heads WHERE path = ?"
    sql.run(f"UPDATE versions SET note = NULL WHERE id = ({head})", [path])


def clear_folder_notes(sql: Sql, place: str) -> None:
    """A folder's own rows have no number. That of a move stands under the old name."""
    (here, bounds), (arrived, _) = inside("path", place), inside("other", place)
    sql.run(
        f"UPDATE versions SET note = NULL WHERE number IS NULL AND (({here}) OR ({arrived}))",
        [*bounds, *bounds],
    )


def newest_blob(sql: Sql) -> int:
    return sql.rows("SELECT COALESCE(MAX(id), 0) FROM blobs")[0][0]


def unused_blobs(sql: Sql, newest: int) -> set[int]:
    """Return the blobs up to an id that no version refers to."""
    ids = {blob for (blob,) in sql.rows("SELECT id FROM blobs WHERE id <= ?", [newest])}
    return ids.difference(blob for (blob,) in sql.rows("SELECT blob FROM versions"))


def appended_heads(sql: Sql, paths: Sequence[str] | None = None) -> list[tuple[str, int, int]]:
    """Return the path, version and blob of the heads that are in a run of appends."""
    if paths is None:
        return sql.rows(_APPENDED)
    return rows_in(sql, f"{_APPENDED} AND h.path IN", paths)


def end_runs(sql: Sql, blobs: Sequence[int]) -> None:
    run_in(sql, "UPDATE blobs SET appends = 0 WHERE appends > 0 AND id IN", blobs)


def repack(sql: Sql, blob: int, packed: Packed) -> None:
    sql.run(
        "UPDATE blobs SET base = ?, keep_start = ?, keep_end = ?, data = ?,"
        " depth = ?, work = ?, appends = ? WHERE id = ?",
        [*packed, blob],
    )
