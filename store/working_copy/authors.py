"""Works out which agent's own tool made a change that was found on the disk."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ..base.paths import within
from ..base.records import OUTSIDE
from ..db.tables.leases import EXCLUSIVE, Lease

_CLOCK_SLACK_SECONDS = 0.02
"""A file's times come from a coarser clock, and so may lag behind."""


class Author(NamedTuple):
    agent: str = OUTSIDE
    tool: str = OUTSIDE
    note: str | None = None
    edits: bool = False
    """It changed a passage that it chose, and did not save a whole text."""
    looked_first: bool = False
    """The path was looked at beforehand, so a file with no history there is a new one."""


def author_of(path: str, leases: Sequence[Lease]) -> Author:
    """Name the agent that was at work on a path. If there were several, say so and name none."""
    suspects = [each for each in leases if each.kind in EXCLUSIVE and each.path == path]
    if not suspects:
        running = [each for each in leases if each.kind == "run" and within(path, each.path)]
        changed = _changed_at(path) if running else None
        running = [each for each in running if not changed or each.started <= changed]
        naming = {each.call for each in leases if each.kind == "name" and each.path == path}
        suspects = [each for each in running if each.call in naming] or running
    agents = sorted({each.agent for each in suspects})
    if len(agents) > 1:
        return Author(note=f"by {' or '.join(agents)}, whose commands overlapped")
    if not agents:
        return Author()
    lease = suspects[-1]
    return Author(lease.agent, lease.tool, lease.note, lease.kind == "edit", lease.kind != "run")


def _changed_at(path: str) -> float | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return max(found.st_mtime, found.st_ctime) + _CLOCK_SLACK_SECONDS
