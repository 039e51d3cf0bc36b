"""Defines the changes to the disk that a commit comes down to.

No step destroys anything: what it displaces waits under a spare name. Each can tell from the disk
alone whether it was done, so that another process can go on after a crash. A step raises `Raced`
where something from outside is in its way.
"""

import errno
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import ClassVar

from ..base.digest import BLOCK
from ..base.errors import Raced
from ..base.paths import join, parent
from ..system import platform
from ..system.path_at import PathAt, patiently
from . import names
from .disk import Content, Mark, added_since, append_to, inode_in, mark_of, read_all, stamp_of
from .folders import Folders


@dataclass(slots=True)
class Step:
    kind: str
    """This is the key of its class in `KINDS`."""
    path: str
    spare: str = ""
    """This is the temporary name, or the source of a rename."""
    old: bytes = b""
    new: bytes = b""
    """These are the digests of the file at `path`, before and after."""
    inode: int = 0
    """This is the inode of the file that the step puts at `path`."""
    offset: int = 0
    """An append starts here."""
    old_size: int | None = None
    new_size: int | None = None
    marks: list[Mark] = field(default_factory=list[Mark])
    """Its files are known by these, should their folder be renamed after a crash."""

    done: bool = field(default=False, init=False)
    checked: os.stat_result | None = field(default=None, init=False)
    """The file at `path` had the old bytes when it was like this."""

    stages: ClassVar[bool] = False
    displaces: ClassVar[bool] = False

    def do(self, at: Folders) -> None:
        raise NotImplementedError

    def undo(self, at: Folders) -> None:
        raise NotImplementedError

    def can_undo(self, at: Folders) -> bool:
        raise NotImplementedError

    def inspect(self, at: Folders) -> None:
        """Find out from the disk whether the step is done, after it may have been cut short."""
        raise NotImplementedError

    def has_begun(self) -> bool:
        return self.done

    def finish(self, at: Folders) -> None:
        """Do what must wait until the commit can no longer be taken back."""

    def folders(self) -> list[str]:
        """Return the folders whose names it changes."""
        return [parent(self.path)]

    def was_checked(self, file: PathAt) -> bool:
        """Tell whether a file is the one that was at `path`, whatever has been written to it."""
        return bool(self.marks) and inode_in(self.marks[0]) == file.inode()

    def _is_as_checked(self, file: PathAt) -> bool:
        found = file.stat()
        return bool(found and self.checked and stamp_of(found) == stamp_of(self.checked))


class Displacing(Step):
    """Takes a file off its path. Checking first would miss a save, so it looks at what came out."""

    displaces = True
    old_data: bytes | None = None
    """Comparing with these bytes is quicker than hashing."""
    untouched: Mark | None = None
    """The displaced file had only the old bytes, and no writer, when it was like this."""
    carried = b""
    """These bytes were appended from outside, and are in both the old and the new file."""
    last_seen: os.stat_result | None = None

    def left_in_spare(self) -> Content:
        """Return what the spare file should start with."""
        return self._old() if self.done or not self.stages else Content(self.new, self.new_size)

    def _old(self) -> Content:
        return Content(self.old, self.old_size)

    def _appended(self, file: PathAt) -> bytes:
        """Return the lines that were appended to the old file. Raise `Raced` for other changes."""
        with file.opened() as fd:
            writers, self.last_seen = platform.has_writers(fd), os.fstat(fd)
            added = added_since(fd, self._old(), self.old_data)
            # Bytes that go on with the last line would be misplaced after another text.
            last = platform.read_at(fd, 1, self.old_size - 1) if added and self.old_size else b"\n"
        if added is None or last != b"\n" or not added.startswith(self.carried):
            raise Raced
        self.untouched = None if writers or added else mark_of(self.last_seen)
        return added


class Replace(Displacing):
    """Swaps a staged file in. Lines that are appended to the old file meanwhile move to the new."""

    stages = True

    def do(self, at: Folders) -> None:
        path, spare = at(self.path), at(self.spare)
        if not self._is_as_checked(path):
            # Carrying over before the swap keeps the lines in their order.
            self._carry_over(path, spare)
        patiently(lambda: platform.exchange(spare, path))
        self.done, self.untouched = True, None
        self._appended(spare)

    def finish(self, at: Folders) -> None:
        # Whatever fails here is taken up again when the displaced file is retired.
        with suppress(Raced, OSError):
            if not self.untouched:
                self._carry_over(at(self.spare), at(self.path))
        if self.carried:
            with suppress(FileNotFoundError):
                platform.sync_file(at(self.path))
        if self.checked and self.last_seen and _rights(self.checked) != _rights(self.last_seen):
            # They have changed since the staged file was given them.
            with suppress(OSError), at(self.path).opened() as fd:
                platform.copy_metadata(at(self.spare), fd)

    def undo(self, at: Folders) -> None:
        patiently(lambda: platform.exchange(at(self.spare), at(self.path)))
        self.done, self.untouched = False, None

    def can_undo(self, at: Folders) -> bool:
        added = _added(at(self.path), Content(self.new, self.new_size))
        is_ours = added == b"" or (added is not None and at(self.path).inode() == self.inode)
        return is_ours and at(self.spare).stat() is not None

    def inspect(self, at: Folders) -> None:
        path, spare, new = at(self.path), at(self.spare), Content(self.new, self.new_size)
        platform.mend_exchange(spare, path)
        if inode := spare.inode():
            self.done = inode != self.inode
        else:
            is_ours = path.inode() == self.inode and _added(path, self._old()) != b""
            self.done = is_ours or _added(path, new) == b""
        old_file, new_file = (spare, path) if self.done else (path, spare)
        after_old, after_new = _added(old_file, self._old()) or b"", _added(new_file, new) or b""
        shared = after_old if after_old in after_new else _common_lines(after_old, after_new)
        self.carried = shared if self.done or after_new.startswith(shared) else b""

    def _carry_over(self, old_file: PathAt, new_file: PathAt) -> None:
        if missing := self._appended(old_file)[len(self.carried) :]:
            append_to(new_file, missing)
            self.carried += missing


class Remove(Displacing):
    def do(self, at: Folders) -> None:
        path, spare = at(self.path), at(self.spare)
        if not self._is_as_checked(path) and self._appended(path):
            raise Raced
        patiently(lambda: path.rename(spare))
        self.done, self.untouched = True, None
        if self._appended(spare):
            raise Raced

    def undo(self, at: Folders) -> None:
        patiently(lambda: platform.rename_no_replace(at(self.spare), at(self.path)))
        self.done = False

    def can_undo(self, at: Folders) -> bool:
        return at(self.spare).stat() is not None and at(self.path).stat() is None

    def inspect(self, at: Folders) -> None:
        _drop_second_link(at(self.spare), at(self.path))
        self.done = at(self.spare).stat() is not None or at(self.path).stat() is None


class Rename(Step):
    def do(self, at: Folders) -> None:
        patiently(lambda: platform.rename_no_replace(at(self.spare), at(self.path)))
        self.done = True

    def undo(self, at: Folders) -> None:
        patiently(lambda: platform.rename_no_replace(at(self.path), at(self.spare)))
        self.done = False

    def can_undo(self, at: Folders) -> bool:
        return at(self.path).stat() is not None and at(self.spare).stat() is None

    def inspect(self, at: Folders) -> None:
        _drop_second_link(at(self.path), at(self.spare))
        self.done = at(self.spare).inode() != self.inode and at(self.path).stat() is not None

    def folders(self) -> list[str]:
        return [parent(self.path), parent(self.spare)]


class Create(Rename):
    stages = True

    def can_undo(self, at: Folders) -> bool:
        return _added(at(self.path), Content(self.new, self.new_size)) == b""

    def folders(self) -> list[str]:
        return [parent(self.path)]


class Respell(Step):
    """Changes only the case of a name. Some systems take a plain rename for no change."""

    def do(self, at: Folders) -> None:
        self._rename(at, self.spare, self.path)
        self.done = True

    def undo(self, at: Folders) -> None:
        self._rename(at, self.path, self.spare)
        self.done = False

    def can_undo(self, at: Folders) -> bool:
        return at(self.path).stat() is not None

    def inspect(self, at: Folders) -> None:
        if self._between(at).stat():
            _drop_second_link(self._between(at), at(self.spare))
            platform.rename_no_replace(self._between(at), at(self.spare))
        path = at.where(self.path)
        self.done = at(self.path).stat() is not None and names.Names().spelling(path) == path

    def _rename(self, at: Folders, source: str, target: str) -> None:
        patiently(lambda: at(source).rename(self._between(at)))
        patiently(lambda: platform.rename_no_replace(self._between(at), at(target)))

    def _between(self, at: Folders) -> PathAt:
        return at(join(parent(self.path), f".casgate-{self.inode % 2**64:016x}.tmp"))


class MakeFolder(Step):
    def do(self, at: Folders) -> None:
        at(self.path).make_folder()
        self.done = True

    def undo(self, at: Folders) -> None:
        at(self.path).remove_folder()
        self.done = False

    def can_undo(self, at: Folders) -> bool:
        return True  # The system refuses to remove one that has been filled.

    def inspect(self, at: Folders) -> None:
        self.done = at(self.path).is_folder()


class RemoveFolder(Step):
    def do(self, at: Folders) -> None:
        self.checked = at(self.path).stat()
        try:
            patiently(at(self.path).remove_folder)
        except OSError as error:
            raise (Raced() if error.errno == errno.ENOTEMPTY else error) from None
        self.done = True

    def undo(self, at: Folders) -> None:
        assert self.checked
        at(self.path).make_folder(stat.S_IMODE(self.checked.st_mode))
        at.add(self.path)
        self.done = False

    def can_undo(self, at: Folders) -> bool:
        return self.checked is not None

    def inspect(self, at: Folders) -> None:
        self.done = not at(self.path).is_folder()


class Append(Step):
    """Appends in place, so that it costs what it adds and open files stay valid."""

    added = b""
    written = 0
    before: os.stat_result | None = None
    after: os.stat_result | None = None

    def do(self, at: Folders) -> None:
        path, old = at(self.path), Content(self.old, self.offset)
        if not self.added or not (self._is_as_checked(path) or _added(path, old) is not None):
            raise Raced
        with path.opened(os.O_WRONLY | os.O_APPEND) as fd:
            if not self.written:
                self.before = os.fstat(fd)
            platform.write_all(fd, self.added[self.written :])
            self.done, self.written = True, len(self.added)
            self.after = os.fstat(fd)

    def finish(self, at: Folders) -> None:
        with suppress(FileNotFoundError):
            platform.sync_file(at(self.path))

    def undo(self, at: Folders) -> None:
        assert self.before
        with at(self.path).opened(os.O_WRONLY) as fd:
            os.ftruncate(fd, self.before.st_size)
            self.done, self.written = False, 0
            os.fsync(fd)

    def can_undo(self, at: Folders) -> bool:
        # After a crash the bytes may be another program's, so then they are never cut.
        return self.before is not None and self._tail(at) == self.added[: self.written]

    def inspect(self, at: Folders) -> None:
        if self.checked and not self.before:
            return  # This process has not written yet.
        # Something outside may have appended just before, or since.
        tail = self._tail(at)
        self.done = bool(self.added) and self.added in tail
        self.written = len(self.added) if self.done else len(tail) * self.added.startswith(tail)

    def has_begun(self) -> bool:
        return self.written > 0

    def sole_change(self) -> os.stat_result | None:
        """Return a large file's status after this append, if nothing else has changed it."""
        checked, before, after = self.checked, self.before, self.after
        alone = checked and before and stamp_of(before) == stamp_of(checked)
        return after if alone and after and BLOCK < after.st_size == self.new_size else None

    def folders(self) -> list[str]:
        return []

    def _tail(self, at: Folders) -> bytes:
        start = self.before.st_size if self.before else self.offset
        try:
            with at(self.path).opened() as fd:
                return read_all(fd, os.fstat(fd).st_size, start)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return b""


KINDS: dict[str, type[Step]] = {
    "Replace": Replace,
    "Remove": Remove,
    "Rename": Rename,
    "Create": Create,
    "Respell": Respell,
    "MakeFolder": MakeFolder,
    "RemoveFolder": RemoveFolder,
    "Append": Append,
}


def _added(file: PathAt, content: Content) -> bytes | None:
    """Return what a file has after that content, or None if it does not start with it."""
    found = file.stat()
    if not found or not stat.S_ISREG(found.st_mode):
        return None
    with file.opened() as fd:
        return added_since(fd, content)


def _rights(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_mode, found.st_uid, found.st_gid


def _common_lines(one: bytes, other: bytes) -> bytes:
    pairs = zip(one.splitlines(keepends=True), other.splitlines(keepends=True), strict=False)
    return b"".join(line for line, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _drop_second_link(kept: PathAt, dropped: PathAt) -> None:
    """A portable rename links and then unlinks, so for a moment the file has both names."""
    one, other = kept.stat(), dropped.stat()
    if one and other and os.path.samestat(one, other):
        dropped.remove()
