"""Holds the queries with which `verify` checks the tables against each other."""

from collections.abc import Sequence

from .sql import Sql, marks

_VERSION = "SELECT v.path, v.number FROM versions v"
# Each is one statement, and so of one moment, whatever servers do meanwhile.
_RULES = {
    "has lost its text": f"{_VERSION} LEFT JOIN blobs b ON b.id = v.blob"
    " WHERE v.blob IS NOT NULL AND b.id IS NULL",
    "does not match its text's hash or size": f"{_VERSION} JOIN blobs b ON b.id = v.blob"
    " WHERE v.digest IS NULL OR b.digest != v.digest OR b.size != v.size",
    "is in no known commit": f"{_VERSION} LEFT JOIN audit a ON a.id = v.commit_id"
    " WHERE v.commit_id > 0 AND a.id IS NULL",
    "is the newest, but not the head": "SELECT n.path, n.number FROM"
    " (SELECT path, MAX(number) AS number FROM versions WHERE number > 0 GROUP BY path) n"
    " LEFT JOIN heads h ON h.path = n.path LEFT JOIN versions v ON v.id = h.version"
    " WHERE v.id IS NULL OR v.path != n.path OR v.number != n.number",
    "has lost its head": "SELECT h.path, NULL FROM heads h"
    " LEFT JOIN versions v ON v.id = h.version WHERE v.id IS NULL",
}
FAULTS = tuple(_RULES)


def count_versions(sql: Sql) -> int:
    return sql.rows("SELECT COUNT(*) FROM versions")[0][0]


def with_fault(sql: Sql, fault: str, limit: int) -> list[tuple[str, int | None]]:
    """Return the path and number of the versions that have one of the `FAULTS`."""
    return sql.rows(f"{_RULES[fault]} LIMIT ?", [limit])


def with_blobs(sql: Sql, ids: Sequence[int], limit: int) -> list[tuple[str, int | None]]:
    query = f"{_VERSION} WHERE v.blob IN ({marks(ids)}) ORDER BY 1, 2 LIMIT ?"
    return sql.rows(query, [*ids, limit])
