"""Keeps the paths that agents' own tools are working on at this moment.

A lease keeps other writers off a file from a hook's check until the client has written. The rows
also tell whoever first notices a change on the disk which agent made it.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ...base.paths import overlap, upwards
from .sql import Sql, marks

Kind = Literal["write", "edit", "run", "bring", "mixed", "target", "name", "scope", "ask"]
"""A file is being written or edited, or one of these holds for a command:

- It runs in a folder. To `bring` is to run git alone, for texts that are nobody's work, as in a
  pull. A `mixed` command does that and runs other programs too.
- It has a path as its `target`, or only has it among its words as a `name`.
- Its `scope` is the folders that its programs were given.
- It waits to `ask` for permission.
"""

EXCLUSIVE = ("write", "edit")
RUNS = ("run", "bring", "mixed")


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
    server: str | None = None
    """The call is under way only while this server is alive."""
    ended: float | None = None
    """A command's rows stay after its end, until a scan has recorded all its changes."""
    prompted: int = 0
    """It is 1 where `started` is only when a prompt opened."""


def live(sql: Sql) -> list[Lease]:
    query = f"SELECT {', '.join(Lease._fields)} FROM leases WHERE expires > ?"
    return [Lease._make(row) for row in sql.rows(query, [sql.now()])]


def in_the_way(leases: Iterable[Lease], paths: Iterable[str], agent: str) -> bool:
    """Say whether another agent's own tool is writing one of the paths, or a file below one."""
    held = [each.path for each in leases if each.kind in EXCLUSIVE and each.agent != agent]
    return bool(held) and not {above for path in held for above in upwards(path)}.isdisjoint(paths)


def add(sql: Sql, leases: Iterable[Lease]) -> None:
    for lease in leases:
        sql.run(f"INSERT INTO leases VALUES ({marks(lease)})", lease)


def ended_in(sql: Sql, folder: str) -> list[Lease]:
    """Return the commands whose changes in a folder may not all be recorded yet."""
    ended = (each for each in live(sql) if each.ended and each.kind in RUNS)
    return [each for each in ended if overlap(each.path, folder)]


def settle(sql: Sql, commands: Iterable[Lease]) -> None:
    """Remove the rows of commands in folders that have been scanned since."""
    for each in commands:
        sql.run("DELETE FROM leases WHERE call = ? AND path = ?", [each.call, each.path])


def release(sql: Sql, call: str) -> None:
    """Remove a call's rows, and all that have expired."""
    sql.run("DELETE FROM leases WHERE call = ? OR expires <= ?", [call, sql.now()])
