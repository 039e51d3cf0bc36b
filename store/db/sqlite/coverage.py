"""Tracks the folders where every file is known, so that one without a history must be new.

A row of `scans` marks a path as covered (all that was in it has a version), or as passed over
(`last` is null): it was there, but ignored, unreadable or not reached in time. The nearest row at
or above a path speaks for it.
"""

from collections.abc import Iterable, Mapping, Sequence

from ...base.paths import parent, upwards
from ..tables.sql import Sql, inside, rows_in

_SELECT = "SELECT folder, last IS NOT NULL FROM scans WHERE "

Coverage = dict[str, bool]
"""This says for each path whether it is covered."""


def around(sql: Sql, folder: str) -> Coverage:
    """Return the rows above a folder and in it."""
    condition, params = inside("folder", folder)
    return at(sql, upwards(folder)) | dict(sql.rows(_SELECT + condition, params))


def passed_over_in(sql: Sql, folder: str) -> list[str]:
    condition, params = inside("folder", folder)
    rows = sql.rows(f"{_SELECT}last IS NULL AND {condition}", params)
    return [path for path, _ in rows if path != folder]


def covers(rows: Mapping[str, bool], path: str) -> bool:
    return next((rows[each] for each in upwards(path) if each in rows), False)


def covered(sql: Sql, files: Sequence[str]) -> set[str]:
    folders = set(map(parent, files))
    rows = at(sql, [*files, *{each for folder in folders for each in upwards(folder)}])
    known = {folder for folder in folders if covers(rows, folder)}
    return {path for path in files if rows.get(path, parent(path) in known)}


def cover(sql: Sql, folders: Iterable[str]) -> None:
    now = sql.now()
    for folder in folders:
        sql.run(
            "INSERT INTO scans VALUES (?,?,?) ON CONFLICT (folder) DO UPDATE SET last = ?",
            [folder, now, now, now],
        )


def pass_over(sql: Sql, paths: Iterable[str]) -> None:
    for path in paths:
        sql.run("INSERT INTO scans VALUES (?,?,NULL) ON CONFLICT DO NOTHING", [path, sql.now()])


def vanish(sql: Sql, paths: Iterable[str]) -> None:
    """What was passed over has gone, so whatever comes in its place is new."""
    for path in paths:
        sql.run("DELETE FROM scans WHERE folder = ? AND last IS NULL", [path])


def at(sql: Sql, paths: Sequence[str]) -> Coverage:
    return dict(rows_in(sql, _SELECT + "folder IN", paths))
