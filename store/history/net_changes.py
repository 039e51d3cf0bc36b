"""Sums up some versions as one change to each file, without what others did in between."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..base.errors import GateError
from ..base.records import FileChange, VersionRow
from ..db.tables import versions
from ..merge.transplant import transplant_bytes
from ..view import View
from . import patches

Json = dict[str, Any]
_Run = tuple[VersionRow | None, VersionRow]

_MOST_FILES = 200


def diffs(view: View, entries: Sequence[VersionRow], max_chars: int) -> Json:
    """A file is listed several times if its changes build on those that others made between."""
    files = _runs_by_file(view, entries)
    listed: list[Json] = []
    for runs in files[:_MOST_FILES]:
        try:
            share = max(2000, max_chars // min(len(files), _MOST_FILES))
            listed += (patches.describe(view.access, c, share, None) for c in _joined(view, runs))
        except GateError:
            path = view.access.show(runs[-1][1].path)
            listed.append({"path": path, "diff": None, "reason": "A text of it is not kept."})
    return {"files": listed, "more": max(0, len(files) - _MOST_FILES)}


def _runs_by_file(view: View, entries: Sequence[VersionRow]) -> list[list[_Run]]:
    files: list[list[_Run]] = []
    at: dict[str, list[_Run]] = {}
    with view.backend.tables() as sql:
        for entry in sorted(entries):
            if not entry.number or (entry.other and not entry.digest):
                continue  # A move is told by its arrival.
            before = versions.previous(sql, entry)
            if (runs := at.pop(before.path if before else entry.path, None)) is None:
                files.append(runs := [])
            at[entry.path] = runs
            follows = runs and runs[-1][1] == before
            runs.append((runs.pop()[0] if follows else before, entry))
    return sorted(files, key=lambda runs: runs[-1][1].path)


def _joined(view: View, runs: list[_Run]) -> Iterator[FileChange]:
    changes: list[FileChange] = []
    for before, after in runs:
        if (before and before.digest) == after.digest and (before or after).path == after.path:
            continue
        change = patches.between(view, before, after)
        if changes and (joined := _join(changes[-1], change)):
            changes[-1] = joined
        else:
            changes.append(change)
    return (each for each in changes if each.old != each.new or each.old_path != each.path)


def _join(first: FileChange, second: FileChange) -> FileChange | None:
    if first.new == second.old:
        return first._replace(path=second.path, new=second.new)
    if not (first.new and second.old and second.new):
        return None
    text = transplant_bytes(second.path, second.old, second.new, first.new)
    return None if text is None else first._replace(path=second.path, new=text)
