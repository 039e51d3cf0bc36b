"""Finds the versions that an import or an export made, until their history has been copied too."""

from ...base.records import VersionRow
from . import versions
from .sql import Sql, inside
from .tallies import TRANSFER

_STANDS_IN = "EXISTS (SELECT 1 FROM audit a WHERE a.id = commit_id AND a.tool = ?)"


def of_files(sql: Sql, folder: str) -> list[VersionRow]:
    below, bounds = inside("path", folder)
    clauses = f"{below} AND number IS NOT NULL AND {_STANDS_IN}"
    return versions.select(sql, clauses, [*bounds, TRANSFER])


def remove_of_folders(sql: Sql, folder: str) -> None:
    below, bounds = inside("path", folder)
    query = f"DELETE FROM versions WHERE {below} AND number IS NULL AND {_STANDS_IN}"
    sql.run(query, [*bounds, TRANSFER])
