"""Moves the history of a path to another spelling of it."""

import json
from collections import defaultdict
from collections.abc import Mapping

from ..tables.sql import Sql, inside

# These are the other columns that hold a path, each with its table and that table's key.
_PATH_COLUMNS = [
    ("versions", "id", "other"),
    ("undone", "version", "path"),
    ("claims", "id", "path"),
    ("draft_paths", "draft", "path"),
]


def every_path(sql: Sql) -> list[str]:
    return [path for (path,) in sql.rows("SELECT DISTINCT path FROM versions")]


def files_in(sql: Sql, folder: str) -> list[str]:
    """Return the paths directly in a folder that have a history."""
    below, bounds = inside("path", folder)
    query = f"SELECT path FROM heads WHERE {below} AND instr(substr(path, ?), '/') = 0"
    return [path for (path,) in sql.rows(query, [*bounds, len(bounds[0]) + 1])]


def move(sql: Sql, respellings: Mapping[str, str]) -> None:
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
