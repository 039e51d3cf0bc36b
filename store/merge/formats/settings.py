"""Splits INI, properties, requirements and ignore files into sections and one entry a key."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..outcome import Budget, once
from ..units import Split, Splitter, Way, as_lines, cut, dotted, from_opening
from .records import as_mapping, entry_name, lists_dependencies, package_name

_LINE = re.compile(r"^([ \t]*+)([^\r\n]*)", re.MULTILINE)
_SECTION = re.compile(r"\[(.+)\]\s*(?:[#;].*)?")
_INI_KEY = re.compile(r"([^=:]++)[=:]|([\w.-]+)$")
_PROPERTY = re.compile(r"(?:export +)?((?:\\.|[^\s=:\\])++)")
_PACKAGE = re.compile(r"[A-Za-z0-9][\w.-]*+(?![:/+])")


class Dialect(NamedTuple):
    key: Callable[[str], str | None]
    """It returns the key that a line sets, or None if the line is not of this format."""
    comments: tuple[str, ...]
    sections: bool = False
    """There are sections, and an indented line continues a value."""
    same_once: bool = False


def _ini_key(line: str) -> str | None:
    return (found[1] or found[2]).strip().lower() if (found := _INI_KEY.match(line)) else None


def _property(line: str) -> str | None:
    opens_quote = line.count('"') % 2 and '="' in line
    return found[1] if (found := _PROPERTY.match(line)) and not opens_quote else None


def _requirement(line: str) -> str | None:
    line = line.partition("#egg=")[2] or line
    if found := _PACKAGE.match(line):
        is_sentence = line[found.end() :].lstrip()[:1].isalpha()
        return None if is_sentence else package_name(found[0])
    option = line.partition(" ")[0]
    return entry_name(option if option in ("-i", "--index-url") else line)


_REQUIREMENTS = Dialect(_requirement, ("#",), same_once=True)
DIALECTS = {
    "INI": Dialect(_ini_key, ("#", ";"), sections=True),
    "properties": Dialect(_property, ("#", "!", ";")),
    "patterns": Dialect(str, ("#",)),
    "requirements": _REQUIREMENTS,
}


class _Entry(NamedTuple):
    start: int  # The comments right above it are included.
    name: str | None


@once
def _entries(dialect: Dialect, text: str, of_sections: bool, budget: Budget) -> list[_Entry]:
    """List either the sections of a text or its keys."""
    found: list[_Entry] = []
    budget.spend(2 * text.count("\n") + len(text) / 50)
    comments = indent = None
    continued = False
    for match in _LINE.finditer(text):
        line, deeper = match[2].rstrip(), indent is not None and len(match[1]) > indent
        is_comment = line.startswith(dialect.comments)
        if continued or not line or (deeper and (dialect.sections or is_comment)):
            comments = None
        elif is_comment:
            comments = match.start() if comments is None else comments
        else:
            section = _SECTION.fullmatch(line) if dialect.sections else None
            if bool(section) == of_sections:
                name = section[1].strip() if section else dialect.key(line)
                # Comments that open the file are about the file.
                found.append(_Entry(comments or match.start(), name))
            comments, indent = None, None if section else len(match[1])
        continued = not is_comment and (len(line) - len(line.rstrip("\\"))) % 2 == 1
    return found


def split(dialect: Dialect, texts: Sequence[str], budget: Budget) -> Way:
    if not dialect.sections:
        return _split_keys(dialect, texts, budget)
    found = [_entries(dialect, text, True, budget) for text in texts]
    sections = _cut(texts, found, partial(_split_keys, dialect))
    return as_mapping(replace(sections, glue="\n\n"), "")


def _split_keys(dialect: Dialect, texts: Sequence[str], budget: Budget) -> Way:
    if dialect.sections and not all(texts):
        return from_opening(texts, partial(_split_keys, dialect), budget)
    found = [_entries(dialect, text, False, budget) for text in texts]
    is_open = any(text.rstrip().endswith("\\") for text in texts)  # It would take in the next key.
    if is_open or any(entry.name is None for entries in found for entry in entries):
        return "lines"
    keys = _cut(texts, found, _split_value if dialect.sections else as_lines)
    return replace(keys, head=as_lines, same_once=dialect.same_once)


def _split_value(texts: Sequence[str], budget: Budget) -> Way:
    """Split a value that lists packages, one a line, as in setup.cfg and tox.ini."""
    found = [_entries(_REQUIREMENTS, text, False, budget) for text in texts]
    if not all(len(entries) > 1 for entries in found):
        return "lines"
    if not lists_dependencies(found[0][0].name or ""):
        return "lines"
    packages = _cut(texts, [entries[1:] for entries in found], as_lines)
    return replace(packages, same_once=True)


def _cut(texts: Sequence[str], found: list[list[_Entry]], inner: Splitter) -> Split:
    versions = [
        cut(text, [entry.start for entry in entries], [entry.name for entry in entries])
        for text, entries in zip(texts, found, strict=True)
    ]
    return Split(versions, inner, dotted)
