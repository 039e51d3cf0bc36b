"""Checks a plan against the disk, turns it into steps, and stages their files."""

import errno
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from ..base.errors import Raced
from ..base.paths import fold, is_secret, parent, temporary_in
from ..base.records import Effect, Plan, State
from ..system import platform
from ..system.path_at import PathAt
from .disk import Disk, mark_of
from .folders import Folders
from .scratch import Scratch, hidden_from_git
from .steps import KINDS, Append, Create, Displacing, Replace, Step

_MOST_OPEN = 64


def steps_for(plan: Plan, effects: Mapping[str, Effect], at: Folders) -> list[Step]:
    """Return a plan's steps. Appends come last, since they are the hardest to take back."""
    renamed = {
        path: source.path
        for path, effect in effects.items()
        if (source := effect.source)
        and effect.digest == source.digest
        and effect.before.kind == "absent"
        and effects[source.path].digest is None
        and at.device(source.path) == at.device(path)
    }
    pairs = [*plan.moved_folders, *((source, target) for target, source in renamed.items())]
    steps = [_rename(source, target, at) for source, target in pairs]
    settled = {*renamed, *renamed.values()}
    steps += filter(None, (_change(each) for path, each in effects.items() if path not in settled))
    if plan.made_folders:
        filled = {folder for path in plan.written_paths() for folder in at.missing(path)}
        steps += (_step("MakeFolder", each) for each in plan.made_folders if each not in filled)
    steps += (_step("RemoveFolder", each) for each in plan.removed_folders)
    return sorted(steps, key=lambda step: isinstance(step, Append))


def check(
    plan: Plan, effects: Mapping[str, Effect], steps: list[Step], disk: Disk, at: Folders
) -> None:
    """Raise `Raced` unless the files are as the plan found them, or may have grown since."""
    growing = {step.path: step for step in steps if isinstance(step, Displacing | Append)}
    for state in [*(effect.before for effect in effects.values()), *plan.unchanged]:
        step = growing.pop(state.path, None)
        found = at(state.path).stat() if step else None
        if step and found:
            step.marks.append(mark_of(found))
        if disk.holds(state, swapping=found if isinstance(step, Replace) else None):
            if step:
                step.checked = found
        elif not (plan.allow_outside_appends and isinstance(step, Replace | Append)):
            raise Raced


def folders_to_make(steps: list[Step], at: Folders) -> list[str]:
    """Return the missing folders that the steps need, outermost first."""
    missing = list(dict.fromkeys(folder for step in steps for folder in at.missing(step.path)))
    for folder in missing:
        if at(folder).is_folder():
            raise Raced  # It has come since the locks were taken.
        if at(folder).stat():
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
    return missing


def folder_modes(plan: Plan, at: Folders) -> dict[str, int]:
    found = {folder: at(source).stat() for folder, source in plan.made_from.items()}
    return {folder: stat.S_IMODE(each.st_mode) for folder, each in found.items() if each}


def name_spares(plan: Plan, steps: list[Step], scratch: Scratch, at: Folders) -> None:
    places: dict[tuple[str, bool], str] = {}
    for step in steps:
        if step.stages or step.displaces:
            folder, is_new = home_of(step, plan, at), isinstance(step, Create)
            if (folder, is_new) not in places:
                places[folder, is_new] = scratch.place_for(
                    folder, at.device(step.path), new_file=is_new
                )
            step.spare = temporary_in(places[folder, is_new])
    # A place in the project moves if the project does.
    for place in set(places.values()) - {scratch.folder, *(folder for folder, _ in places)}:
        at.add(place)


def home_of(step: Step, plan: Plan, at: Folders) -> str:
    """Return the nearest folder above a step's path that is there before and after the commit."""
    folder = at.above(step.path)
    while folder in plan.removed_folders:
        folder = parent(folder)
    return folder


class StagedFiles:
    """Writes files under their steps' spare names, and syncs them all at the end of its block."""

    def __init__(self) -> None:
        self._open: list[tuple[Step, int]] = []

    def add(
        self, step: Step, data: bytes, at: Folders, like: PathAt | None, mode: int | None = None
    ) -> None:
        """The file gets the metadata of `like`, or else `mode`, or else that of any new file."""
        private = like or mode is not None or is_secret(step.path, data)
        fd = at(step.spare).open(os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        self._open.append((step, fd))
        platform.write_for_sync(fd, data)
        if like:
            platform.copy_metadata(like, fd)
        elif mode is not None:
            platform.set_mode(fd, mode)
        if len(self._open) >= _MOST_OPEN:
            self._sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, _error: object, _traceback: object) -> None:
        try:
            if kind is None:
                self._sync()
        finally:
            for _, fd in self._open:
                with suppress(OSError):
                    os.close(fd)

    def _sync(self) -> None:
        while self._open:
            step, fd = self._open[-1]
            os.fsync(fd)
            step.marks.append(mark_of(found := os.fstat(fd)))
            step.inode = found.st_ino
            os.close(self._open.pop()[1])


def new_bytes(effect: Effect) -> bytes:
    """A file that only moves is read now, so that one at a time is in memory."""
    source: State | None = effect.source
    return source.read(0, source.size) if effect.data is None and source else effect.data or b""


def _rename(source: str, target: str, at: Folders) -> Step:
    if not (found := at(source).stat()):
        raise Raced
    respelled = fold(source) == fold(target) and at(target).inode() == found.st_ino
    if respelled:
        hidden_from_git(parent(source))
    step = _step("Respell" if respelled else "Rename", target)
    step.spare, step.inode, step.marks = source, found.st_ino, [mark_of(found)]
    return step


def _change(effect: Effect) -> Step | None:
    before = effect.before
    old, new = before.digest or b"", effect.digest or b""
    if old == new:
        return None
    kind = "Append" if effect.added else "Replace" if old and new else "Create" if new else "Remove"
    step = _step(kind, before.path)
    step.old, step.new, step.old_size, step.new_size = old, new, before.size, effect.size
    if isinstance(step, Append):
        step.offset, step.added = before.size, effect.added or b""
    elif isinstance(step, Displacing):
        step.old_data = before.data
    return step


def _step(kind: str, path: str) -> Step:
    return KINDS[kind](kind, path)
