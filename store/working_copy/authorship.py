"""Says who made a change on the disk, and whether that is sure.

No system tells which process wrote a file. But commands mostly write just after they start or just
before they end, and a person saves at any time. The answer depends on when the file changed, and
not on when or by which process the change is noticed.
"""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import takewhile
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

NewFolders = dict[tuple[str, float], bool]
"""This says whether a folder had no files at a time. The batches of a scan share the answers."""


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

    def agents(self) -> list[str]:
        return [each for each in self.candidates or [self.agent] if each != OUTSIDE]


class Authorship:
    """Serves one transaction."""

    def __init__(
        self, sql: Sql, is_alive: Callable[[str], bool], new_folders: NewFolders | None = None
    ) -> None:
        self._sql, self._now = sql, sql.now()
        rows = leases.live(sql)
        servers = {each.server for each in rows if each.server and not each.ended}
        dead = {server for server in servers if not is_alive(server)}
        self._at: defaultdict[str, list[Lease]] = defaultdict(list)
        for each in rows:
            if each.ended or each.server not in dead:
                self._at[each.path].append(each)
        self._scoped = {each.call for each in rows if each.kind == "scope"}
        self._new_folders = {} if new_folders is None else new_folders
        self._folder_change = cache(_last_change)

    def is_in_reach(self, path: str) -> bool:
        """Tell whether a call that is under way, or waits for permission, could change a path."""
        return bool(self._around(path))

    def of(self, path: str, *, is_new: bool = False, at: float | None = None) -> Author:
        """Name the author of a path's present state, or of the change `at` a time."""
        if not (around := self._around(path)):
            return Author()
        if held := [each for each in around if each.kind in EXCLUSIVE and each.path == path]:
            return _sure(held[-1])
        moment, is_exact = (at, True) if at else _last_change(path)
        possible = [each for each in around if _spans(each, moment, is_exact)]
        if aimed := [each for each in possible if each.kind == "target"]:
            return _sure(min(aimed, key=self._seconds))
        runs = [each for each in around if each.kind in RUNS]
        likely = [each for each in runs if _is_likely(each, moment)]
        named = {each.call for each in around if each.kind == "name"}
        inside = named | {each.call for each in around if each.kind == "scope"}
        if is_new:
            likely += (
                run for run in runs if run not in likely and self._brought(run, path, moment)
            )
        else:
            likely = [run for run in likely if run.call in inside or run.call not in self._scoped]
        best = min(likely, key=lambda e: (e.call not in named, self._seconds(e)), default=None)
        given_it = {each.agent for each in likely if each.call in inside}
        if best and best.kind == "run" and (not given_it or best.agent in given_it):
            return _sure(best)
        if best and best.kind == "bring":
            return Author(note=best.note, brings=True)
        runs = [each for each in runs if each in possible or each in likely]
        agents = sorted({each.agent for each in runs})
        brings = any(each.kind != "run" for each in runs)
        return Author(candidates=(*agents, OUTSIDE) if agents else (), brings=brings)

    def _around(self, path: str) -> list[Lease]:
        places = upwards(path) if self._at else ()
        return [each for place in places for each in self._at.get(place, ())]

    def _seconds(self, lease: Lease) -> float:
        """One that is still running may yet take long, so it gives way to a quick one."""
        if lease.ended:
            return lease.ended - lease.started
        return max(self._now - lease.started, 2 * _EDGE_SECONDS)

    def _brought(self, run: Lease, path: str, moment: float) -> bool:
        """Tell whether a new file came with a new folder that a command has made or moved.

        The folder's time then counts, since a rename leaves those of its files as they were.
        """
        if moment > (run.ended or moment):
            return False
        folders = takewhile(lambda folder: folder != run.path, upwards(path)[1:])
        return any(
            _is_likely(run, self._folder_change(folder)[0]) and self._is_new(folder, run.started)
            for folder in folders
        )

    def _is_new(self, folder: str, since: float) -> bool:
        if (folder, since) not in self._new_folders:
            self._new_folders[folder, since] = not scanning.had_files(self._sql, folder, since)
        return self._new_folders[folder, since]


def _sure(lease: Lease) -> Author:
    edits, looked_first = lease.kind == "edit", lease.kind in EXCLUSIVE
    return Author(lease.agent, lease.tool, lease.note, (), edits, looked_first)


def _spans(lease: Lease, moment: float, is_exact: bool) -> bool:
    has_started = lease.started <= moment + _CLOCK_SLACK_SECONDS
    return has_started and (not is_exact or moment <= (lease.ended or moment))


def _is_likely(run: Lease, moment: float) -> bool:
    if not _spans(run, moment, True):
        return False
    if run.kind == "bring" and not run.prompted:
        return True  # git writes once the network has answered.
    if moment - run.started <= _EDGE_SECONDS:
        return not run.prompted
    return run.ended is not None and run.ended - moment <= _EDGE_SECONDS


def _last_change(path: str) -> tuple[float, bool]:
    """Return a time, and whether it is exact. That of a removal is only the latest it can be."""
    for each in upwards(path):
        with suppress(OSError):
            return platform.changed_ns(os.lstat(each)) / 1e9, each == path
    return 0, False
