"""Merges a table by its rows, and a row by its cells. CSV and Markdown share these rules."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse, repeat
from typing import Protocol

from ..outcome import Budget, once, prefer_changed
from ..units import GUESS, Parts, Split, Units, Way, as_whole
from .records import CODE, DOTTED, STATE, id_rank, is_code, is_time, key_prefix

_LEADING_ID = re.compile(rf"[*_`\[]*({CODE}|{DOTTED})(?![.-]?\w)[*_`\]]*(?:[:.]? |$)")
_TOP = "\2header "  # This starts the key of each row above the data.
_NO_CELL = "(no such column)"


class Dialect(Protocol):
    """Says how a format spells a row."""

    def cells(self, row: str) -> list[str]:
        """Cut a row into cells, with their quotes and padding."""
        ...

    def value(self, cell: str) -> str: ...

    def cell(self, value: str) -> str: ...

    def row(self, cells: Sequence[str], like: str) -> str: ...

    def value_at(self, row: str, index: int) -> str:
        """Return a row's value in one column, without the spaces around it."""
        ...


@once
def _column(dialect: Dialect, rows: Sequence[str], index: int, budget: Budget) -> list[str]:
    budget.spend(len(rows) * 0.4)
    # The versions share most rows.
    known: dict[str, str] = budget.done.setdefault((dialect, index), {})
    fresh = list(filterfalse(known.__contains__, rows))
    known.update(zip(fresh, map(dialect.value_at, fresh, repeat(index)), strict=True))
    return list(map(known.__getitem__, rows))


class Table:
    """Holds the versions of one table, whose rows of data start at `firsts`.

    Each version has its own `headers`, which are numbers if the table has none.
    """

    def __init__(
        self,
        dialect: Dialect,
        versions: list[Units],
        headers: list[list[str]],
        firsts: list[int],
        budget: Budget,
    ) -> None:
        self._dialect, self._versions, self._headers = dialect, versions, headers
        self._firsts, self._budget = firsts, budget
        self._rows = [tuple(u.texts[first:]) for u, first in zip(versions, firsts, strict=True)]
        self._names = list(headers[0])  # the columns of all versions
        # For each version, this has the index of each of those columns, or None where it lacks one.
        self._places: list[Sequence[int | None]] = []

    def split(self) -> Way:
        if not self._align_columns():
            return "block"
        keys = self._keys()
        versions = [
            units._replace(keys=[*(f"{_TOP}{n + 1}" for n in range(first)), *own])
            for units, first, own in zip(self._versions, self._firsts, keys, strict=True)
        ]
        for side, other in ((1, 2), (2, 1)) if len(versions) > 2 else ():
            # A row that the other side's new columns do not reach would keep the old ones.
            is_reshaped = self._places[other] != self._places[0]
            if is_reshaped and Counter(keys[side]) - Counter[str | None](filter(None, keys[0])):
                return "block"
        return Split(versions, self._split_row, _label, prose=not any(keys[0]), plain=self._plain)

    def _plain(self, row: str) -> str:
        return "\0".join(map(self._dialect.value, self._dialect.cells(row)))

    def _align_columns(self) -> bool:
        """Match each version's columns to the base's. A side may rename, add or remove some."""
        base = self._headers[0]
        headers = [
            base if len(header) == len(base) and self._only_renames(version) else header
            for version, header in enumerate(self._headers)
        ]
        if all(header == base for header in headers):
            self._places = [range(len(base))] * len(headers)
            return True
        if any(len(header) == len(base) and header != base for header in headers):
            return False  # A row that looks unchanged has other columns.
        self._budget.spend(sum(len(header) ** 2 for header in headers) / 10)
        if len(headers) > 2 and set(headers[1]) & set(headers[2]) - set(base):
            return False
        for header in headers[1:]:
            # A new column goes ahead of the next one that is known.
            at = len(self._names)
            for name in reversed(header):
                if name not in self._names:
                    self._names.insert(at, name)
                at = self._names.index(name)
        self._places = [[h.index(n) if n in h else None for n in self._names] for h in headers]
        is_in_order = all([name for name in self._names if name in h] == h for h in headers)
        return is_in_order and len(set(self._names)) == len(self._names) and self._firsts[0] > 0

    def _only_renames(self, version: int) -> bool:
        """Tell whether each column under a new name still has its values."""
        base = self._headers[0]
        for at, name in enumerate(self._headers[version]):
            if name != base[at]:
                old, new = (
                    Counter(_column(self._dialect, self._rows[v], at, self._budget))
                    for v in (0, version)
                )
                if name in base or old - new or not any(old):
                    return False
        return True

    def _keys(self) -> list[list[str | None]]:
        """Return each version's keys, from the columns that tell the rows apart."""
        for at, example in self._candidates():
            values = list(filter(None, self._of(0, at)))
            filled = 2 * len(values) >= len(self._rows[0])
            if filled and len(set(values)) >= 0.9 * len(values) and not is_time(example):
                prefix = key_prefix(self._names[at], example)
                if prefix and self._both_edit() and not self._mostly_kept(at):
                    continue
                return [
                    _keys_from(tuple(self._of(version, at)), prefix, self._budget)
                    for version in range(len(self._rows))
                ]
        columns = [at for at in self._shared() if self._both_edit() and self._all_kept(at)]
        if not columns:
            return [[None] * len(rows) for rows in self._rows]
        return [
            [
                GUESS + ", ".join(cells)
                for cells in zip(*(self._of(v, at) for at in columns), strict=True)
            ]
            for v in range(len(self._rows))
        ]

    def _candidates(self) -> Iterator[tuple[int, str]]:
        version = next((v for v, rows in enumerate(self._rows) if rows), None)
        if version is None:
            return
        last, places = self._rows[version][-1], self._places[version]
        examples = {at: self._dialect.value_at(last, places[at] or 0) for at in self._shared()}
        ranks = [(id_rank(self._names[at].strip("*` "), e), at) for at, e in examples.items()]
        named = [at for _, at in sorted(each for each in ranks if each[0] is not None)]
        others = [at for at in examples if not STATE.fullmatch(self._names[at])]
        coded = [at for at in others if is_code(examples[at])]
        upper = [at for at in coded if examples[at][0].isupper()]
        first = [at for at in others[:1] if at == min(examples)]
        numbered = [at for at in first if not key_prefix("", examples[at])]
        for at in dict.fromkeys(named + numbered + upper + first + coded):
            yield at, examples[at]

    def _shared(self) -> list[int]:
        return [
            at for at, places in enumerate(zip(*self._places, strict=True)) if None not in places
        ]

    def _of(self, version: int, at: int) -> list[str]:
        return _column(
            self._dialect, self._rows[version], self._places[version][at] or 0, self._budget
        )

    def _both_edit(self) -> bool:
        base, *sides = self._rows
        return bool(sides) and all(rows[: len(base)] != base for rows in sides)

    def _mostly_kept(self, at: int) -> bool:
        old = set(self._of(0, at))
        sides = range(1, len(self._rows))
        return all(2 * len(old.intersection(self._of(v, at))) >= len(old) for v in sides)

    def _all_kept(self, at: int) -> bool:
        """Tell whether the sides left a column's values alone, but for added or deleted rows."""
        old, *sides = (Counter(self._of(version, at)) for version in range(len(self._rows)))
        return any(old) and all(old <= new or new <= old for new in sides)

    def _split_row(self, texts: Sequence[str], budget: Budget) -> Way:
        dialect, rows = self._dialect, [self._dialect.cells(text) for text in texts]
        budget.spend(sum(map(len, rows)) / 2)
        if list(map(len, rows)) != list(map(len, self._headers)):
            return "whole"
        cells = [
            [None if place is None else row[place] for place in places]
            for row, places in zip(rows, self._places, strict=True)
        ]
        values = [[_NO_CELL if c is None else dialect.value(c) for c in row] for row in cells]

        def spell(at: int, value: str) -> str:
            pairs = zip(cells, values, strict=True)
            known = [
                cell for row, own in pairs if own[at] == value and (cell := row[at]) is not None
            ]
            if not known:
                # A resolution may give the whole row, of which only this cell is meant.
                given = dialect.cells(value)
                is_row = len(given) == len(cells[0]) and dialect.value(given[0]) == values[0][0]
                return given[at] if is_row and at else dialect.cell(value)
            return prefer_changed(*known) if len(known) == 3 else known[0]

        def join(merged: list[str]) -> str:
            kept = [spell(at, value) for at, value in enumerate(merged) if value != _NO_CELL]
            return dialect.row(kept, texts[1])

        return Parts(values, [as_whole] * len(self._names), self._names, join=join, glue=" ")


@once
def _keys_from(cells: Sequence[str], prefix: str, _budget: Budget) -> list[str | None]:
    odd = {cell: _id_in(cell) if cell else None for cell in filterfalse(str.isalnum, cells)}
    keys = list(map(odd.get, cells, cells))
    return [key and prefix + key for key in keys] if prefix else keys


def _id_in(cell: str) -> str:
    """Return `T3` for `T3: Write docs`, and any other cell as it is."""
    number = cell.strip("*_`")
    return found[1] if (found := _LEADING_ID.match(cell)) else number if number.isdigit() else cell


def _label(path: str, key: str) -> str:
    name = key[1:].removesuffix(" 1") if key.startswith(_TOP) else f"row {key[:40]}"
    return f"{path} > {name}" if path else name
