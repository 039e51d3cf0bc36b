"""Finds the rows and the header of CSV and its kin, and says how their cells are spelled."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from string import digits
from typing import NamedTuple

from ..outcome import Budget, once
from ..units import Units, Way, from_pieces
from .records import is_code, is_time
from .table import Table

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 30
_MAX_ROW_CHARS = 20_000  # Only this much of a row is searched for columns.


class _Header(NamedTuple):
    separator: str
    row: int
    cells: list[str]


@once
def line_units(text: str, budget: Budget) -> Units:
    """Make a unit without a key of each line that is not empty."""
    breaks = text.count("\n")
    budget.spend(breaks * 0.3)
    ending = "\r\n" if "\r" in text else "\n"
    texts = text.split(ending)
    finished = not texts[-1]
    del texts[len(texts) - finished :]
    if all(texts) and (ending == "\n" or text.count("\r") == text.count(ending) == breaks):
        gaps = ["", *[ending] * (len(texts) - 1 + finished), *[""] * (not finished)]
        return Units(texts, gaps, [None] * len(texts))
    budget.spend(breaks * 0.4)
    lead = text[: len(text) - len(text.lstrip("\r\n"))]
    pieces = [piece[0] for piece in re.compile(r"[^\r\n]+[\r\n]*").finditer(text)]
    return from_pieces(lead, pieces, [None] * len(pieces))


class _Dialect:
    def __init__(self, separator: str) -> None:
        self._separator = separator
        mark = re.escape(separator)
        self._cell = re.compile(rf'{mark}((?: *"(?:[^"]|"")*+")?[^{mark}]*)')

    def cells(self, row: str) -> list[str]:
        if '"' not in row:
            return row.split(self._separator)
        return self._cell.findall(self._separator + row)

    def value(self, cell: str) -> str:
        bare = cell.strip(" ")
        quoted = len(bare) > 1 and bare[0] == bare[-1] == '"'
        return bare[1:-1].replace('""', '"') if quoted else cell

    def cell(self, value: str) -> str:
        is_plain = set(value).isdisjoint(f'"\r\n{self._separator}')
        return value if is_plain else '"{}"'.format(value.replace('"', '""'))

    def row(self, cells: Sequence[str], like: str) -> str:
        return self._separator.join(cells)

    def value_at(self, row: str, index: int) -> str:
        cells = row.split(self._separator, index + 1)
        if '"' in row and row.find('"') < len(row) - len(cells[-1]) * (len(cells) > index + 1):
            cells = _cells(row, self._separator)
        return cells[index].strip() if index < len(cells) else ""


_dialect = cache(_Dialect)


def split(texts: Sequence[str], budget: Budget) -> Way:
    versions = [_rows(text, budget) for text in texts]
    found = [
        _header(tuple(units.texts[:_SAMPLE_ROWS]), budget) if units.texts else None
        for units in versions
    ]
    if not (first := next(filter(None, found), None)):
        return "whole"
    headers = [header or first._replace(row=-1) for header in found]
    if any(header.separator != first.separator for header in headers):
        return "block"
    if _holds_data(first, next(units.texts for units in versions if units.texts)):
        if any(h.cells != first.cells and sorted(h.cells) == sorted(first.cells) for h in headers):
            return "block"  # The columns were reordered.
        names = [[f"column {n + 1}" for n in range(len(header.cells))] for header in headers]
        firsts = [0] * len(headers)
    else:
        names, firsts = [header.cells for header in headers], [h.row + 1 for h in headers]
    return Table(_dialect(first.separator), versions, names, firsts, budget).split()


def _holds_data(header: _Header, rows: list[str]) -> bool:
    """Tell whether the first row is no header: it starts with a number or an id, like the next."""
    cell = header.cells[0]
    if cell.isdigit() or is_time(cell):
        return True
    below = [_cells(row, header.separator)[0] for row in rows[header.row + 1 : header.row + 2]]
    return is_code(cell) and [each.rstrip(digits) for each in below] == [cell.rstrip(digits)]


@once
def _rows(text: str, budget: Budget) -> Units:
    """Make a unit of each row, which may have a line break within quotes."""
    lines = line_units(text, budget)
    odd = [at for at, line in enumerate(lines.texts if '"' in text else ()) if line.count('"') % 2]
    if not odd:
        return lines
    budget.spend(3 * len(odd))
    # A quote opens a cell only at the cell's start; elsewhere it may be an inch mark.
    opens = re.compile(rf'(?:^|[{_SEPARATORS}] ?)"(?:[^"]|"")*+$')
    texts: list[str] = []
    gaps: list[str] = []
    done, start = 0, None
    for at in odd:
        if start is not None:
            texts += [*lines.texts[done:start], lines.join(start, at + 1)]
            gaps += lines.gaps[done : start + 1]
            done, start = at + 1, None
        elif opens.search(lines.texts[at]):
            start = at
    texts += lines.texts[done:]
    return Units(texts, gaps + lines.gaps[done:], [None] * len(texts))


def _cells(row: str, separator: str) -> list[str]:
    if '"' not in row:
        return [cell.lstrip(" ") for cell in row.split(separator)]
    try:
        return next(csv.reader([row], delimiter=separator, skipinitialspace=True), None) or [""]
    except csv.Error:  # A cell is over the module's size limit.
        return row.split(separator)


@once
def _header(rows: Sequence[str], _budget: Budget) -> _Header:
    """Find the first full row, under the separator that gives the most rows one width."""
    best, header = (0, 0), _Header(",", 0, [rows[0]])
    for separator in filter("".join(rows).__contains__, _SEPARATORS):
        table = [_cells(row[:_MAX_ROW_CHARS], separator) for row in rows]
        widths = Counter(len(cells) for cells in table if len(cells) > 1)
        score = max(((count, width) for width, count in widths.items()), default=best)
        if score > best:
            full = [at for at, cells in enumerate(table) if len(cells) >= score[1]]
            # A spreadsheet pads title rows with empty cells.
            row = next((at for at in full if sum(map(bool, table[at])) > 1), full[0])
            best, header = score, _Header(separator, row, [cell.strip() for cell in table[row]])
    return header


def duplicate_keys(text: str, _budget: Budget) -> Counter[str]:
    """Rows have no keys that must differ, but an open quote would swallow those after it."""
    if text.count('"') % 2:
        raise ValueError("a quote is not closed")
    return Counter()
