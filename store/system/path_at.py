"""Reaches a file through its open folder, so that renaming the folder cannot lead us astray."""

import errno
import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from ..base.errors import Code, GateError

if sys.platform == "win32":
    from . import windows

T = TypeVar("T")
IN_USE_SECONDS = 3.0
_SHARING_VIOLATIONS = (32, 33, 1175, 1176, 1177, 1224)
"""Windows gives these errors where another program has a file open, locked or mapped."""
_ACCESS_DENIED = 5
# Never wait on a FIFO, or follow a link, that has taken a file's place since it was looked at.
_PLAIN_FILE: int = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_CODES: dict[int | None, Code] = {
    errno.EACCES: "not_allowed",
    errno.EPERM: "not_allowed",
    errno.EROFS: "not_allowed",
    errno.ELOOP: "not_allowed",
    errno.ENAMETOOLONG: "invalid_arguments",
    errno.ENOTDIR: "invalid_arguments",
}


class _Descriptor(int):
    """Closes itself at the end of a `with` block."""

    def __enter__(self) -> int:
        return int(self)

    def __exit__(self, *_: object) -> None:
        os.close(self)


class PathAt(NamedTuple):
    """Names a file relative to the descriptor of a folder, or by its whole path."""

    name: str
    folder: int | None = None

    def open(self, flags: int = os.O_RDONLY, mode: int = 0o600, *, patient: bool = True) -> int:
        if sys.platform == "win32":
            attempt = partial(windows.open_shared, self.name, flags)
            return patiently(attempt) if patient else attempt()
        return os.open(self.name, flags | _PLAIN_FILE, mode, dir_fd=self.folder)

    def opened(
        self, flags: int = os.O_RDONLY, mode: int = 0o600, *, patient: bool = True
    ) -> _Descriptor:
        return _Descriptor(self.open(flags, mode, patient=patient))

    def stat(self) -> os.stat_result | None:
        """Return None only where nothing is there. A folder that cannot be read raises."""
        try:
            return os.lstat(self.name, dir_fd=self.folder)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def inode(self) -> int | None:
        return found.st_ino if (found := self.stat()) else None

    def is_folder(self) -> bool:
        return (found := self.stat()) is not None and stat.S_ISDIR(found.st_mode)

    def rename(self, target: "PathAt") -> None:
        os.rename(self.name, target.name, src_dir_fd=self.folder, dst_dir_fd=target.folder)

    def link(self, target: "PathAt") -> None:
        os.link(self.name, target.name, src_dir_fd=self.folder, dst_dir_fd=target.folder)

    def remove(self) -> None:
        """Unlink the file, if it is there."""
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(self.name, dir_fd=self.folder)

    def make_folder(self, mode: int = 0o777) -> None:
        os.mkdir(self.name, mode, dir_fd=self.folder)

    def remove_folder(self) -> None:
        os.rmdir(self.name, dir_fd=self.folder)


def is_in_use(error: BaseException) -> bool:
    """Tell whether an error says that another program has the file open, which may pass."""
    code = getattr(error, "winerror", None)
    if code == _ACCESS_DENIED and isinstance(error, OSError) and error.filename2:
        return os.path.isdir(error.filename)  # A folder cannot move while a file in it is open.
    return code in _SHARING_VIOLATIONS


def explain(error: OSError, path: str) -> GateError:
    if is_in_use(error):
        return GateError(
            "busy", f"Another program has {path} open, and did not let go of it.", reason="in_use"
        )
    cause = (error.strerror or str(error)).rstrip(".")
    if error.errno == errno.ENOTDIR:
        cause = "a part of the path is a file, not a folder"
    return GateError(_CODES.get(error.errno, "io_error"), f"{path}: {cause}.")


def patiently(action: Callable[[], T]) -> T:
    """Try an action again for a few seconds while another program has its file open."""
    started, pause = time.monotonic(), 0.002
    while True:
        try:
            return action()
        except OSError as error:
            if not is_in_use(error) or time.monotonic() - started >= IN_USE_SECONDS:
                raise
        time.sleep(pause := min(pause * 2, 0.1))
