"""The little that the ledger needs of a database connection. Parameters are `?`."""

from collections.abc import Sequence
from typing import Any, Protocol


class Sql(Protocol):
    def rows(self, query: str, params: Sequence[Any] = ()) -> list[Any]: ...

    def run(self, query: str, params: Sequence[Any] = ()) -> int:
        """Returns how many rows changed."""
        ...

    def insert(self, query: str, params: Sequence[Any]) -> int:
        """Returns the new row's `id`."""
        ...

    def now(self) -> float:
        """Seconds since 1970, by the clock that all of the store's users share."""
        ...

    def position(self) -> str:
        """Marks the versions that are committed by now."""
        ...

    def between(self, start: str | None, end: str) -> tuple[str, list[Any]]:
        """A condition for the versions (as `v`) committed after one position, up to another."""
        ...


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def inside(column: str, folder: str) -> tuple[str, list[Any]]:
    """A condition for the paths below a folder, as a range that an index can serve."""
    stem = folder.rstrip("/")
    return f"{column} >= ? AND {column} < ?", [stem + "/", stem + "0"]
