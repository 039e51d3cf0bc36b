"""Takes and releases a call's leases. They need not survive a power cut, so nothing is synced."""

import time
from collections.abc import Iterable
from contextlib import suppress

from ..backend import Backend
from ..base.errors import GateError, Raced
from ..base.names import conversation_of
from ..db.sqlite import deleted_modes
from ..db.tables import conversations, leases, versions
from ..db.tables.leases import EXCLUSIVE, RUNS, Kind, Lease
from ..db.tables.sql import Sql
from ..view import View
from .running import Running

LEASE_SECONDS = 3.0
"""A client that never writes holds others up this long. A commit waits longer than that."""

_COMMAND_SECONDS = 600
"""A command that is interrupted may send no event."""
_UNSCANNED_SECONDS = 7 * 24 * 3600


def rival(sql: Sql, running: Running) -> Lease | None:
    """Find another call's lease on one of the files. An agent's own commands may overlap."""
    for lease in leases.live(sql):
        is_own = (lease.agent == running.agent and lease.note) or lease.call in running.siblings
        if lease.kind in EXCLUSIVE and lease.path in running.files and not is_own:
            return lease
    return None


def take(view: View, running: Running) -> None:
    """Take the leases, or raise `Raced` if the files are no longer those that were checked."""
    paths = list(running.checked)
    with view.backend.exclusive(paths), view.backend.transaction(durable=False) as sql:
        heads = versions.heads(sql, paths)
        moved_on = any(head != view.state(path).head for path, (head, _) in heads.items())
        files = view.backend.working_copy
        if moved_on or rival(sql, running) or (files and files.is_changing(sql, paths)):
            raise Raced
        running.position, running.started = sql.position(), sql.now()
        leases.add(sql, _rows(running))
    running.leased = True


def note_command(backend: Backend, running: Running) -> None:
    """Keep what an undo must know of a command, and no version tells."""
    with suppress(GateError), backend.transaction(durable=False) as sql:
        conversations.note_command(sql, conversation_of(running.agent))
        if backend.working_copy:
            deleted_modes.note_present(sql, running.files)


def prompt(backend: Backend, running: Running) -> None:
    """Give up the leases, since a person may take any time to answer."""
    running.prompted = True
    places = [*running.folders, *running.files] if running.call.command else []
    _replace(backend, running, [_lease(running, path, "ask") for path in places])


def end(backend: Backend, running: Running, seconds: float | None) -> None:
    """Note when a call ran, so that its changes get their author whenever they are recorded."""
    running.ended = time.time()
    if running.prompted and seconds:
        running.started = max(running.started, running.ended - seconds)
    rows = _rows(running)
    if running.prompted and not seconds:
        rows = [each._replace(prompted=1) for each in rows]
    _replace(backend, running, rows)


def abandon(backend: Backend, running: Running) -> None:
    """Leave a call as its server ends. A later scan finds what a command has done so far."""
    if running.leased and running.folders and not running.prompted:
        end(backend, running, None)
    else:
        release(backend, running)


def release(backend: Backend, running: Running) -> None:
    if running.leased:
        _replace(backend, running, [])


def _replace(backend: Backend, running: Running, rows: list[Lease]) -> None:
    running.leased = bool(rows)
    with suppress(GateError), backend.transaction(durable=False) as sql:
        running.position = running.position or sql.position()
        leases.release(sql, running.token)
        leases.add(sql, rows)


def _rows(running: Running) -> list[Lease]:
    kinds: list[tuple[Iterable[str], Kind]] = [([p], kind) for p, kind in running.files.items()]
    if running.call.command is not None:
        kinds.append(([*running.files, *running.target_folders], "target"))
    if running.folders:
        kinds.append((running.folders, running.kind))
        kinds.append((running.names, "name"))
        kinds.append((running.scope, "scope"))
    return [_lease(running, path, kind) for paths, kind in kinds for path in paths]


def _lease(running: Running, path: str, kind: Kind) -> Lease:
    seconds = _UNSCANNED_SECONDS if running.ended and kind in RUNS else _COMMAND_SECONDS
    expires = time.time() + (LEASE_SECONDS if kind in EXCLUSIVE else seconds)
    who = (running.agent, running.call.tool, running.note)
    return Lease(
        running.token, kind, path, *who, running.started, expires, running.server, running.ended
    )
