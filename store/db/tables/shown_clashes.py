"""Remembers which clashes a caller was shown, so that `*` settles those and no others."""

from collections.abc import Sequence

from ...base.limits import DRAFT_SECONDS
from .sql import Sql

ANYONE = ""
"""This agent stands for whoever holds a draft's id, which came with the draft's first clashes."""


def add(sql: Sql, subject: str, agent: str, tags: Sequence[str], now: float) -> None:
    """Note the signatures of clashes that were shown for a draft or a revert."""
    sql.run("DELETE FROM shown_clashes WHERE time < ?", [now - DRAFT_SECONDS])
    sql.run("INSERT INTO shown_clashes VALUES (?,?,?,?)", [subject, agent, now, " ".join(tags)])


def tags(sql: Sql, subject: str, agent: str) -> set[str]:
    query = "SELECT tags FROM shown_clashes WHERE subject = ? AND agent IN (?,?)"
    return {tag for (row,) in sql.rows(query, [subject, agent, ANYONE]) for tag in row.split()}
