"""The append-only list of accepted and refused writes. An accepted row's id is its commit."""

from typing import NamedTuple

from .sql import Sql

WRITTEN = "written"
MERGED = "merged"
RESOLVED = "resolved"
OBSERVED = "observed"


class Event(NamedTuple):
    time: float
    agent: str
    tool: str
    outcome: str
    """One of the names above, or the code of the refusal."""
    path: str
    """The first path written, or the first that was stale."""
    sent: int = 0
    saved: int = 0
    """Characters that did not have to be sent again, thanks to a merge or a draft."""
    draft: str | None = None


def add(sql: Sql, event: Event) -> int:
    return sql.insert(
        "INSERT INTO audit (time, agent, tool, outcome, path, sent, saved, draft)"
        " VALUES (?,?,?,?,?,?,?,?)",
        event,
    )
