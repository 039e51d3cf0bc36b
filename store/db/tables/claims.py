"""Keeps the leases on paths, and the queue for them. A row's id is its place in the queue."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...base.paths import fold, upwards
from ...base.times import iso_time
from .sql import Sql, run_in

KEY = "claims"
"""Claims change under this transaction key."""


class Claim(NamedTuple):
    id: int
    path: str
    holder: str
    note: str | None
    granted: int
    expires: float
    """A claim that is only wanted stops counting then, unless its waiter is heard from again."""
    ignores_case: int = 0
    """It covers every spelling of its path, which matters while the file does not exist."""

    def as_json(self, show: Callable[[str], str]) -> dict[str, Any]:
        return {
            "path": show(self.path),
            "holder": self.holder,
            "expires": iso_time(self.expires),
            "note": self.note,
        }


def everything(sql: Sql) -> list[Claim]:
    columns = "id, path, holder, note, granted, expires, ignores_case"
    return [Claim._make(row) for row in sql.rows(f"SELECT {columns} FROM claims ORDER BY id")]


def live(sql: Sql) -> list[Claim]:
    """Return held and wanted claims alike, in the order in which they were asked for."""
    claims = everything(sql)
    now = sql.now() if claims else 0.0
    return [claim for claim in claims if claim.expires > now]


def blocking(claims: Iterable[Claim], paths: Iterable[str], agent: str) -> Claim | None:
    """Return a claim that another agent holds on one of the paths, above it or below it."""
    held = [claim for claim in claims if claim.granted and claim.holder != agent]
    return next(touching(held, paths), None) if held else None


def touching(claims: Iterable[Claim], paths: Iterable[str]) -> Iterator[Claim]:
    """Yield the claims on, above or below any of the paths, without comparing each with each."""
    exact = set(paths)

    @cache
    def spelled(ignores_case: int) -> tuple[set[str], set[str]]:
        named = set(map(fold, exact)) if ignores_case else exact
        return named, {folder for path in named for folder in upwards(path)}

    for claim in claims:
        named, above = spelled(claim.ignores_case)
        path = fold(claim.path) if claim.ignores_case else claim.path
        if path in above or named.intersection(upwards(path)):
            yield claim


def add(sql: Sql, claim: Claim) -> None:
    """Append a claim, whose `id` is not yet known."""
    sql.run(
        "INSERT INTO claims (path, holder, note, granted, expires, ignores_case)"
        " VALUES (?,?,?,?,?,?)",
        claim[1:],
    )


def prolong(sql: Sql, claims: Sequence[Claim], expires: float) -> None:
    ids = [claim.id for claim in claims]
    run_in(sql, "UPDATE claims SET expires = ? WHERE id IN", ids, [expires])


def remove(sql: Sql, claims: Sequence[Claim]) -> None:
    run_in(sql, "DELETE FROM claims WHERE id IN", [claim.id for claim in claims])
