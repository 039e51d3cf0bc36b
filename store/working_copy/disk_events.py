"""Watches the disk for any number of paths at once, whether or not they exist."""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import NamedTuple

import watchfiles

from ..base.paths import concerned, is_temporary, parent, upwards

# inotify has no recursion. watchfiles would walk the tree for it, through every symbolic link and
# holding the interpreter's lock, so on Linux each folder is named instead.
_RECURSIVE = sys.platform != "linux"
_MOST_FOLDERS = 5000

_QUIET_MS = 25
"""A save is several events. Looking between them would make a version of half a file."""
_LONGEST_BURST_MS = 200
_TICK_MS = 50
_RECHECK_SECONDS = 0.2
_POLL_SECONDS = 0.2
_POLLS_BEFORE_RETRY = 300
"""Each try walks thousands of folders, so only a new path to watch brings the next forward."""

Paths = Callable[[], set[str]]
Ring = Callable[[Iterable[str] | None], None]


class _Anchor(NamedTuple):
    """This folder is watched for a path, since a file's own watch ends when it is replaced."""

    folder: str
    inode: int
    deep: bool


def follow(paths: Paths, ring: Ring, private: tuple[str, ...]) -> None:
    """Ring the paths that may have changed. Returns when the watch has to be set up afresh."""
    try:
        _watch(paths, ring, private)
    except FileNotFoundError:
        ring(None)  # A folder went while the watch was being set up.
        time.sleep(_TICK_MS / 1000)
    except (OSError, RuntimeError):
        # Out of watches, or a name that is not UTF-8. The waiters' own looks then do the polling.
        unwatched = paths()
        for _ in range(_POLLS_BEFORE_RETRY):
            if not unwatched or paths() != unwatched:
                time.sleep(_TICK_MS / 1000)
                return
            ring(None)
            time.sleep(_POLL_SECONDS)


def _watch(paths: Paths, ring: Ring, private: tuple[str, ...]) -> None:
    if not (known := paths()):
        return
    anchors = set(map(_anchor, known))
    folders = _folders(anchors, private)
    batches = watchfiles.watch(
        *folders,
        watch_filter=None,
        debounce=_LONGEST_BURST_MS,
        step=_QUIET_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        recursive=_RECURSIVE,
        poll_delay_ms=int(_POLL_SECONDS * 1000),
        ignore_permission_denied=False,  # True would hide a lack of watches too.
    )
    with closing(batches):
        first = next(batches)
        ring(None)
        if _is_reshaped(first, folders, anchors) or _folders(anchors, private) != folders:
            return
        checked = time.monotonic()
        for batch in batches:
            now, changed = paths(), {_slashed(path) for _, path in batch}
            changed = {p for p in changed if not (is_temporary(p) or f"{p}/".startswith(private))}
            if changed:
                ring(concerned(now, changed))
            if not now or _is_reshaped(batch, folders, anchors):
                return
            # No event tells of a folder further up being renamed.
            if now != known or time.monotonic() - checked > _RECHECK_SECONDS:
                if not anchors.issuperset(map(_anchor, now)):
                    return
                known, checked = now, time.monotonic()


def _anchor(path: str) -> _Anchor:
    for folder in upwards(path):
        with suppress(OSError):
            if stat.S_ISDIR((found := os.stat(folder)).st_mode):
                return _Anchor(folder, found.st_ino, folder == path)
    raise FileNotFoundError(path)


def _folders(anchors: set[_Anchor], private: tuple[str, ...]) -> set[str]:
    found: set[str] = set()
    pending = [] if _RECURSIVE else [anchor.folder for anchor in anchors if anchor.deep]
    while pending:
        if (folder := pending.pop()) in found or f"{folder}/".startswith(private):
            continue
        with suppress(OSError, UnicodeError), os.scandir(folder) as entries:
            folder.encode()
            pending += (
                entry.path
                for entry in entries
                if entry.is_dir(follow_symlinks=False) and entry.name != ".git"
            )
            found.add(folder)
        if len(found) > _MOST_FOLDERS:
            raise OSError("too many folders to watch")
    return found | {anchor.folder for anchor in anchors}


def _is_reshaped(
    batch: set[tuple[watchfiles.Change, str]], folders: set[str], anchors: set[_Anchor]
) -> bool:
    """Tell whether a watched folder has gone, or one has come that needs a watch."""
    trees = set[str]() if _RECURSIVE else {anchor.folder for anchor in anchors if anchor.deep}
    return any(
        _slashed(path) in folders
        if change == watchfiles.Change.deleted
        else change == watchfiles.Change.added
        and not trees.isdisjoint(upwards(parent(path)))
        and os.path.isdir(path)
        for change, path in batch
    )


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")
