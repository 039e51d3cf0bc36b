"""Reads one unit of a file by its address, or an outline of them all."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from .. import merge
from ..text.diff import split_lines

_BYTES_PER_ENTRY = 30
_SOURCE_START_CHARS = 80


class Heading(NamedTuple):
    """Describes one unit in an outline. Only a notebook's cell has more than its lines."""

    unit: str
    lines: tuple[int, int]
    kind: str | None = None
    source: str | None = None
    cut: bool = False
    """Only the start of the source is there."""
    outputs: list[str] | None = None


class Part(NamedTuple):
    span: tuple[int, int] | None
    """The reader was sent every unit between these bytes."""
    text: str = ""
    unit: str | None = None
    lines: tuple[int, int] | None = None
    outline: list[Heading] | None = None
    left_out: int = 0
    """This many units of an outline, or characters of a unit, did not fit."""
    next_line: int | None = None
    """The outline goes on at this line."""


def read_unit(path: str, text: str, address: str, max_chars: int, max_bytes: int) -> Part:
    unit = merge.find_unit(path, text, address)
    whole = unit.text_in(text)
    sent = whole[:max_chars].encode()[:max_bytes].decode(errors="ignore")
    lines = _Lines(text).of(unit if unit.cell else unit._replace(end=unit.start + len(sent)))
    span = merge.byte_span(text, unit.start, unit.end) if sent == whole else None
    return Part(span, sent, unit.address, lines, left_out=len(whole) - len(sent))


def read_outline(path: str, text: str, within: str | None, first_line: int, max_bytes: int) -> Part:
    """List as many levels as fit. If not even the first does, list it up to a line."""

    def overflows(units: list[merge.Addressed]) -> bool:
        return not within and first_line <= 1 and _fitting(units, max_bytes) < len(units)

    units, lines = merge.units_of(path, text, enough=overflows), _Lines(text)
    if not units:
        raise merge.no_units(path.rpartition("/")[2])
    if within:
        outer = merge.find_unit(path, text, within)
        units = [each for each in units if outer.start <= each.start and each.end <= outer.end]
    units = [each for each in units if lines.of(each)[0] >= first_line]
    if units and units[0].cell:
        return _notebook(text, units, lines, max_bytes)
    listed = units
    while _fitting(listed, max_bytes) < len(listed):
        depths = sorted({each.depth for each in listed})
        if len(depths) <= 1 + bool(within):
            break
        listed = [each for each in listed if each.depth < depths[-1]]
    count = _fitting(listed, max_bytes)
    outline = [Heading(each.address, lines.of(each)) for each in listed[:count]]
    following = _next_line(listed, count, lines)
    return Part(None, outline=outline, left_out=len(units) - count, next_line=following)


def _notebook(text: str, units: list[merge.Addressed], lines: _Lines, max_bytes: int) -> Part:
    """Give the cells in turn with all of their source, and from one that is too long, the start."""
    outline: list[Heading] = []
    end = None
    for unit in units:
        assert unit.cell
        source, outputs = unit.cell.source, unit.cell.outputs[:20]
        max_bytes -= 2 * _BYTES_PER_ENTRY + len("".join((unit.address, *outputs)).encode())
        if len(source.encode()) > max_bytes and outline:
            break
        cut = len(source.encode()) > max_bytes
        source = source[:_SOURCE_START_CHARS] if cut else source
        outline.append(Heading(unit.address, lines.of(unit), unit.cell.kind, source, cut, outputs))
        max_bytes -= len(source.encode())
        if cut:
            break
        end = unit.end
    span = merge.byte_span(text, units[0].start, end) if end else None
    following = _next_line(units, len(outline), lines)
    return Part(span, outline=outline, left_out=len(units) - len(outline), next_line=following)


def _fitting(units: list[merge.Addressed], max_bytes: int) -> int:
    sizes = accumulate(len(each.address.encode()) + _BYTES_PER_ENTRY for each in units)
    return bisect_right(list(sizes), max_bytes)


def _next_line(units: list[merge.Addressed], count: int, lines: _Lines) -> int | None:
    """A file that is all on one line cannot be paged by lines."""
    line = lines.of(units[count])[0] if count < len(units) else 0
    return line if line and line > lines.of(units[0])[0] else None


class _Lines:
    def __init__(self, text: str) -> None:
        self._starts = list(accumulate(map(len, split_lines(text)), initial=0))[:-1]

    def of(self, unit: merge.Addressed) -> tuple[int, int]:
        last = max(unit.start, unit.end - 1)
        return bisect_right(self._starts, unit.start), bisect_right(self._starts, last)
