"""Lists accepted and refused writes, append-only. An accepted row's id is its commit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...base.names import prefixes
from . import tallies
from .sql import Sql, inside, marks, rows_in

WRITTEN = "written"
MERGED = "merged"
RESOLVED = "resolved"
DROPPED = "dropped"
OBSERVED = "observed"

_STRETCH = 2000
_SELECT = "SELECT id, time, agent, tool, outcome, path, sent, saved, draft FROM audit"
# Spelled as in the index, which a query with parameters could not use.
_IS_CONFLICT = f"outcome IN {tallies.CONFLICTS}"


class Event(NamedTuple):
    time: float
    agent: str
    tool: str
    outcome: str
    """This is one of the names above, or the code of the refusal."""
    path: str
    """This is the first path that was written, or the first that was stale."""
    sent: int = 0
    saved: int = 0
    """This many characters did not have to be sent again, thanks to a merge or a draft."""
    draft: str | None = None


def add(sql: Sql, event: Event) -> int:
    row = sql.insert(
        "INSERT INTO audit (time, agent, tool, outcome, path, sent, saved, draft)"
        " VALUES (?,?,?,?,?,?,?,?)",
        event,
    )
    if row % tallies.BATCH == 0:
        tallies.roll_up(sql)
    return row


def latest(sql: Sql) -> int:
    return sql.rows("SELECT COALESCE(MAX(id), 0) FROM audit")[0][0]


def tool_users(sql: Sql, since: float) -> list[str]:
    """Return the agents among the latest writers. Only an agent's tools have `_` in their names."""
    query = "SELECT DISTINCT agent, tool FROM audit WHERE id > ? AND time >= ?"
    rows = sql.rows(query, [latest(sql) - _STRETCH, since])
    return [agent for agent, tool in rows if "_" in tool]


def get(sql: Sql, ids: Sequence[int]) -> dict[int, Event]:
    return _events(rows_in(sql, f"{_SELECT} WHERE id IN", ids))


def conflicts(sql: Sql, place: str, agent: str | None, after: int, limit: int) -> dict[int, Event]:
    """Return the newest conflicts on a file or in a folder after an id, of one agent or of all."""
    wanted, names = _IS_CONFLICT, list[Any]()
    if agent:
        starts = prefixes(agent)
        wanted += f" AND (agent = ? OR substr(agent, 1, ?) IN ({marks(starts)}))"
        names = [agent, len(agent) + 1, *starts]
    before = latest(sql) + 1
    floor = max(after, before - _STRETCH)
    # A busy folder's are among the newest rows, and a quiet one has few for its index to sort.
    # Joining '' to a column keeps the planner off that column's index.
    below, bounds = inside("path || ''", place)
    rows = sql.rows(
        f"{_SELECT} WHERE id > ? AND id < ? AND {wanted} AND (path || '' = ? OR ({below}))"
        " ORDER BY id DESC LIMIT ?",
        [floor, before, *names, place, *bounds, limit],
    )
    if len(rows) == limit or floor == after:
        return _events(rows)
    older: list[int] = []
    for condition, params in (("path = ?", [place]), inside("path", place)):
        query = (
            f"SELECT id FROM audit WHERE {wanted} AND {condition}"
            " AND id + 0 > ? AND id + 0 <= ? ORDER BY id + 0 DESC LIMIT ?"
        )
        older += (row for (row,) in sql.rows(query, [*names, *params, after, floor, limit]))
    return _events(rows) | get(sql, sorted(older)[len(rows) - limit :])


def _events(rows: list[Any]) -> dict[int, Event]:
    return {row[0]: Event(*row[1:]) for row in rows}
