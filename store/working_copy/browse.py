"""Looks through folders, without making versions of what is there."""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

from ..base.caches import Caches
from ..base.limits import MAX_FILE_BYTES
from ..base.records import Child
from ..system import platform
from ..system.path_at import PathAt
from . import disk

_TICK_NS = 50 * 10**6
_FIRST_READ = 64 * 1024

IN_THE_CLOUD = "in the cloud"
_HAS_PLACEHOLDERS = sys.platform in ("darwin", "win32")
_DATALESS = 0x40000000
"""macOS sets this flag, SF_DATALESS, for iCloud and every other cloud drive."""
_RECALLED = 0x400000 | 0x40000 | 0x1000
"""These are Windows' attributes RECALL_ON_DATA_ACCESS, RECALL_ON_OPEN and OFFLINE."""


def children(folder: str, caches: Caches) -> list[Child]:
    """List a folder by name. The list may be a cached one, so the caller must not change it."""
    started = time.time_ns()

    def read() -> list[Child]:
        with os.scandir(folder) as entries:
            return [_child(entry) for entry in entries]

    def stamp() -> str | None:
        found = os.stat(folder)
        return disk.stamp_of(found) if _will_show_change(found, started) else None

    try:
        return caches.children(folder, read, stamp)
    except OSError as error:
        # Windows has errors of its own for listing a file.
        if isinstance(error, FileNotFoundError | NotADirectoryError) or os.path.isfile(folder):
            return []
        raise


def details(paths: Sequence[str]) -> list[tuple[int, float] | None]:
    return [_size_and_time(path) for path in paths]


def peek(paths: Iterable[str]) -> Iterator[tuple[str, bytes | str]]:
    return ((path, contents(path)) for path in paths)


def contents(path: str) -> bytes | str:
    """Return a file's bytes, or the reason why it cannot be read."""
    try:
        if is_in_the_cloud(path):
            return IN_THE_CLOUD
        fd = PathAt(path).open(patient=False)
        try:
            # Most files end within this, which spares asking for the size. A pipe refuses it.
            data = platform.read_at(fd, _FIRST_READ, 0)
            return data if len(data) < _FIRST_READ else _whole(fd)
        finally:
            os.close(fd)
    except FileNotFoundError:
        return "gone"
    except OSError:
        return "unreadable"


def is_link(path: str) -> bool:
    """Tell whether a path is a symbolic link or, on Windows, a junction."""
    try:
        found = os.lstat(path)
    except OSError:
        return False
    if sys.platform == "win32" and found.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return True
    return stat.S_ISLNK(found.st_mode)


def is_in_the_cloud(path: str) -> bool:
    """Tell whether reading a file would make a cloud drive download it."""
    if not _HAS_PLACEHOLDERS:
        return False
    found = os.lstat(path)
    flags, attributes = getattr(found, "st_flags", 0), getattr(found, "st_file_attributes", 0)
    return bool(flags & _DATALESS or attributes & _RECALLED)


def _whole(fd: int) -> bytes | str:
    found = os.fstat(fd)
    if not stat.S_ISREG(found.st_mode):
        return "unreadable"
    if found.st_size > MAX_FILE_BYTES:
        return "too large"
    return disk.read_all(fd, found.st_size)


def _size_and_time(path: str) -> tuple[int, float] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_size, found.st_mtime


def _will_show_change(found: os.stat_result, now: int) -> bool:
    """Tell whether any change from `now` on would alter the stamp."""
    # Round stamps mean a coarse clock.
    changed = platform.changed_ns(found)
    return sys.platform != "win32" and changed % 10**7 != 0 and now - changed > _TICK_NS


def _child(entry: os.DirEntry[str]) -> Child:
    if entry.is_file(follow_symlinks=False):
        return Child(entry.name, "file")
    if entry.is_symlink() or (sys.platform == "win32" and is_link(entry.path)):
        return Child(entry.name, "link")
    return Child(entry.name, "folder" if entry.is_dir(follow_symlinks=False) else "other")
