"""Looks after replaced files, which other programs may still be writing to.

One that is known to be open for writing stays on the disk until it is closed. Every other one is
unlinked but watched for a while, since a writer may have been half way through opening it, and only
Linux tells of writers at all. Bytes that turn up in either go into the history.
"""

import os
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from ..digest import digest_of
from ..errors import GateError
from ..ledger.blobs import Blobs
from ..limits import MAX_FILE_BYTES
from ..paths import is_secret, join, temporary_beside
from . import outside, platform
from .database import Database
from .disk import opened, read_all, same_bytes
from .lock import Lock

_WATCH_SECONDS = 2.0
_MOST_WATCHED = 64

_Mark = tuple[int, int]


@dataclass(slots=True)
class _Watched:
    fd: int
    path: str
    mark: _Mark
    until: float


class Displaced:
    """All methods but `due` need the store's lock."""

    def __init__(self, database: Database, lock: Lock, texts: Blobs) -> None:
        self._database = database
        self._lock = lock
        self._texts = texts
        self._shelf = database.path + ".displaced"
        self._untouched: dict[str, _Mark] = {}
        self._watched: deque[_Watched] = deque()
        self._timer: threading.Timer | None = None

    def is_untouched(self, file: str, expected: bytes) -> bool:
        """Whether a file that was just displaced has the bytes that the plan replaced."""
        with opened(file) as fd:
            writers, mark = platform.has_writers(fd), _mark(fd)
            same = same_bytes(fd, expected)
        if same and not writers:
            self._untouched[file] = mark
        return same

    def retire(self, file: str, path: str, known: Collection[bytes]) -> None:
        """Get rid of a displaced file. `known` are digests that need no rescue."""
        untouched = self._untouched.pop(file, None)
        try:
            fd = os.open(file, os.O_RDONLY | platform.PLAIN_FILE)
        except (FileNotFoundError, NotADirectoryError):
            return
        watched = False
        try:
            if os.fstat(fd).st_nlink > 1:
                pass  # It lives on under another name, and so does all that is written to it.
            elif platform.has_writers(fd):
                self._shelve(file, path, next(iter(known), None))
                return
            else:
                if (mark := _mark(fd)) != untouched:
                    self._rescue(fd, path, known)
                watched = sys.platform != "win32"
                if watched:
                    until = time.monotonic() + _WATCH_SECONDS
                    self._watched.append(_Watched(fd, path, mark, until))
        finally:
            if not watched:
                os.close(fd)
        os.unlink(file)
        self._check_watched(everything=False)

    def due(self, files: Collection[str]) -> bool:
        """Whether one of the shelved files has been closed."""
        for file in files:
            try:
                with opened(self._find(file)) as fd:
                    if not platform.has_writers(fd):
                        return True
            except FileNotFoundError:
                return True
        return False

    def has_news(self) -> bool:
        """Whether a watched file has been written to. It may err towards yes."""
        try:
            return any(_mark(each.fd) != each.mark for each in list(self._watched))
        except OSError:
            return True

    def sweep(self, *, everything: bool = False) -> None:
        """Rescue what closed files hold and, with `everything`, what open ones hold so far."""
        with self._database.reading() as sql:
            shelved = sql.rows("SELECT file, path, digest FROM displaced")
        for file, path, digest in shelved:
            place, closed = self._find(file), True
            with suppress(FileNotFoundError), opened(place) as fd:
                closed = not platform.has_writers(fd)
                if not closed and not everything:
                    continue
                digest = self._rescue(fd, path, [digest])
            if closed:
                with suppress(FileNotFoundError):
                    os.unlink(place)
            with self._database.writing() as sql:
                if closed:
                    sql.run("DELETE FROM displaced WHERE file = ?", [file])
                else:
                    sql.run("UPDATE displaced SET digest = ? WHERE file = ?", [digest, file])
        if everything:
            self._check_watched(everything=True)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._watched:
            os.close(self._watched.pop().fd)

    def _shelve(self, file: str, path: str, digest: bytes | None) -> None:
        with self._database.writing() as sql:
            sql.run("INSERT OR IGNORE INTO displaced VALUES (?,?,?)", [file, path, digest])
        # Out of the user's folder, unless it is a secret or the store is on another file system.
        if not is_secret(path):
            with suppress(OSError):
                os.makedirs(self._shelf, mode=0o700, exist_ok=True)
                os.rename(file, self._on_shelf(file))

    def _on_shelf(self, file: str) -> str:
        return join(self._shelf, os.path.basename(file))

    def _find(self, file: str) -> str:
        return file if os.path.lexists(file) else self._on_shelf(file)

    def _rescue(self, fd: int, path: str, known: Collection[bytes]) -> bytes:
        data = read_all(fd, os.fstat(fd).st_size)
        if (digest := digest_of(data)) not in known:
            fits = len(data) <= MAX_FILE_BYTES and not is_secret(path)
            kept_in = None if fits else _copy_beside(fd, path)
            with self._database.writing() as sql:
                outside.record_displaced(sql, self._texts, path, data, kept_in)
        return digest

    def _check_watched(self, *, everything: bool) -> None:
        now = time.monotonic()
        for _ in range(len(self._watched)):
            oldest = self._watched[0]
            expired = oldest.until <= now or len(self._watched) > _MOST_WATCHED
            if not expired and not everything:
                break
            writers = platform.has_writers(oldest.fd)
            if (mark := _mark(oldest.fd)) != oldest.mark:
                self._rescue(oldest.fd, oldest.path, [])
                oldest.mark, writers = mark, True
            if writers:
                oldest.until = now + _WATCH_SECONDS
            if writers or not expired:
                self._watched.rotate(-1)
            else:
                os.close(self._watched.popleft().fd)
        if self._watched and self._timer is None:
            self._timer = threading.Timer(_WATCH_SECONDS, self._on_timer)
            self._timer.daemon = True
            self._timer.start()

    def _on_timer(self) -> None:
        self._timer = None
        with suppress(GateError, OSError), self._lock.store(), self._database.reading() as sql:
            # A dead process's commit must be recovered first, or the numbers would collide.
            if not sql.rows("SELECT 1 FROM intents"):
                self._check_watched(everything=False)


def _mark(fd: int) -> _Mark:
    found = os.fstat(fd)
    return found.st_size, found.st_mtime_ns


def _copy_beside(fd: int, path: str) -> str:
    """For bytes that the history may not hold."""
    copy = temporary_beside(path)
    target = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL | platform.BINARY, 0o600)
    with open(fd, "rb", closefd=False) as source, open(target, "wb") as kept:
        source.seek(0)
        shutil.copyfileobj(source, kept)
        kept.flush()
        platform.sync(target)
    return os.path.basename(copy)
