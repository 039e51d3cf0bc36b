"""Reads and changes a notebook's cells, as far as the check of a cell's edit needs."""

import json
import re
from typing import Any

from .calls import CellEdit

_DAMAGED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_CELLS = re.compile(r'"cells"\s*:\s*\[\s*')
_COMMA = re.compile(r"[\s,]*")


def sources(data: bytes) -> list[str] | None:
    """Return each cell's source, or None if the bytes are no notebook."""
    try:
        return ["".join(cell["source"]) for cell in json.loads(data)["cells"]]
    except _DAMAGED:
        return None


def lines(data: bytes, first: int, last: int) -> list[tuple[int, int]]:
    """Return the lines of some cells. The first and the last cell include what surrounds them."""
    text = data.decode("utf-8-sig", "replace")
    if not (found := _CELLS.search(text)):
        return []
    at, starts, decoder = found.end(), [0], json.JSONDecoder()
    try:
        while len(starts) <= last:
            end = decoder.raw_decode(text, at)[1]
            at = gap.end() if (gap := _COMMA.match(text, end)) else end
            starts.append(at)
    except _DAMAGED:
        return []
    start, stop = (text.count("\n", 0, starts[index]) for index in (first - 1, last))
    if text[at] == "]":
        stop = text.count("\n") + 1
    return [(start + 1, stop)] if start < stop and "\n" in text[starts[first - 1] : at] else []


def source_of(data: bytes, name: str) -> str | None:
    try:
        cells = json.loads(data)["cells"]
        return "".join(cells[_index(cells, name)]["source"])
    except _DAMAGED:
        return None


def edited(data: bytes, edit: CellEdit) -> str:
    """Replace or delete a cell that `source_of` has found, and lay it all out as Jupyter does."""
    notebook = json.loads(data)
    index = _index(notebook["cells"], edit.cell)
    if edit.mode == "delete":
        del notebook["cells"][index]
    else:
        notebook["cells"][index]["source"] = edit.source.splitlines(keepends=True)
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def _index(cells: list[dict[str, Any]], name: str) -> int:
    """Find a cell by its id or, in a notebook that has none, as `cell-3`."""
    ids = [cell.get("id") for cell in cells]
    return ids.index(name) if name in ids else int(name.removeprefix("cell-"))
