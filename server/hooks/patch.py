"""Turns a patch in the format of Codex's `apply_patch` into changes."""

import os
import re
from collections.abc import Iterator

from ...store.base.requests import Change, Edit

_FILE = re.compile(r"^[ \t]*\*\*\* (Add|Delete|Update) File: (.*?)[ \t]*$\n?", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: (.*?)[ \t]*$", re.MULTILINE)
_HUNK = re.compile(r"^@@.*\n?", re.MULTILINE)


def changes_in(patch: str, folder: str) -> list[Change]:
    parts = _FILE.split(patch.replace("\r\n", "\n"))
    changes: list[Change] = []
    for action, name, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        path = os.path.join(folder, name)
        if action == "Add":
            # A model that rewrites a file often deletes it first.
            changes = [each for each in changes if each != Change("delete", path)]
            changes.append(Change("write", path, content=_side(body, "+")))
        elif action == "Delete":
            changes.append(Change("delete", path))
        else:
            changes += _update(path, body)
            if move := _MOVE.match(body):
                changes.append(Change("move", path, destination=os.path.join(folder, move[1])))
    return changes


def _update(path: str, body: str) -> Iterator[Change]:
    hunks = [(_side(hunk, " -"), _side(hunk, " +")) for hunk in _HUNK.split(body)]
    # The last line's ending is left out, since a file's last line may have none.
    edits = [
        Edit(old[:-1], new[:-1]) if new and old != "\n" else Edit(old, new)
        for old, new in hunks
        if old and old != new
    ]
    if edits:
        yield Change("edit", path, edits=tuple(edits))
    if added := "".join(new for old, new in hunks if not old):
        yield Change("append", path, content=added)


def _side(hunk: str, marks: str) -> str:
    """Return the lines with one of the marks. An empty line counts as unchanged."""
    lines = hunk.partition("*** End Patch")[0].rstrip("\n").split("\n") if hunk else []
    return "".join(line[1:] + "\n" for line in lines if (line[:1] or " ") in marks)
