"""Implements the backend over real files and one SQLite database."""

import os
import secrets
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, suppress
from itertools import compress
from typing import TYPE_CHECKING, Self

from ..backend import Wake
from ..base.caches import Caches
from ..base.errors import GateError, Raced
from ..base.limits import LOCK_SECONDS, MAX_CHANGES
from ..base.records import Child, Outcome, Plan, State
from ..base.retry import retrying
from ..db.sqlite import displaced_files, space, spellings, upkeep
from ..db.sqlite.database import Database, DiskFault, StoreReplaced
from ..db.sqlite.lock import Lock
from ..db.tables import blobs, meta, versions
from ..db.tables.blobs import Blobs
from ..db.tables.sql import Sql
from ..system import platform
from ..system.path_at import explain
from . import browse, folders, intent, keeping, names, outside, protected, respelling
from .disk import Disk
from .displaced import Displaced
from .feed import Feed
from .intent import Reservation
from .journal import Alone, Journal, Reserved, explained
from .recovery import Recovery
from .scratch import Scratch
from .servers import Servers
from .snapshots import Snapshots, unrecorded
from .tickets import Tickets

if TYPE_CHECKING:
    from concurrent.futures import Future

DEFAULT_STORE = "~/.casgate/versions.db"


class LocalBackend:
    parallel_calls = 1

    def __init__(self, store: str, holder: str = "casgate", *, repair: bool = True) -> None:
        """`holder` names this process to those who wait for it. `repair` allows a new store."""
        path = names.real_path(os.path.expanduser(store))
        if os.path.isdir(path):
            raise GateError("invalid_arguments", f"The store must be a file; {path} is a folder.")
        self.blobs = Blobs()
        self.caches = Caches()
        self.notices: list[str] = []
        self._served: list[str] = []
        default_folder = names.real_path(os.path.dirname(os.path.expanduser(DEFAULT_STORE)))
        own = (
            "/",
            "-wal/",
            "-shm/",
            "-journal/",
            ".lock/",
            ".reserve/",
            ".work/",
            ".displaced/",
            ".damaged-",
        )
        self.private = (default_folder + "/", *(path + ending for ending in own))
        platform.allow_open_files(8 * MAX_CHANGES)
        with _Explained(path):
            # Only a command gives the reserve up, since a server would just fill its room.
            self._spent_reserve = not repair and space.spend_reserve_if_full(path)
            self._lock = Lock(path + ".lock", holder, may_only_read=not repair)
            self.database = Database(path, self._lock, self.notices, repair=repair)
            self._disk = Disk(self._lock.clock, self.blobs.recall)
            scratch = Scratch(path)
            self._servers = Servers(scratch)
            self._tickets = tickets = Tickets(scratch)
            self._displaced = Displaced(self.database, scratch, tickets, self.blobs)
            self._journal = Journal(
                self.database, self._disk, self._displaced, scratch, tickets, self._served
            )
            self._recovery = Recovery(self.database, self._journal, tickets, self.blobs)
            self._snapshots = Snapshots(self.database, self._disk, self, self.is_alive)
            self._feed = Feed(self.database, self.blobs, self.caches, self.private, self.is_alive)
            self._stand_in_secret = secrets.token_bytes(32)
            with suppress(DiskFault, StoreReplaced):
                self._tidy(everything=True)
                with suppress(OSError):
                    if repair and (rescued := self._displaced.rescue_orphans()):
                        self.notices.append(
                            "A power cut left text that is in no file and no version, perhaps from "
                            f"a save just then. It is in {', '.join(rescued[:3])}."
                        )
            if repair:
                space.keep_reserve(path)
                self.database.size.check()

    @property
    def working_copy(self) -> Self:
        return self

    @property
    def secret(self) -> bytes:
        try:
            return self.database.secret
        except DiskFault:
            return self._stand_in_secret

    def server_name(self) -> str:
        with _Explained(self.database.path):
            return self._servers.own_name()

    def is_alive(self, server: str) -> bool:
        return self._servers.is_alive(server)

    def real_path(self, path: str) -> str:
        with _Explained(path):
            return self._disk.names.real_path(path)

    def spelling(self, path: str) -> str:
        return self._disk.names.spelling(path)

    def ignores_case(self, folder: str) -> bool:
        return self._disk.names.ignores_case(folder)

    def join_spellings(self, paths: Sequence[str]) -> bool:
        with self.tables() as sql:
            if not respelling.find(sql, self._disk.names, paths):
                return False
        while True:
            with self.exclusive(paths), self.transaction() as sql:
                if not self.is_changing(sql, paths):
                    spellings.move(sql, respelling.find(sql, self._disk.names, paths))
                    return True

    def root_at(self, folder: str) -> str:
        """Return a served folder's real path. The first time, its history is brought there."""
        root = self.real_path(folder)
        if os.path.isdir(root):
            self._served.append(root)
        if self.ignores_case(root):
            key = f"spelled {root}"
            with suppress(GateError):  # A store that cannot be written can still be read.
                with self.tables() as sql:
                    done = meta.get(sql, key) is not None
                if not done:
                    self.join_spellings([root])
                    with self.transaction() as sql:
                        meta.put(sql, key, "")
        return root

    def is_link(self, path: str) -> bool:
        return os.path.islink(path)

    def protected_uses(
        self, paths: Sequence[str], roots: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        return protected.uses(paths, roots, self.caches)

    def children(self, folder: str) -> list[Child]:
        with _Explained(folder):
            return browse.children(folder, self.caches)

    def details(self, paths: Sequence[str]) -> list[tuple[int, float] | None]:
        return browse.details(paths)

    def peek(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | str]]:
        return browse.peek(paths)

    def watch(self, path: str | None) -> AbstractAsyncContextManager[Wake]:
        return self._feed.watch(path)

    def on_save(
        self, paths: Sequence[str], saved: Callable[[str], object], is_open: Callable[[], bool]
    ) -> None:
        self._feed.on_save(paths, saved, is_open)

    def tables(self) -> AbstractContextManager[Sql]:
        return self.database.reading()

    @contextmanager
    def transaction(self, *keys: str, durable: bool = True) -> Generator[Sql]:
        with (
            _Explained(self.database.path),
            self.database.writing(durable=durable, give_way=True) as sql,
        ):
            yield sql

    @contextmanager
    def exclusive(self, paths: Sequence[str]) -> Generator[None]:
        wanted = Reservation(list(paths))
        with _Explained(paths[0] if paths else ""):
            while True:
                with folders.locked(paths):
                    with self.database.reading() as sql:
                        reserved = intent.in_the_way(sql, wanted)
                    if not reserved:
                        yield
                        return
                # Recovery may need these folders, and others too.
                self._recovery.wait_for(wanted)

    def is_changing(self, sql: Sql, paths: Sequence[str]) -> bool:
        return intent.in_the_way(sql, Reservation(list(paths))) is not None

    def snapshot(
        self, paths: Sequence[str], *, lazy: Collection[str] = (), reading: bool = False
    ) -> dict[str, State]:
        with _Explained(paths[0] if len(paths) == 1 else "One of the files"):
            try:
                self._tidy()
                states = self._snapshots.look(paths, lazy, {})
                absent = [path for path, state in states.items() if state.kind == "absent"]
                folders.check_served(absent, self._served)
                unknown = [p for p, s in states.items() if not s.head and s.kind != "folder"]
                if unknown and self.join_spellings(unknown):
                    states = self._snapshots.look(paths, lazy, {})
            except DiskFault:
                if not reading:
                    raise
                return unrecorded({path: self._disk.look(path, None, None) for path in paths})
            if not any(outside.needs_record(state, path in lazy) for path, state in states.items()):
                return states
            try:
                return self._snapshots.observe(states, lazy)
            except GateError as error:
                if (
                    not reading
                    or isinstance(error, Raced)
                    or self._snapshots.is_in_flux(paths, error)
                ):
                    raise
                return unrecorded(self._snapshots.look(paths, lazy, states))

    def private_among(self, paths: Iterable[str], served: Callable[[str], bool]) -> set[str]:
        ignores = keeping.GitIgnores(served, self.caches)
        with _Explained("One of the files"):
            return {path for path in paths if keeping.is_private(path) or ignores.hide(path)}

    def keep_text(self, state: State) -> None:
        head = state.head
        if not (head and head.id and head.digest) or head.blob or state.is_secret():
            return
        packed = blobs.pack(state.read(0, state.size))
        with self.transaction() as sql:
            if versions.lacks_text(sql, head.id):
                blob = blobs.save(sql, head.digest, head.size, packed)
                versions.set_text(sql, head.id, blob)
                state.head = head._replace(blob=blob)

    def refresh(self, folder: str, wanted: Callable[[str], bool]) -> bool:
        with _Explained(folder):
            self._tidy(everything=True)
            return self._feed.refresh(folder, wanted)

    def start_refresh(self, folder: str, wanted: Callable[[str], bool]) -> "Future[bool]":
        return self._feed.start(lambda: self.refresh(folder, wanted))

    def apply(self, plans: Sequence[Plan], checkpoint: Callable[[], None]) -> list[Outcome]:
        outcomes = self._commit(plans, checkpoint)
        # Only a group that has got nowhere waits for another commit to give up its paths.
        may_wait = all(isinstance(each, Raced) for each in outcomes)
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Alone):
                (outcomes[index],) = self.apply([plans[index]], lambda: None)
                may_wait = False
        for index, outcome in enumerate(outcomes if may_wait else ()):
            if isinstance(outcome, Reserved):
                try:
                    self._recovery.wait_for(outcome.wanted)
                    break
                except (Raced, GateError, OSError) as fault:
                    outcomes[index] = explained(fault, plans[index])
        return outcomes

    def check(self) -> list[str]:
        with _Explained(self.database.path):
            return upkeep.check(self.database) or self._recovery.stuck()

    def pending_texts(self, sql: Sql) -> set[int]:
        return intent.texts(sql)

    def stored_bytes(self) -> int:
        return space.stored_bytes(self.database.path)

    def reclaim(self, *, erase: bool = False) -> None:
        with _Explained(self.database.path):
            (upkeep.rewrite if erase else upkeep.reclaim)(self.database)

    def is_nearly_full(self) -> bool:
        with _Explained(self.database.path):
            return space.is_nearly_full(self.database.path)

    def drop_displaced(self, paths: Collection[str]) -> None:
        with _Explained(self.database.path):
            retrying(lambda: self._recovery.wait_for(Reservation(list(paths))))
            self._recovery.clear_up()
            self._displaced.drop(paths)

    def damaged_stores(self) -> list[str]:
        return upkeep.damaged_stores(self.database)

    def close(self) -> None:
        self._feed.close()
        with suppress(GateError, OSError):
            self._tidy(everything=True)
        self._displaced.unlinked.close()
        self._tickets.close()
        self._servers.close()
        self.database.close()
        if self._spent_reserve:
            space.keep_reserve(self.database.path, leaving=0)
        self._lock.close()

    def _commit(self, plans: Sequence[Plan], checkpoint: Callable[[], None]) -> list[Outcome]:
        """Lock the folders, and hand the plans that have their locks to the journal."""
        try:
            self._lock.check_writable()
            with folders.Folders() as at:
                taken = at.lock([plan.needed_paths() for plan in plans], LOCK_SECONDS)
                locked = list(compress(plans, taken))
                outcomes = iter(self._journal.commit(locked, at, checkpoint))
                return [next(outcomes) if has_locks else Raced() for has_locks in taken]
        except (Raced, GateError, OSError) as fault:
            return [explained(fault, plan) for plan in plans]

    def _tidy(self, *, everything: bool = False) -> None:
        """Clear up after a crash or a slow outside writer, but wait for no live commit."""
        if self.database.is_read_only:
            return
        with self.database.reading() as sql:
            has_intents, kept = displaced_files.leftovers(sql)
        if has_intents:
            self._recovery.settle_all()
        with suppress(GateError, OSError, Raced):
            if everything:
                self._recovery.clear_up()
            if everything or self._displaced.due(kept):
                self._displaced.sweep()


class _Explained:
    """Turns a fault of the system into one that names the path."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError):
            raise explain(error, self._path) from error
