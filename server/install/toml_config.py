"""Sets fields in a TOML table, and changes no other character."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def load(text: str) -> Any:
    """Raises ValueError, with the line and column, for what is not TOML."""
    return tomllib.loads(text)


def put(text: str, path: Sequence[str], fields: Mapping[str, Any], newline: str) -> str:
    """Sets `fields` in the table at `path`, a section and a name, which is made if missing."""
    section, name = path
    document: Any = tomlkit.parse(text)
    servers = document.get(section, {})
    if name not in servers and not isinstance(servers, InlineTable):
        # tomlkit would put the table between a comment and the table that the comment describes.
        added = tomlkit.dumps({section: {name: fields}})
        gap = "" if not text.strip() else "\n" if text.endswith("\n") else "\n\n"
        return text + (gap + added).replace("\n", newline)
    if document.as_string() != text:
        raise ValueError("its tables are in an order that an edit would not keep")
    entry = servers.setdefault(name, tomlkit.inline_table())
    for key, value in fields.items():
        if entry.get(key) != value:
            entry[key] = value
    edited: str = document.as_string()
    # tomlkit ends the lines that it adds with LF.
    if text.count(newline) == text.count("\n"):
        return edited.replace(newline, "\n").replace("\n", newline)
    return edited
