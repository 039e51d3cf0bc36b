"""Remembers the clashes that came with a draft's id, and that its holder has therefore seen."""

from collections.abc import Sequence

from ...base.limits import DRAFT_SECONDS
from .sql import Sql


def add(sql: Sql, draft: str, tags: Sequence[str], now: float) -> None:
    sql.run("DELETE FROM shown_clashes WHERE time < ?", [now - DRAFT_SECONDS])
    sql.run("INSERT INTO shown_clashes VALUES (?,'',?,?)", [draft, now, " ".join(tags)])


def tags(sql: Sql, draft: str) -> list[str]:
    query = "SELECT tags FROM shown_clashes WHERE subject = ? AND agent = ''"
    return [tag for (row,) in sql.rows(query, [draft]) for tag in row.split()]
