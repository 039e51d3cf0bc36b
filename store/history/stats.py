"""Works out what conflicts cost in a folder: in all, over time, by agent and by file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..access import Access
from ..base.errors import Raced
from ..base.paths import outermost, within
from ..base.retry import retrying
from ..base.times import iso_time
from ..db.tables import tallies
from ..db.tables.sql import Sql
from ..db.tables.tallies import BY_AGENT, CONTESTED, Counts, Key, starts, total

PERIODS = {"minute": 60, "hour": 3600, "day": 86400}
CHARS_PER_TOKEN = 4

_MOST_UNSUMMED = 4 * tallies.BATCH
_CATCH_UP = 20_000
_ENOUGH_TO_CHART = 50
_HOT_FILES = 10
_HIGH_RATE = 0.2
_RISE = 1.5
_LEAST_CONFLICTS = 3


def statistics(access: Access, places: Sequence[str], by: str | None = None) -> dict[str, Any]:
    """Return the figures. `by` is the chart's period, by default the shortest that says enough."""
    backend = access.backend

    def attempt() -> dict[str, Any]:
        with backend.tables() as sql:
            mark = tallies.read_mark(sql)
            events = tallies.unsummed(sql, mark, _MOST_UNSUMMED + 1)
            if sum(event[0] > mark.upto for event in events) <= _MOST_UNSUMMED:
                sums = _Sums(sql, tallies.sums(events, sql.now()), sql.now())
                report = _report(access, sums, outermost(places), by)
                # Rows that were summed meanwhile would have been counted twice.
                if tallies.read_mark(sql) != mark:
                    raise Raced
                return report
        summed = _CATCH_UP
        while summed >= _CATCH_UP:
            with backend.transaction("tallies") as sql:
                summed = tallies.roll_up(sql, _CATCH_UP)
        return attempt()

    return retrying(attempt)


@dataclass(slots=True)
class _Sums:
    """Holds the stored sums, and those of the rows that they do not hold yet."""

    sql: Sql
    recent: dict[Key, Counts]
    now: float

    def at(self, period: int, places: Sequence[str]) -> list[tuple[Key, Counts]]:
        names = {name for place in places for name in (place, place.rstrip("/") + "/")}
        times = starts(period, self.now) if period > 0 else [0]
        return tallies.stored(self.sql, period, times, [*names]) + [
            (key, counts)
            for key, counts in self.recent.items()
            if key.period == period and key.place in names and key.start in times
        ]

    def is_folder(self, path: str) -> bool:
        """A refused revert, or move of a folder, is recorded under a folder's bare name."""
        return any(key.place.endswith("/") for key, _ in self.at(BY_AGENT, [path]))

    def series(self, period: int, places: Sequence[str]) -> dict[int, Counts]:
        found = dict.fromkeys(starts(period, self.now), Counts())
        for key, counts in self.at(period, places):
            found[key.start] = total([found[key.start], counts])
        return found

    def contested(self, period: int, times: Sequence[int], places: Sequence[str]) -> list[str]:
        """List the files with the most conflicts in those periods."""
        found = Counter[str]()
        for place in places:
            limit = _HOT_FILES + len(self.recent)
            found.update(tallies.most_conflicts(self.sql, period, times, place, limit))
        for key, counts in self.recent.items():
            is_file = counts.conflicts and key.period == period and not key.place.endswith("/")
            if is_file and key.start in times and any(within(key.place, p) for p in places):
                found[key.place] += counts.conflicts
        return [path for path, _ in found.most_common(_HOT_FILES)]


def _report(access: Access, sums: _Sums, places: Sequence[str], by: str | None) -> dict[str, Any]:
    parts: defaultdict[str, list[Counts]] = defaultdict(list)
    for key, counts in sums.at(BY_AGENT, places):
        parts[key.agent].append(counts)
    agents = {agent: total(each) for agent, each in sorted(parts.items())}
    overall = total(agents.values())

    enough = min(_ENOUGH_TO_CHART, _attempts(overall))
    name, series = "", dict[int, Counts]()
    for name in [by] if by else PERIODS:
        series = sums.series(PERIODS[name], places)
        if _attempts(total(series.values())) >= enough:
            break

    period = PERIODS[name]
    lately = list(series)[-len(series) // 4 :]
    paths = {*sums.contested(CONTESTED, [0], places), *sums.contested(period, lately, places)}
    paths = {path for path in paths if access.allows(path) and not sums.is_folder(path)}
    files = [_file(access, sums, path, period, lately) for path in paths]
    files.sort(key=lambda each: (not each["rising"], -each["conflicts"], each["path"]))
    files = sorted(files[:_HOT_FILES], key=lambda each: -each["conflicts"])
    busiest = sorted(agents.items(), key=lambda each: -_attempts(each[1]))
    return _figures(overall) | {
        "outside_changes": overall.outside,
        "other_refusals": overall.refused,
        "tokens_note": f"estimated from size, at {CHARS_PER_TOKEN} characters a token",
        "period": name,
        "over_time": [
            {"time": iso_time(start), "writes": c.writes, "conflicts": c.conflicts}
            | {"conflict_rate": _rate(c)}
            for start, c in series.items()
        ],
        "hot_files": files,
        "agents": [{"agent": agent} | _figures(c) for agent, c in busiest if _attempts(c)],
    }


def _file(
    access: Access, sums: _Sums, path: str, period: int, lately: Sequence[int]
) -> dict[str, Any]:
    overall = total(counts for _, counts in sums.at(BY_AGENT, [path]))
    series = sums.series(period, [path])
    late = total(series[start] for start in lately)
    early = Counts(overall.writes - late.writes, overall.conflicts - late.conflicts)
    high = late.conflicts >= _LEAST_CONFLICTS and _rate(late) >= _HIGH_RATE
    rising = high and _rate(late) >= _RISE * _rate(early)
    advice = _advice(late) if high else None
    details = {"recent_rate": _rate(late), "rising": rising, "advice": advice}
    return {"path": access.show(path)} | _figures(overall) | details


def _advice(counts: Counts) -> str:
    if counts.merges + counts.resolved < counts.conflicts / 2:
        return (
            "Few refused writes here were merged. Have agents use edit_file or append_file, or "
            "pass merge: true, and land drafts with resolve_conflict."
        )
    return "Agents keep meeting in this file. Split it, or have them take turns with claim_files."


def _figures(counts: Counts) -> dict[str, Any]:
    return {
        "writes": counts.writes,
        "conflicts": counts.conflicts,
        "conflict_rate": _rate(counts),
        "merges": counts.merges,
        "resolved": counts.resolved,
        "estimated_tokens_wasted": counts.wasted // CHARS_PER_TOKEN,
        "estimated_tokens_saved": counts.saved // CHARS_PER_TOKEN,
    }


def _attempts(counts: Counts) -> int:
    return counts.writes + counts.conflicts


def _rate(counts: Counts) -> float:
    return round(counts.conflicts / max(1, _attempts(counts)), 4)
