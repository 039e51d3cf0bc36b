"""Has Linux note which names change in a set of folders.

The kernel queues an event before the call that caused it returns. So, unlike with a watcher on
another thread, the queue holds everything that a command did by the time that it has ended.
"""

import ctypes
import errno
import os
import struct
import weakref
from collections.abc import Callable

from ..base.paths import join

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVE, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_UNMOUNT, _OVERFLOW, _IS_FOLDER = 0x2000, 0x4000, 0x40000000
_ONLY_FOLDER, _NO_FOLLOW, _NOT_UNLINKED = 0x1000000, 0x2000000, 0x4000000
_CHANGES = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVE | _CREATE | _DELETE
_NON_BLOCKING, _CLOSE_ON_EXEC = 0o4000, 0o2000000
_READ_BYTES, _MOST_READS = 64 * 1024, 100
_EVENT = struct.Struct("iIII")
_NOTHING_THERE = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ENAMETOOLONG)
# Only this kernel changes these: ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS.
_LOCAL = (0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010)

_libc = ctypes.CDLL(None, use_errno=True)


class Inotify:
    """Its methods raise `OSError` once it can no longer tell of every change."""

    def __init__(self) -> None:
        with open("/proc/sys/fs/inotify/max_user_watches") as limit:
            self._most = int(limit.read()) // 4  # The user's editors need the rest.
        self._fd = _checked(_libc.inotify_init1(_NON_BLOCKING | _CLOSE_ON_EXEC))
        self.close = weakref.finalize(self, os.close, self._fd)
        self._folders: dict[int, str] = {}
        self.watched: dict[str, int] = {}

    def add(self, folder: str) -> None:
        """Watch a folder, unless it is gone, unreadable or a link, which its parent would tell."""
        name, flags = os.fsencode(folder), _CHANGES | _ONLY_FOLDER | _NO_FOLLOW | _NOT_UNLINKED
        try:
            watch = _checked(_libc.inotify_add_watch(self._fd, name, flags))
        except OSError as error:
            if error.errno in _NOTHING_THERE:
                return
            raise
        kind = (ctypes.c_long * 32)()
        is_remote = _libc.statfs(name, kind) == 0 and kind[0] & 0xFFFFFFFF not in _LOCAL
        if is_remote or len(self.watched) >= self._most:
            raise OSError("the folder cannot be watched")
        if self._folders.setdefault(watch, folder) != folder:
            raise Lost("the folder has moved, or has two names")
        self.watched[folder] = watch

    def remove(self, is_unwanted: Callable[[str], bool]) -> None:
        for folder in list(filter(is_unwanted, self.watched)):
            watch = self.watched.pop(folder)
            del self._folders[watch]
            _libc.inotify_rm_watch(self._fd, watch)

    def drain(self) -> tuple[set[str], set[str]]:
        """Return the files and the folders that have changed since the last call."""
        changed = files, folders = set[str](), set[str]()
        for _ in range(_MOST_READS):
            try:
                data, start = os.read(self._fd, _READ_BYTES), 0
            except BlockingIOError:
                return changed
            while start < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, start)
                start += _EVENT.size + length
                if mask & (_OVERFLOW | _UNMOUNT):
                    raise Lost("events were dropped")
                if length and (folder := self._folders.get(watch)):
                    path = join(folder, os.fsdecode(data[start - length : start].rstrip(b"\0")))
                    (folders if mask & _IS_FOLDER else files).add(path)
            if len(data) < _READ_BYTES // 2:
                return changed  # That was all, and a busy writer must not keep this going.
        raise Lost("events come faster than they are read")


class Lost(OSError):
    """Track of the changes was lost, but watching afresh may well work."""


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return result
