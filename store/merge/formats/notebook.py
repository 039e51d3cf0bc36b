"""A Jupyter notebook splits into cells, and a cell's source into lines."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from ..cells import source_like
from ..likeness import likeness
from ..outcome import Budget, once
from ..units import Parts, Split, Way, as_lines, as_prose, as_whole
from . import json as json_units
from .records import with_keys

_EDITED = 0.6  # A source that is less like another than this is no edit of it.
_COUNT = re.compile(r'(?<!\\)"execution_count":\s*(?:\d+|null)')


def split(texts: Sequence[str], budget: Budget) -> Way:
    root = json_units.split_strictly(texts, budget)
    if not isinstance(root, Split):
        return "lines"

    def split_member(texts: Sequence[str], budget: Budget) -> Way:
        way = root.inner(texts, budget)
        if not (isinstance(way, Split) and json_units.key_of(max(texts, key=len)) == "cells"):
            return way
        keys = _keys([[_parsed(t, budget) for t in units.texts] for units in way.versions], budget)
        return replace(with_keys(way, keys), inner=_split_cell, positional=False, plain=_plain)

    return replace(root, inner=split_member)


def _keys(versions: list[list[dict[str, Any]]], budget: Budget) -> list[list[str | None]]:
    """Key cells by their ids or, in an older notebook, by the base's cell that each came from."""
    if any("id" in cell for cells in versions for cell in cells):
        return [[f"[id={c['id']}]" if "id" in c else None for c in cells] for cells in versions]
    sources = [[_source(cell) or "" for cell in cells] for cells in versions]
    origins = (_origins(sources[0], own, budget) for own in sources)
    return [
        [f"[{found[j]}]" if j in found else None for j in range(len(own))]
        for own, found in zip(sources, origins, strict=True)
    ]


def _origins(old: list[str], new: list[str], budget: Budget) -> dict[int, int]:
    """Map each new cell to the old one with its source, or else to the only one like it."""
    was, now = Counter(old), Counter(new)
    places = {source: i for i, source in enumerate(old)}
    found = {j: places[source] for j, source in enumerate(new) if was[source] == now[source] == 1}
    gone = [i for i, source in enumerate(old) if source not in now]
    fresh = [j for j, source in enumerate(new) if source not in was]
    budget.spend(5 * len(gone) * len(fresh))
    alike = [(i, j) for i in gone for j in fresh if likeness(old[i], new[j]) >= _EDITED]
    heirs, parents = Counter(i for i, _ in alike), Counter(j for _, j in alike)
    return found | {j: i for i, j in alike if heirs[i] == parents[j] == 1}


@once
def _parsed(cell: str, budget: Budget) -> dict[str, Any]:
    budget.spend(len(cell) / 100)
    return json.loads(cell) if cell.startswith("{") else {}


def _split_cell(texts: Sequence[str], budget: Budget) -> Way:
    way = json_units.split_strictly(texts, budget)
    kinds = {str(_parsed(text, budget).get("cell_type")) for text in texts}
    if not isinstance(way, Split) or len(kinds) > 1:
        return "whole"  # What was written for one kind of cell may not suit another.

    def split_member(texts: Sequence[str], budget: Budget) -> Way:
        match json_units.key_of(max(texts, key=len)):
            case "source":
                return _split_source(texts, prose=kinds == {"markdown"})
            case "outputs":
                return "whole"
            case _:
                return way.inner(texts, budget)

    return replace(way, inner=split_member, plain=_plain, same_once=True)


def _plain(text: str) -> str:
    """Leave out the counts of runs, which differ each time."""
    return json_units.plain(_COUNT.sub('"execution_count": 0', text))


def _split_source(members: Sequence[str], *, prose: bool) -> Way:
    sources = [_source(json.loads(f"{{{member}}}")) for member in members]
    if None in sources:
        return "whole"
    texts = cast(list[str], sources)

    def join(merged: list[str]) -> str:
        source = merged[0] if "\r" in "".join(texts) else merged[0].replace("\r\n", "\n")
        pairs = zip(members[::-1], texts[::-1], strict=True)
        known = next((member for member, text in pairs if text == source), None)
        like = max(members[1:], key=len)
        at = json_units.value_start(like)
        return known or like[:at] + source_like(like[at:], source)

    by_lines = as_prose if prose and "```" not in "".join(texts) else as_lines
    return Parts([[text] for text in texts], [by_lines if texts[0] else as_whole], join=join)


def _source(cell: dict[str, Any]) -> str | None:
    """Return a cell's source, which is one string or a list of them."""
    try:
        return "".join(cell["source"])
    except (KeyError, TypeError):
        return None
