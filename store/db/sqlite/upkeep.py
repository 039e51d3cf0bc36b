"""Checks and shrinks a store, in the ways that are particular to SQLite and the disk."""

import glob
import os
import time
from contextlib import suppress
from typing import NamedTuple

from ...base.errors import GateError
from . import space
from .database import Database, DiskFault
from .scrub import scrub

_REWRITTEN_AT_MOST = 64 * 1024 * 1024
"""A larger store would hold the lock for too long, and only gives up its wholly free pages."""
_PAGES_PER_TURN = 4000
_PAUSE_SECONDS = 0.005
_READERS_SECONDS = 10


class _Pages(NamedTuple):
    used_bytes: int
    free: int
    size: int


def check(database: Database) -> list[str]:
    with database.reading() as sql:
        found = [line for (line,) in sql.rows("PRAGMA integrity_check(20)")]
    return [] if found == ["ok"] else [f"SQLite reports: {line}" for line in found]


def reclaim(database: Database) -> None:
    if space.is_nearly_full(database.path):
        _empty_wal(database, 1)
    used = _pages(database).used_bytes
    if used > _REWRITTEN_AT_MOST or not _vacuum(database):
        _give_up_free_pages(database)
    _empty_wal(database, 1)


def rewrite(database: Database) -> None:
    """Leave no trace of deleted rows, which linger in half-used pages too."""
    if _vacuum(database):
        _erase_wal(database)
        return
    _give_up_free_pages(database)
    with database.locked():
        _give_up_free_pages(database)  # Others may have written meanwhile.
        _erase_wal(database)
        _scrub(database)
        # This also makes readers drop their cached pages, which they might write back later.
        _erase_wal(database)


def _scrub(database: Database) -> None:
    """With SQLite's own write lock and an empty log, no program can change the file meanwhile."""
    with database.writing() as sql:
        if os.path.getsize(database.path + "-wal"):
            raise GateError("busy", f"Another program is writing {database.path}. Run this again.")
        roots = sql.rows("SELECT rootpage FROM sqlite_master WHERE rootpage > 0")
        page_size = sql.rows("PRAGMA page_size")[0][0]
        scrub(database.path, [1, *(root for (root,) in roots)], page_size)


def _erase_wal(database: Database) -> None:
    if not _empty_wal(database, _READERS_SECONDS):
        raise GateError(
            "busy",
            f"A program that keeps reading {database.path} holds the text in its "
            "write-ahead log. Stop that program, and run this again.",
        )


def damaged_stores(database: Database) -> list[str]:
    """List the files of earlier stores that were found damaged. Nothing here opens them."""
    return sorted(glob.glob(glob.escape(database.path) + ".damaged-*"))


def _pages(database: Database) -> _Pages:
    with database.reading() as sql:
        query = (
            "SELECT (page_count - freelist_count) * page_size, freelist_count, page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return _Pages(*sql.rows(query)[0])


def _vacuum(database: Database) -> bool:
    """Write the whole store anew, unless there is no room for its two temporary copies."""
    if space.free_bytes(database.path) > 2 * _pages(database).used_bytes + space.RESERVE_BYTES:
        with suppress(DiskFault), database.locked(), database.reading() as sql:
            sql.run("VACUUM")
            return True
    return False


def _give_up_free_pages(database: Database) -> None:
    """Shorten the file, in steps that the log has room for. Each makes room for a larger one."""
    pages = _pages(database)
    left = pages.free
    while left > 0:
        _empty_wal(database, 0)
        step = min(_PAGES_PER_TURN, max(16, space.free_bytes(database.path) // pages.size // 8))
        with database.locked(), database.reading() as connection:
            # `execute` would take one step, which frees one page.
            connection.raw.executescript(f"PRAGMA incremental_vacuum({step})")
        left -= step


def _empty_wal(database: Database, seconds: float) -> bool:
    """Empty the write-ahead log. Readers that are in the way are waited for without the lock."""
    deadline = time.monotonic() + seconds
    while True:
        time.sleep(_PAUSE_SECONDS)
        with database.locked(), database.reading() as sql:
            usual = sql.rows("PRAGMA busy_timeout")[0][0]
            sql.rows("PRAGMA busy_timeout = 50")
            try:
                blocked = sql.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            finally:
                sql.rows(f"PRAGMA busy_timeout = {usual}")
        if not blocked or time.monotonic() > deadline:
            return not blocked
