"""Looks after replaced files, which other programs may still be writing to.

One that is known to be open for writing stays on the disk until it is closed. Every other one is
unlinked, and lingers. Bytes that turn up in either go into the history.
"""

import os
import shutil
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from ..base.digest import digest_of
from ..base.errors import GateError
from ..base.limits import MAX_FILE_BYTES
from ..base.paths import is_secret, join, temporary_beside
from ..tables.blobs import Blobs
from . import outside, platform
from .database import Database
from .disk import opened, read_all, same_bytes
from .lock import Lock
from .unlinked import Mark, UnlinkedFiles, mark_of


class Displaced:
    """Retires replaced files. All methods but `due` need the store's lock."""

    def __init__(self, database: Database, lock: Lock, texts: Blobs) -> None:
        self._database = database
        self._lock = lock
        self._texts = texts
        self._shelf = database.path + ".displaced"
        self._untouched: dict[str, Mark] = {}
        self.unlinked = UnlinkedFiles(self._on_news)

    def is_untouched(self, file: str, expected: bytes) -> bool:
        """Tell whether a file that was just displaced has the bytes that the plan replaced."""
        with opened(file) as fd:
            writers, mark = platform.has_writers(fd), mark_of(fd)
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
                if (mark := mark_of(fd)) != untouched:
                    self._rescue(fd, path, known)
                watched = sys.platform != "win32"
                if watched:
                    self.unlinked.add(fd, path, mark)
        finally:
            if not watched:
                os.close(fd)
        os.unlink(file)

    def due(self, files: Collection[str]) -> bool:
        """Tell whether one of the shelved files has been closed."""
        for file in files:
            try:
                with opened(self._find(file)) as fd:
                    if not platform.has_writers(fd):
                        return True
            except FileNotFoundError:
                return True
        return False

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
            self.unlinked.rescue(partial(self._rescue, known=()))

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

    def _on_news(self) -> None:
        with suppress(GateError, OSError), self._lock.store(), self._database.reading() as sql:
            # A dead process's commit must be recovered first, or the numbers would collide.
            if not sql.rows("SELECT 1 FROM intents"):
                self.sweep(everything=True)


def _copy_beside(fd: int, path: str) -> str:
    """Copy bytes that the history may not hold, and return the copy's name."""
    copy = temporary_beside(path)
    target = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL | platform.BINARY, 0o600)
    with open(fd, "rb", closefd=False) as source, open(target, "wb") as kept:
        source.seek(0)
        shutil.copyfileobj(source, kept)
        kept.flush()
        platform.sync(target)
    return os.path.basename(copy)
