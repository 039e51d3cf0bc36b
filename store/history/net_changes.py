"""Sums up some versions as one change to each file, without what others did in between."""

from collections.abc import Sequence

from ..base.records import FileChange, VersionRow
from ..db.tables import versions
from ..merge.transplant import transplant_bytes
from ..view import View
from .diffs import Json, between, changes_a_file, describe, no_diff

_Run = tuple[VersionRow | None, VersionRow]

_MOST_FILES = 200


def net_diffs(view: View, entries: Sequence[VersionRow], max_chars: int) -> Json:
    """A file is listed several times if its changes build on those that others made between."""
    files = _runs_by_file(view, entries)
    listed: list[Json] = []
    for runs in files[:_MOST_FILES]:
        if (changes := _joined(view, runs)) is None:
            path = view.access.show(runs[-1][1].path)
            listed.append({"path": path} | no_diff("A text of it is not kept."))
        else:
            share = max(2000, max_chars // min(len(files), _MOST_FILES))
            listed += (describe(view.access, each, share) for each in changes)
    return {"files": listed, "more": max(0, len(files) - _MOST_FILES)}


def _runs_by_file(view: View, entries: Sequence[VersionRow]) -> list[list[_Run]]:
    files: list[list[_Run]] = []
    at: dict[str, list[_Run]] = {}
    with view.backend.tables() as sql:
        for entry in sorted(filter(changes_a_file, entries)):
            before = versions.previous(sql, entry)
            if (runs := at.pop(before.path if before else entry.path, None)) is None:
                files.append(runs := [])
            at[entry.path] = runs
            follows = runs and runs[-1][1] == before
            runs.append((runs.pop()[0] if follows else before, entry))
    return sorted(files, key=lambda runs: runs[-1][1].path)


def _joined(view: View, runs: list[_Run]) -> list[FileChange] | None:
    changes: list[FileChange] = []
    for before, after in runs:
        if (before and before.digest) == after.digest and (before or after).path == after.path:
            continue
        if not (change := between(view, before, after)):
            return None
        if changes and (joined := _join(changes[-1], change)):
            changes[-1] = joined
        else:
            changes.append(change)
    return [each for each in changes if each.old != each.new or each.old_path != each.path]


def _join(first: FileChange, second: FileChange) -> FileChange | None:
    if first.new == second.old:
        return first._replace(path=second.path, new=second.new)
    if not (first.new and second.old and second.new):
        return None
    text = transplant_bytes(second.path, second.old, second.new, first.new)
    return None if text is None else first._replace(path=second.path, new=text)
