"""Keeps the paths that agents' own tools are working on at this moment.

A lease keeps other writers off a file from a hook's check until the client has written. The rows
also tell whoever first notices a change on the disk which agent made it.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ...base.paths import upwards
from .sql import Sql

Kind = Literal["write", "edit", "run", "name"]
"""A file is being written or edited, a command is running in a folder, or it names a file."""

EXCLUSIVE = ("write", "edit")


class Lease(NamedTuple):
    call: str
    """This tells one tool call from the others, also of the same agent."""
    kind: Kind
    path: str
    agent: str
    tool: str
    note: str | None
    started: float
    expires: float


def live(sql: Sql) -> list[Lease]:
    query = f"SELECT {', '.join(Lease._fields)} FROM leases WHERE expires > ?"
    return [Lease._make(row) for row in sql.rows(query, [sql.now()])]


def in_the_way(leases: Iterable[Lease], paths: Iterable[str], agent: str) -> bool:
    """Say whether another agent's own tool is writing one of the paths, or a file below one."""
    held = [each.path for each in leases if each.kind in EXCLUSIVE and each.agent != agent]
    return bool(held) and not {above for path in held for above in upwards(path)}.isdisjoint(paths)


def add(sql: Sql, leases: Iterable[Lease]) -> None:
    for lease in leases:
        sql.run("INSERT INTO leases VALUES (?,?,?,?,?,?,?,?)", lease)


def release(sql: Sql, call: str) -> None:
    """Remove a call's rows, and all that have expired."""
    sql.run("DELETE FROM leases WHERE call = ? OR expires <= ?", [call, sql.now()])
