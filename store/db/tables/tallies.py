"""Sums the audit table as it grows, so that statistics cost the same however long it is.

Rows are summed in batches, for each path and every folder above it. So a single write pays
nothing, and PostgreSQL's writers share no row. The mark says how far the sums reach. It also lists
the ids below it that had no row yet, since PostgreSQL commits them in any order.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...base.chunks import chunks
from .sql import MAX_VARIABLES, Sql, inside, marks, rows_in

BATCH = 256
CONFLICTS = ("conflict", "stale_content", "claimed")
"""These are the refusals that another writer causes."""

PERIODS = {60: 60, 3600: 48, 86400: 60}
"""For each period, in seconds, this many of the latest are kept."""
BY_AGENT = 0
CONTESTED = -1
"""These stand in for a period: all time by agent, and all time by file with a conflict."""

TRANSFER = "transfer"
"""Imports and exports go by this tool name in the audit table."""

REPAIRS = ("ui", "restore", "revert", "recover", "resolve", "undo", "undo part")
"""A person works under these tool names. Of that work, only an agent's landed draft counts."""

_MOST_GAPS = 500
_EVENTS = "SELECT id, time, agent, outcome, path, sent, saved, tool FROM audit"


class Counts(NamedTuple):
    writes: int = 0
    conflicts: int = 0
    merges: int = 0
    resolved: int = 0
    refused: int = 0
    """This counts the refusals that are no conflict."""
    outside: int = 0
    wasted: int = 0
    saved: int = 0
    """This and `wasted` count characters."""


class Key(NamedTuple):
    period: int
    start: int
    place: str
    """This is a file, or a folder with `/` at its end."""
    agent: str


class Mark(NamedTuple):
    upto: int
    gaps: str


COLUMNS = ", ".join((*Key._fields, *Counts._fields))
_ADD = ", ".join(f"{name} = tallies.{name} + excluded.{name}" for name in Counts._fields)


def total(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def starts(period: int, now: float) -> range:
    """Return the starts of the periods that are kept, oldest first."""
    latest = int(now // period) * period
    return range(latest - (PERIODS[period] - 1) * period, latest + 1, period)


def read_mark(sql: Sql) -> Mark:
    return Mark(*sql.rows("SELECT upto, gaps FROM tally_mark")[0])


def unsummed(sql: Sql, mark: Mark, limit: int) -> list[Any]:
    rows = sql.rows(f"{_EVENTS} WHERE id > ? ORDER BY id LIMIT ?", [mark.upto, limit])
    gaps: list[int] = json.loads(mark.gaps)
    return rows_in(sql, f"{_EVENTS} WHERE id IN", gaps) + rows


def sums(events: Iterable[Any], now: float) -> dict[Key, Counts]:
    by_minute: defaultdict[tuple[str, str, int], list[Counts]] = defaultdict(list)
    for _, time, agent, outcome, path, sent, saved, tool in events:
        if tool == TRANSFER:
            continue  # The history that it copies is counted in its own right.
        if tool in REPAIRS and outcome != "resolved":
            continue
        # Each claim gives its holder a new name, which would grow the table without end.
        who = agent.partition("#")[0]
        by_minute[path, who, int(time // 60) * 60].append(_counts(outcome, sent, saved))
    oldest = {period: starts(period, now)[0] for period in PERIODS}
    parts: defaultdict[tuple[int, int, str, str], list[Counts]] = defaultdict(list)
    for (path, agent, minute), each in by_minute.items():
        counts = total(each)
        times = [(p, minute - minute % p) for p in PERIODS if minute >= oldest[p]]
        for place in _places(path):
            parts[BY_AGENT, 0, place, agent].append(counts)
            for period, start in times:
                parts[period, start, place, ""].append(counts)
        if counts.conflicts:
            parts[CONTESTED, 0, path, ""].append(Counts(conflicts=counts.conflicts))
    return {Key(*key): total(each) if each[1:] else each[0] for key, each in parts.items()}


def stored(
    sql: Sql, period: int, times: Sequence[int], places: Sequence[str]
) -> list[tuple[Key, Counts]]:
    rows = sql.rows(
        f"SELECT {COLUMNS} FROM tallies WHERE period = ? AND start IN ({marks(times)})"
        f" AND place IN ({marks(places)})",
        [period, *times, *places],
    )
    return [(Key(*row[:4]), Counts(*row[4:])) for row in rows]


def most_conflicts(
    sql: Sql, period: int, times: Sequence[int], place: str, limit: int
) -> dict[str, int]:
    """Count the conflicts of a file, or of the files in a folder that have the most."""
    found: dict[str, int] = {}
    for condition, params in (("place = ?", [place]), inside("place", place)):
        rows = sql.rows(
            f"SELECT place, SUM(conflicts) FROM tallies WHERE period = ? AND {condition}"
            f" AND start IN ({marks(times)}) AND conflicts > 0"
            " AND substr(place, length(place)) != '/'"
            " GROUP BY place ORDER BY 2 DESC LIMIT ?",
            [period, *params, *times, limit],
        )
        found |= {path: int(count) for path, count in rows}
    return found


def roll_up(sql: Sql, limit: int = 4 * BATCH) -> int:
    """Add the next rows to the sums, within a transaction. Returns how many."""
    mark, now = read_mark(sql), sql.now()
    events = unsummed(sql, mark, limit)
    found = {event[0] for event in events}
    upto = max([mark.upto, *found])
    passed = range(max(mark.upto, upto - limit - _MOST_GAPS) + 1, upto)
    gaps = [each for each in (*json.loads(mark.gaps), *passed) if each not in found]
    # Of two that try at once, one changes no row here, and leaves the work to the other.
    if not events or not sql.run(
        "UPDATE tally_mark SET upto = ?, gaps = ? WHERE upto = ? AND gaps = ?",
        [upto, json.dumps(gaps[-_MOST_GAPS:]), *mark],
    ):
        return 0
    rows = [(*key, *counts) for key, counts in sums(events, now).items()]
    for chunk in chunks(rows, MAX_VARIABLES // len(Key._fields + Counts._fields)):
        _add(sql, chunk)
    for period in PERIODS:
        expired = [period, starts(period, now)[0]]
        sql.run("DELETE FROM tallies WHERE period = ? AND start < ?", expired)
    return len(events)


def _add(sql: Sql, rows: Sequence[Sequence[Any]]) -> None:
    values = ",".join([f"({marks(rows[0])})"] * len(rows))
    sql.run(
        f"INSERT INTO tallies ({COLUMNS}) VALUES {values}"
        f" ON CONFLICT (period, start, place, agent) DO UPDATE SET {_ADD}",
        [value for row in rows for value in row],
    )


def _counts(outcome: str, sent: int, saved: int) -> Counts:
    if outcome in ("written", "merged", "resolved"):
        return Counts(1, 0, int(outcome == "merged"), int(outcome == "resolved"), saved=saved)
    if outcome in CONFLICTS:
        return Counts(conflicts=1, wasted=sent)
    if outcome == "dropped":
        return Counts()
    return Counts(outside=1) if outcome == "observed" else Counts(refused=1)


def _places(path: str) -> Iterator[str]:
    end = 0
    while end := path.find("/", end) + 1:
        yield path[:end]
    if not path.endswith("/"):
        yield path
