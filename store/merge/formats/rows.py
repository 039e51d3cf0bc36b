"""CSV and its kin split into rows, keyed by an id column."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..outcome import Budget
from ..units import ID, Split, Units, as_whole, from_pieces, id_rank, is_time, key_prefix, reshaped

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 30
_MAX_ROW_CHARS = 20_000  # Only this much of a row is searched for columns.


class _Header(NamedTuple):
    separator: str
    row: int
    cells: list[str]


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


def split(texts: Sequence[str], budget: Budget) -> Split | Literal["whole"]:
    lines = [line_units(text, budget) for text in texts]
    versions = [_join_quoted(units, budget) for units in lines]
    headers = [_header(units.texts) for units in versions if units.texts]
    if not headers:
        return "whole"
    # A row written for the old columns would be wrong under the new ones.
    if any(_columns_differ(headers[0], header) for header in headers[1:]):
        return Split(versions, as_whole, _label, only_appends=True)
    separator, row, names = headers[0]
    last = next((u.texts[-1] for u in versions if len(u.texts) > row + 1), "")
    examples = [cell.strip() for cell in _cells(last[:_MAX_ROW_CHARS], separator)] + [""] * len(
        names
    )
    ranked = sorted((rank, at) for at, n in enumerate(names) if (rank := id_rank(n)) is not None)
    coded = [at for at in range(len(names)) if re.fullmatch(ID, examples[at])]
    for column in dict.fromkeys([at for _, at in ranked] + [0] + coded):
        cells = _column(versions[0].texts, separator, column, budget)
        values = list(filter(None, cells[row:]))
        if len(set(values)) >= 0.9 * len(values) and not is_time(examples[column]):
            columns = [cells, *(_column(u.texts, separator, column, budget) for u in versions[1:])]
            prefix = key_prefix(names[column], examples[column])
            versions = [
                units._replace(keys=[prefix + cell if cell else None for cell in own])
                for units, own in zip(versions, columns, strict=True)
            ]
            break
    return Split(versions, as_whole, _label)


def _label(_path: str, key: str) -> str:
    return f"row {key}"


def _join_quoted(lines: Units, budget: Budget) -> Units:
    """Join the lines of each row that has a line break within quotes."""
    odd = [at for at, line in enumerate(lines.texts) if '"' in line and line.count('"') % 2]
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
    try:
        return next(csv.reader([row], delimiter=separator, skipinitialspace=True), None) or [""]
    except csv.Error:  # A cell is over the module's size limit.
        return row.split(separator)


def _header(rows: list[str]) -> _Header:
    """Find the first full row, under the separator that gives the most rows one width."""
    best, header = (0, 0), _Header(",", 0, [rows[0]])
    for separator in _SEPARATORS:
        table = [_cells(row[:_MAX_ROW_CHARS], separator) for row in rows[:_SAMPLE_ROWS]]
        widths = Counter(len(cells) for cells in table if len(cells) > 1)
        score = max(((count, width) for width, count in widths.items()), default=best)
        if score > best:
            full = [at for at, cells in enumerate(table) if len(cells) >= score[1]]
            # A spreadsheet pads title rows with empty cells.
            row = next((at for at in full if sum(map(bool, table[at])) > 1), full[0])
            best, header = score, _Header(separator, row, [cell.strip() for cell in table[row]])
    return header


def _columns_differ(old: _Header, new: _Header) -> bool:
    return old.separator != new.separator or reshaped(old.cells, new.cells)


def _column(rows: list[str], separator: str, column: int, budget: Budget) -> list[str]:
    budget.spend(len(rows) * 0.3)
    found: list[str] = []
    for row in rows:
        cells = row.split(separator, column + 1)
        if '"' in row and row.find('"') < len(row) - len(cells[-1]) * (len(cells) > column + 1):
            budget.spend(1)
            cells = _cells(row, separator)
        found.append(cells[column].strip() if column < len(cells) else "")
    return found


def duplicate_keys(text: str, _budget: Budget) -> Counter[str]:
    """Rows have no keys that must differ, but an open quote would swallow those after it."""
    if text.count('"') % 2:
        raise ValueError("a quote is not closed")
    return Counter()
