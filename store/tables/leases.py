"""The paths that agents' own tools are working on at this moment.

A lease keeps other writers off a file from a hook's check until the client has written. The rows
also tell whoever first notices a change on the disk which agent made it.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from .sql import Sql

Kind = Literal["write", "run", "name"]
"""A file is being written, a command is running in a folder, or such a command names a file."""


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


def add(sql: Sql, leases: Iterable[Lease]) -> None:
    for lease in leases:
        sql.run("INSERT INTO leases VALUES (?,?,?,?,?,?,?,?)", lease)


def release(sql: Sql, call: str) -> None:
    """Remove a call's rows, and all that have expired."""
    sql.run("DELETE FROM leases WHERE call = ? OR expires <= ?", [call, sql.now()])
