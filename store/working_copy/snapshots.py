"""Compares named files with their heads, and makes versions of what has changed from outside."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from ..backend import Backend
from ..base.digest import BLOCK
from ..base.errors import GateError, Raced
from ..base.limits import MAX_FILE_BYTES, MAX_UNREAD_BYTES
from ..base.paths import fold
from ..base.records import Packed, State
from ..db.sqlite.database import Database
from ..db.tables import commits, versions
from ..db.tables.sql import Sql
from . import browse, disk, intent, outside
from .authorship import Authorship
from .disk import Disk, stamp_at

_BUSY_SECONDS = 1


class Snapshots:
    def __init__(
        self, database: Database, files: Disk, backend: Backend, is_alive: Callable[[str], bool]
    ) -> None:
        self._is_alive = is_alive
        self._database = database
        self._disk = files
        self._backend = backend

    def look(
        self, paths: Sequence[str], lazy: Collection[str], earlier: dict[str, State]
    ) -> dict[str, State]:
        """Return each path's state on the disk, with its head. This records nothing."""
        # The heads are of one moment. If the files match them, so are the files, with no lock.
        with self._database.reading() as sql:
            heads = versions.heads(sql, paths)
        states: dict[str, State] = {}
        room = MAX_FILE_BYTES
        for path in paths:
            head, stamp = heads.get(path, (None, None))
            before = earlier.get(path)
            is_large = bool(
                before and path in lazy and MAX_UNREAD_BYTES < before.size <= MAX_FILE_BYTES
            )
            if before and is_large and before.stamp and before.stamp == stamp_at(path):
                state = replace(before, head=head)
            else:
                # A small file is read if the history still lacks its text.
                spare = bool(path in lazy and head and (head.blob or head.size > MAX_UNREAD_BYTES))
                state = self._disk.look(path, head, stamp, lazy=spare, earlier=before)
            if state.kind != "absent" and (real := self._disk.names.real_path(path)) != path:
                # A folder on the way may have been swapped for a link since the path was resolved.
                if fold(real) != fold(path):
                    raise Raced
                state = State(path, "absent", head)
            texts, data = self._backend.blobs, state.data
            if state.digest and data and not (texts.recall(state.digest) or state.is_secret()):
                texts.remember(state.digest, data)
            if path in lazy and len(paths) > 1 and state.size > MAX_UNREAD_BYTES:
                # A file that is still being written would have changed before it was read again.
                if state.data is not None and state.size <= room and _is_busy(path):
                    room -= state.size
                else:
                    disk.let_go_of_data(state)
            states[path] = state
        return states

    def observe(self, early: dict[str, State], lazy: Collection[str]) -> dict[str, State]:
        """Look again under the folders' locks, and record what has changed from outside."""

        def pack(sql: Sql, state: State) -> Packed | None:
            wanted = outside.keeps_text(state, state.path in lazy)
            return outside.pack(sql, self._backend.blobs, state) if wanted else None

        packed: dict[str, Packed | None] = {}
        for path, state in early.items():
            if state.size <= BLOCK or not outside.needs_record(state, path in lazy):
                continue
            if len(early) > 1 and state.data is None and outside.keeps_text(state, path in lazy):
                self.observe({path: state}, lazy)  # So only one large text is in memory.
            else:
                # Large files are compressed before the lock is taken, so as to hold nobody up.
                with self._database.reading() as sql:
                    packed[path] = pack(sql, state)
        with self._backend.exclusive(list(early)):
            states = self.look(list(early), lazy, early)
            changed = [s for path, s in states.items() if outside.needs_record(s, path in lazy)]
            if changed:
                with self._database.reading() as sql:
                    for state in changed:
                        was = early[state.path]
                        same = (was.head, was.digest) == (state.head, state.digest)
                        if state.path not in packed or not same:
                            packed[state.path] = pack(sql, state)
                with self._database.writing() as sql:
                    reserved = intent.in_the_way(sql, intent.Reservation(list(states)))
                    current = versions.heads(sql, [state.path for state in changed])
                    if reserved or not commits.heads_hold(changed, current):
                        raise Raced
                    heads = outside.record(sql, changed, packed, Authorship(sql, self._is_alive))
                for state, head in zip(changed, heads, strict=True):
                    state.head = head
        return states

    def is_in_flux(self, paths: Sequence[str], error: GateError) -> bool:
        """Tell whether an unfinished commit might show half of itself, or yet be undone."""
        with self._database.reading() as sql:
            ours = [
                each.reservation for each in intent.pending(sql) if each.reservation.first_of(paths)
            ]
        return any(error.code == "busy" or len(reservation.paths) > 1 for reservation in ours)


def _is_busy(path: str) -> bool:
    return any(each and time.time() - each[1] < _BUSY_SECONDS for each in browse.details([path]))


def unrecorded(states: dict[str, State]) -> dict[str, State]:
    """Give the states the versions that they will get, so that reads go on meanwhile."""
    for state in states.values():
        if outside.has_changed(state):
            state.head = outside.next_entry(state, time.time())
    return states
