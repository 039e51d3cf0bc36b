"""Reads and changes a notebook's cells, as far as the check of a cell's edit needs."""

import json
from typing import Any

from .calls import CellEdit

_DAMAGED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def sources(data: bytes) -> list[str] | None:
    """Return each cell's source, or None if the bytes are no notebook."""
    try:
        return ["".join(cell["source"]) for cell in json.loads(data)["cells"]]
    except _DAMAGED:
        return None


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
