"""Splits a change into hunks of whole lines, and tells those that only a formatter would make."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from ..knowledge.layout import bare, is_layout
from ..text.diff import Block, changed_blocks

Lines = list[str]


class Hunk(NamedTuple):
    start: int
    end: int
    lines: Lines
    is_layout: bool = False


def hunks_between(path: str, old: Lines, new: Lines) -> Iterator[Hunk]:
    """Changes of layout come in the smallest hunks, so that they do not join their neighbours."""
    for block in changed_blocks(old, new):
        for a, b, c, d in _pieces(old, new, block):
            if old[a:b] != new[c:d]:
                yield Hunk(a, b, new[c:d], is_layout(path, old[a:b], new[c:d]))


def _pieces(old: Lines, new: Lines, block: Block) -> Iterator[Block]:
    """Pair up the lines that say the same on both sides, and yield those and what lies between."""
    a, b, c, d = block
    if a == b or c == d:
        yield block
        return
    one, other = ([bare(line) or line.strip() for line in side] for side in (old[a:b], new[c:d]))
    done = 0
    for i, j, k, m in [*changed_blocks(one, other), Block(b - a, b - a, d - c, d - c)]:
        for line in range(done, i):
            yield Block(a + line, a + line + 1, c + k - i + line, c + k - i + line + 1)
        cuts = _cuts(old[a + i : a + j], new[c + k : c + m])
        for start, end in pairwise([(0, 0), *cuts, (j - i, m - k)]):
            yield Block(a + i + start[0], a + i + end[0], c + k + start[1], c + k + end[1])
        done = j


def _cuts(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """Return the places at which two wrappings of one text both start a line."""
    sides = [list(map(bare, side)) for side in (old, new)]
    if "".join(sides[0]) != "".join(sides[1]):
        return []
    one, other = (
        {at: n for n, at in enumerate(accumulate(map(len, side[:-1]), initial=0)) if at and side[n]}
        for side in sides
    )
    return [(one[at], other[at]) for at in one if at in other]
