"""Says what the tables need of a database connection. Parameters are written as `?`."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from ...base.chunks import chunks

MAX_VARIABLES = 999
"""SQLite before 3.32 takes no more than this many in one statement."""


class Sql(Protocol):
    def rows(self, query: str, params: Sequence[Any] = ()) -> list[Any]: ...

    def run(self, query: str, params: Sequence[Any] = ()) -> int:
        """Returns how many rows changed."""
        ...

    def insert(self, query: str, params: Sequence[Any]) -> int:
        """Returns the new row's `id`."""
        ...

    def now(self) -> float:
        """Return the seconds since 1970, by the clock that all of the store's users share."""
        ...

    def position(self) -> str:
        """Return a mark for the versions that are committed by now."""
        ...

    def between(self, start: str | None, end: str) -> tuple[str, list[Any]]:
        """Return a condition for the versions (as `v`) after one position, up to another."""
        ...


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def rows_in(sql: Sql, query: str, values: Iterable[Any], first: Sequence[Any] = ()) -> list[Any]:
    """Run a query that ends in `IN` over any number of values. `first` fills its own `?`s."""
    rows: list[Any] = []
    for part in chunks(values, MAX_VARIABLES - len(first)):
        rows += sql.rows(f"{query} ({marks(part)})", [*first, *part])
    return rows


def run_in(sql: Sql, query: str, values: Iterable[Any], first: Sequence[Any] = ()) -> int:
    """Like `rows_in`, for a statement that changes rows. Returns how many it changed."""
    parts = chunks(values, MAX_VARIABLES - len(first))
    return sum(sql.run(f"{query} ({marks(part)})", [*first, *part]) for part in parts)


def inside(column: str, folder: str) -> tuple[str, list[Any]]:
    """Return a condition for the paths below a folder, as a range that an index can serve."""
    stem = folder.rstrip("/")
    return f"{column} >= ? AND {column} < ?", [stem + "/", stem + "0"]
