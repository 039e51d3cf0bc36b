"""Turns a patch in the format of Codex's `apply_patch` into changes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..base.limits import MAX_MERGE_BYTES
from ..base.requests import Change, Edit

_FILE = re.compile(r"^[ \t]*\*\*\* (Add|Delete|Update) File: (.*?)[ \t]*$\n?", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: (.*?)[ \t]*$", re.MULTILINE)
_HUNK = re.compile(r"^@@(.*)\n?", re.MULTILINE)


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
    parts = ["", *_HUNK.split(body)]
    hunks = [(_side(hunk, " -"), _side(hunk, " +")) for hunk in parts[1::2]]
    places = _places(path, [anchor.strip() for anchor in parts[::2]], hunks)
    # The last line's ending is left out, since a file's last line may have none.
    edits = [
        Edit(*((old[:-1], new[:-1]) if new and old != "\n" else (old, new)), near_line=line)
        for (old, new), line in zip(hunks, places, strict=True)
        if old and old != new
    ]
    if edits:
        yield Change("edit", path, edits=tuple(edits))
    if added := "".join(new for old, new in hunks if not old):
        yield Change("append", path, content=added)


def _places(path: str, anchors: list[str], hunks: list[tuple[str, str]]) -> Iterator[int | None]:
    """Yield each hunk's line, from the first anchor on. A hunk is the first match after its own."""
    text = _stripped(_text_at(path)) if any(anchors) else ""
    at, done, line, is_placed = 0, 0, 1, False
    for anchor, (old, new) in zip(anchors, hunks, strict=True):
        is_placed |= bool(anchor)
        if anchor and at >= 0 and (at := text.find(f"\n{anchor}\n", at)) >= 0:
            at += len(anchor) + 1
        if not old or at < 0 or (at := text.find(sought := _stripped(old), at)) < 0:
            yield None
            continue
        line += text.count("\n", done, at)
        yield line if is_placed else None
        line += new.count("\n")
        at = done = at + len(sought) - 1


def _stripped(text: str) -> str:
    """Return the lines without their margins, each between two line breaks."""
    return "\n".join(["", *map(str.strip, text.removesuffix("\n").split("\n")), ""])


def _text_at(path: str) -> str:
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= MAX_MERGE_BYTES:
            return Path(path).read_text("utf-8-sig", "replace")
    return ""


def _side(hunk: str, marks: str) -> str:
    """Return the lines with one of the marks. An empty line counts as unchanged."""
    lines = hunk.partition("*** End Patch")[0].rstrip("\n").split("\n") if hunk else []
    return "".join(line[1:] + "\n" for line in lines if (line[:1] or " ") in marks)
