"""Finds the source of each cell in a notebook's text, so that it alone can be read or replaced."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..text.diff import split_lines

_LAYOUT = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class Cell(NamedTuple):
    position: int
    address: str
    kind: str
    source: str
    outputs: list[str]
    """These only name the outputs, such as `image/png` or `error: KeyError`."""
    start: int
    """The JSON of its source starts at this offset."""
    end: int


def cells_of(text: str) -> list[Cell]:
    """Return the cells, or none if the text is no notebook."""
    try:
        start = next(at for key, _, at, _ in _items(text, text.index("{")) if key == "cells")
        return [
            _cell(text, position, cell, at)
            for position, (_, cell, at, _) in enumerate(_items(text, start))
        ]
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError):
        return []


def source_like(old: str, source: str) -> str:
    """Return a source as JSON, laid out like the JSON that it replaces."""
    escaped = old.isascii() and "\\u" in old
    if old.startswith('"'):
        return json.dumps(source, ensure_ascii=escaped)
    lines = [json.dumps(line, ensure_ascii=escaped) for line in split_lines(source)]
    inner = old[1:-1]
    opening, closing = inner[: len(inner) - len(inner.lstrip())], inner[len(inner.rstrip()) :]
    return f"[{opening}{(',' + (opening or ' ')).join(lines)}{closing}]" if lines else "[]"


def _cell(text: str, position: int, cell: Any, at: int) -> Cell:
    start, end = next((a, b) for key, _, a, b in _items(text, at) if key == "source")
    address = f"cells[id={cell['id']}]" if "id" in cell else f"cells[{position}]"
    outputs = [name for output in cell.get("outputs", ()) for name in _names_of(output)]
    return Cell(
        position, address, str(cell["cell_type"]), "".join(cell["source"]), outputs, start, end
    )


def _names_of(output: Any) -> list[str]:
    if "ename" in output:
        return [f"error: {output['ename']}"]
    return [str(name) for name in output.get("data") or [output.get("name", "output")]]


def _items(text: str, at: int) -> Iterator[tuple[str | None, Any, int, int]]:
    """Yield the key, the value and the value's span for each entry of an object or an array."""

    def skip(offset: int) -> int:
        return found.end() if (found := _LAYOUT.match(text, offset)) else offset

    keyed, key = text[at] == "{", None
    at = skip(at + 1)
    while text[at] not in "]}":
        if keyed:
            key, at = _DECODER.raw_decode(text, at)
        value, end = _DECODER.raw_decode(text, start := skip(at))
        yield key, value, start, end
        at = skip(end)
