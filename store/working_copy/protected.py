"""Finds the files that are protected for what leads to them, and not for their own names.

Those are the targets of links such as `~/.bashrc`, and the places that git runs hooks from.
"""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from ..base.caches import Caches
from ..base.git import Repository, repository_of
from ..base.paths import join, parent, upwards, within
from ..base.protected_files import IN_HOMES, IN_PROJECTS, has_protected_name
from . import browse
from .disk import stamp_at
from .git_settings import settings_of
from .names import real_path

_Tree = dict[str, "_Tree"]
_Uses = list[tuple[str, str]]
"""Each pair has a real path, and the protected name that leads to it."""
# Every commit asks this a dozen times, and `lexists` pays for an exception at each no.
_exists = (
    partial(os.access, mode=os.F_OK, follow_symlinks=False)
    if os.access in os.supports_follow_symlinks
    else os.path.lexists
)
_HOOK = re.compile(
    r"(pre|post|prepare|applypatch|commit|push|reference|proc|fsmonitor|sendemail)-[a-z-]+|update"
)


def uses(paths: Sequence[str], roots: Sequence[str], caches: Caches) -> Iterator[tuple[str, str]]:
    """Yield each such path with the protected name under which it is used."""
    repositories = set(filter(None, map(repository_of, set(map(parent, paths)))))
    home, recent = os.path.expanduser("~"), caches.protected_places
    links = [*recent.get_or_make(home, lambda: _links(real_path(home), _AT_HOME))]
    for folder in {*roots, *(each.top for each in repositories)}:
        links += _links(folder, _IN_PROJECTS)
    places: _Uses = []
    for each in repositories:
        own = (join(each.common_dir, "config"), join(each.common_dir, "hooks"))
        stamps = tuple(map(stamp_at, (*own, join(home, ".gitconfig"))))
        places += recent.get_or_make((each, stamps), partial(_places_of_git, each))
    for path in paths:
        for target, link in links:
            if within(path, target) and has_protected_name(name := link + path[len(target) :]):
                yield path, name
        for place, name in places:
            if _is_in(path, place):
                yield path, name
        if folder := _git_folder_above(path):
            yield path, folder


def _is_in(path: str, place: str) -> bool:
    """A place that ends in `/` is a folder of ordinary files too, so only hooks count there."""
    if place.endswith("/"):
        return path.startswith(place) and _HOOK.fullmatch(path[len(place) :]) is not None
    return within(path, place)


def _git_folder_above(path: str) -> str | None:
    """Know a repository's own folder by its contents, since a `.git` anywhere may lead to it."""
    if "/hooks/" not in path and not path.endswith(("/config", "/config.worktree", "/commondir")):
        return None
    marks = ("HEAD", "objects", "refs")
    above = upwards(parent(path))
    return next((each for each in above if all(os.path.exists(join(each, m)) for m in marks)), None)


def _places_of_git(repository: Repository) -> _Uses:
    settings, name = settings_of(repository), join(repository.top, ".git")
    places = [(each, name) for each in settings.own]
    for folder in map(real_path, settings.hook_folders):
        if within(repository.top, folder):
            places.append((join(folder, ""), f"{name}/hooks"))
        else:
            places.append((folder, f"{name}/hooks"))
            places += _links(folder, {"*": {}}, nested=False)
    return places


def _links(folder: str, names: _Tree, *, nested: bool = True) -> _Uses:
    """Return the target and the path of each link on the way to the names, or just inside one."""
    found: _Uses = []
    for path, inner in _existing(folder, names):
        if browse.is_link(path):
            found.append((real_path(path), path))
        if inner:
            found += _links(path, inner)
        elif nested:
            found += _links(path, {"*": {}}, nested=False)
    return found


def _existing(folder: str, names: _Tree) -> Iterator[tuple[str, _Tree]]:
    stem = join(folder, "")
    for name, inner in names.items():
        if "*" in name:
            with suppress(OSError):
                yield from ((stem + n, inner) for n in fnmatch.filter(os.listdir(folder), name))
        elif _exists(stem + name):
            yield stem + name, inner


def _tree(patterns: Sequence[str]) -> _Tree:
    tree: _Tree = {}
    for pattern in patterns:
        level = tree
        for part in pattern.split("/"):
            level = level.setdefault(part, {})
    return tree


_IN_PROJECTS, _AT_HOME = _tree(IN_PROJECTS), _tree([*IN_PROJECTS, *IN_HOMES])
