"""Looks at files as they are on the disk now."""

import os
import stat
import time
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from cachetools import LRUCache

from ..base.caches import LockedCache
from ..base.digest import BLOCK, digest_of, extend_digest
from ..base.errors import GateError, Raced
from ..base.limits import MAX_FILE_BYTES
from ..base.paths import fold
from ..base.records import State, VersionRow
from ..system import platform
from ..system.path_at import PathAt, explain
from .names import Names

Mark = str
"""This changes with a file's bytes, like its stamp, but not when the file is renamed."""

_SECOND = 10**9
_COARSEST_STAMP = 2 * _SECOND
_CHUNK = 256 * 1024
_MOST_VERIFIED = 1000


class Disk:
    def __init__(
        self, clock: Callable[[], int], recall: Callable[[bytes | None], bytes | None]
    ) -> None:
        self.names = Names()
        self._clock = clock
        self._recall = recall
        self._verified = LockedCache[str, tuple[str, bytes]](LRUCache(_MOST_VERIFIED))

    def look(
        self,
        path: str,
        head: VersionRow | None,
        stamp: str | None,
        *,
        lazy: bool = False,
        earlier: State | None = None,
    ) -> State:
        """Return a path's state. It has changed from outside if its digest is not its head's.

        `stamp` is the head's. An `earlier` look spares hashing the same bytes again.
        """
        try:
            found = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return State(path, "absent", head)
        if stat.S_ISDIR(found.st_mode):
            return State(path, "folder", head)
        if not stat.S_ISREG(found.st_mode):
            kind = "a loop of links" if stat.S_ISLNK(found.st_mode) else "a device, socket or pipe"
            raise GateError("not_allowed", f"{path} is {kind}, not an ordinary file.")
        writable = bool(found.st_mode & 0o222) and os.access(path, os.W_OK)
        state = State(path, "file", head, found.st_size, writable=writable)
        now = stamp_of(found)
        if found.st_size > MAX_FILE_BYTES:
            # Not guarded, so never hashed. The stand-in ties a cursor to this state.
            state.head, state.digest = None, sha256(now.encode()).digest() * 2
        elif lazy and found.st_size > BLOCK and head and head.digest:
            trusted = now == stamp or self._verified.get(path) == (now, head.digest)
            state.digest = head.digest if trusted else None
        if state.digest:
            state.stamp, state.fetch = now, partial(_read_range, path, now)
        else:
            self.read(state, found, earlier)
        return state

    def holds(self, state: State, *, swapping: os.stat_result | None = None) -> bool:
        """Tell whether the path is still as it was.

        The stamp decides after a lazy look. So does that in `swapping`, the status of a file that
        will be compared once it is swapped out.
        """
        if (real := self.names.real_path(state.path)) != state.path:
            # Another spelling of a file is a free name, to which that file can be renamed.
            return state.kind == "absent" and fold(real) == fold(state.path)
        try:
            if state.kind != "file":
                return stat.S_ISDIR(os.lstat(state.path).st_mode) and state.kind == "folder"
            if state.data is None:
                return stamp_of(os.lstat(state.path)) == state.stamp
            if swapping and stamp_of(swapping) == state.recent_stamp:
                return True
            with PathAt(state.path).opened() as fd:
                return _starts_with(fd, state.data) and not platform.read_at(fd, 1, len(state.data))
        except (FileNotFoundError, NotADirectoryError):
            return state.kind == "absent"

    def settled_stamp(self, found: os.stat_result) -> str | None:
        """Return the stamp of casgate's own append, once any later change would get another."""
        for _ in range(25):
            if self._is_past(found):
                return stamp_of(found)
            time.sleep(0.001)
        return None

    def _is_past(self, found: os.stat_result) -> bool:
        """Tell whether the clock has passed a stamp. Until then, as in git, it proves nothing."""
        changed = platform.changed_ns(found)
        if time.time_ns() - changed > _COARSEST_STAMP + _SECOND:
            return True
        # Asking the clock costs more than hashing a small file. Round stamps mean a coarse one.
        return found.st_size > BLOCK and changed % 10**7 != 0 and self._clock() > changed

    def read(
        self, state: State, found: os.stat_result, earlier: State | None, *, patient: bool = True
    ) -> None:
        """Give a file's state its bytes, its digest and its stamp. `found` is its status."""
        expected = state.head.digest if state.head else None
        known = self._recall(expected)
        try:
            with PathAt(state.path).opened(patient=patient) as fd:
                # Read again if a writer is at work, but take what is there if it never rests.
                for _ in range(3):
                    past, stamp = self._is_past(found), stamp_of(found)
                    data = _known_or_read(fd, found.st_size, known)
                    if stamp_of(found := os.fstat(fd)) == stamp:
                        state.recent_stamp, state.stamp = stamp, stamp if past else None
                        break
                else:
                    data = read_all(fd, found.st_size)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise Raced from None
        if len(data) > MAX_FILE_BYTES:
            raise Raced
        if earlier and earlier.data == data:
            state.data, state.digest = earlier.data, earlier.digest
        elif known == data:
            state.data, state.digest = known, expected
        else:
            state.data, state.digest = data, digest_of(data)
        state.size = len(data)
        if state.stamp and state.digest and state.size > BLOCK:
            self._verified.put(state.path, (state.stamp, state.digest))


def let_go_of_data(state: State) -> None:
    """Have a state read its bytes again when they are needed, if its stamp can vouch for them."""
    if state.stamp:
        state.data, state.fetch = None, partial(_read_range, state.path, state.stamp)


class Content(NamedTuple):
    """Identifies the first bytes of a file, or all of them if there is no size."""

    digest: bytes
    size: int | None


def stamp_of(found: os.stat_result) -> str:
    # On Windows, `lstat` and `fstat` do not agree on `st_ctime`.
    return f"{mark_of(found)}:{platform.changed_ns(found):x}"


def stamp_at(path: str) -> str | None:
    """Return a path's stamp: None where there is nothing, and empty where that is unknown."""
    try:
        return stamp_of(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return ""


def mark_of(found: os.stat_result) -> Mark:
    return f"{found.st_ino:x}:{found.st_size:x}:{found.st_mtime_ns:x}"


def inode_in(mark: Mark) -> int:
    return int(mark.partition(":")[0], 16)


def read_all(fd: int, size: int, start: int = 0) -> bytes:
    """Read from `start` to the end, which is expected at `size`. Stop soon after the limit."""
    data = platform.read_at(fd, max(0, min(size - start, MAX_FILE_BYTES)) + 1, start)
    while (
        len(data) != size - start
        and len(data) <= MAX_FILE_BYTES
        and (more := platform.read_at(fd, max(_CHUNK, len(data)), start + len(data)))
    ):
        data += more
    return data


def added_since(fd: int, known: Content, data: bytes | None = None) -> bytes | None:
    """Return what follows the `known` bytes in a file, or None if it does not start with them.

    `data` are those bytes, which spares hashing.
    """
    if known.size is None:
        return b"" if content_of(fd, None).digest == known.digest else None
    if not (content_of(fd, known.size) == known if data is None else _starts_with(fd, data)):
        return None
    if not platform.read_at(fd, 1, known.size):
        return b""
    added = read_all(fd, os.fstat(fd).st_size, known.size)
    return added if len(added) <= MAX_FILE_BYTES else None


def content_of(fd: int, size: int | None) -> Content:
    """Hash a file's first bytes, or all of them, one block at a time."""
    digest, done = digest_of(b""), 0
    while block := platform.read_at(fd, BLOCK if size is None else min(BLOCK, size - done), done):
        digest, done = extend_digest(digest, b"", block), done + len(block)
        if len(block) < BLOCK:
            break
    return Content(digest, None if size is None else done)


def append_to(file: PathAt, data: bytes, *, sync: bool = False) -> None:
    """Raise `FileNotFoundError` also if the file is removed or replaced once it is open."""
    with file.opened(os.O_WRONLY | os.O_APPEND) as fd:
        platform.write_all(fd, data)
        if not os.fstat(fd).st_nlink:
            raise FileNotFoundError
        if sync:
            os.fsync(fd)


def _known_or_read(fd: int, size: int, known: bytes | None) -> bytes:
    """Comparing a large file piece by piece takes half as long as reading it whole."""
    if known and len(known) == size > _CHUNK and _starts_with(fd, known):
        return known
    return read_all(fd, size)


def _starts_with(fd: int, data: bytes) -> bool:
    done = 0
    while done < len(data):
        piece = platform.read_at(fd, min(_CHUNK, len(data) - done), done)
        if not piece or not data.startswith(piece, done):
            return False
        done += len(piece)
    return True


def _read_range(path: str, stamp: str, start: int, length: int) -> bytes:
    try:
        with PathAt(path).opened() as fd:
            size = os.fstat(fd).st_size
            data = platform.read_at(fd, max(0, min(length, size - start)), start)
            if stamp_of(os.fstat(fd)) == stamp:
                return data
    except FileNotFoundError:
        pass
    except OSError as error:
        raise explain(error, path) from error
    raise Raced
