"""Checks and shrinks a store, in the ways that are particular to SQLite and the disk."""

import glob
import os
import time
from contextlib import suppress

from ..base.errors import GateError
from .database import Database
from .locking import Locks

_REWRITTEN_AT_MOST = 64 * 1024 * 1024
"""A larger store would hold the lock for too long, and only gives up its wholly free pages."""
_PAGES_PER_TURN = 4000
_PAUSE_SECONDS = 0.005
_READERS_SECONDS = 10


def check(database: Database) -> list[str]:
    with database.reading() as sql:
        found = [line for (line,) in sql.rows("PRAGMA integrity_check(20)")]
    return [] if found == ["ok"] else [f"SQLite reports: {line}" for line in found]


def stored_bytes(database: Database) -> int:
    size = 0
    for ending in ("", "-wal"):
        with suppress(FileNotFoundError):
            size += os.stat(database.path + ending).st_size
    return size


def reclaim(database: Database, locks: Locks) -> None:
    with database.reading() as sql:
        pages, free, page_size = sql.rows(
            "SELECT page_count, freelist_count, page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )[0]
    if (pages - free) * page_size <= _REWRITTEN_AT_MOST:
        _vacuum(database, locks)
    else:
        for _ in range(0, free, _PAGES_PER_TURN):
            with locks.locked(), database.reading() as connection:
                # `execute` would take one step, which frees one page.
                connection.raw.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_TURN})")
            time.sleep(_PAUSE_SECONDS)
    _empty_wal(database, locks, 1)


def rewrite(database: Database, locks: Locks) -> None:
    """Leave no trace of deleted rows. They linger in half-used pages too, so all are made anew."""
    _vacuum(database, locks)
    if not _empty_wal(database, locks, _READERS_SECONDS):
        raise GateError(
            "busy",
            f"A program that keeps reading {database.path} holds the text in its "
            "write-ahead log. Stop that program, and run this again.",
        )


def damaged_stores(database: Database) -> list[str]:
    """List the files of earlier stores that were found damaged. Nothing here opens them."""
    return sorted(glob.glob(glob.escape(database.path) + ".damaged-*"))


def _vacuum(database: Database, locks: Locks) -> None:
    with locks.locked(), database.reading() as sql:
        sql.run("VACUUM")


def _empty_wal(database: Database, locks: Locks, seconds: float) -> bool:
    """Empty the write-ahead log. Readers that are in the way are waited for without the lock."""
    deadline = time.monotonic() + seconds
    while True:
        time.sleep(_PAUSE_SECONDS)
        with locks.locked(), database.reading() as sql:
            usual = sql.rows("PRAGMA busy_timeout")[0][0]
            sql.rows("PRAGMA busy_timeout = 50")
            try:
                blocked = sql.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            finally:
                sql.rows(f"PRAGMA busy_timeout = {usual}")
        if not blocked or time.monotonic() > deadline:
            return not blocked
