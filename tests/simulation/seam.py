"""Stands between casgate and `os`, `fcntl`, `sqlite3`, `time` and the C library.

Each call is a step at which the world may switch threads or bring a fault. The call then runs on
real files, and the disk's model is told. Nothing here knows casgate's own modules.
"""

import builtins
import ctypes
import errno
import fcntl
import math
import os
import posix
import secrets
import sqlite3
import stat
import threading
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from unittest.mock import patch

_flock, _connect, _open_object = fcntl.flock, sqlite3.connect, open
_start_thread = threading.Thread.start
_renameat2 = ctypes.CDLL(None, use_errno=True)["renameat2"]
_CURRENT_FOLDER, _EXCHANGE, _SYNCHRONOUS_FULL = -100, 2, 2
_NO_LOCK = property(lambda _: nullcontext(), lambda *_: None)
"""In Python 3.11 all objects share a cached property's lock, but real processes would not."""
_OS_CALLS = (
    *("stat", "lstat", "fstat", "listdir", "read", "pread", "open", "close", "write", "pwrite"),
    *("ftruncate", "fchmod", "fsync", "mkdir", "rmdir", "unlink", "link", "rename", "urandom"),
)


class Killed(BaseException):
    """Unwinds the thread of a process that has died. Each call that it tries raises this again."""


class Process:
    """Holds what the system takes back when a process dies."""

    def __init__(self, name):
        self.name = name
        self.alive = True
        self.descriptors = set()
        self.connections = []
        self.free_locks = math.inf
        """It gets this many more locks before it finds one busy."""
        self.locked_out = {}

    def kill(self):
        self.alive = False
        while self.connections:
            self.connections.pop().close()
        while self.descriptors:
            posix.close(self.descriptors.pop())


class Seam:
    def __init__(self, world):
        self._world = world
        self._disk = world.disk
        self._step = world.step

    @contextmanager
    def installed(self):
        scheduler = self._world.scheduler
        replacements = [
            *((os, name, getattr(self, name)) for name in _OS_CALLS),
            (builtins, "open", self.open_object),
            (os, "replace", self.rename),
            (os, "fdatasync", self.fsync),
            (os, "getpid", lambda: 1),
            (secrets, "token_bytes", self.urandom),
            (fcntl, "flock", self.flock),
            (sqlite3, "connect", self.connect),
            (ctypes.CDLL, "renameat2", staticmethod(self.renameat2)),
            (threading.Thread, "start", lambda thread: self.start_thread(thread)),
            (cached_property, "lock", _NO_LOCK),
            (time, "sleep", self.sleep),
            (time, "time_ns", lambda: int(scheduler.now * 1e9)),
            *(
                (time, name, lambda: scheduler.now)
                for name in ("time", "monotonic", "perf_counter")
            ),
        ]
        with ExitStack() as stack:
            for owner, name, replacement in replacements:
                stack.enter_context(patch.object(owner, name, replacement, create=True))
            yield

    def sleep(self, seconds):
        self._step("sleep")
        self._world.scheduler.poll(seconds)

    def urandom(self, size):
        return self._world.entropy.randbytes(size)

    def start_thread(self, thread):
        """A server's background threads never get a turn, which no promise may depend on."""
        if not self._world.process:
            _start_thread(thread)

    def stat(self, path, **options):
        self._look_at(path, options.get("dir_fd"))
        return self._disguised(posix.stat(path, **options))

    def lstat(self, path, **options):
        return self.stat(path, follow_symlinks=False, **options)

    def fstat(self, fd):
        return self.stat(fd)

    def listdir(self, path):
        self._look_at(path)
        return sorted(posix.listdir(path))

    def read(self, fd, size):
        self._step("read")
        return posix.read(fd, size)

    def pread(self, fd, size, offset):
        self._step("read")
        return posix.pread(fd, size, offset)

    def open(self, path, flags, mode=0o777, *, dir_fd=None):
        if flags & os.O_CREAT:
            self._step("open", path)
        else:
            self._look_at(path, dir_fd)
        is_new = flags & os.O_CREAT and not posix.access(path, os.F_OK, dir_fd=dir_fd)
        fd = posix.open(path, flags, mode, dir_fd=dir_fd)
        if process := self._world.process:
            process.descriptors.add(fd)
        if is_new:
            self._disk.made(self._place(path, dir_fd), posix.stat(fd))
        elif flags & os.O_TRUNC:
            self._disk.wrote(self._node(fd), b"")
        return fd

    def open_object(self, file, *arguments, closefd=True, **options):
        """A file object closes its descriptor itself, also when its process dies."""
        if closefd and self._world.process:
            self._world.process.descriptors.discard(file)
        return _open_object(file, *arguments, closefd=closefd, **options)

    def close(self, fd):
        if process := self._world.process:
            if not process.alive:
                raise Killed
            process.descriptors.discard(fd)
        posix.close(fd)

    def write(self, fd, data):
        self._step("write", fd)
        count = posix.write(fd, data)
        self._note_write(fd, bytes(data), posix.lseek(fd, 0, os.SEEK_CUR) - count)
        return count

    def pwrite(self, fd, data, offset):
        self._step("write", fd)
        self._note_write(fd, bytes(data), offset)
        return posix.pwrite(fd, data, offset)

    def ftruncate(self, fd, size):
        self._step("truncate", fd)
        posix.ftruncate(fd, size)
        self._disk.wrote(node := self._node(fd), node.texts[-1][:size])

    def fchmod(self, fd, mode):
        self._step("chmod")
        posix.fchmod(fd, mode)
        self._node(fd).mode = posix.stat(fd).st_mode

    def fsync(self, fd):
        self._step("sync", fd)
        self._disk.sync(self._node(fd))

    def mkdir(self, path, mode=0o777, *, dir_fd=None):
        self._step("mkdir", path)
        posix.mkdir(path, mode, dir_fd=dir_fd)
        self._disk.made(self._place(path, dir_fd), posix.stat(path, dir_fd=dir_fd))

    def rmdir(self, path, *, dir_fd=None):
        self._remove(posix.rmdir, path, dir_fd)

    def unlink(self, path, *, dir_fd=None):
        self._remove(posix.unlink, path, dir_fd)

    def link(self, source, target, *, src_dir_fd=None, dst_dir_fd=None):
        self._step("link", source, target)
        posix.link(source, target, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
        self._note_names((target, dst_dir_fd))

    def rename(self, source, target, *, src_dir_fd=None, dst_dir_fd=None):
        self._step("rename", source, target)
        posix.rename(source, target, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
        self._note_names((source, src_dir_fd), (target, dst_dir_fd))

    def renameat2(self, source_folder, source, target_folder, target, flags):
        if not self._world.weather.swaps:
            ctypes.set_errno(errno.EINVAL)
            return -1
        ends = [
            (os.fsdecode(name), None if folder == _CURRENT_FOLDER else folder)
            for name, folder in ((source, source_folder), (target, target_folder))
        ]
        self._step("swap" if flags == _EXCHANGE else "rename", *(name for name, _ in ends))
        if not (failed := _renameat2(source_folder, source, target_folder, target, flags)):
            self._note_names(*ends)
        return failed

    def flock(self, fd, operation):
        self._step("lock")
        if operation != fcntl.LOCK_UN and self._world.is_locked_out(self._node(fd)):
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        _flock(fd, operation)

    def connect(self, path, **options):
        self._step("connect")
        # SQLite's own wait for a lock would be a real sleep, in which the holder gets no turn.
        options |= {"timeout": 0, "factory": _Connection, "check_same_thread": False}
        connection = _connect(path, **options)
        connection.world, connection.path = self._world, path
        connection.process = self._world.process
        connection.process.connections.append(connection)
        return connection

    def _look_at(self, file, dir_fd=None):
        """Looks at other folders are no steps, since a cache may spare a later seed those."""
        if dir_fd or isinstance(file, int) or str(file).startswith(self._disk.root):
            self._step("look")

    def _remove(self, remove, path, dir_fd):
        self._step("remove", path)
        remove(path, dir_fd=dir_fd)
        self._note_names((path, dir_fd))

    def _node(self, file, dir_fd=None):
        with suppress(FileNotFoundError):
            return self._disk.node(posix.stat(file, dir_fd=dir_fd))

    def _place(self, path, dir_fd):
        folder, name = os.path.split(path)
        return self._node(folder or ".", dir_fd), name

    def _note_names(self, *files):
        self._disk.named({self._place(*file): self._node(*file) for file in files})

    def _note_write(self, fd, data, offset):
        node = self._node(fd)
        text = node.texts[-1].ljust(offset, b"\0")
        self._disk.wrote(node, text[:offset] + data + text[offset + len(data) :])

    def _disguised(self, found):
        if not (node := self._disk.node(found)):
            return found
        size = 0 if stat.S_ISDIR(found.st_mode) else found.st_size
        modified, changed = node.modified / 1e9, node.changed / 1e9
        return os.stat_result(
            (
                *(found.st_mode, node.number, *found[2:6], size),
                *(int(modified), int(modified), int(changed)),
                *(modified, modified, changed),
                *(node.modified, node.modified, node.changed),
            )
        )


class _Connection(sqlite3.Connection):
    """Tells the disk's model which transactions are synced."""

    _changes_before = 0
    _syncs = True

    @property
    def in_transaction(self):
        return self.process.alive and super().in_transaction

    def execute(self, query, parameters=()):
        return self._run(super().execute, query, parameters)

    def executemany(self, query, parameters):
        return self._run(super().executemany, query, parameters)

    def commit(self):
        self.execute("COMMIT")

    def _run(self, run, query, parameters):
        world, verb = self.world, query.split(None, 1)[0].upper()
        if verb == "COMMIT":
            world.step("commit", "synced" if self._syncs else "unsynced")
        else:
            world.step("query")
        if verb in ("SELECT", "WITH", "PRAGMA"):
            return run(query, parameters)
        if not self.in_transaction:
            self._changes_before = self.total_changes
            self._syncs = super().execute("PRAGMA synchronous").fetchone()[0] >= _SYNCHRONOUS_FULL
            if not self._syncs:
                world.disk.before_unsynced_transaction(self.path)
        cursor = run(query, parameters)
        has_written = verb != "ROLLBACK" and self.total_changes > self._changes_before
        if has_written and self._syncs and not self.in_transaction:
            world.disk.sync_database(self.path)
        return cursor
