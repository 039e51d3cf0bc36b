"""TOML splits into tables, and those into keys. tomllib checks the result."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..outcome import Budget, once
from ..units import Split, Way, as_lines, cut, dotted, from_opening
from . import brackets
from .records import as_mapping, record_keys

_STRING = (
    r'''"""(?:[^\\]|\\.)*?(?:"{3,5}|\Z)|\'\'\'.*?(?:'{3,5}|\Z)|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?'''
)
_TOKEN = re.compile(_STRING + r"|#[^\n]*|[\[\]{}\n]|\Z", re.DOTALL)
_NAME = re.compile(r"""\[*((?:"[^"]*"|'[^']*'|[^]="'])*+)[]=]?\s*(.*)""")
_SPELLING = re.compile(r"""["']|\s*(?=\.)|(?<=\.)\s*""")
_LITERALS = re.compile(rf"{_STRING}|(#[^\r\n]*)", re.DOTALL)
_KEY = re.compile(r"""((?:"[^"\n]*"|'[^'\n]*'|[\w. \t-])++)=[ \t]*""")


def _value(item: str) -> object:
    return tomllib.loads(f"v = {item}")["v"]


_IN_BRACKETS = brackets.Syntax(_LITERALS, _KEY, _value)


class _Statement(NamedTuple):
    start: int  # The comments above it are included.
    brackets: int  # A key has 0, a table 1, and an item of an array of tables 2.
    name: str
    value: str


def _read(line: str) -> tuple[int, str, str]:
    """Return a statement's brackets, name and value."""
    name, value = next(_NAME.finditer(line)).groups()
    opening = line.startswith("[") + line.startswith("[[")
    return opening, _SPELLING.sub("", name[:500]).strip(), value.partition(" #")[0].strip("\"' \r")


def _cost(text: str) -> float:
    return 2 * text.count("\n") + len(text) / 20


@once
def _statements(text: str, budget: Budget) -> list[_Statement]:
    budget.spend(_cost(text))
    found: list[_Statement] = []
    read = budget.cached(_read)
    start = depth = 0
    comments = None
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth > 0 or token[0] not in ("\n", ""):
            continue
        line = text[start : token.start()].strip()
        if line.startswith("#"):
            comments = start if comments is None else comments
        elif line:
            # Comments that open the file are about the file.
            found.append(_Statement(comments or start, *read(line)))
            comments = None
        start, depth = token.end(), 0
    return found


def split(texts: Sequence[str], budget: Budget) -> Way:
    """Split at headers. An item of an array of tables keeps the tables nested in it."""
    budget.expect(sum(map(_cost, texts[:3])))
    versions: list[list[tuple[_Statement, dict[str, object]]]] = []
    for text in texts:
        tables: list[tuple[_Statement, dict[str, object]]] = []
        fields: dict[str, object] = {}
        for statement in _statements(text, budget):
            if not statement.brackets:
                if not statement.value.startswith(("[", "{")):
                    fields[statement.name] = statement.value
                continue
            fields, last = {}, tables[-1][0] if tables else None
            if not (last and last.brackets == 2 and statement.name.startswith(last.name + ".")):
                tables.append((statement, fields))
        versions.append(tables)
    keys: list[list[str | None]] = [[header.name for header, _ in own] for own in versions]
    for name in {header.name for own in versions for header, _ in own if header.brackets == 2}:
        budget.spend(sum(map(len, versions)) / 5)
        places = [[at for at, (h, _) in enumerate(own) if h.name == name] for own in versions]
        records = [[own[at][1] for at in ats] for own, ats in zip(versions, places, strict=True)]
        ids = record_keys(records, budget)
        for version, ats in enumerate(places):
            for index, at in enumerate(ats):
                key = ids[version][index] if ids else None
                keys[version][at] = key.replace("[", f"{name}[", 1) if key else None
    units = [
        cut(text, [header.start for header, _ in tables], own)
        for text, tables, own in zip(texts, versions, keys, strict=True)
    ]
    return as_mapping(Split(units, _split_keys, dotted, "\n\n"), "")


def _split_keys(texts: Sequence[str], budget: Budget) -> Way:
    if not all(texts):
        return from_opening(texts, _split_keys, budget)
    versions = [_statements(text, budget) for text in texts]
    table = next((statement.name for statement in versions[0][:1] if statement.brackets), "")
    if any(statement.brackets for own in versions for statement in own[1:]):
        return _split_nested(texts, versions)
    versions = [[statement for statement in own if not statement.brackets] for own in versions]
    units = [
        cut(text, [key.start for key in own], [key.name for key in own])
        for text, own in zip(texts, versions, strict=True)
    ]
    keys = Split(units, partial(brackets.split, _IN_BRACKETS), dotted, head=as_lines)
    return as_mapping(keys, table.rpartition(".")[2])


def _split_nested(texts: Sequence[str], versions: list[list[_Statement]]) -> Split:
    """Split an item of an array of tables into its own keys and its nested tables."""
    starts = [[header.start for header in own[1:] if header.brackets][:1] for own in versions]
    units = [cut(text, own, ["tables"] * len(own)) for text, own in zip(texts, starts, strict=True)]
    return Split(units, split, lambda path, _key: path, "\n\n", head=_split_keys)


def duplicate_keys(text: str, budget: Budget) -> Counter[str]:
    """Raise ValueError unless `text` is TOML, which allows no duplicates."""
    budget.spend(len(text) / 2)
    tomllib.loads(text)
    return Counter()
