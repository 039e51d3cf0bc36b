"""Reads and packs what a scan finds without the lock, then checks and records it in batches."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field

from ..base.digest import digest_of
from ..base.errors import GateError
from ..base.limits import MAX_CHANGES, MAX_FILE_BYTES
from ..base.paths import parent
from ..base.records import Entry, Packed, State
from ..tables import versions
from ..tables.blobs import Blobs
from ..tables.sql import Sql
from . import browse, coverage, disk, outside
from .database import Database
from .disk import Disk
from .locking import Locks

_FILES_PER_BATCH = 2000
_BYTES_PER_BATCH = 64 * 1024 * 1024
_CHEAP_FILE = 1024 * 1024
_CHEAP_BYTES = 32 * 1024 * 1024


@dataclass(slots=True)
class _Pending:
    states: list[tuple[State, str | None]] = field(default_factory=list[tuple[State, str | None]])
    """Each state comes with its stamp from before it was read."""
    changes: list[str] = field(default_factory=list[str])
    """These are the paths among them that are no first sightings."""
    packed: dict[str, Packed | None] = field(default_factory=dict[str, Packed | None])
    size: int = 0
    stamps: list[tuple[str, str, int]] = field(default_factory=list[tuple[str, str, int]])
    covered: list[str] = field(default_factory=list[str])
    passed_over: list[str] = field(default_factory=list[str])
    vanished: list[str] = field(default_factory=list[str])


class _Glance(Disk):
    """Looks more quickly. What changes meanwhile shows in the stamp, which is checked again."""

    def __init__(self) -> None:
        # Asking the file system's clock touches the lock file, so only age settles a stamp here.
        super().__init__(clock=lambda: 0, recall=lambda _: None)

    def glance(self, path: str, head: Entry | None) -> tuple[State | None, str | None]:
        """Return the state, or None if it cannot be guarded, and the stamp before the read.

        A link or a pipe in a file's place means that the file has gone.
        """
        try:
            found = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return State(path, "absent", head), None
        except OSError:
            return None, None
        stamp = disk.stamp_of(found)
        if not stat.S_ISREG(found.st_mode):
            return State(path, "absent", head), stamp
        settled = stamp if self._is_past(found) else None
        data = browse.contents(path) if found.st_size <= MAX_FILE_BYTES else ""
        if isinstance(data, str) or len(data) > MAX_FILE_BYTES:
            return None, stamp
        return State(path, "file", head, len(data), digest_of(data), data, stamp=settled), stamp


class ScanBatch:
    """Records what a scan finds in the order in which it came, so a folder is covered last."""

    def __init__(self, database: Database, locks: Locks, texts: Blobs) -> None:
        self._database, self._locks, self._texts = database, locks, texts
        self._disk = _Glance()
        self._real: set[str] = set()
        self._batch = _Pending()
        self._commit = 0
        self._cheap_bytes = _CHEAP_BYTES

    def examine(self, path: str, head: Entry | None, *, new: bool = False) -> bool:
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
            if (head and head.blob) or state.size <= min(_CHEAP_FILE, self._cheap_bytes):
                self._cheap_bytes = max(0, self._cheap_bytes - state.size)
                batch.size += state.size
                with self._database.reading() as sql:
                    batch.packed[path] = outside.pack(sql, self._texts, state)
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
            with self._locks.exclusive(batch.changes), self._database.writing() as sql:
                heads = outside.record(sql, self._still_so(sql, batch), batch.packed, self._commit)
                _record_marks(sql, batch)
            self._commit = max((self._commit, *(head.commit for head in heads)))
        elif batch.stamps or batch.passed_over or batch.vanished:
            # These only spare later work, which is not worth waiting for.
            with (
                suppress(GateError, OSError),
                self._locks.locked(0),
                self._database.writing() as sql,
            ):
                _record_marks(sql, batch)

    def _look(self, path: str, head: Entry | None) -> tuple[State | None, str | None]:
        if self._is_real(parent(path)):
            return self._disk.glance(path, head)
        # A link has taken its folder's place, and may lead anywhere.
        return State(path, "absent", head), None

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
        """Return the states that are still changed, now that no commit is under way."""
        heads = versions.heads(sql, [state.path for state, _ in batch.states])
        self._real.clear()
        states: list[State] = []
        for state, stamp in batch.states:
            path = state.path
            head = heads[path][0] if path in heads else None
            if head != state.head or stamp_at(path) != stamp or not self._is_real(parent(path)):
                state, _ = self._look(path, head)
                if state is None and head is None:
                    batch.passed_over.append(path)
                if state is None or not outside.has_changed(state):
                    continue
                if path in batch.packed or (head and head.blob):
                    batch.packed[path] = outside.pack(sql, self._texts, state)
                state.data = None
            states.append(state)
        return states


def stamp_at(path: str) -> str | None:
    """Return a path's stamp: None where there is nothing, and empty where that is unknown."""
    try:
        return disk.stamp_of(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return ""


def _record_marks(sql: Sql, batch: _Pending) -> None:
    for row in batch.stamps:
        sql.run("UPDATE heads SET stamp = ? WHERE path = ? AND version = ?", row)
    coverage.vanish(sql, batch.vanished)
    coverage.pass_over(sql, batch.passed_over)
    coverage.cover(sql, batch.covered)
