"""Locks the folders that a commit works in, and keeps them open while it does.

The locks are on the folders themselves, so servers with different stores exclude each other too.
"""

import os
import sys
import threading
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from ..base.errors import GateError, Raced
from ..base.limits import LOCK_SECONDS
from ..base.paths import parent, upwards, within
from ..db.sqlite import lock
from ..system import platform
from ..system.path_at import PathAt

_NESTED_SECONDS = 0.05
_PAUSE_SECONDS = 0.002


class _Thread(threading.local):
    def __init__(self) -> None:
        self.locked: set[tuple[int, int]] = set()


_thread = _Thread()


class Folders:
    """Leads from paths to files. A folder that is renamed meanwhile takes its paths along."""

    def __init__(self, renamed: Mapping[str, str] = {}) -> None:
        """`renamed` gives the present path of each folder that has moved already."""
        self._renamed = renamed
        self._open: dict[str, int] = {}
        self._found: dict[str, os.stat_result] = {}
        self._to_close: list[tuple[int, tuple[int, int] | None]] = []
        self.devices: dict[int, int] = {}
        """This has a descriptor on each file system."""
        self._owner: int | None = None
        """This process held a lock that was asked for."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, path: str) -> PathAt:
        folder = self.above(path)
        if sys.platform == "win32" or folder not in self._open:
            return PathAt(self.where(path))
        return PathAt(path[len(folder) :].lstrip("/") or ".", self._open[folder])

    def where(self, path: str) -> str:
        """Return the path at which a file was when the locks were taken."""
        for old, new in self._renamed.items():
            if within(path, old):
                return new + path[len(old) :]
        return path

    def above(self, path: str) -> str:
        """Return the nearest open folder above a path."""
        if (folder := parent(path)) in self._open:
            return folder
        way = upwards(folder)
        return next(filter(self._open.__contains__, way), way[-1])

    def missing(self, path: str) -> list[str]:
        """Return the folders above a path that did not exist, outermost first."""
        if (above := self.above(path)) == parent(path):
            return []
        way = upwards(parent(path))
        return way[: way.index(above)][::-1]

    def device(self, path: str) -> int:
        """Return the file system that a path is, or would be, on."""
        return self._found[self.above(path)].st_dev

    def are_in_place(self) -> bool:
        """Tell whether each path still leads to the folder that is open for it."""
        return all(os.path.samestat(os.stat(path), found) for path, found in self._found.items())

    def add(self, folder: str) -> None:
        """Open one more folder, without a lock."""
        if sys.platform != "win32":
            self._open[folder] = fd = self(folder).open(os.O_RDONLY | os.O_DIRECTORY)
            self._to_close.append((fd, None))

    def sync(self, folders: Iterable[str]) -> None:
        """Make the names in these folders durable. Windows has no such call."""
        for folder in set(folders) if sys.platform != "win32" else ():
            if folder in self._open:
                platform.sync_folder(self._open[folder])
            else:
                with suppress(FileNotFoundError), self(folder).opened() as fd:
                    platform.sync_folder(fd)

    def lock(self, wanted: Sequence[Iterable[str]], seconds: float) -> list[bool]:
        """Lock the nearest existing folder above each path, and say for which sets that worked.

        It waits only until one set is locked whole.
        """
        # All take them in one order, so none waits in a circle. One who holds some cannot wait.
        nested = bool(_thread.locked)
        deadline = time.monotonic() + (_NESTED_SECONDS if nested else seconds)
        sets = [sorted(set(map(self._existing, set(map(parent, paths))))) for paths in wanted]
        while True:
            # Waiting for one of several would hold up the others.
            patience = deadline if len(sets) == 1 else 0
            taken = [all(self._lock(folder, patience) for folder in each) for each in sets]
            if any(taken):
                return taken
            if time.monotonic() >= deadline:
                holder = f"process {self._owner}" if self._owner else "another server"
                raise Raced if nested else lock.busy(holder, seconds)
            self.close()
            time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        """This never fails, since the commit may have landed."""
        for fd, identity in self._to_close:
            if identity:
                _thread.locked.discard(identity)
                with suppress(OSError):
                    platform.unlock(fd)
            with suppress(OSError):
                os.close(fd)
        self._open, self._found, self._to_close, self.devices = {}, {}, [], {}

    def _lock(self, folder: str, deadline: float) -> bool:
        if folder in self._found:
            return True
        try:
            fd = platform.open_folder_lock(self.where(folder))
            self._to_close.append((fd, None))
            found = os.stat(self.where(folder) if sys.platform == "win32" else fd)
        except (FileNotFoundError, NotADirectoryError):
            raise Raced from None
        if (identity := (found.st_dev, found.st_ino)) not in _thread.locked:
            if not lock.wait_for(fd, deadline):
                self._owner = self._owner or platform.lock_owner(fd)
                return False
            self._to_close[-1] = (fd, identity)
            _thread.locked.add(identity)
        self._open[folder], self._found[folder] = fd, found
        self.devices[found.st_dev] = fd
        return True

    def _existing(self, folder: str) -> str:
        while not os.path.isdir(self.where(folder)) and folder != parent(folder):
            folder = parent(folder)
        return folder


@contextmanager
def locked(
    paths: Iterable[str], seconds: float = LOCK_SECONDS, renamed: Mapping[str, str] = {}
) -> Generator[Folders]:
    """Lock the folders of these paths, which this thread may have done already."""
    with Folders(renamed) as folders:
        folders.lock([paths], seconds)
        yield folders


def check_served(paths: Iterable[str], roots: Sequence[str], at: Folders | None = None) -> None:
    """Refuse paths in a served folder that has gone, which a write would make again."""
    for path in paths:
        for root in roots:
            if not within(path, root):
                continue
            if not (within(at.above(path), root) if at and path != root else os.path.isdir(root)):
                raise GateError(
                    "not_found",
                    f"The served folder {root} has gone: it was moved, renamed or deleted. Put "
                    "it back, or start the server on its new path.",
                )
