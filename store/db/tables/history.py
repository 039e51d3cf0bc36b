"""Searches the versions by place, agent, commit and period."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from heapq import heappop, heappush
from itertools import chain
from typing import Any, NamedTuple

from ...base import names
from ...base.paths import outermost
from ...base.records import DISPLACED, FOUND, OUTSIDE, REINSTATED, RETURNED, SEEN, VersionRow
from . import tallies, versions
from .sql import Sql, inside, marks, rows_in, run_in

Tables = Callable[[], AbstractContextManager[Sql]]
"""A search that goes on for as long as it is read opens the tables for each query."""

_NOTHING_TO_UNDO = (SEEN, FOUND, DISPLACED, REINSTATED, RETURNED)
_STRETCH = 2000
_NO_END = 1 << 62
_Condition = tuple[str, list[Any]]


class Period(NamedTuple):
    """Holds the versions after one `Sql.position`, up to another."""

    start: str | None
    end: str


class Filter(NamedTuple):
    commit: int | None = None
    agent: str | None = None
    period: Period | None = None


def any_passes(sql: Sql, ids: Sequence[int], wanted: Filter) -> bool:
    conditions = [(f"v.id IN ({marks(ids)})", [*ids]), *_conditions(sql, wanted)]
    return bool(versions.select(sql, *_all_of(conditions)))


def with_ids(sql: Sql, ids: Sequence[int]) -> list[VersionRow]:
    query = f"SELECT {versions.COLUMNS} FROM versions v WHERE v.id IN"
    return list(map(versions.from_columns, rows_in(sql, query, ids)))


def changes(sql: Sql, places: Sequence[str], wanted: Filter, limit: int) -> list[VersionRow]:
    """Return what can be undone at or below the places, or anywhere if none is given."""
    conditions = [(f"v.action NOT IN ({marks(_NOTHING_TO_UNDO)})", [*_NOTHING_TO_UNDO])]
    conditions += _conditions(sql, wanted)
    clauses, params = _all_of(conditions + _at_or_below(places))
    return versions.select(sql, f"{clauses} ORDER BY v.id DESC LIMIT ?", [*params, limit])


def unsure(
    sql: Sql, candidate: str | None, places: Sequence[str] = (), period: Period | None = None
) -> list[VersionRow]:
    """Return the unsure changes of which a name, or else anybody, is a candidate, oldest first."""
    conditions = _at_or_below(places) + _conditions(sql, Filter(period=period))
    if places:  # The index of unsure changes serves one range, but no OR.
        end = max(inside("v.path", place)[1][1] for place in places)
        conditions.append(("v.path >= ? AND v.path < ?", [min(places), end]))
    clauses, params = _all_of([("v.candidates IS NOT NULL", []), *conditions])
    found = sorted(versions.select(sql, clauses, params))
    return [each for each in found if any(names.covers(candidate, c) for c in each.candidates)]


def changes_by(sql: Sql, agent: str, period: Period) -> list[VersionRow]:
    """Return the changes under exactly this name, from outside or returned, oldest first."""
    since, bounds = sql.between(*period)
    clauses = f"{since} AND (v.agent IN (?, ?) OR v.action = ?) AND v.commit_id > 0 ORDER BY v.id"
    return versions.select(sql, clauses, [*bounds, agent, OUTSIDE, RETURNED])


def of_file(sql: Sql, path: str, before: int, period: Period) -> list[VersionRow]:
    """Return a path's versions with lower numbers, newest first."""
    since, bounds = sql.between(*period)
    clauses = f"v.path = ? AND v.number < ? AND {since} ORDER BY v.number DESC"
    return versions.select(sql, clauses, [path, before, *bounds])


def of_folders(
    tables: Tables, folders: Sequence[str], passing: Filter, before: int | None, batch: int
) -> Iterator[VersionRow]:
    """Yield the changes below an id, newest first, at a cost that does not grow with the history.

    A busy folder's versions are among the store's newest, so those are scanned first. A quiet
    one's may lie anywhere, and are found from its files' heads.
    """
    since = passing.period and passing.period.start
    with tables() as sql:
        wanted = [("v.action != ?", [SEEN]), *_conditions(sql, passing)]
        newest: int = sql.rows("SELECT COALESCE(MAX(id), 0) FROM versions")[0][0]
    before = min(before or newest + 1, newest + 1)
    floor = 0 if since else max(0, before - _STRETCH)
    # Joining '' to a column keeps the planner off that column's index.
    stretch = [*wanted, _below("v.path || ''", folders)]
    stretch += [("v.id >= ?", [floor])] if floor else []
    found = _descending(tables, stretch, "id", before, batch)
    if floor and passing.agent is not None:
        # Most files may have none of this agent's, and asking each would cost more than a sort.
        older = _descending(tables, [*wanted, _below("v.path", folders)], "id", floor, batch)
        return chain(found, older)
    if floor:
        return chain(found, _file_by_file(tables, folders, [*wanted, ("v.id + 0 < ?", [floor])]))
    return found


def knows(sql: Sql, place: str) -> bool:
    """Tell whether a version, a draft or a claim is at or below a place."""
    below, bounds = inside("path", place)
    return any(
        sql.rows(f"SELECT 1 FROM {table} WHERE path = ? OR ({below}) LIMIT 1", [place, *bounds])
        for table in ("versions", "draft_paths", "claims")
    )


def changed_by_agents(sql: Sql, paths: Sequence[str]) -> dict[str, bool]:
    """Find the paths that an agent has changed or may have, and tell whether that is sure."""
    query = "SELECT DISTINCT path, candidates IS NULL FROM versions"
    query += " WHERE (agent != ? OR candidates IS NOT NULL) AND path IN"
    return {path: bool(sure) for path, sure in sorted(rows_in(sql, query, paths, [OUTSIDE]))}


def agents_in(sql: Sql, place: str | None) -> list[str]:
    """Return who has made a change, or may have, or holds a claim, in a place or anywhere."""
    clauses, params = _all_of([("1 = 1", []), *_at_or_below([place] if place else [])])
    query = f"SELECT COALESCE(v.candidates, v.agent) FROM versions v WHERE {clauses}"
    query += f" UNION SELECT v.holder FROM claims v WHERE {clauses}"
    return sorted({name for (each,) in sql.rows(query, params * 2) for name in each.split("\n")})


def latest_work(sql: Sql, places: Sequence[str]) -> list[tuple[str, str, float]]:
    """Return the agents, paths and times of the latest changes, without people's repairs."""
    below, bounds = _below("v.path || ''", places)
    query = (
        "SELECT v.agent, v.path, MAX(v.time) FROM versions v JOIN audit a ON a.id = v.commit_id"
        f" WHERE v.id > (SELECT MAX(id) FROM versions) - ? AND v.agent != ? AND ({below})"
        f" AND a.tool NOT IN ({marks(tallies.REPAIRS)}) GROUP BY v.agent, v.path"
    )
    return sql.rows(query, [_STRETCH, OUTSIDE, *bounds, *tallies.REPAIRS])


def commits_with_versions(sql: Sql, commits: Sequence[int]) -> set[int]:
    query = "SELECT DISTINCT commit_id FROM versions WHERE commit_id IN"
    return {commit for (commit,) in rows_in(sql, query, commits)}


def harmless_among(sql: Sql, ids: Sequence[int]) -> set[int]:
    """Return the saves that are known to have taken back nobody's work."""
    query = "SELECT id FROM versions WHERE harmless = 1 AND id IN"
    return {version for (version,) in rows_in(sql, query, ids)}


def mark_harmless(sql: Sql, ids: Sequence[int]) -> None:
    run_in(sql, "UPDATE versions SET harmless = 1 WHERE id IN", ids)


def with_action(sql: Sql, path: str, first: int, action: str) -> list[VersionRow]:
    """Return a path's versions of one action from a number on, oldest first."""
    clauses = "v.path = ? AND v.number >= ? AND v.action = ? ORDER BY v.number"
    return versions.select(sql, clauses, [path, first, action])


def appeared_elsewhere(sql: Sql, path: str, digest: bytes | None, after: int, before: int) -> bool:
    """Tell whether these bytes turned up as a new file at another path, between two ids."""
    clauses = (
        "v.id > ? AND v.id < ? AND v.digest = ? AND v.path != ?"
        " AND v.action IN ('create', 'seen') LIMIT 1"
    )
    return bool(versions.select(sql, clauses, [after, before, digest, path]))


def _conditions(sql: Sql, wanted: Filter) -> list[_Condition]:
    found: list[_Condition] = []
    if wanted.commit is not None:
        found.append(("v.commit_id = ?", [wanted.commit]))
    if (agent := wanted.agent) is not None:
        # This accepts the same names as `names.covers`.
        starts = names.prefixes(agent)
        condition = f"v.agent = ? OR substr(v.agent, 1, ?) IN ({marks(starts)})"
        found.append((condition, [agent, len(agent) + 1, *starts]))
    if wanted.period:
        since, bounds = sql.between(*wanted.period)
        # Without a start, the range is too wide to search by.
        found.append((since if wanted.period.start else f"({since}) IS TRUE", bounds))
    return found


def _all_of(conditions: list[_Condition]) -> _Condition:
    clauses = " AND ".join(f"({condition})" for condition, _ in conditions)
    return clauses, [param for _, each in conditions for param in each]


def _file_by_file(
    tables: Tables, folders: Sequence[str], wanted: list[_Condition]
) -> Iterator[VersionRow]:
    """Merge the files' histories, and open each only once its head's turn has come."""
    below, bounds = _below("h.path", folders)
    with tables() as sql:
        unopened = sql.rows(
            "SELECT h.version, h.path FROM heads h JOIN versions v ON v.id = h.version"
            f" WHERE ({below}) AND v.action != ? ORDER BY h.version + 0",
            [*bounds, SEEN],
        )
    heap: list[tuple[int, VersionRow, Iterator[VersionRow]]] = []

    def take_next(entries: Iterator[VersionRow]) -> None:
        if entry := next(entries, None):
            heappush(heap, (-entry.id, entry, entries))

    for folder in outermost(folders):
        own_rows: list[_Condition] = [*wanted, inside("v.path", folder), ("v.number IS NULL", [])]
        take_next(_descending(tables, own_rows, "id", _NO_END, 50, order="v.id + 0"))
    while heap or unopened:
        if unopened and (not heap or unopened[-1][0] > heap[0][1].id):
            own = [*wanted, ("v.path = ?", [unopened.pop()[1]])]
            take_next(_descending(tables, own, "number", _NO_END, 4))
        else:
            _, entry, rest = heappop(heap)
            yield entry
            take_next(rest)


def _descending(
    tables: Tables, conditions: list[_Condition], key: str, before: int, batch: int, order: str = ""
) -> Iterator[VersionRow]:
    column = order or f"v.{key}"
    clauses, params = _all_of(conditions)
    clauses += f" AND {column} < ? ORDER BY {column} DESC LIMIT ?"
    while True:
        with tables() as sql:
            found = versions.select(sql, clauses, [*params, before, batch])
        yield from found
        if len(found) < batch:
            return
        before, batch = getattr(found[-1], key), min(4 * batch, 5000)


def _at_or_below(places: Sequence[str]) -> list[_Condition]:
    below, bounds = _below("v.path", places)
    named = " OR ".join(["v.path = ?"] * len(places))
    return [(f"{named} OR {below}", [*places, *bounds])] if places else []


def _below(column: str, folders: Sequence[str]) -> _Condition:
    ranges = [inside(column, folder) for folder in folders]
    return " OR ".join(each for each, _ in ranges), [bound for _, pair in ranges for bound in pair]
