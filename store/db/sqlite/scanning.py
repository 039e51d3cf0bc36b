"""Holds what scans of the disk ask of the tables, and what they note there."""

from collections.abc import Sequence

from ..tables.sql import Sql, inside, rows_in

DATA_VERSION = "PRAGMA data_version"
NEWEST_VERSIONS = "SELECT id, path FROM versions WHERE id > ? ORDER BY id DESC LIMIT ?"
"""Those who wait for a change run these two on a connection of their own."""

_STAMPS = """SELECT path, COALESCE(stamp,
    (SELECT '?' FROM versions v WHERE v.id = h.version AND v.digest IS NOT NULL)) FROM heads h"""

Stamps = dict[str, str | None]
"""A file that is gone has None, and one whose stamp is not known has `?`."""


def stamps_in(sql: Sql, folder: str) -> Stamps:
    below, bounds = inside("h.path", folder)
    return dict(sql.rows(f"{_STAMPS} WHERE {below}", bounds))


def stamps_of(sql: Sql, paths: Sequence[str]) -> Stamps:
    return dict(rows_in(sql, f"{_STAMPS} WHERE h.path IN", paths))


def set_stamp(sql: Sql, stamp: str | None, path: str, version: int) -> None:
    """Note a file's stamp, unless that version is no longer its head."""
    sql.run("UPDATE heads SET stamp = ? WHERE path = ? AND version = ?", [stamp, path, version])


def count_files(sql: Sql, folder: str, limit: int) -> int:
    below, bounds = inside("path", folder)
    query = f"SELECT COUNT(*) FROM (SELECT 1 FROM heads WHERE {below} LIMIT ?)"
    return sql.rows(query, [*bounds, limit])[0][0]


def had_files(sql: Sql, folder: str, moment: float) -> bool:
    """Tell whether a file in a folder has been as it is since before a moment."""
    below, bounds = inside("h.path", folder)
    query = f"""SELECT 1 FROM heads h JOIN versions v ON v.id = h.version
        WHERE {below} AND v.digest IS NOT NULL AND v.time < ? LIMIT 1"""
    return bool(sql.rows(query, [*bounds, moment]))


def paths_changed_after(sql: Sql, folder: str, version: int, limit: int = -1) -> list[str]:
    # Joining '' to a column keeps the planner off that column's index.
    below, bounds = inside("path || ''", folder)
    query = f"SELECT path FROM versions WHERE id > ? AND number IS NOT NULL AND {below} LIMIT ?"
    return [path for (path,) in sql.rows(query, [version, *bounds, limit])]


def paths_ending_in(sql: Sql, folder: str, endings: Sequence[str], limit: int) -> list[str]:
    below, bounds = inside("path", folder)
    matches = " OR ".join(["substr(path, ?) = ?"] * len(endings))
    params = [each for ending in endings for each in (-len(ending), ending)]
    query = f"SELECT path FROM heads WHERE {below} AND ({matches}) LIMIT ?"
    return [path for (path,) in sql.rows(query, [*bounds, *params, limit])]


def note_scanned_text(sql: Sql, blob: int) -> None:
    """Note that only a scan has kept a text, so it is no sign that anybody has named its file."""
    sql.run("INSERT OR IGNORE INTO scanned_texts VALUES (?)", [blob])


def is_scanned_text(sql: Sql, blob: int) -> bool:
    return bool(sql.rows("SELECT 1 FROM scanned_texts WHERE blob = ?", [blob]))
