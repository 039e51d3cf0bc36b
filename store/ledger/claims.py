"""Leases on paths, and the queue for them. A row's id is its place in the queue."""

from collections.abc import Iterable
from typing import NamedTuple

from ..paths import overlap
from .sql import Sql

KEY = "claims"
"""The transaction key under which claims change."""


class Claim(NamedTuple):
    id: int
    path: str
    holder: str
    note: str | None
    granted: int
    expires: float


def live(sql: Sql) -> list[Claim]:
    """Held and wanted claims alike, in the order in which they were asked for."""
    query = "SELECT id, path, holder, note, granted, expires FROM claims ORDER BY id"
    claims = [Claim._make(row) for row in sql.rows(query)]
    now = sql.now() if claims else 0.0
    return [claim for claim in claims if claim.expires > now]


def blocking(sql: Sql, paths: Iterable[str], agent: str) -> Claim | None:
    """A claim that another agent holds on one of the paths, above it or below it."""
    held = [claim for claim in live(sql) if claim.granted and claim.holder != agent]
    return next((claim for path in paths for claim in held if overlap(claim.path, path)), None)
