"""Says who made a change on the disk, and whether that is sure.

No system tells which process wrote a file. But commands mostly write just after they start or just
before they end, and a person saves at any time. The answer depends on when the file changed, and
not on when or by which process the change is noticed.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base.paths import upwards
from ..base.records import OUTSIDE
from ..db.sqlite import scanning
from ..db.tables import leases
from ..db.tables.leases import EXCLUSIVE, RUNS, Lease
from ..db.tables.sql import Sql
from ..system import platform

_EDGE_SECONDS = 1
_CLOCK_SLACK_SECONDS = 0.02
"""A file's times come from a coarser clock, and so may lag behind."""


class Author(NamedTuple):
    agent: str = OUTSIDE
    tool: str = OUTSIDE
    note: str | None = None
    candidates: tuple[str, ...] = ()
    edits: bool = False
    """It changed a passage that it chose, and did not save a whole text."""
    looked_first: bool = False
    """The path was looked at beforehand, so a file with no history there is a new one."""
    brings: bool = False
    """It is a git command that brings in texts, which may have had an author before."""


class Authorship:
    """Serves one transaction."""

    def __init__(self, sql: Sql, is_alive: Callable[[str], bool]) -> None:
        self._sql, self._now = sql, sql.now()
        rows = leases.live(sql)
        servers = {each.server for each in rows if each.server and not each.ended}
        dead = {server for server in servers if not is_alive(server)}
        self._at: defaultdict[str, list[Lease]] = defaultdict(list)
        for each in rows:
            if each.ended or each.server not in dead:
                self._at[each.path].append(each)
        self._new_folders: dict[tuple[str, float], bool] = {}

    def is_in_reach(self, path: str) -> bool:
        """Tell whether a call that is under way, or waits for permission, could change a path."""
        return bool(self._around(path))

    def of(self, path: str, *, is_new: bool = False, at: float | None = None) -> Author:
        """Name the author of a path's present state, or of the change `at` a time."""
        if not (around := self._around(path)):
            return Author()
        if held := [each for each in around if each.kind in EXCLUSIVE and each.path == path]:
            return _sure(held[-1])
        moment, exact = (at, True) if at else self._changed(path, around, is_new)
        started = [each for each in around if each.started <= moment + _CLOCK_SLACK_SECONDS]
        during = [each for each in started if moment <= (each.ended or moment)]
        if aimed := [each for each in (during if exact else started) if each.kind == "target"]:
            return _sure(min(aimed, key=self._seconds))
        named = {each.call for each in during if each.kind == "name"}
        runs = [each for each in during if each.kind in RUNS]
        likely = [each for each in runs if _is_at_edge(each, moment) or each.kind == "bring"]
        best = min(likely, key=lambda e: (e.call not in named, self._seconds(e)), default=None)
        if best and best.kind == "run":
            return _sure(best)
        if best and best.kind == "bring":
            return Author(note=best.note, brings=True)
        runs = [each for each in (during if exact else started) if each.kind in RUNS]
        agents = sorted({each.agent for each in runs})
        brings = any(each.kind != "run" for each in runs)
        return Author(candidates=(*agents, OUTSIDE) if agents else (), brings=brings)

    def _around(self, path: str) -> list[Lease]:
        places = upwards(path) if self._at else ()
        return [each for place in places for each in self._at.get(place, ())]

    def _seconds(self, lease: Lease) -> float:
        return (lease.ended or self._now) - lease.started

    def _changed(self, path: str, around: Sequence[Lease], is_new: bool) -> tuple[float, bool]:
        """Return when a path changed, and whether that is exact or only the latest it can be."""
        above = upwards(path)[1:]
        if (moment := _changed_at(path)) is None:
            return next(filter(None, map(_changed_at, above)), self._now), False
        start = max(each.started for each in around) - _CLOCK_SLACK_SECONDS
        # A file keeps its own time when its folder is renamed.
        for folder in above if is_new and moment < start else ():
            if folder in self._at and any(each.kind in RUNS for each in self._at[folder]):
                break
            if (arrived := _changed_at(folder) or 0) >= start and self._is_new(folder, start):
                return arrived, False
        return moment, True

    def _is_new(self, folder: str, since: float) -> bool:
        if (folder, since) not in self._new_folders:
            self._new_folders[folder, since] = not scanning.had_files(self._sql, folder, since)
        return self._new_folders[folder, since]


def _sure(lease: Lease) -> Author:
    edits, looked_first = lease.kind == "edit", lease.kind in EXCLUSIVE
    return Author(lease.agent, lease.tool, lease.note, (), edits, looked_first)


def _is_at_edge(run: Lease, moment: float) -> bool:
    # After a prompt, the command has started some time later than its lease says.
    if moment - run.started <= _EDGE_SECONDS:
        return not run.prompted
    return run.ended is not None and run.ended - moment <= _EDGE_SECONDS


def _changed_at(path: str) -> float | None:
    try:
        return platform.changed_ns(os.lstat(path)) / 1e9
    except OSError:
        return None
