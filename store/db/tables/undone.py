"""Notes which versions were undone, so that undoing one again takes out nobody else's text."""

from collections.abc import Sequence
from typing import NamedTuple

from ...base.records import UNDO_PART, UNDO_TOOL, VersionRow
from . import versions
from .sql import Sql, rows_in


def commits(sql: Sql, entries: Sequence[VersionRow]) -> dict[int, int]:
    """Map the id of each version that was undone to the commit that undid it."""
    ids = [entry.id for entry in entries]
    return dict(rows_in(sql, "SELECT version, by_commit FROM undone WHERE version IN", ids))


def pending(sql: Sql, entries: Sequence[VersionRow]) -> list[VersionRow]:
    """Return the versions that still stand, or whose undoing is among them."""
    own = {entry.commit for entry in entries}
    gone = {version for version, by in commits(sql, entries).items() if by not in own}
    return [entry for entry in entries if entry.id not in gone]


def undo_of(sql: Sql, entry: VersionRow) -> VersionRow | None:
    """Return the version that undid a change to a file, wherever that file had moved to."""
    if not entry.number:
        return None
    undoing = "v.commit_id = (SELECT by_commit FROM undone WHERE version = ?) AND v.path = ?"
    path, number = entry.path, entry.number
    while not (found := versions.select(sql, undoing, [entry.id, path])):
        gone = versions.departure(sql, path, number)
        if not (arrival := gone and gone.other and versions.other_half(sql, gone)):
            return None
        path, number = arrival.path, arrival.number
    return found[-1]


def add(sql: Sql, entries: Sequence[VersionRow], by: int) -> None:
    # What an undo took out stands again, once that undo is undone.
    paths, ids = {entry.path for entry in entries}, {entry.id for entry in entries}
    earlier = {
        e.commit for e in entries if e.action in ("revert", "move", "delete", "mkdir", "rmdir")
    }
    for commit in earlier:
        # An undo may bring a moved and deleted file back without touching its last path.
        whole = all(each.id in ids for each in versions.of_commit(sql, commit))
        for version, path in sql.rows(
            "SELECT version, path FROM undone WHERE by_commit = ?", [commit]
        ):
            if whole or path in paths:
                sql.run("DELETE FROM undone WHERE version = ?", [version])
    for version, path, *_ in entries:
        sql.run(
            "INSERT INTO undone VALUES (?,?,?) ON CONFLICT (version)"
            " DO UPDATE SET by_commit = excluded.by_commit",
            [version, by, path],
        )


def authors_before(sql: Sql, position: str, since: float) -> list[str]:
    """Return whose work up to a position in the history has been undone since a time."""
    earlier, bounds = sql.between(None, position)
    query = (
        "SELECT DISTINCT v.agent FROM undone u JOIN audit a ON a.id = u.by_commit"
        f" JOIN versions v ON v.id = u.version WHERE a.time >= ? AND ({earlier}) IS TRUE"
    )
    return [agent for (agent,) in sql.rows(query, [since, *bounds])]


class Undoing(NamedTuple):
    path: str
    author: str
    undoer: str


def in_turns(sql: Sql, since: float) -> list[Undoing]:
    """Return what undos of turns have taken back since a time."""
    query = (
        "SELECT u.path, v.agent, a.agent FROM undone u JOIN audit a ON a.id = u.by_commit"
        " JOIN versions v ON v.id = u.version WHERE a.tool IN (?, ?) AND a.time >= ?"
    )
    return [Undoing._make(row) for row in sql.rows(query, [UNDO_TOOL, UNDO_PART, since])]
