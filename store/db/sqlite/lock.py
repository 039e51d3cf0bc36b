"""Holds the store's lock, which covers every write to its database, across threads and processes.

The lock file names its holder.
"""

import errno
import os
import threading
import time
from typing import Self

from ...base.errors import GateError
from ...base.limits import LOCK_SECONDS
from ...system import platform

_HOLDER_BYTES = 128
_FIRST_PAUSE, _STEADY_PAUSE, _PAUSE_GIVING_WAY = 0.0003, 0.002, 0.008


class Lock:
    def __init__(self, path: str, holder: str, *, may_only_read: bool = False) -> None:
        self._path = path
        self._holder = f"{holder[:24]}, process {os.getpid()}".encode().ljust(_HOLDER_BYTES)
        # One descriptor does not exclude the threads that share it.
        self._mutex = threading.RLock()
        self._depth = 0
        self.is_read_only = False
        """The store cannot be written, as in a sandbox, so the lock is never taken."""
        try:
            self._open()
        except OSError as error:
            if not (may_only_read and error.errno in (errno.EROFS, errno.EACCES, errno.EPERM)):
                raise
            self._fd, self.is_read_only = os.open(os.devnull, os.O_RDONLY), True

    def store(self, seconds: float = LOCK_SECONDS, *, give_way: bool = False) -> Self:
        """Take the store's lock for a `with` block. This thread may have it already.

        Whoever will `give_way` asks again less often, so that commits get ahead of the keeping of
        refusals, and their writers do not come straight back to lose again.
        """
        self.check_writable()
        deadline = time.monotonic() + seconds
        if not self._mutex.acquire(timeout=seconds):
            raise busy(self._named_holder(), seconds)
        if not self._depth:
            try:
                self._take(deadline, seconds, _PAUSE_GIVING_WAY if give_way else _FIRST_PAUSE)
            except BaseException:
                self._mutex.release()
                raise
        self._depth += 1
        return self

    def check_writable(self) -> None:
        if self.is_read_only:
            why = f"{os.path.dirname(self._path)} is read-only here. Run this outside the sandbox."
            raise GateError("not_allowed", why)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        try:
            if not self._depth:
                platform.unlock(self._fd)
        finally:
            self._mutex.release()

    def flush_drive(self) -> None:
        """Wait until the store's drive has written all that was synced."""
        platform.flush_drives([self._fd])

    def device(self) -> int:
        return os.fstat(self._fd).st_dev

    def clock(self) -> int:
        """Return the file system's own time, to compare stamps with, or 0 if it is not known."""
        try:
            os.stat(self._path)  # Linux gives a finer stamp to a file that was just looked at.
            os.utime(self._path)
            return platform.changed_ns(os.stat(self._path))
        except OSError:
            return 0

    def close(self) -> None:
        os.close(self._fd)

    def _open(self) -> None:
        os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
        self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | platform.BINARY, 0o600)
        self._inode = os.fstat(self._fd).st_ino

    def _take(self, deadline: float, seconds: float, pause: float) -> None:
        while wait_for(self._fd, deadline, pause):
            try:
                if os.stat(self._path).st_ino == self._inode:
                    if platform.read_at(self._fd, _HOLDER_BYTES, 0) != self._holder:
                        platform.write_at(self._fd, self._holder, 0)
                    return
            except FileNotFoundError:
                pass
            except OSError:
                platform.unlock(self._fd)
                raise
            # The file was deleted. Its descriptor stays open, as readers may be using it.
            platform.unlock(self._fd)
            self._open()
        raise busy(self._named_holder(), seconds)

    def _named_holder(self) -> str:
        name = platform.read_at(self._fd, _HOLDER_BYTES, 0).decode(errors="replace").strip("\0 ")
        return name or "another process"


def wait_for(fd: int, deadline: float, pause: float = _FIRST_PAUSE) -> bool:
    """`flock` has no timeout, so poll it, soon at first and then at a steady pace."""
    while not platform.try_lock(fd):
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = max(pause, min(pause * 1.5, _STEADY_PAUSE))
    return True


def busy(holder: str, seconds: float) -> GateError:
    return GateError(
        "busy",
        f"The lock is held by {holder}, and was not free within {seconds:g} seconds. Try again; if "
        "it lasts, that process is suspended or stuck.",
    )
