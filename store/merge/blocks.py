"""Tells whether two runs of lines can stand together, and each still mean what it did."""

import re
from collections.abc import Sequence

_HEADER = re.compile(r"\[\[?[\w.\"' -]+\]\]?\s*$|---\s*$")
_HEADER_OR_HEADING = re.compile(rf"{_HEADER.pattern}|#{{1,6}} ")
_DECORATOR = re.compile(r"\s*(@[\w.]+(\(.*\))?|#\[.*\])\s*$")
_DEFINITION = re.compile(
    r"\s*(?:(?:export|async|pub|const|let|var|def|class|function|func|fn)\s+)+(\w+)"
    r'|\s*("[^"]+")\s*:'
    r"|\s*([\w.-]+)\s*=(?!=)"
)


def may_follow(first: Sequence[str], second: Sequence[str], *, headings: bool = False) -> bool:
    """Return False if `second` would join a block that `first` opens, or take its decorator."""
    first, second = ([line for line in lines if line.strip()] for lines in (first, second))
    if not first or not second:
        return True
    header = _HEADER_OR_HEADING if headings else _HEADER
    return (
        _indent(second[0]) <= min(map(_indent, first))
        and (bool(header.match(second[0])) or not any(map(header.match, first)))
        and not _DECORATOR.match(first[-1])
    )


def define_one_name(first: Sequence[str], second: Sequence[str]) -> bool:
    return not _names(first).isdisjoint(_names(second))


def _names(lines: Sequence[str]) -> set[str]:
    """Return what the lines define at their own level, up to the first section header."""
    names: set[str] = set()
    level = min((_indent(line) for line in lines if line.strip()), default=0)
    for line in lines:
        if _HEADER.match(line):
            break
        if _indent(line) == level and (found := _DEFINITION.match(line, 0, 200)):
            names.add(found[found.lastindex or 0])
    return names


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
