"""Implements `Sql` in PostgreSQL's dialect, and a way to hold inserts back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

NOW = "date_part('epoch', clock_timestamp())"
_INSERT = re.compile(r"(INSERT INTO (\w+)[^?]* VALUES )(\([?,]+\))([^?]*)")
_PARAMS_PER_STATEMENT = 10_000


class Queries(ABC):
    @abstractmethod
    def rows(self, query: str, params: Sequence[Any] = ()) -> list[Any]: ...

    @abstractmethod
    def run(self, query: str, params: Sequence[Any] = ()) -> int: ...

    def insert(self, query: str, params: Sequence[Any]) -> int:
        return self.rows(query + " RETURNING id", params)[0][0]

    def now(self) -> float:
        return self.rows(f"SELECT {NOW}")[0][0]

    def position(self) -> str:
        """Return the next transaction's id, then how far before it each unfinished one is.

        A version's id will not do: a lower one may commit later.
        """
        _, end, running = self.rows("SELECT pg_current_snapshot()::text")[0][0].split(":")
        distances = [int(end) - int(each) for each in running.split(",") if each]
        return "-".join(f"{number:x}" for number in (int(end), *distances))

    def between(self, start: str | None, end: str) -> tuple[str, list[Any]]:
        last, unfinished = _transactions(end)
        condition, params = "v.xid < ? AND v.xid <> ALL (?)", [str(last), array(unfinished)]
        first, late = _transactions(start or "0")
        # One from the future is from before the database was restored, so anything may be news.
        if not 0 < first <= last:
            return condition, params
        # The first part only gives the index a lower bound.
        since = "v.xid >= ? AND (v.xid >= ? OR v.xid = ANY (?))"
        return f"{condition} AND {since}", [
            *params,
            str(min([first, *late])),
            str(first),
            array(late),
        ]


class Batched(Queries):
    """Sends a run of plain inserts as one statement, so a commit takes few round trips.

    Any other statement sends them first. The ids and the time are fetched beforehand, together.
    """

    def __init__(self, sql: Queries, inserts: Mapping[str, int]) -> None:
        """`inserts` says how many ids to set aside for each table."""
        self._sql = sql
        self._held: dict[str, list[Sequence[Any]]] = {}
        self._params = 0
        arrays = (
            f"ARRAY(SELECT nextval('{t}_id_seq') FROM generate_series(1, ?))" for t in inserts
        )
        self._now, *ids = sql.rows(f"SELECT {NOW}, {', '.join(arrays)}", [*inserts.values()])[0]
        self._ids = {table: iter(each) for table, each in zip(inserts, ids, strict=True)}

    def now(self) -> float:
        return self._now

    def rows(self, query: str, params: Sequence[Any] = ()) -> list[Any]:
        self.flush()
        return self._sql.rows(query, params)

    def run(self, query: str, params: Sequence[Any] = ()) -> int:
        if not _insert_parts(query):
            self.flush()
            return self._sql.run(query, params)
        self._held.setdefault(query, []).append(params)
        self._params += len(params)
        if self._params > _PARAMS_PER_STATEMENT:
            self.flush()
        return 1

    def insert(self, query: str, params: Sequence[Any]) -> int:
        parts = _insert_parts(query)
        ids = self._ids.get(parts[1]) if parts else None
        row: int = next(ids, 0) if ids else 0
        if not row:
            return super().insert(query, params)
        self.run(query.replace("(", "(id, ", 1).replace("(?", "(?,?", 1), (row, *params))
        return row

    def flush(self) -> None:
        held, self._held, self._params = self._held, {}, 0
        steps: list[str] = []
        for query, rows in held.items():
            start, _, marks, end = _insert_parts(query)
            steps.append(f"s{len(steps)} AS ({start}{','.join([marks] * len(rows))}{end})")
        if steps:
            params = [param for rows in held.values() for row in rows for param in row]
            self._sql.run(f"WITH {', '.join(steps)} SELECT", params)


@lru_cache(maxsize=64)
def _insert_parts(query: str) -> tuple[str, ...]:
    """Split a plain insert into its start, table, row and end. Other statements give nothing."""
    match = _INSERT.fullmatch(query)
    return match.groups() if match else ()


def array(numbers: Iterable[int]) -> str:
    """Pack numbers into one parameter, so that the statement is the same for any count."""
    return "{" + ",".join(map(str, numbers)) + "}"


def _transactions(position: str) -> tuple[int, list[int]]:
    end, *distances = (int(each, 16) for each in position.split("-"))
    return end, [end - distance for distance in distances]
