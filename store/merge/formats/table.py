"""Merges a table by its rows, and a row by its cells. CSV and Markdown share these rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Protocol

from ..outcome import Budget, prefer_changed
from ..units import DIVIDER, FOLLOWER, GUESS, Parts, Split, Units, Way, as_whole
from .records import CODE, DOTTED, STATE, id_rank, is_code, is_time, key_prefix, unless_displaced

_LEADING_ID = re.compile(rf"[*_`\[]*({CODE}|{DOTTED})(?![.-]?\w)[*_`\]]*(?:[:.]? |$)")
_TOP = "\2header "  # This starts the key of each row above the data.
_LABEL = re.compile(r"[*_#<=-]|.*:$|[A-Z ]{4,}$")
_DIGIT = re.compile(r"\d")
_TOTAL = re.compile(r"\W*+(?:(?:sub|grand )?totals?|sum|average|mean|overall)\W*+$", re.IGNORECASE)
_SAMPLE = 5  # rows that show what the first column holds
_Judge = Callable[[int, int, int], bool]


class Dialect(Protocol):
    """Says how a format spells a row."""

    def cells(self, row: str) -> list[str]:
        """Cut a row into cells, with their quotes and padding."""
        ...

    def value(self, cell: str) -> str: ...

    def cell(self, value: str) -> str: ...

    def row(self, cells: Sequence[str], like: str) -> str: ...

    def column(self, rows: Sequence[str], index: int, budget: Budget) -> list[str]:
        """Return each row's value in one column, without the spaces around it."""
        ...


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
        self._rows = [units.texts[first:] for units, first in zip(versions, firsts, strict=True)]
        self._values = cache(self._read_row)
        self._column = cache(self._read_column)
        # For each version, this has the index of each merged column, or None where it lacks one.
        self._places: list[list[int | None]] = []
        self._names: list[str] = []
        self._kept: list[bool] = []

    def split(self) -> Split:
        whole = Split(self._versions, as_whole, _label, only_appends=True, appends=False)
        if not self._align_columns():
            return whole
        columns, keys = self._keys()
        versions = [
            units._replace(keys=[*(f"{_TOP}{n + 1}" for n in range(first)), *own])
            for units, first, own in zip(self._versions, self._firsts, keys, strict=True)
        ]
        judge = unless_displaced(versions, partial(self._record, without=columns), self._budget)

        def same_record(side: int, i: int, j: int) -> bool:
            key = versions[0].keys[i]
            return key is not None and key == versions[side].keys[j] and judge(side, i, j) is None

        if not (self._is_plain() or self._can_reshape(versions, same_record)):
            return whole
        return Split(
            versions,
            self._split_row,
            _label,
            prose=not columns,
            plain=self._plain,
            same_record=same_record,
            any_spelling=True,
            has_comments=False,
            kind=self._kind,
        )

    def _kind(self, row: str) -> str:
        """Set apart a row that holds no record, such as a header, a remark or a total."""
        cells, firsts = self._values(row), [own[0] for own in self._sample]
        if firsts and all(firsts) and not cells[0]:
            return FOLLOWER
        is_numbered = len(firsts) > 1 and all(map(_DIGIT.search, firsts))
        is_label = _LABEL.match(cells[0]) and not "".join(cells[1:]).strip(":-")
        if (
            is_label
            or row in self._apart
            or _TOTAL.match(cells[0])
            or (is_numbered and not _DIGIT.search(cells[0]))
        ):
            return DIVIDER
        return "" if len(cells) in map(len, self._headers) else "ragged"

    @cached_property
    def _apart(self) -> set[str]:
        """The rows below a blank line, which may be the header of another table."""
        pairs = (zip(units.gaps, units.texts, strict=False) for units in self._versions)
        return {row for own in pairs for gap, row in own if gap.count("\n") > 1}

    @cached_property
    def _sample(self) -> list[list[str]]:
        return list(map(self._values, self._rows[0][:_SAMPLE]))

    def _read_row(self, row: str) -> list[str]:
        return [self._dialect.value(cell) for cell in self._dialect.cells(row)]

    def _read_column(self, version: int, place: int) -> list[str]:
        return self._dialect.column(self._rows[version], place, self._budget)

    def _plain(self, row: str) -> str:
        return "\0".join(self._values(row))

    def _align_columns(self) -> bool:
        """Match each side's columns to the base's. A side may only rename, add or remove some."""
        base, *sides = self._headers
        columns = [(name, {0: at}) for at, name in enumerate(base)]
        for side, header in enumerate(sides, 1):
            if len(header) == len(base):
                if header != base and not self._only_renames(side):
                    return False
                for _, places in columns:
                    places |= {side: places[0]} if 0 in places else {}
                continue
            short, long = sorted((base, header), key=len)
            if [name for name in long if name in short] != short or not self._firsts[0]:
                return False
            self._budget.spend(len(header) * len(columns) / 10)
            if len(header) > len(base) and any(n in header for n, p in columns if 0 not in p):
                return False  # Both added a column of one name.
            slot = 0
            for at, name in enumerate(header):
                if name in base:
                    slot = [own for own, _ in columns].index(name)
                    columns[slot][1][side] = at
                else:
                    # The current side's new columns stay ahead of yours.
                    while slot < len(columns) and columns[slot][1].keys() == {1} != {side}:
                        slot += 1
                    columns.insert(slot, (name, {side: at}))
                slot += 1
        self._names = [name for name, _ in columns]
        versions = range(len(self._headers))
        self._places = [[places.get(v) for _, places in columns] for v in versions]
        self._kept = [0 not in places or len(places) == len(versions) for _, places in columns]
        return self._is_plain() or len(set(self._names)) == len(self._names)

    def _is_plain(self) -> bool:
        """Tell whether all versions have the same columns."""
        return not any(None in places for places in self._places)

    def _only_renames(self, side: int) -> bool:
        """Tell whether each column under a new name still has its values, and so its meaning."""
        base, header = self._headers[0], self._headers[side]
        for at, name in enumerate(header):
            if name != base[at]:
                old, new = (Counter(self._column(version, at)) for version in (0, side))
                if name in base or old - new or not any(map(str.isalnum, "".join(old))):
                    return False
        return True

    def _can_reshape(self, versions: list[Units], same_record: _Judge) -> bool:
        """Tell whether every row will end up with the merged columns, and lose no new value."""
        known = {key: i for i, key in enumerate(versions[0].keys) if key is not None}
        reshapes = [len(header) != len(self._headers[0]) for header in self._headers]
        for side, units in enumerate(versions):
            self._budget.spend(5 * len(units.texts))
            if any(len(self._values(row)) != len(self._headers[side]) for row in units.texts):
                return False
            # A row that the other side's new columns do not reach would keep the old ones.
            if (not side or reshapes[3 - side]) and sorted(known) != sorted(map(str, units.keys)):
                return False
            for j, key in enumerate(units.keys if side else ()):
                if key in known and not same_record(side, known[key], j):
                    return False
                if key in known and self._edits_removed_cell(side, known[key], j):
                    return False
        return True

    def _edits_removed_cell(self, side: int, i: int, j: int) -> bool:
        kept = [at for at, stays in enumerate(self._kept) if stays]
        return not self._record(side, j, kept).items() <= self._record(0, i, kept).items()

    def _keys(self) -> tuple[list[int], list[list[str | None]]]:
        """Return the columns that tell the rows apart, and each version's keys from them."""
        for at, example in self._candidates():
            values = list(filter(None, self._of(0, at)))
            filled = 2 * len(values) >= len(self._rows[0])
            if filled and len(set(values)) >= 0.9 * len(values) and not is_time(example):
                prefix = key_prefix(self._names[at], example)
                if prefix and self._both_edit() and not self._mostly_kept(at):
                    continue
                return [at], [
                    [prefix + _id_in(cell) if cell else None for cell in self._of(version, at)]
                    for version in range(len(self._rows))
                ]
        columns = [at for at in self._shared() if self._both_edit() and self._all_kept(at)]
        if not (columns := self._leading_pair(columns) or columns):
            return [], [[None] * len(rows) for rows in self._rows]
        return columns, [
            [
                GUESS + ", ".join(cells)
                for cells in zip(*(self._of(v, at) for at in columns), strict=True)
            ]
            for v in range(len(self._rows))
        ]

    def _leading_pair(self, kept: list[int]) -> list[int]:
        """Return the first two columns, if together they name each row, as a user and a role do."""
        pair = self._shared()[:2]
        if len(self._shared()) < 3 or (self._both_edit() and kept[:2] != pair):
            return []
        for version in range(len(self._rows)):
            rows = list(filter(any, zip(*(self._of(version, at) for at in pair), strict=True)))
            if len(rows) < 3 or len(set(rows)) < len(rows) or any(map(is_time, rows[0])):
                return []
        return [] if any(STATE.fullmatch(self._names[at]) for at in pair) else pair

    def _candidates(self) -> Iterator[tuple[int, str]]:
        version = next((v for v, rows in enumerate(self._rows) if rows), None)
        if version is None:
            return
        last = self._record(version, len(self._versions[version].texts) - 1, [])
        examples = {at: str(last.get(self._names[at], "")).strip() for at in self._shared()}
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
        return self._column(version, self._places[version][at])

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

    def _record(self, version: int, index: int, without: list[int]) -> dict[str, object]:
        values = self._values(self._versions[version].texts[index])
        places = enumerate(self._places[version])
        return {
            self._names[at]: values[place]
            for at, place in places
            if place is not None and place < len(values) and at not in without
        }

    def _split_row(self, texts: Sequence[str], budget: Budget) -> Way:
        dialect, rows = self._dialect, [self._dialect.cells(text) for text in texts]
        budget.spend(sum(map(len, rows)) / 2)
        if list(map(len, rows)) != list(map(len, self._headers)):
            return "whole"
        cells = [
            [None if place is None else row[place] for place in places]
            for row, places in zip(rows, self._places, strict=True)
        ]
        values = [[dialect.value(cell or "") for cell in row] for row in cells]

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
            return dialect.row(
                [spell(at, value) for at, value in enumerate(merged) if self._kept[at]], texts[1]
            )

        return Parts(values, [as_whole] * len(self._names), self._names, join=join, glue=" ")


def _id_in(cell: str) -> str:
    """Return `T3` for `T3: Write docs`, and any other cell as it is."""
    if " " not in cell and cell[0] not in "*_`[":
        return cell
    number = cell.strip("*_`")
    return found[1] if (found := _LEADING_ID.match(cell)) else number if number.isdigit() else cell


def _label(path: str, key: str) -> str:
    name = key[1:].removesuffix(" 1") if key.startswith(_TOP) else f"row {key[:40]}"
    return f"{path} > {name}" if path else name
