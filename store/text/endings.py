"""Gives text that was sent with LF the line endings of the text that it replaces."""

from ..base.requests import Newline
from .diff import changed_blocks, line_ending, split_lines


def to_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def conform(new: str, old: str, newline: Newline | None = None, around: str = "\n") -> str:
    """Turn each LF in `new` into the ending that its line had in `old`, or its neighbour has.

    Endings sent as CRLF or CR stay. `around` is the ending to use where `old` has none.
    """
    if newline:
        ending = "\r\n" if newline == "crlf" else "\n"
        return new if newline == "exact" else to_lf(new).replace("\n", ending)
    if "\r" not in old:
        return new if "\n" in old or around == "\n" else _replace_lf(new, around)
    if ending := sole_ending(old):
        return _replace_lf(new, ending)
    return _line_by_line(split_lines(new), split_lines(old))


def sole_ending(text: str) -> str | None:
    """Return the ending that all lines share, if they do. The text must have a CR."""
    if "\n" not in text:
        return "\r"
    return "\r\n" if text.count("\r\n") == text.count("\n") == text.count("\r") else None


def ending_near(text: str, at: int) -> str:
    """Return the ending of the line at an offset, or of the last line that has one."""
    found = text.find("\n", at)
    if found < 0:
        found = text.rfind("\n", 0, at)
    if found < 0:
        return "\r" if "\r" in text else "\n"
    return "\r\n" if text[found - 1 : found] == "\r" else "\n"


def _replace_lf(text: str, ending: str) -> str:
    if "\r" not in text:
        return text.replace("\n", ending)
    if ending == "\r\n":
        return text.replace("\r\n", "\n").replace("\n", ending)
    return "\r\n".join(part.replace("\n", ending) for part in text.split("\r\n"))


def _line_by_line(new: list[str], old: list[str]) -> str:
    endings = [line_ending(line[-2:]) if line[-1] in "\r\n" else "" for line in old]
    endings[-1] = endings[-1] or (endings[-2] if len(old) > 1 else "\n")
    bare = [line.rstrip("\r\n") for line in new]
    wanted: list[str] = []
    done = 0
    for block in changed_blocks([line.rstrip("\r\n") for line in old], bare):
        wanted += endings[done : block.old_start]
        replaced, count = endings[block.old_start : block.old_end], block.new_end - block.new_start
        if len(replaced) != count:
            neighbour = replaced[-1] if replaced else endings[max(0, block.old_start - 1)]
            # A lone CR among other endings is more often a progress bar than a convention.
            replaced = ["\n" if neighbour == "\r" else neighbour] * count
        wanted += replaced
        done = block.old_end
    wanted += endings[done:]
    return "".join(
        text + ending if line[len(text) :] == "\n" else line
        for line, text, ending in zip(new, bare, wanted, strict=True)
    )
