"""Gives each file one path, however its name was spelled.

Whether two spellings are one name depends on the folder, not on the operating system: a Mac's
disk can be mounted in Linux, and one folder on Windows can tell case apart. So folders are asked.
"""

import os
import sys
from contextlib import suppress
from functools import lru_cache, partial
from unicodedata import normalize

from ..base.paths import fold, join, parent, temporary_in, upwards
from ..system import platform

_FOLDERS_REMEMBERED = 10_000


class Names:
    """Remembers what the folders have answered, so each workspace has its own."""

    def __init__(self) -> None:
        self._ask = lru_cache(_FOLDERS_REMEMBERED)(_ask)
        self._is_exact_folder = lru_cache(_FOLDERS_REMEMBERED)(self._has_exact_parts)

    def real_path(self, path: str) -> str:
        """Follow a path's links, and spell each part that exists as its folder lists it."""
        if real := platform.existing_real_path(path):
            return real if platform.REAL_PATH_SPELLS else self.spelling(real)
        real = _follow_links(path)
        if platform.REAL_PATH_SPELLS:
            there = next(filter(os.path.exists, upwards(real)), real)
            spelled = platform.existing_real_path(there) or there
            return join(spelled, real[len(there) :].lstrip("/")) if there != real else spelled
        spelled = self.spelling(real)
        # The name that was found may be a link.
        return real if spelled == real else self.spelling(_follow_links(spelled))

    def spelling(self, path: str) -> str:
        """Spell each part that exists as its folder lists it, and follow no link."""
        if path.isascii() and self._is_exact(path):
            return path
        spelled = upwards(path)[-1]
        names = iter(path[len(spelled) :].split("/"))
        for name in names:
            spelled = join(spelled, self._listed_name(spelled, name))
            if not os.path.lexists(spelled):
                break
        return "/".join([spelled, *names])

    def ignores_case(self, folder: str) -> bool:
        """Say whether a folder takes `A` and `a` for one name. A missing one would inherit it."""
        while True:
            with suppress(OSError, LookupError):
                return self._ask(folder)
            if os.path.ismount(folder) or parent(folder) == folder:
                return _ask_with_a_file(folder)
            folder = parent(folder)

    def _is_exact(self, path: str) -> bool:
        """Say whether no part of a path would be found in another case."""
        try:
            return self._is_exact_folder(parent(path)) and not self._has_other_case(path)
        except (OSError, LookupError):
            return False

    def _has_exact_parts(self, folder: str) -> bool:
        return not any(map(self._has_other_case, upwards(folder)))

    def _has_other_case(self, path: str) -> bool:
        return _has_case(path.rpartition("/")[2]) and self._ask(parent(path))

    def _listed_name(self, folder: str, name: str) -> str:
        if os.path.lexists(join(folder, name)):
            others = {normalize("NFC", name), normalize("NFD", name)} - {name}
            any_case = _has_case(name) and self.ignores_case(folder)
            if not any_case and not any(os.path.lexists(join(folder, o)) for o in others):
                return name
            key = fold
        elif name.isascii():
            return name
        else:
            # Models compose accents, so a decomposed name is found even if the disk would miss it.
            key = partial(normalize, "NFC")
        try:
            names = os.listdir(folder)
        except OSError:
            return name
        if name in names:
            return name
        wanted = key(name)
        return min((each for each in names if key(each) == wanted), default=name)


def real_path(path: str) -> str:
    """Ask the folders afresh. This is for paths that are seldom needed."""
    return Names().real_path(path)


def _has_case(name: str) -> bool:
    """A folder with only names like `2024` has no answer to keep, and so is not asked for them."""
    return name.lower() != name.upper()


def _ask(folder: str) -> bool:
    """Look one of a folder's names up in the other case. Raises `LookupError` if none will do."""
    with os.scandir(folder) as entries:
        for entry in entries:
            # Only ASCII letters have the same other case on every file system.
            swapped = os.fsdecode(os.fsencode(entry.name).swapcase())
            if swapped != entry.name:
                found = _is_same(join(folder, entry.name), join(folder, swapped))
                if found or os.path.lexists(join(folder, entry.name)):
                    return found
    raise LookupError(folder)


def _ask_with_a_file(folder: str) -> bool:
    """Ask an empty disk, which has no name to try and no parent to go by."""
    name = temporary_in(folder).rpartition("/")[2]
    with suppress(OSError):
        os.close(os.open(join(folder, name), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        try:
            return os.path.lexists(join(folder, name.upper()))
        finally:
            os.unlink(join(folder, name))
    return False


def _is_same(one: str, other: str) -> bool:
    try:
        return os.path.samestat(os.lstat(one), os.lstat(other))
    except FileNotFoundError:
        return False


def _follow_links(path: str) -> str:
    """Ask until two answers agree, unless the first is the path itself.

    Windows names a file by its open handle, and so follows one that is being replaced to its spare.
    """
    earlier = path
    while fold(real := _resolve(path)) != fold(earlier):
        earlier = real
    return real


def _resolve(path: str) -> str:
    real = os.path.realpath(path)
    # At a loop of links, realpath gives up and leaves the links after it unresolved.
    if real != path:
        real = os.path.realpath(real)
    return real.replace("\\", "/") if sys.platform == "win32" else real
