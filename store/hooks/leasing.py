"""Takes and releases a call's leases. They need not survive a power cut, so nothing is synced."""

import time
from contextlib import suppress

from ..backend import Backend
from ..base.errors import GateError, Raced
from ..db.tables import leases, versions
from ..db.tables.leases import EXCLUSIVE, Kind, Lease
from ..db.tables.sql import Sql
from ..view import View
from .running import Running

LEASE_SECONDS = 3.0
"""A client that never writes holds others up this long. A commit waits longer than that."""

_COMMAND_SECONDS = 600


def rival(sql: Sql, running: Running) -> Lease | None:
    """Find another call's lease on one of the files. An agent's own commands may overlap."""
    for lease in leases.live(sql):
        own_command = lease.agent == running.agent and lease.note
        if lease.kind in EXCLUSIVE and lease.path in running.files and not own_command:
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
        leases.add(sql, _rows(running, running.started))
    running.leased = True


def renew(backend: Backend, running: Running, seconds: float | None) -> None:
    """Lease again after a prompt or a long call, so that the changes are recorded as the call's."""
    if running.files or not running.leased:
        # During a prompt, a person may have changed any file before the command started.
        started = running.started if running.leased else seconds and time.time() - seconds
        with backend.transaction(durable=False) as sql:
            running.position = running.position or sql.position()
            leases.add(sql, _rows(running, started))
        running.leased = True


def release(backend: Backend, running: Running) -> None:
    if running.leased:
        running.leased = False
        with suppress(GateError), backend.transaction(durable=False) as sql:
            leases.release(sql, running.token)


def _rows(running: Running, started: float | None) -> list[Lease]:
    """Return a call's leases. If a command's start is unknown, only the files it names count."""
    rows: list[tuple[str, Kind, float]] = [(*each, LEASE_SECONDS) for each in running.files.items()]
    if running.folders:
        places = running.folders if started else running.names
        rows.extend((path, "run", _COMMAND_SECONDS) for path in places)
        rows.extend((path, "name", _COMMAND_SECONDS) for path in running.names)
    now = time.time()
    who = (running.agent, running.call.tool, running.note, started or running.started)
    return [Lease(running.token, kind, path, *who, now + span) for path, kind, span in rows]
