"""Joins the histories that one file has under several spellings of its name.

They come from release 0.1, which kept a name as it was typed, and from files that were renamed
outside, or made again, in another case.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from ..base.paths import fold, join, parent, within
from ..db.tables import versions
from ..db.tables.sql import Sql, inside
from . import names

Respellings = dict[str, str]
"""This maps each spelling that is to go to the one that stays."""

# These are the other columns that hold a path, each with its table and that table's key.
_PATH_COLUMNS = [
    ("versions", "id", "other"),
    ("undone", "version", "path"),
    ("claims", "id", "path"),
    ("draft_paths", "draft", "path"),
]


def find(sql: Sql, paths: Iterable[str]) -> Respellings:
    """Find the other spellings of files, and of all that is in folders."""
    found: Respellings = {}
    files: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        if os.path.isdir(path):
            found |= _in_folder(sql, path) if names.ignores_case(path) else {}
        elif names.ignores_case(parent(path)) and names.spelling(path) == path:
            files[parent(path)][fold(path)] = path
    for folder, wanted in files.items():
        below, bounds = inside("path", folder)
        query = f"SELECT path FROM heads WHERE {below} AND instr(substr(path, ?), '/') = 0"
        siblings: list[tuple[str]] = sql.rows(query, [*bounds, len(join(folder, "")) + 1])
        for (path,) in siblings:
            found[path] = wanted.get(fold(path), path)
    return {old: new for old, new in found.items() if old != new and not _was_renamed(sql, old)}


def _in_folder(sql: Sql, root: str) -> Respellings:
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
    paths = (path for (path,) in sql.rows("SELECT DISTINCT path FROM versions"))
    return {
        path: spelled(path.rstrip("/")) + "/" * path.endswith("/")
        for path in paths
        if within(fold(path), top)
    }


def apply(sql: Sql, respellings: Respellings) -> None:
    """Move the histories. Where two meet, their versions are numbered on in the order of time."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for old, new in respellings.items():
        groups[new].append(old)
    for path, others in groups.items():
        _join(sql, path, others)
    for table, key, column in _PATH_COLUMNS:
        update = f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {key} = ? AND {column} = ?"
        for row, path in sql.rows(f"SELECT {key}, {column} FROM {table} WHERE {column} > ''"):
            if path in respellings:
                sql.run(update, [respellings[path], row, path])
    for draft, paths in sql.rows("SELECT id, paths FROM drafts"):
        old = json.loads(paths)
        if (new := [respellings.get(each, each) for each in old]) != old:
            sql.run("UPDATE drafts SET paths = ? WHERE id = ?", [json.dumps(new), draft])


def _join(sql: Sql, path: str, others: list[str]) -> None:
    query = "SELECT id, number FROM versions WHERE path = ?"
    rows = sorted(row for each in (path, *others) for row in sql.rows(query, [each]))
    for each in (path, *others):
        sql.run("DELETE FROM heads WHERE path = ?", [each])
        # The numbers are unique for a path, also while they are being changed.
        sql.run("UPDATE versions SET path = ?, number = NULL WHERE path = ?", [path, each])
    last = 0
    for row, number in rows:
        if number:
            last = max(number, last + 1)
            sql.run("UPDATE versions SET number = ? WHERE id = ?", [last, row])
    if last:
        sql.run("INSERT INTO heads (path, version) VALUES (?,?)", [path, rows[-1][0]])


def _was_renamed(sql: Sql, path: str) -> bool:
    """Say whether casgate itself changed the name's case, which the history has as a move."""
    # A folder has rows, but no head.
    newest = versions.select(sql, "v.path = ? ORDER BY v.id DESC LIMIT 1", [path])
    head = next(iter(newest), None)
    return bool(head and not head.digest and head.other and fold(head.other) == fold(path))
