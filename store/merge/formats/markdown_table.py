"""Finds Markdown's tables, and says how their rows are spelled."""

import re
from collections.abc import Sequence

from ..outcome import Budget
from ..units import Parts, Way, as_lines
from .rows import line_units
from .table import Table

RULE = re.compile(r"\n[ \t]*+(?=[^\n]*\|)\|?(?: *+:?-++:? *+(?:\||(?=\r?$)))++[ \t]*\r?$", re.M)
"""This matches the row of dashes below a table's header."""

_ROWS = re.compile(r"(?:\n[^\n|]*+\|[^\n]*+)*+")
_BAR = re.compile(r"(?<!\\)\|")
_DASHES = re.compile(r"\A(:?)-{2,}(:?)\Z")


class _Dialect:
    def cells(self, row: str) -> list[str]:
        cells = _BAR.split(row.strip())
        return cells[not cells[0] : len(cells) - (not cells[-1])] or [""]

    def value(self, cell: str) -> str:
        return _DASHES.sub(r"\1---\2", cell.strip()) if "--" in cell else cell.strip()

    def cell(self, value: str) -> str:
        return " {} ".format(_BAR.sub(r"\\|", " ".join(value.split())))

    def row(self, cells: Sequence[str], like: str) -> str:
        bare = like.strip()
        opening = like[: len(like) - len(like.lstrip())] + "|" * bare.startswith("|")
        closing = "" if _BAR.split(bare)[-1] else "|"
        return opening + "|".join(cells) + closing + like[len(like.rstrip()) :]

    def value_at(self, row: str, index: int) -> str:
        row = row.lstrip().removeprefix("|")
        cells = _BAR.split(row) if "\\" in row else row.split("|", index + 1)
        return cells[index].strip() if index < len(cells) else ""


_DIALECT = _Dialect()


def table_end(text: str, rule: re.Match[str]) -> int:
    """Return where the table with this rule ends, before its last line ending."""
    end = next(_ROWS.finditer(text, rule.end())).end()
    return end - (text[end - 1] == "\r")


def split(texts: Sequence[str], budget: Budget) -> Way | None:
    """Split texts that each start with a table. Return None if one does not."""
    if not texts[0] and len(texts) > 1 and (rule := RULE.match(texts[1], texts[1].find("\n"))):
        # Both sides created the table, so they start from its header.
        return split([texts[1][: rule.end()].rstrip("\r"), *texts[1:]], budget)
    rules = [RULE.match(text, max(text.find("\n"), 0)) for text in texts]
    ends = [table_end(text, rule) for text, rule in zip(texts, rules, strict=True) if rule]
    if len(ends) < len(texts):
        return None
    if any(text[end:] for text, end in zip(texts, ends, strict=True)):
        parts = [[text[:end], text[end:]] for text, end in zip(texts, ends, strict=True)]
        return Parts(parts, [_split_rows, as_lines])
    return _split_rows(texts, budget)


def _split_rows(texts: Sequence[str], budget: Budget) -> Way:
    dialect, versions = _DIALECT, [line_units(text, budget) for text in texts]
    headers = [list(map(dialect.value, dialect.cells(units.texts[0]))) for units in versions]
    return Table(dialect, versions, headers, [2] * len(texts), budget).split()
