"""Turns a plan into changes to the disk.

Each step can tell from the disk alone whether it was done, so that another process can finish or
undo it after a crash. None destroys anything: what a step displaces waits under a temporary name.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from ..base.paths import is_secret, parent, temporary_beside
from ..base.records import Effect, Plan
from . import platform
from .disk import digest_at, opened, read_all


@dataclass(slots=True)
class Step:
    path: str
    spare: str = ""
    """This is the temporary name, or the source of a rename."""
    old: bytes = b""
    new: bytes = b""
    """These are the digests of the file at `path`, before and after."""
    inode: int = 0
    """This is the inode of the file that the step puts at `path`."""
    offset: int = 0
    kind: str = ""
    """This names the step in a stored intent."""

    stages: ClassVar[bool] = False
    displaces: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.kind = self.kind or next(name for name, kind in KINDS.items() if kind is type(self))

    def do(self) -> None:
        raise NotImplementedError

    def undo(self) -> None:
        raise NotImplementedError

    def is_done(self) -> bool:
        raise NotImplementedError

    def can_do(self) -> bool:
        """Tell whether the way is free of changes from outside."""
        return digest_at(self.path) == self.old if self.old else not os.path.lexists(self.path)

    def can_undo(self) -> bool:
        return digest_at(self.path) == self.new if self.new else not os.path.lexists(self.path)

    def mend(self) -> None:
        """Leave the step either done or not, where it was cut short."""

    def to_sync(self) -> list[str]:
        return [parent(self.path)]


class Replace(Step):
    stages = displaces = True

    def do(self) -> None:
        platform.exchange(self.spare, self.path)

    def undo(self) -> None:
        platform.exchange(self.spare, self.path)

    def is_done(self) -> bool:
        found = _inode(self.spare)
        return digest_at(self.path) == self.new if found is None else found != self.inode

    def can_do(self) -> bool:
        return _inode(self.spare) == self.inode and Step.can_do(self)

    def can_undo(self) -> bool:
        return os.path.lexists(self.spare) and Step.can_undo(self)

    def mend(self) -> None:
        platform.mend_exchange(self.spare, self.path)


class Rename(Step):
    def do(self) -> None:
        platform.rename_no_replace(self.spare, self.path)

    def undo(self) -> None:
        platform.rename_no_replace(self.path, self.spare)

    def is_done(self) -> bool:
        return _inode(self.spare) != self.inode and os.path.lexists(self.path)

    def can_do(self) -> bool:
        return _inode(self.spare) == self.inode and not os.path.lexists(self.path)

    def can_undo(self) -> bool:
        return not os.path.lexists(self.spare)

    def mend(self) -> None:
        _drop_second_link(self.path, self.spare)

    def to_sync(self) -> list[str]:
        return [parent(self.path), parent(self.spare)]


class Create(Rename):
    stages = True

    def can_undo(self) -> bool:
        return digest_at(self.path) == self.new


class Remove(Step):
    displaces = True

    def do(self) -> None:
        os.rename(self.path, self.spare)

    def undo(self) -> None:
        platform.rename_no_replace(self.spare, self.path)

    def is_done(self) -> bool:
        return os.path.lexists(self.spare) or not os.path.lexists(self.path)

    def can_undo(self) -> bool:
        return os.path.lexists(self.spare) and Step.can_undo(self)

    def mend(self) -> None:
        _drop_second_link(self.spare, self.path)


class MakeFolder(Step):
    def do(self) -> None:
        os.mkdir(self.path)

    def undo(self) -> None:
        os.rmdir(self.path)

    def is_done(self) -> bool:
        return os.path.isdir(self.path)

    def can_undo(self) -> bool:
        return not os.listdir(self.path)


class Append(Step):
    """Appends in place, so that it costs what it adds and open files stay valid."""

    added = b""
    before: os.stat_result | None = None
    after: os.stat_result | None = None

    def do(self) -> None:
        with opened(self.path, os.O_WRONLY | os.O_APPEND) as fd:
            self.before = os.fstat(fd)
            platform.write_all(fd, self.added)
            self.after = os.fstat(fd)

    def undo(self) -> None:
        os.truncate(self.path, self.offset)

    def is_done(self) -> bool:
        # Something outside may have appended just before, or since.
        return bool(self.added) and self.added in self._tail()

    def can_do(self) -> bool:
        return bool(self.added) and Step.can_do(self)

    def can_undo(self) -> bool:
        return self._tail() == self.added

    def mend(self) -> None:
        tail = self._tail()
        if not tail or tail == self.added or not self.added.startswith(tail):
            return
        if self.before:
            self.undo()
            return
        # After a crash these bytes may be another program's, so they are added to and never cut.
        with opened(self.path, os.O_WRONLY | os.O_APPEND) as fd:
            platform.write_all(fd, self.added[len(tail) :])

    def to_sync(self) -> list[str]:
        return [self.path]

    def _tail(self) -> bytes:
        try:
            with opened(self.path) as fd:
                return read_all(fd, os.fstat(fd).st_size, self.offset)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return b""


KINDS: dict[str, type[Step]] = {
    "Replace": Replace,
    "Rename": Rename,
    "Create": Create,
    "Remove": Remove,
    "MakeFolder": MakeFolder,
    "Append": Append,
}


def steps_for(plan: Plan) -> list[Step]:
    """Appends come last: they alone cannot be undone without a race with outside writers."""
    effects = {effect.before.path: effect for effect in plan.effects if not effect.carried}
    renamed = {
        effect.before.path: source.path
        for effect in effects.values()
        if (source := effect.source)
        and effect.digest == source.digest
        and effect.before.kind == "absent"
        and effects[source.path].digest is None
        and _device(source.path) == _device(effect.before.path)
    }
    pairs = [*plan.moved_folders, *((source, target) for target, source in renamed.items())]
    steps: list[Step] = [Rename(to, source, inode=os.lstat(source).st_ino) for source, to in pairs]
    settled = {*renamed, *renamed.values()}
    steps += filter(None, (_step(each) for path, each in effects.items() if path not in settled))
    filled = {folder for path in plan.written_paths() for folder in missing_folders(path)}
    steps += [MakeFolder(folder) for folder in plan.made_folders if folder not in filled]
    return sorted(steps, key=lambda step: isinstance(step, Append))


def missing_folders(path: str) -> list[str]:
    """Return the folders above a path that do not exist, outermost first."""
    missing: list[str] = []
    while not os.path.lexists(path := parent(path)) and path != parent(path):
        missing.insert(0, path)
    return missing


def stage(step: Step, data: bytes, like: str | None, mode: int | None = None) -> None:
    """Write the new bytes under the step's temporary name, on the target's file system.

    They get the metadata of the file `like`, or else `mode`, or else those of any new file.
    """
    private = like or mode is not None or is_secret(step.path)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | platform.BINARY
    fd = os.open(step.spare, flags, 0o600 if private else 0o666)
    try:
        platform.write_all(fd, data)
        if like:
            platform.copy_metadata(like, fd)
        elif mode is not None:
            os.chmod(step.spare, mode)
        platform.sync(fd)
        step.inode = os.fstat(fd).st_ino
    finally:
        os.close(fd)


def _step(effect: Effect) -> Step | None:
    before = effect.before
    old, new = before.digest or b"", effect.digest or b""
    if old == new:
        return None
    if effect.added:
        step = Append(before.path, old=old, new=new, offset=before.size)
        step.added = effect.added
        return step
    kind = Replace if old and new else Create if new else Remove
    return kind(before.path, temporary_beside(before.path), old, new)


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None


def _device(path: str) -> int:
    """Return the file system that a path is, or would be, on."""
    return os.stat(parent([*missing_folders(path), path][0])).st_dev


def _drop_second_link(kept: str, dropped: str) -> None:
    """A portable rename links and then unlinks, so for a moment the file has both names."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.path.samestat(os.lstat(kept), os.lstat(dropped)):
            os.unlink(dropped)
