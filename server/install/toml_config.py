"""Sets fields in a TOML table or removes it, and changes no other character.

tomlkit moves arrays of tables together, and adds a table between a comment and the table that it
describes. So it is given as little of the file as possible.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def load(text: str) -> Any:
    """Parse the text, or raise ValueError with the line and column of what is not TOML."""
    return tomllib.loads(text)


def put(text: str, path: Sequence[str], fields: Mapping[str, Any], newline: str) -> str:
    """Set `fields` in the table at `path`, a section and a name, which is made if missing."""
    section, name = path
    document: Any = tomlkit.parse(text)
    servers = document.get(section, {})
    if name not in servers and not isinstance(servers, InlineTable):
        gap = "" if not text.strip() else "\n" if text.endswith("\n") else "\n\n"
        return text + (gap + tomlkit.dumps({section: {name: fields}})).replace("\n", newline)
    own_table = rf"(?ms)^\[{re.escape(section)}\.{re.escape(name)}\].*?(?=^[ \t]*\[|\Z)"
    start, end = [(0, len(text)), *(found.span() for found in re.finditer(own_table, text))][-1]
    return text[:start] + _edit(text[start:end], section, name, fields, newline) + text[end:]


def remove(text: str, path: Sequence[Any]) -> str:
    """Take out the table at `path`, with the tables in it. A comment after it stays."""
    header = r"\.".join(rf"""["']?{re.escape(key)}["']?""" for key in path)
    lines = r"(?:(?![ \t]*\[).*\n)*(?![ \t]*(?:\[|#|\r?$)).*(?:\n|\Z)"
    tables = rf"(?m)(?:^\r?\n)?^[ \t]*\[{header}(?:\.[^\]\n]+)?\].*(?:\n|\Z)(?:{lines})?"
    if (edited := re.sub(tables, "", text)) != text:
        return edited
    document: Any = tomlkit.parse(text)
    holder = document[path[0]] if len(path) > 1 else document
    del holder[path[-1]]
    return document.as_string()


def _edit(text: str, section: str, name: str, fields: Mapping[str, Any], newline: str) -> str:
    document: Any = tomlkit.parse(text)
    if document.as_string() != text:
        raise ValueError("its tables are in an order that an edit would not keep")
    entry = document[section].setdefault(name, tomlkit.inline_table())
    for key, value in fields.items():
        if entry.get(key) != value:
            entry[key] = value
    edited: str = document.as_string()
    # tomlkit ends the lines that it adds with LF.
    if text.count(newline) == text.count("\n"):
        return edited.replace(newline, "\n").replace("\n", newline)
    return edited
