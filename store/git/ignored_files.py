"""Brings the files that git ignores, such as installed packages, into a private copy.

They are copied: a link would run the shared folder's code, and a build could write through it.
"""

import json
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress

from ..base.paths import join, parent, upwards, within

_LARGEST_REWRITTEN = 256 * 1024
_AGE_NS = 10 * 365 * 86400 * 10**9
"""Copies are dated back by this, so that build tools take them for older than every source."""
_FOLDER = 0
_SKIPPED = frozenset((".git", "__pycache__"))


class Mirror:
    """Copies what has changed since last time, with the copy's path for the project's."""

    def __init__(self, source: str, target: str) -> None:
        self._source, self._target = source, target
        self._mention = re.compile(rb"(?<![\w.-])%s(?![\w.-])" % re.escape(os.fsencode(source)))
        self._earlier: dict[str, int] = {}
        self._stamps: dict[str, int] = {}
        self._private: tuple[str, ...] = ()

    def moved(self, text: str) -> str:
        return os.fsdecode(self._moved(os.fsencode(text)))

    def moved_back(self, text: str) -> str:
        return text.replace(self._target, self._source)

    def update(self, names: Iterable[str], record: str, private: tuple[str, ...]) -> None:
        """Mirror these files and folders, and drop the others that `record` lists.

        A path is left out if it starts with one of `private` once a slash is added to it.
        """
        with suppress(OSError, ValueError), open(record, "rb") as file:
            self._earlier = json.load(file)
        self._private = private
        for name in names:
            if _SKIPPED.isdisjoint(name.split("/")):
                make_way(self._target, name)
                self._visit(name, os.path.lexists(join(self._target, name)))
        for name in self._earlier.keys() - self._stamps.keys():
            path = join(self._target, name)
            if os.path.realpath(parent(path)) == parent(path):
                remove(path)
        if self._stamps != self._earlier:
            with open(record, "w", encoding="ascii") as file:
                file.write(json.dumps(self._stamps))

    def copy_tree(self, source: str, target: str) -> None:
        """Copy a small file or folder from anywhere, if it exists."""
        with suppress(FileNotFoundError):
            if os.path.isdir(source):
                os.mkdir(target)
                for name in os.listdir(source):
                    if not name.endswith(".sample"):
                        self.copy_tree(join(source, name), join(target, name))
            else:
                self._copy(source, target, os.lstat(source))

    def _visit(self, name: str, is_there: bool) -> None:
        source, target = f"{self._source}/{name}", f"{self._target}/{name}"
        try:
            found = os.lstat(source)
            is_folder = stat.S_ISDIR(found.st_mode)
            stamp = (
                _FOLDER
                if is_folder
                else hash((found.st_mtime_ns, found.st_ctime_ns, found.st_size))
            )
            is_current = is_there and self._earlier.get(name) == stamp
            if (is_folder or not is_current) and f"{source}/".startswith(self._private):
                return
            if is_folder:
                self._visit_folder(name, source, target, is_there)
            elif not is_current:
                if is_there:
                    remove(target)
                self._copy(source, target, found)
            self._stamps[name] = stamp
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass  # It has just gone, or its owner could not use it either.

    def _visit_folder(self, name: str, source: str, target: str, is_there: bool) -> None:
        if is_there and stat.S_ISDIR(os.lstat(target).st_mode):
            there = set(os.listdir(target))
        else:
            there = set[str]()
            if is_there:
                remove(target)
            os.mkdir(target)
        for child in os.listdir(source):
            if child not in _SKIPPED:
                self._visit(f"{name}/{child}", child in there)

    def _copy(self, source: str, target: str, found: os.stat_result) -> None:
        if stat.S_ISLNK(found.st_mode):
            os.symlink(self._link_for(source), target, os.path.isdir(source))
        elif stat.S_ISREG(found.st_mode):
            mode = stat.S_IMODE(found.st_mode) | 0o600
            with (
                open(source, "rb", buffering=0) as old,
                open(target, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as new,
            ):
                if found.st_size <= _LARGEST_REWRITTEN:
                    data = old.readall()
                    new.write(data if b"\0" in data else self._moved(data))
                elif not _clone(old.fileno(), new.fileno()):
                    shutil.copyfileobj(old, new)
            when = found.st_mtime_ns - _AGE_NS * (found.st_mtime_ns > 2 * _AGE_NS)
            os.utime(target, ns=(when, when))

    def _link_for(self, link: str) -> str:
        """Return where a link's copy leads: to the same place, or to its twin in the copy."""
        return self.moved(os.path.normpath(os.path.join(parent(link), os.readlink(link))))

    def _moved(self, data: bytes) -> bytes:
        if os.fsencode(self._source) not in data:
            return data
        return self._mention.sub(lambda _: os.fsencode(self._target), data)


def make_way(top: str, name: str) -> None:
    """Make real folders above a name, so that no link there can lead out of the copy."""
    for folder in reversed(upwards(parent(join(top, name)))):
        is_inside = folder != top and within(folder, top)
        if is_inside and (os.path.islink(folder) or not os.path.isdir(folder)):
            remove(folder)
            os.mkdir(folder)


def remove(path: str) -> None:
    """Remove whatever is at a path, read-only or not."""
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                remove(join(path, name))
            os.rmdir(path)
        else:
            if sys.platform == "win32" and stat.S_ISREG(mode):
                os.chmod(path, 0o600)
            os.unlink(path)


def _clone(old: int, new: int) -> bool:
    """Let two files share their blocks, where the file system can."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.ioctl(new, 0x40049409, old)  # FICLONE
            return True
    return False
