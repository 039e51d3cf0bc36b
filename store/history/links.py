"""Finds the symbolic links that an undo leaves as they are. The history has none, so git is asked.

Nothing says who has changed a link. So each one is named, and none is changed.
"""

import os
import shlex
from collections.abc import Iterator

from ..access import Access
from ..base.errors import GateError
from ..base.git import Repository, repository_of
from ..base.paths import join, upwards
from ..base.requests import Left

_LINK_MODE = "120000"
_CLOCK_SECONDS = 1
"""A file's time may lag behind the clock by this much."""


def changed_links(access: Access, near: str, since: float) -> Iterator[Left]:
    """Name the links that differ from HEAD and may have changed since a time, in one repository."""
    if not (access.backend.working_copy and (repository := repository_of(near))):
        return
    for path, was_link in _uncommitted(repository):
        if (was_link or os.path.islink(path)) and access.allows(path) and _is_newer(path, since):
            why = "it is a symbolic link, which no undo covers."
            if was_link:
                command = ["git", "checkout", "HEAD", "--", access.show(path)]
                why += f" To get the committed one: {shlex.join(command)}"
            yield Left(path, why)


def _uncommitted(repository: Repository) -> Iterator[tuple[str, bool]]:
    """Yield each path that differs from HEAD, and whether HEAD has a link there."""
    options = ("-z", "--porcelain=v2", "-uall", "--no-renames", "--ignore-submodules=all")
    try:
        rows = repository.unfiltered().names("status", *options)
    except GateError:
        return
    for row in rows:
        if row.startswith("? "):
            yield join(repository.top, row[2:]), False
        elif row.startswith("1 "):
            _, _, _, mode, *_, name = row.split(" ", 8)
            yield join(repository.top, name), mode == _LINK_MODE


def _is_newer(path: str, since: float) -> bool:
    """A removal changes the time of the nearest folder that is left."""
    for each in upwards(path):
        try:
            return os.lstat(each).st_mtime > since - _CLOCK_SECONDS
        except OSError:
            continue
    return False
