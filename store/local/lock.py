"""These locks make a check and a write one step, across threads and processes.

The store's lock covers every write to its database. Folders are locked as well, since two stores do
not share a lock file, and a lock file can be deleted.

The lock file names its holder, and carries a note of what to clear up should the holder die.
"""

import os
import threading
import time
from collections.abc import Generator, Iterable
from contextlib import contextmanager

from ..base import on_loop
from ..base.errors import GateError
from ..base.limits import LOCK_SECONDS
from ..base.paths import parent
from . import platform

_HOLDER_BYTES = 128
_FIRST_PAUSE, _STEADY_PAUSE, _PAUSE_GIVING_WAY = 0.0003, 0.002, 0.008


class Lock:
    def __init__(self, path: str, holder: str) -> None:
        self._path = path
        self._holder = f"{holder[:24]}, process {os.getpid()}".encode().ljust(_HOLDER_BYTES)
        # One descriptor does not exclude the threads that share it.
        self._mutex = threading.RLock()
        self._depth = 0
        self._deadline = 0.0
        self._folders: set[tuple[int, int]] = set()
        self._open()

    @contextmanager
    def store(self, seconds: float = LOCK_SECONDS, *, give_way: bool = False) -> Generator[None]:
        """Hold the store's lock, which this thread may have already.

        Whoever will `give_way` asks again less often, so that commits get ahead of the keeping of
        refusals, and their writers do not come straight back to lose again.
        """
        self._acquire(seconds, _PAUSE_GIVING_WAY if give_way else _FIRST_PAUSE)
        try:
            yield
        finally:
            self._release()

    @contextmanager
    def folders_of(self, paths: Iterable[str]) -> Generator[None]:
        """With the store's lock held, lock the nearest existing folder above each path."""
        taken: dict[int, tuple[int, int] | None] = {}
        try:
            # Every process takes them in the same order, so none waits in a circle.
            for folder in sorted({_existing(each) for each in set(map(parent, paths))}):
                fd = platform.open_folder_lock(folder)
                taken[fd] = None
                found = os.fstat(fd)
                if (identity := (found.st_dev, found.st_ino)) in self._folders:
                    continue
                if not _wait_for(fd, self._deadline):
                    owner = platform.lock_owner(fd)
                    raise _busy(f"process {owner}" if owner else "another server", LOCK_SECONDS)
                taken[fd] = identity
                self._folders.add(identity)
            yield
        finally:
            for fd, identity in taken.items():
                if identity:
                    self._folders.discard(identity)
                    platform.unlock(fd)
                os.close(fd)

    def has_note(self) -> bool:
        return platform.read_at(self._fd, 1, _HOLDER_BYTES) == b"{"

    def read_note(self) -> bytes:
        size = os.fstat(self._fd).st_size
        return platform.read_at(self._fd, size, _HOLDER_BYTES).partition(b"\n")[0]

    def write_note(self, note: bytes) -> None:
        platform.write_at(self._fd, note + b"\n", _HOLDER_BYTES)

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

    def _acquire(self, seconds: float, pause: float) -> None:
        wait = on_loop.patience(seconds)
        deadline = time.monotonic() + wait
        if not self._mutex.acquire(timeout=wait):
            raise _busy(self._named_holder(), seconds)
        if not self._depth:
            try:
                self._take(deadline, seconds, pause)
            except BaseException:
                self._mutex.release()
                raise
            self._deadline = deadline
        self._depth += 1

    def _release(self) -> None:
        self._depth -= 1
        try:
            if not self._depth:
                platform.unlock(self._fd)
        finally:
            self._mutex.release()

    def _take(self, deadline: float, seconds: float, pause: float) -> None:
        while _wait_for(self._fd, deadline, pause):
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
        raise _busy(self._named_holder(), seconds)

    def _named_holder(self) -> str:
        name = platform.read_at(self._fd, _HOLDER_BYTES, 0).decode(errors="replace").strip("\0 ")
        return name or "another process"


def _wait_for(fd: int, deadline: float, pause: float = _FIRST_PAUSE) -> bool:
    """`flock` has no timeout, so poll it, soon at first and then at a steady pace."""
    while not platform.try_lock(fd):
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = max(pause, min(pause * 1.5, _STEADY_PAUSE))
    return True


def _existing(folder: str) -> str:
    while not os.path.isdir(folder) and folder != parent(folder):
        folder = parent(folder)
    return folder


def _busy(holder: str, seconds: float) -> Exception:
    if on_loop.patience(seconds) < seconds:
        return on_loop.WouldBlock()
    return GateError(
        "busy",
        f"The lock is held by {holder}, and was not free within {seconds:g} seconds. Try again; if "
        "it lasts, that process is suspended or stuck.",
    )
