"""Finds added lines that the other side's change would put under another opening line.

A line belongs to the nearest line above it that is indented less, or that opens a section.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Protocol

_SECTION, _GROUP = -2, -1  # These levels enclose even a line without indentation.
_UNDERLINE = re.compile(r"([-=~])\1{2,}+\s*+$")
_OPENS_SECTION = re.compile(
    rf"{_UNDERLINE.pattern}|\[[^\]]++\]\s*+$|=++ \w|\\(?:(?:sub)*+section|chapter)\b"
    r"|(?:FROM|Host|User-agent:) "
)
_CONDITION = re.compile(r"(?:(ifn?def|ifn?eq|if .*; then)|endif|fi)\b")
_TITLE = re.compile(r"(?:\w.*:|[A-Z][A-Z ]++)\s*+$")
_HEADING = re.compile(r"#++ \w")  # Outside prose, this is a comment.
_UNRELEASED = re.compile(r"\W*+unreleased", re.IGNORECASE)


class Edit(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def side(self) -> int: ...
    @property
    def lines(self) -> list[str]: ...


def adopted(base: list[str], edits: Sequence[Edit], prose: bool) -> Iterator[tuple[int, int]]:
    """Yield the index of an edit that adds or removes an opening line, and of an addition below."""
    # Each side has the level and the index of its edits whose blocks are still open.
    opened: tuple[list[tuple[int, int]], ...] = ([], [])
    done = 0
    for index, edit in enumerate(edits):
        for at in range(done, edit.start):
            if not any(opened):
                break
            if at == done and is_underline(base[at]):
                continue  # It belongs to a title that was changed.
            for own in opened:
                _close(own, _level(base[at], prose))
        done = max(done, edit.end)
        old, others = base[edit.start : edit.end], opened[1 - edit.side]
        if others and len(edit.lines) > len(old):
            first = next((line for line in edit.lines if line.strip()), "")
            level = min(_level(first, prose), _level(edit.lines[0], prose))
            if others[0][0] < level:
                yield others[0][1], index
        level, own = _reach(old, edit.lines, prose), opened[edit.side]
        if level is not None and not (own and own[-1][0] <= level):
            own.append((level, index))


def is_underline(text: str) -> bool:
    return _UNDERLINE.match(text.partition("\n")[0]) is not None


def _level(line: str, prose: bool) -> int:
    if not line.strip():
        return _GROUP
    is_section = _OPENS_SECTION.match(line) or (prose and _HEADING.match(line))
    return _SECTION if is_section else len(line) - len(line.lstrip(" \t"))


def _close(opened: list[tuple[int, int]], level: int) -> None:
    # A blank line ends a group, but no indented block.
    while opened and opened[-1][0] >= level and (level != _GROUP or opened[-1][0] == _GROUP):
        opened.pop()


def _reach(old: list[str], new: list[str], prose: bool) -> int | None:
    """Return the level of the outermost block that a change opens or ends, if there is one."""
    if any(map(_UNRELEASED.match, old)) and not any(map(_UNRELEASED.match, new)):
        return _SECTION  # What is added later is not part of that release.
    was, now = (_outermost(lines, prose) for lines in (old, new))
    if was is None or now is None:
        return now if was is None else was
    return now if now < was and len(new) > len(old) else None


def _outermost(lines: list[str], prose: bool) -> int | None:
    """Return the level of the outermost block that the lines may open."""
    levels = [
        _level(line, prose) for line in lines if line.strip() and (prose or not _is_remark(line))
    ]
    blank = max((at for at, line in enumerate(lines) if not line.strip()), default=-1)
    last = lines[blank + 1 :]
    is_titled = blank >= 0 and last and (prose or last[0].startswith("# "))
    if is_titled or (prose and any(map(_TITLE.match, last))):
        levels.append(_GROUP)
    if sum(1 if found[1] else -1 for found in map(_CONDITION.match, lines) if found) > 0:
        levels.append(_SECTION)
    return min(levels, default=None)


def _is_remark(line: str) -> bool:
    return line.lstrip().startswith(("#", "//", "/*", "*", "<!--"))
