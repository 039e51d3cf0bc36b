"""Implements the backend over real files and one SQLite database."""

import os
import secrets
import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..backend import Wake
from ..base import on_loop
from ..base.digest import BLOCK
from ..base.errors import GateError, Raced
from ..base.limits import LOCK_SECONDS, MAX_CHANGES, MAX_FILE_BYTES, MAX_UNREAD_BYTES
from ..base.paths import fold, overlap
from ..base.records import Child, Packed, Plan, State
from ..base.retry import retrying
from ..tables import blobs, versions
from ..tables.blobs import Blobs
from ..tables.sql import Sql
from . import browse, disk, names, outside, platform, protected, respelling, upkeep
from .database import Database, DiskFault, StoreReplaced
from .disk import Disk
from .displaced import Displaced
from .intent import Intent
from .journal import Journal
from .lock import Lock
from .scan_batch import stamp_at
from .scanner import Scanner

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .watch import Watcher

DEFAULT_STORE = "~/.casgate/versions.db"
_LEFTOVERS = "SELECT NULL FROM intents UNION ALL SELECT file FROM displaced"


class LocalBackend:
    holds_files = False
    parallel_calls = 1

    def __init__(self, store: str, holder: str = "casgate", *, repair: bool = True) -> None:
        """`holder` names this process to those who wait for it. `repair` allows a new store."""
        path = names.real_path(os.path.expanduser(store))
        if os.path.isdir(path):
            raise GateError("invalid_arguments", f"The store must be a file; {path} is a folder.")
        self.blobs = Blobs()
        self.notices: list[str] = []
        default_folder = names.real_path(os.path.dirname(os.path.expanduser(DEFAULT_STORE)))
        own = ("/", "-wal/", "-shm/", "-journal/", ".lock/", ".displaced/", ".damaged-")
        self.private = (default_folder + "/", *(path + ending for ending in own))
        platform.allow_open_files(8 * MAX_CHANGES)
        with _Explained(path):
            self._lock = Lock(path + ".lock", holder)
            self.database = Database(path, self._lock, self.notices, repair=repair)
            self._disk = Disk(self._lock.clock, self.blobs.recall)
            self._displaced = Displaced(self.database, self._lock, self.blobs)
            self._journal = Journal(
                self.database, self._lock, self._disk, self._displaced, self.blobs
            )
            self._scanner = Scanner(self.database, self, self.blobs)
            self._stand_in_secret = secrets.token_bytes(32)
            with suppress(DiskFault, StoreReplaced):
                self._tidy()

    @property
    def secret(self) -> bytes:
        try:
            return self.database.secret
        except DiskFault:
            return self._stand_in_secret

    def real_path(self, path: str) -> str:
        with _Explained(path):
            return names.real_path(path)

    def spelling(self, path: str) -> str:
        return names.spelling(path)

    def ignores_case(self, folder: str) -> bool:
        return names.ignores_case(folder)

    def join_spellings(self, paths: Sequence[str]) -> bool:
        with self.tables() as sql:
            if not respelling.find(sql, paths):
                return False
        with self.transaction() as sql:
            respelling.apply(sql, respelling.find(sql, paths))
        return True

    def root_at(self, folder: str) -> str:
        """Return a served folder's real path. The first time, its history is brought there."""
        root = self.real_path(folder)
        if names.ignores_case(root):
            key = f"spelled {root}"
            with suppress(GateError):  # A store that cannot be written can still be read.
                with self.tables() as sql:
                    done = sql.rows("SELECT 1 FROM meta WHERE key = ?", [key])
                if not done:
                    self.join_spellings([root])
                    with self.transaction() as sql:
                        sql.run("INSERT OR IGNORE INTO meta VALUES (?, '')", [key])
        return root

    def is_link(self, path: str) -> bool:
        return os.path.islink(path)

    def protected_uses(
        self, paths: Sequence[str], roots: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        return protected.uses(paths, roots)

    def children(self, folder: str) -> list[Child]:
        with _Explained(folder):
            return browse.children(folder)

    def details(self, paths: Sequence[str]) -> list[tuple[int, float] | None]:
        return browse.details(paths)

    def peek(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | str]]:
        return browse.peek(paths)

    def watch(self, path: str | None) -> AbstractAsyncContextManager[Wake]:
        return self._watcher.watch(path)

    @cached_property
    def _watcher(self) -> "Watcher":
        from .watch import Watcher  # Most servers never wait, and its libraries are slow to load.

        return Watcher(self.database.path, self.private)

    def tables(self) -> AbstractContextManager[Sql]:
        return self.database.reading()

    @contextmanager
    def transaction(self, *keys: str) -> Generator[Sql]:
        with (
            _Explained(self.database.path),
            self.locked(give_way=True),
            self.database.writing() as sql,
        ):
            yield sql

    @contextmanager
    def exclusive(self, paths: Sequence[str]) -> Generator[None]:
        with _Explained(paths[0] if paths else ""), self.locked(), self._lock.folders_of(paths):
            yield

    @contextmanager
    def locked(self, seconds: float = LOCK_SECONDS, *, give_way: bool = False) -> Generator[None]:
        """Hold the store's lock, and first put right what its last holder left behind."""
        with self._lock.store(seconds, give_way=give_way):
            self._journal.recover()
            yield

    def snapshot(
        self, paths: Sequence[str], *, lazy: Collection[str] = (), reading: bool = False
    ) -> dict[str, State]:
        with _Explained(paths[0] if len(paths) == 1 else "One of the files"):
            try:
                self._tidy()
                states = self._look(paths, lazy, {})
                unknown = [p for p, s in states.items() if not s.head and s.kind != "folder"]
                if unknown and self.join_spellings(unknown):
                    states = self._look(paths, lazy, {})
            except DiskFault:
                if not reading:
                    raise
                return _unrecorded({path: self._disk.look(path, None, None) for path in paths})
            if not any(outside.needs_record(state, path in lazy) for path, state in states.items()):
                return states
            try:
                return self._observe(states, lazy)
            except GateError as error:
                if not reading or isinstance(error, Raced) or self._is_in_flux(paths, error):
                    raise
                return _unrecorded(self._look(paths, lazy, states))

    def keep_text(self, state: State) -> None:
        head = state.head
        if not (head and head.id and head.digest) or head.blob or state.is_secret():
            return
        with self.database.reading() as sql:
            packed = blobs.pack(sql, state.read(0, state.size))
        with self.transaction() as sql:
            if sql.rows("SELECT 1 FROM versions WHERE id = ? AND blob IS NULL", [head.id]):
                blob = blobs.save(sql, head.digest, head.size, packed)
                sql.run("UPDATE versions SET blob = ? WHERE id = ?", [blob, head.id])
                state.head = head._replace(blob=blob)

    def refresh(self, folder: str, wanted: Callable[[str], bool]) -> bool:
        with _Explained(folder):
            self._tidy(everything=True)
            return self._scanner.refresh(folder, wanted)

    def start_refresh(self, folder: str, wanted: Callable[[str], bool]) -> "Future[bool]":
        return self._watcher.scans.submit(retrying, lambda: self.refresh(folder, wanted))

    def apply(self, plan: Plan, checkpoint: Callable[[], None]) -> int:
        paths = plan.written_paths() + [state.path for state in plan.unchanged]
        with self.exclusive(paths):
            return on_loop.run(lambda: self._journal.commit(plan, checkpoint), on_loop=False)

    def check(self) -> list[str]:
        return upkeep.check(self.database)

    def stored_bytes(self) -> int:
        return upkeep.stored_bytes(self.database)

    def reclaim(self, *, erase: bool = False) -> None:
        (upkeep.rewrite if erase else upkeep.reclaim)(self.database, self)

    def drop_displaced(self, paths: Collection[str]) -> None:
        with _Explained(self.database.path):
            upkeep.drop_displaced(self.database, self, paths)

    def damaged_stores(self) -> list[str]:
        return upkeep.damaged_stores(self.database)

    def close(self) -> None:
        if "_watcher" in vars(self):  # A scan may outlive the wait that started it.
            self._watcher.scans.shutdown(cancel_futures=True)
        with suppress(GateError, OSError):
            self._tidy(everything=True)
        self._displaced.unlinked.close()
        self._scanner.close()
        self.database.close()
        self._lock.close()

    def _tidy(self, *, everything: bool = False) -> None:
        """Clear up after a crash or a slow outside writer, but wait for no live commit."""
        with self.database.reading() as sql:
            leftovers = [file for (file,) in sql.rows(_LEFTOVERS)]
        shelved = [file for file in leftovers if file]
        news = everything and bool(shelved or self._displaced.unlinked.has_news())
        if news or None in leftovers or self._lock.has_note() or self._displaced.due(shelved):
            with suppress(GateError, OSError), self.locked(LOCK_SECONDS if news else 0):
                self._displaced.sweep(everything=everything)

    def _look(
        self, paths: Sequence[str], lazy: Collection[str], earlier: dict[str, State]
    ) -> dict[str, State]:
        # The heads are of one moment. If the files match them, so are the files, with no lock.
        with self.database.reading() as sql:
            heads = versions.heads(sql, paths)
        states: dict[str, State] = {}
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
            if state.kind != "absent" and (real := names.real_path(path)) != path:
                # A folder on the way may have been swapped for a link since the path was resolved.
                if fold(real) != fold(path):
                    raise Raced
                state = State(path, "absent", head)
            if state.digest and state.data is not None and not state.is_secret():
                self.blobs.remember(state.digest, state.data)
            if path in lazy and len(paths) > 1 and state.size > MAX_UNREAD_BYTES:
                disk.let_go_of_data(state)
            states[path] = state
        return states

    def _observe(self, early: dict[str, State], lazy: Collection[str]) -> dict[str, State]:
        def pack(sql: Sql, state: State) -> Packed | None:
            wanted = outside.keeps_text(state, state.path in lazy)
            return outside.pack(sql, self.blobs, state) if wanted else None

        packed: dict[str, Packed | None] = {}
        for path, state in early.items():
            if state.size <= BLOCK or not outside.needs_record(state, path in lazy):
                continue
            if len(early) > 1 and state.data is None and outside.keeps_text(state, path in lazy):
                self._observe({path: state}, lazy)  # So only one large text is in memory.
            else:
                # Large files are compressed before the lock is taken, so as to hold nobody up.
                with self.database.reading() as sql:
                    packed[path] = pack(sql, state)
        with self.exclusive(list(early)):
            states = self._look(list(early), lazy, early)
            changed = [s for path, s in states.items() if outside.needs_record(s, path in lazy)]
            if changed:
                with self.database.writing() as sql:
                    for state in changed:
                        was = early[state.path]
                        same = (was.head, was.digest) == (state.head, state.digest)
                        if state.path not in packed or not same:
                            packed[state.path] = pack(sql, state)
                    heads = outside.record(sql, changed, packed)
                for state, head in zip(changed, heads, strict=True):
                    state.head = head
        return states

    def _is_in_flux(self, paths: Sequence[str], error: GateError) -> bool:
        """Tell whether an unfinished commit might show half of itself, or yet be undone."""
        with self.database.reading() as sql:
            pending = Intent.pending(sql)
        return any(
            any(overlap(path, changing) for path in paths for changing in intent.paths())
            and (error.code == "busy" or len(intent.steps) > 1)
            for intent in pending
        )


def _unrecorded(states: dict[str, State]) -> dict[str, State]:
    """Give the states the versions that they will get, so that reads go on meanwhile."""
    for state in states.values():
        if outside.has_changed(state):
            state.head = outside.next_entry(state, time.time())
    return states


class _Explained:
    """Turns a fault of the system into one that names the path."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError):
            raise disk.explain(error, self._path) from error
