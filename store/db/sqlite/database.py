"""Opens and migrates the SQLite file, runs transactions, and sets a damaged file aside.

SQLite before 3.51.3 can corrupt its WAL when two connections write or checkpoint at once, so every
write and every close happens under the store's lock. Nothing else in the process may open the file:
closing any descriptor on it would drop SQLite's own locks.
"""

import os
import sqlite3
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from ...base.errors import GateError, Raced
from ...base.large_store import SizeWatch
from ...base.limits import LOCK_SECONDS
from ...system import platform
from ...system.path_at import explain, is_in_use, patiently
from .. import migrations
from ..tables import format_1
from . import displaced_files, space
from .lock import Lock

_APPLICATION_ID = 0x43415347
_TYPES = {
    "id": "INTEGER PRIMARY KEY",
    "fresh_id": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "path": "TEXT",
    "bytes": "BLOB",
    "real": "REAL",
    "clustered": " WITHOUT ROWID",
}
_OWN_STEPS: dict[int, migrations.Migration] = {
    1: (
        "CREATE TABLE intents (id {id}, body TEXT NOT NULL)",
        "CREATE TABLE displaced (file TEXT PRIMARY KEY, path TEXT NOT NULL, digest BLOB)",
        "CREATE TABLE deleted_modes (path TEXT PRIMARY KEY, mode INTEGER NOT NULL) WITHOUT ROWID",
        "CREATE TABLE scans (folder TEXT PRIMARY KEY, first REAL NOT NULL, last REAL)",
        *(
            f"CREATE TRIGGER audit_no_{verb} BEFORE {verb} ON audit"
            " BEGIN SELECT RAISE(ABORT, 'the audit table is append-only'); END"
            for verb in ("update", "delete")
        ),
    ),
    2: (
        "ALTER TABLE intents ADD scope TEXT",
        "ALTER TABLE intents ADD commit_id INTEGER",
        "ALTER TABLE intents ADD carried BLOB",
        "ALTER TABLE displaced ADD size INTEGER",
    ),
    3: (
        format_1.convert_intents,
        displaced_files.follow_moved,
        "CREATE TABLE copies (path TEXT PRIMARY KEY, digest BLOB, size INTEGER, data BLOB)",
    ),
}
_PRAGMAS = (
    "synchronous = FULL",
    "checkpoint_fullfsync = ON",
    "wal_autocheckpoint = 400",
    "secure_delete = FAST",  # Zeroing freed pages would need as much room in the log.
    "journal_size_limit = 2000000",
)


class StoreReplaced(GateError, Raced):
    """The database was damaged, and there is a new one. Trying again will work."""


class Connection:
    """Gives one SQLite connection the methods that the tables need. A `with` block borrows it."""

    def __init__(self, database: "Database") -> None:
        self._database, path = database, database.path
        self.raw = sqlite3.connect(
            database.address(),
            timeout=2,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
            uri=database.is_read_only,
        )
        self.inode = os.stat(path).st_ino
        self.added = 0
        """The open transaction has been given this many bytes to store."""
        self.syncs = True
        self.format = 0
        self.secret = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error and self.raw.in_transaction:
            with suppress(sqlite3.Error):
                self.raw.rollback()
        self._database.idle.append(self)
        if isinstance(error, sqlite3.Error):
            raise self._database.explain(error, self) from error

    def rows(self, query: str, params: Sequence[Any] = ()) -> list[Any]:
        return self.raw.execute(query, params).fetchall()

    def run(self, query: str, params: Sequence[Any] = ()) -> int:
        return self._change(query, params).rowcount

    def insert(self, query: str, params: Sequence[Any]) -> int:
        return self._change(query, params).lastrowid or 0

    def _change(self, query: str, params: Sequence[Any]) -> sqlite3.Cursor:
        for param in params:
            if type(param) is bytes:
                self.added += len(param)
        return self.raw.execute(query, params)

    def check_format(self) -> None:
        """Raise if another process has migrated the store since this connection opened it."""
        if self.rows("PRAGMA user_version")[0][0] != self.format:
            raise migrations.must_restart(self._database.path)

    def now(self) -> float:
        return time.time()

    def position(self) -> str:
        return str(self.rows("SELECT COALESCE(MAX(id), 0) FROM versions")[0][0])

    def between(self, start: str | None, end: str) -> tuple[str, list[Any]]:
        return "v.id > ? AND v.id <= ?", [int(start or 0), int(end)]


class Database:
    def __init__(self, path: str, lock: Lock, notices: list[str], *, repair: bool) -> None:
        self.path = path
        self._lock = lock
        self._notices = notices
        self._repair = repair
        self.is_read_only = lock.is_read_only
        self.size = SizeWatch(lambda: space.stored_bytes(path), notices)
        self.idle: list[Connection] = []
        self._last_lent: Connection | None = None

    @property
    def secret(self) -> bytes:
        """Return the secret of the file that was used last. A new store has another."""
        if self._last_lent:
            return self._last_lent.secret
        with self.reading() as sql:
            return sql.secret

    def address(self) -> str:
        if not self.is_read_only:
            return self.path
        from pathlib import Path

        # With no log, no server has it open, and a reader could not make the log's index.
        mode = "mode=ro" if os.path.exists(self.path + "-wal") else "immutable=1"
        return f"{Path(self.path).as_uri()}?{mode}"

    def reading(self) -> Connection:
        """Lend a connection to a `with` block."""
        try:
            self._last_lent = sql = self._idle_or_new()
        except (sqlite3.Error, OSError) as error:
            raise self.explain(error, None) from error
        return sql

    def locked(self, seconds: float = LOCK_SECONDS) -> Lock:
        """Hold the store's lock for a `with` block, across any number of transactions."""
        return self._lock.store(seconds)

    @contextmanager
    def writing(
        self,
        seconds: float = LOCK_SECONDS,
        *,
        durable: bool = True,
        flush: bool = True,
        give_way: bool = False,
    ) -> Generator[Connection]:
        """Run one transaction under the store's lock.

        A power cut may lose one that is not `durable`, until a later one is. Without `flush`, the
        caller sees to the cache of the drive.
        """
        with self._lock.store(seconds, give_way=give_way), self.reading() as sql:
            if sql.syncs != durable:
                sql.run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                sql.syncs = durable
            sql.added = 0
            sql.run("BEGIN IMMEDIATE")
            sql.check_format()
            yield sql
            if not space.has_room_to_commit(self.path, sql.added):
                raise DiskFault("io_error", f"The store {self.path} failed: the disk is full.")
            sql.run("COMMIT")
            self.size.note_write(sql.added)
        if durable and flush:
            self._lock.flush_drive()

    def order_before(self, devices: Mapping[int, int]) -> None:
        """Make the last transaction reach the disk before any later write to these devices."""
        if platform.DRIVES_CACHE:
            platform.order_writes(devices.values())
            if set(devices) != {self._lock.device()}:
                self._lock.flush_drive()

    def close(self) -> None:
        # A holder that will not let go has the file open, so closing then starts no checkpoint.
        with suppress(GateError, OSError), self._lock.store(0.5):
            self._close_idle()
        self._close_idle()

    def _close_idle(self) -> None:
        while self.idle:
            self.idle.pop().raw.close()

    def _idle_or_new(self) -> Connection:
        # The latest to be used has the warmest cache, so one thread keeps to one connection.
        while True:
            try:
                sql = self.idle.pop()
            except IndexError:
                return self._connect()
            if sql.inode == self._inode():
                return sql
            sql.raw.close()  # SQLite leaves the WAL alone when its file has moved.

    def _inode(self) -> int | None:
        try:
            return os.stat(self.path).st_ino
        except FileNotFoundError:
            return None

    def _connect(self) -> Connection:
        if self._inode() is None:
            with self._lock.store():
                if self._inode() is None:
                    self._create_file()
        sql = Connection(self)
        try:
            found, sql.format = self._format(sql), len(migrations.MIGRATIONS)
            if found > sql.format and self._last_lent:
                raise migrations.must_restart(self.path)
            if not migrations.is_current(found, self.path):
                with self._lock.store():
                    self._migrate(sql)
            for pragma in _PRAGMAS:
                sql.rows(f"PRAGMA {pragma}")
            sql.secret = migrations.read_secret(sql)
        except BaseException as error:
            sql.raw.close()
            if isinstance(error, sqlite3.Error):
                raise self.explain(error, sql) from error
            # Damage can also show as a schema that is not UTF-8, or a secret that is not one.
            if isinstance(error, (ValueError, IndexError, TypeError)):
                damage = sqlite3.DatabaseError("database disk image is malformed")
                damage.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
                raise self.explain(damage, sql) from error
            raise
        return sql

    def _create_file(self) -> None:
        for suffix in ("-wal", "-shm"):
            with suppress(FileNotFoundError):
                os.unlink(self.path + suffix)
        # SQLite would make it readable by all. It gives its other files the same mode.
        os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))

    def _format(self, sql: Connection) -> int:
        found, application, tables = sql.rows(
            "SELECT user_version, application_id, (SELECT COUNT(*) FROM sqlite_master)"
            " FROM pragma_user_version, pragma_application_id"
        )[0]
        if application != _APPLICATION_ID and tables:
            raise GateError(
                "io_error", f"{self.path} is another program's database. Name another --store."
            )
        return found

    def _migrate(self, sql: Connection) -> None:
        found = self._format(sql)
        if migrations.is_current(found, self.path):
            return
        if not found:
            sql.rows("PRAGMA auto_vacuum = INCREMENTAL")
        _switch_to_wal(sql)
        with sql.raw:
            sql.run("BEGIN IMMEDIATE")
            reached = migrations.migrate(sql, found, _TYPES, _OWN_STEPS)
            sql.run(f"PRAGMA user_version = {reached}")
            sql.run(f"PRAGMA application_id = {_APPLICATION_ID}")

    def explain(self, error: sqlite3.Error | OSError, sql: Connection | None) -> GateError:
        if isinstance(error, OSError):
            return explain(error, self.path)
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return GateError("busy", f"Another program has locked {self.path}. Try again.")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) and sql and self._repair:
            return self._set_aside(sql.inode)
        passing = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
        kind = DiskFault if passing else GateError
        return kind("io_error", f"The store {self.path} failed: {error}.")

    def _set_aside(self, inode: int) -> GateError:
        message = (
            "The store was damaged, so a new one was started. Files are untouched, but earlier "
            "versions are void: read each file again."
        )
        with self._lock.store():
            if self._inode() == inode:
                aside = f"{self.path}.damaged-{time.time_ns()}"
                try:
                    patiently(lambda: self._rename_files(aside))
                except OSError as error:
                    if not is_in_use(error):
                        raise
                    return GateError(
                        "io_error",
                        f"The store {self.path} is damaged, and cannot be set aside while it is "
                        "open elsewhere. Try again; if that fails, restart every casgate server.",
                    )
                message += f" The old one is {aside}."
                self._notices.append(message)
        return StoreReplaced("io_error", message)

    def _rename_files(self, aside: str) -> None:
        try:
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    os.rename(self.path + suffix, aside + suffix)
        except OSError:
            # Windows renames no open database. Elsewhere it stays open, so that nothing writes it.
            self._close_idle()
            raise


class DiskFault(GateError):
    """The disk is full or failing, which may pass."""


def _switch_to_wal(sql: Connection) -> None:
    """Turn on the write-ahead log. SQLite may refuse at once while another process reads."""
    for _ in range(200):
        try:
            sql.rows("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.01)
    sql.rows("PRAGMA journal_mode = WAL")
