"""Tells what a source file declares, and where it fails to parse."""

import re
from bisect import bisect_left
from typing import NamedTuple

from .code.languages import LARGEST, language_of
from .code.python import python_error_line
from .outcome import Budget, GiveUp


class Unit(NamedTuple):
    """Locates a declaration, with its decorators and doc comment. Lines count from 1."""

    address: str
    kind: str
    first: int
    last: int
    before: str
    """This stands before it on its first line."""
    after: str
    """This stands after it on its last line."""


def outline(path: str, text: str) -> list[Unit]:
    """List the declarations of a source file, each ahead of those inside it.

    Overloads share an address, and units may share a line. The list is empty for any other file,
    and for one that is too large to parse.
    """
    language = language_of(path)
    if not language or len(text) > LARGEST:
        return []
    from .code.declarations import declarations
    from .code.source import Source

    budget = Budget()
    try:
        source = Source(language, _with_line_feeds(text), budget)
        found = list(declarations(source, budget))
    except (GiveUp, RecursionError):
        return []
    breaks = [-1, *(match.start() for match in re.finditer(b"\n", source.data)), len(source.data)]
    units: list[Unit] = []
    for address, kind, start, end in found:
        first, last = bisect_left(breaks, start), bisect_left(breaks, end)
        before = source.between(breaks[first - 1] + 1, start)
        units.append(Unit(address, kind, first, last, before, source.between(end, breaks[last])))
    return units


def syntax_error(path: str, text: str) -> int | None:
    """Return the first line at which a source file fails to parse.

    None means that it parses, that it is too large to try, or that its language is not known.
    """
    language = language_of(path)
    if not language or len(text) > LARGEST:
        return None
    if language.indented:
        return python_error_line(text)
    from .code.source import Source

    try:
        return Source(language, _with_line_feeds(text), Budget()).error_line()
    except GiveUp:
        return None


def _with_line_feeds(text: str) -> str:
    return re.sub(r"\r(?!\n)", "\n", text) if "\r" in text else text
