"""Describes how one text differs from another, so that the first one's tree can be reused."""

from collections.abc import Iterator
from io import BytesIO
from itertools import accumulate
from typing import NamedTuple, cast

from tree_sitter import Node

from ...base.parse_trial import Edit
from ...text.diff import changed_blocks, trim_bytes

_MOST_BRIDGED = 100  # With more edits, little of the tree would be reused anyway.
_DEEPEST_BRIDGE = 12


class Stretch(NamedTuple):
    """Locates lines that an earlier version has too, `shift` bytes nearer to its start."""

    start: int
    end: int
    shift: int


def edits_between(old_data: bytes, new_data: bytes) -> list[Edit]:
    """Return the edits that lead from one text to another, the last in the text first."""
    # Only the lines from the first change to the last are split and compared.
    start, end, _, _ = trim_bytes(old_data, new_data)
    start, end = old_data.rfind(b"\n", 0, start) + 1, old_data.find(b"\n", end) + 1 or len(old_data)
    middles = old_data[start:end], new_data[start : end + len(new_data) - len(old_data)]
    old, new = (cast(list[str], BytesIO(each).readlines()) for each in middles)
    before, after = (list(accumulate(map(len, lines), initial=start)) for lines in (old, new))
    row = old_data.count(b"\n", 0, start)
    edits: list[Edit] = []
    for a, b, c, d in reversed(changed_blocks(old, new)):
        points = (row + a, 0), (row + b, 0), (row + a + d - c, 0)
        edits.append((before[a], before[b], before[a] + after[d] - after[c], *points))
    return edits


def stretches(edits: list[Edit], size: int) -> list[Stretch]:
    """Return the stretches between the edits, in the new text of that size."""
    found: list[Stretch] = []
    done = shift = 0
    for start, old_end, new_end, *_ in reversed(edits):
        found.append(Stretch(done, start + shift, shift))
        done, shift = new_end + shift, shift + new_end - old_end
    return [*found, Stretch(done, size, shift)]


def bridges(root: Node, data: bytes, edits: list[Edit]) -> list[Edit]:
    """Return edits that change nothing, but lead from each edited node into the one below it.

    Once the parser has read an indented block anew, it passes over an old node that starts right
    there. Without these, it would therefore read all the rest of the file anew.
    """
    if len(edits) > _MOST_BRIDGED:
        return []
    lasts = (len(data[:end].rstrip()) - 1 for _, end, *_ in edits)
    return sorted({each for last in lasts if last >= 0 for each in _bridges_at(root, last)})


def _bridges_at(root: Node, offset: int) -> Iterator[Edit]:
    cursor = root.walk()
    while cursor.depth < _DEEPEST_BRIDGE and cursor.goto_first_child_for_byte(offset) is not None:
        sibling = cursor.copy()
        if sibling.goto_next_sibling() and (upper := cursor.node) and (lower := sibling.node):
            (top, left), (bottom, right) = upper.end_point, lower.start_point
            if left and top < bottom:
                end, point = lower.start_byte + 1, (bottom, right + 1)
                yield upper.end_byte - 1, end, end, (top, left - 1), point, point
