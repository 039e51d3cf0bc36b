"""Joins the histories that one file has under several spellings of its name.

They come from release 0.1, which kept a name as it was typed, and from files that were renamed
outside, or made again, in another case.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from ..base.paths import fold, join, parent, within
from ..db.sqlite import spellings
from ..db.tables import versions
from ..db.tables.sql import Sql
from .names import Names

Respellings = dict[str, str]
"""This maps each spelling that is to go to the one that stays."""


def find(sql: Sql, names: Names, paths: Iterable[str]) -> Respellings:
    """Find the other spellings of files, and of all that is in folders."""
    found: Respellings = {}
    files: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        if os.path.isdir(path):
            found |= _in_folder(sql, names, path) if names.ignores_case(path) else {}
        elif names.ignores_case(parent(path)) and names.spelling(path) == path:
            files[parent(path)][fold(path)] = path
    for folder, wanted in files.items():
        for path in spellings.files_in(sql, folder):
            found[path] = wanted.get(fold(path), path)
    return {old: new for old, new in found.items() if old != new and not _was_renamed(sql, old)}


def _in_folder(sql: Sql, names: Names, root: str) -> Respellings:
    """Spell every path of a folder's history, and list each folder only once."""
    listings: dict[str, dict[str, str]] = {}

    def spelled(path: str) -> str:
        folder, name = parent(path), path.rpartition("/")[2]
        if folder == path:
            return path
        folder = spelled(folder)
        if folder not in listings:
            listings[folder] = {}
            with suppress(OSError):
                listings[folder] = {fold(each): each for each in os.listdir(folder)}
        # A name that is gone keeps the first spelling that turns up.
        listed = listings[folder].setdefault(fold(name), name)
        return join(folder, listed if listed != name and names.ignores_case(folder) else name)

    top = fold(root)
    return {
        path: spelled(path.rstrip("/")) + "/" * path.endswith("/")
        for path in spellings.every_path(sql)
        if within(fold(path), top)
    }


def _was_renamed(sql: Sql, path: str) -> bool:
    """Say whether casgate itself changed the name's case, which the history has as a move."""
    head = versions.newest(sql, path)
    return bool(head and not head.digest and head.other and fold(head.other) == fold(path))
