"""Gives the units of a text addresses, by which they can be read and replaced."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from ..base.errors import GateError
from ..base.limits import MAX_MERGE_BYTES
from ..base.requests import Change
from ..text import content
from ..text.diff import count_breaks, split_lines
from ..text.endings import conform, ending_near, to_lf
from . import cells
from .code.languages import language_of
from .formats.registry import format_of
from .outcome import Budget, GiveUp
from .outline import outline
from .units import GUESS, HEAD, Parts, Split, Splitter, as_lines, as_prose

_MAX_DEPTH = 12
_NAMED = 8
_ORDINAL = re.compile(r"#\d+\Z")


class Addressed(NamedTuple):
    """Locates a unit. It ends before its last line ending."""

    address: str
    start: int
    end: int
    depth: int = 0
    with_gap: tuple[int, int] | None = None
    """This is what goes if the unit is removed."""
    tidy: Callable[[str, str], str] | None = None
    cell: cells.Cell | None = None
    """In a notebook, the unit is this cell's source."""

    def text_in(self, text: str) -> str:
        return self.cell.source if self.cell else text[self.start : self.end]


Enough = Callable[[list[Addressed]], bool]


def has_units(path: str) -> bool:
    """Tell from its name whether a file may have units."""
    return bool(language_of(path)) or format_of(path).split not in (as_lines, as_prose)


def units_of(
    path: str, text: str, towards: str | None = None, enough: Enough | None = None
) -> list[Addressed]:
    """List a text's units in order. With `towards`, skip the insides of those off its way.

    Data is split no deeper once the levels so far are `enough`.
    """
    if len(text) > MAX_MERGE_BYTES:
        return []
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if path.lower().endswith(".ipynb"):
        found = [Addressed(c.address, c.start, c.end, cell=c) for c in cells.cells_of(text)]
    elif language_of(path):
        found = list(_of_code(path, text))
    else:
        found = list(_of_data(path, text, towards, enough))
        found.sort(key=lambda each: (each.start, each.depth))
    repeats, seen = Counter(each.address for each in found), Counter[str]()
    for index, each in enumerate(found):
        if repeats[each.address] > 1:
            seen[each.address] += 1
            found[index] = each._replace(address=f"{each.address}#{seen[each.address]}")
    return found


def find_unit(path: str, text: str, address: str) -> Addressed:
    """Return the unit with an address, or the only one whose address ends in it."""
    address = address.strip()
    units = units_of(path, text, address)
    if exact := [each for each in units if address in _names(each)]:
        return exact[0]
    if not language_of(path):
        units = units_of(path, text)
    ending = re.compile(rf"(?:\A|[.:>\[ ]|\bid=){re.escape(address.lstrip('# '))}\]?\Z")
    found = [each for each in units if ending.search(_ORDINAL.sub("", each.address))]
    found = [each for each in found if _ORDINAL.sub("", each.address) == address] or found
    if len(found) == 1:
        return found[0]
    name, sought = path.rpartition("/")[2], repr(address[:100])
    if found:
        listed = ", ".join(each.address for each in found[:_NAMED])
        lines = [count_breaks(text, each.start) + 1 for each in found[:_NAMED]]
        raise GateError("ambiguous_match", f"{sought} may be any of: {listed}.", lines=lines)
    if not units:
        raise no_units(name)
    from rapidfuzz import process

    near = process.extract(address[:200], [each.address for each in units], limit=3)
    listed = ", ".join(each[0] for each in near)
    raise GateError(
        "no_match", f"{name} has no unit {sought}. The nearest: {listed}.", reason="no_unit"
    )


def byte_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Convert offsets in a text to offsets in its UTF-8."""
    first = len(text[:start].encode())
    return first, first + len(text[start:end].encode())


def edited(change: Change, old: bytes, name: str) -> tuple[bytes, list[int]]:
    """Return the edited bytes, and how many places each edit changed. An edit may name a unit."""

    def replace_unit(text: str, address: str, new: str) -> str:
        return _with_unit_replaced(text, find_unit(change.path, text, address), new)

    return content.edited(change, old, name, replace_unit)


def no_units(name: str) -> GateError:
    return GateError(
        "invalid_arguments",
        f"{name} has no units: source code, Markdown, notebooks and data files do, if they parse. "
        "Go by lines or by `old_text`.",
    )


def _with_unit_replaced(text: str, unit: Addressed, new: str) -> str:
    start, end, old = unit.start, unit.end, text[unit.start : unit.end]
    if unit.cell:
        new = cells.source_like(old, to_lf(new))
    elif not new.strip():
        (start, end), new = unit.with_gap or (start, end), ""
    else:
        new = _indented_like(to_lf(old), to_lf(new).strip("\n"))
        new = conform(unit.tidy(new, old) if unit.tidy else new, old, None, ending_near(text, end))
    return text[:start] + new + text[end:]


def _names(unit: Addressed) -> Sequence[str]:
    return (unit.address, f"cells[{unit.cell.position}]") if unit.cell else (unit.address,)


def _indented_like(old: str, new: str) -> str:
    """Indent a text that came without the unit's indentation, on all lines or on its first."""
    margin = old[: len(old) - len(old.lstrip(" \t"))]
    if not margin or new[0] in " \t":
        return new
    first, *rest = (line for line in new.split("\n") if line.strip())
    depths = [len(line) - len(line.lstrip()) for line in rest]
    opens_level = first.rstrip().endswith((":", "{", "(", "[")) and depths[:1] == [len(margin)]
    if not opens_level and all(depth >= len(margin) for depth in depths):
        return margin + new
    return "\n".join(margin + line if line.strip() else line for line in new.split("\n"))


def _of_code(path: str, text: str) -> Iterator[Addressed]:
    lines = split_lines(text)
    offsets = list(accumulate(map(len, lines), initial=0))
    around: list[int] = []
    for unit in outline(path, text):
        start, stop = offsets[unit.first - 1], offsets[unit.last]
        end = offsets[unit.last - 1] + len(lines[unit.last - 1].rstrip("\r\n"))
        after = unit.after.rstrip("\r")
        if unit.before.strip() or after.strip(" \t,;"):
            # Other code shares its lines, and must outlast an edit of it.
            start, stop = start + len(unit.before), end - len(after.lstrip(" \t,"))
            end -= len(after)
        while around and around[-1] <= start:
            around.pop()
        yield Addressed(unit.address, start, end, len(around), (start, stop))
        around.append(end)


def _of_data(
    path: str, text: str, towards: str | None, enough: Enough | None
) -> Iterator[Addressed]:
    """Go level by level, so that running out of budget costs only the deepest units."""
    budget, found, depth = Budget(), list[Addressed](), -1
    pending = deque([(Addressed("", 0, len(text), -1), format_of(path).split, 0)])
    with suppress(GiveUp, RecursionError):
        while pending:
            outer, splitter, level = pending.popleft()
            if splitter in (as_lines, as_prose) or level > _MAX_DEPTH:
                continue
            if enough and outer.depth > depth:
                depth = outer.depth
                # Nothing that is still pending may add to the levels so far.
                is_whole = all(each.depth >= depth for each, _, _ in pending)
                if is_whole and enough([each for each in found if each.depth <= depth]):
                    return
            budget.spend(20)
            for unit, inner in _inside(text, outer, splitter, budget):
                if unit.depth > outer.depth:
                    found.append(unit)
                    yield unit
                if towards is None or towards.startswith(unit.address):
                    pending.append((unit, inner, level + 1))


def _inside(
    text: str, outer: Addressed, splitter: Splitter, budget: Budget
) -> Iterator[tuple[Addressed, Splitter]]:
    """Yield the pieces of a unit. One with no name of its own keeps the outer address and depth."""
    whole, at = text[outer.start : outer.end], outer.start
    try:
        split = splitter([whole] * 3, budget)
    except ValueError:
        return
    if isinstance(split, Parts):
        for (start, end), inner in zip(split.located(whole), split.inner, strict=False):
            yield outer._replace(start=at + start, end=at + end), inner
    if not isinstance(split, Split):
        return
    texts, gaps, keys = split.versions[0]
    for index, (own, key) in enumerate(zip(texts, keys, strict=True)):
        start = at + len(gaps[index])
        at = start + len(own)
        unit = outer._replace(start=start, end=at)
        # A key that was only guessed, such as a paragraph's first line, is no name.
        if key and key != HEAD and (key[0] != GUESS or key.lstrip(GUESS).startswith("[")):
            is_last = index and index == len(texts) - 1
            gap = (start - len(gaps[index]), at) if is_last else (start, at + len(gaps[index + 1]))
            address = split.label(outer.address, key.lstrip(GUESS))
            alone = len(texts) == 1
            unit = Addressed(
                address, start, at, outer.depth + 1, None if alone else gap, split.tidy
            )
        yield unit, split.splitter(key)
