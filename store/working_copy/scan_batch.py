"""Reads and packs what a scan finds without the lock, then checks and records it in batches."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ..base.errors import GateError, Raced
from ..base.limits import MAX_CHANGES, MAX_FILE_BYTES
from ..base.paths import parent
from ..base.records import Packed, State, VersionRow
from ..db.sqlite import coverage, deleted_modes, scanning
from ..db.sqlite.database import Database
from ..db.tables import versions
from ..db.tables.blobs import Blobs
from ..db.tables.sql import Sql
from . import browse, folders, intent, keeping, outside
from .authorship import Author, Authorship, NewFolders
from .disk import Disk, stamp_at, stamp_of

_FILES_PER_BATCH = 2000
_BYTES_PER_BATCH = 64 * 1024 * 1024
_UNNAMED_BYTES_PER_SCAN = 32 * 1024 * 1024


@dataclass(slots=True)
class _Pending:
    states: list[tuple[State, str | None]] = field(default_factory=list[tuple[State, str | None]])
    """Each state comes with its stamp from before it was read."""
    changes: list[str] = field(default_factory=list[str])
    """These are the paths among them that are no first sightings."""
    packed: dict[str, Packed | None] = field(default_factory=dict[str, Packed | None])
    unnamed: set[str] = field(default_factory=set[str])
    """Nobody has named these files, so their packed texts are marked as a scan's."""
    size: int = 0
    stamps: list[tuple[str, str, int]] = field(default_factory=list[tuple[str, str, int]])
    modes: dict[str, int] = field(default_factory=dict[str, int])
    covered: list[str] = field(default_factory=list[str])
    passed_over: list[str] = field(default_factory=list[str])
    vanished: list[str] = field(default_factory=list[str])


class ScanBatch:
    """Records what a scan finds in the order in which it came, so a folder is covered last."""

    def __init__(
        self,
        database: Database,
        texts: Blobs,
        ignores: keeping.GitIgnores,
        is_alive: Callable[[str], bool],
    ) -> None:
        self._is_alive = is_alive
        self._database, self._texts = database, texts
        # Asking the file system's clock touches the lock file, so only age settles a stamp here.
        self._disk = Disk(clock=lambda: 0, recall=lambda _: None)
        self._real: set[str] = set()
        self._batch = _Pending()
        self._new_folders: NewFolders = {}
        self._commits: dict[Author, int] = {}
        self._bytes_left = _UNNAMED_BYTES_PER_SCAN
        self._ignores = ignores

    def examine(self, path: str, head: VersionRow | None, *, new: bool = False) -> bool:
        """Note what has become of a path. Return False if it cannot be guarded."""
        batch = self._batch
        state, stamp = self._look(path, head)
        if state is None:
            return False
        if not outside.has_changed(state):
            if head and state.stamp:
                batch.stamps.append((state.stamp, path, head.id))
            return True
        if head or new:
            batch.changes.append(path)
            self._pack(batch, state)
        state.data = None
        batch.states.append((state, stamp))
        if (
            len(batch.states) >= _FILES_PER_BATCH
            or len(batch.changes) >= MAX_CHANGES
            or batch.size >= _BYTES_PER_BATCH
        ):
            self.record()
        return True

    def cover(self, folder: str) -> None:
        self._batch.covered.append(folder)
        if len(self._batch.covered) + len(self._batch.passed_over) >= _FILES_PER_BATCH:
            self.record()

    def pass_over(self, path: str) -> None:
        self._batch.passed_over.append(path)

    def vanish(self, path: str) -> None:
        self._batch.vanished.append(path)

    def record(self) -> None:
        batch, self._batch = self._batch, _Pending()
        if batch.states or batch.covered:
            with folders.locked(batch.changes), self._database.writing() as sql:
                states = self._still_so(sql, batch)
                authorship = Authorship(sql, self._is_alive, self._new_folders)
                heads = outside.record(sql, states, batch.packed, authorship, self._commits)
                for head in heads:
                    if head.blob and head.path in batch.unnamed:
                        scanning.note_scanned_text(sql, head.blob)
                _record_marks(sql, batch)
        elif batch.stamps or batch.modes or batch.passed_over or batch.vanished:
            # These only spare later work, which is not worth waiting for.
            with (
                suppress(GateError, OSError),
                self._database.locked(0),
                self._database.writing() as sql,
            ):
                _record_marks(sql, batch)

    def _pack(self, batch: _Pending, state: State) -> None:
        """Pack a changed file's text, unless the history is to have only its hash."""
        head, path = state.head, state.path
        with self._database.reading() as sql:
            if head and head.blob and not scanning.is_scanned_text(sql, head.blob):
                if not keeping.continues_history(state):
                    return
            elif state.size <= self._bytes_left and self._is_ordinary(state):
                self._bytes_left -= state.size
                batch.unnamed.add(path)
            else:
                return
            batch.size += state.size
            batch.packed[path] = outside.pack(sql, self._texts, state)

    def _is_ordinary(self, state: State) -> bool:
        """Tell whether a file's text may be kept although nobody has named the file."""
        return (
            keeping.is_small_text(state)
            and not keeping.is_private(state.path)
            and not self._ignores.hide(state.path)
        )

    def _look(self, path: str, head: VersionRow | None) -> tuple[State | None, str | None]:
        """Return the state, or None if it cannot be guarded, and the stamp that it had.

        A link or a pipe in the place of a file, or of its folder, means that the file has gone.
        """
        if not self._is_real(parent(path)):
            return State(path, "absent", head), None
        try:
            found = os.lstat(path)
            if not stat.S_ISREG(found.st_mode):
                return State(path, "absent", head), stamp_of(found)
            if found.st_size > MAX_FILE_BYTES or browse.is_in_the_cloud(path):
                return None, None
            self._batch.modes[path] = found.st_mode & 0o777
            state = State(path, "file", head)
            self._disk.read(state, found, None, patient=False)
        except (FileNotFoundError, NotADirectoryError):
            return State(path, "absent", head), None
        except (OSError, Raced):
            return None, None
        return state, state.recent_stamp or stamp_of(found)

    def _is_real(self, folder: str) -> bool:
        """Tell whether the way to a folder is free of links."""
        way: list[str] = []
        while folder not in self._real and folder not in way[-1:]:
            if browse.is_link(folder):
                return False
            way.append(folder)
            folder = parent(folder)
        self._real.update(way)
        return True

    def _still_so(self, sql: Sql, batch: _Pending) -> list[State]:
        """Return the states that are still changed, and that no commit has reserved."""
        reserved = [each.reservation for each in intent.pending(sql)]
        heads = versions.heads(sql, [state.path for state, _ in batch.states])
        self._real.clear()
        states: list[State] = []
        for state, stamp in batch.states:
            path = state.path
            if any(reservation.first_of([path]) for reservation in reserved):
                continue
            head = heads[path][0] if path in heads else None
            if head != state.head or stamp_at(path) != stamp or not self._is_real(parent(path)):
                state, _ = self._look(path, head)
                if state is None and head is None:
                    batch.passed_over.append(path)
                if state is None or not outside.has_changed(state):
                    continue
                batch.packed.pop(path, None)
                if head or path in batch.changes:
                    self._pack(batch, state)
                state.data = None
            states.append(state)
        return states


def _record_marks(sql: Sql, batch: _Pending) -> None:
    for row in batch.stamps:
        scanning.set_stamp(sql, *row)
    for path, mode in batch.modes.items():
        deleted_modes.note(sql, path, mode)
    coverage.vanish(sql, batch.vanished)
    coverage.pass_over(sql, batch.passed_over)
    coverage.cover(sql, batch.covered)
