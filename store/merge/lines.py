"""Merges any text by its lines.

Nothing is known of the text's syntax, so edits merge only where git would merge them too, and
where no other alignment of the lines would put them elsewhere. Only prose is treated more boldly.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from ..text.diff import Block, changed_blocks, count_breaks, split_lines, trim
from .difference import words
from .likeness import pairs_in_order
from .outcome import Budget, MergeState, Place, prefer_changed
from .owners import adopted, indent_of, is_underline, takes_in
from .rival_lines import rivals

_CHUNK = 50_000  # lines counted in one call, which holds the GIL
_COPIES = 20  # places in an addition that are tried as the start of a copy
_ENTRY = re.compile(r"(\d)|(\[)|([-*+] )")


class _Edit(NamedTuple):
    """One side (0 is current, 1 is yours) replaced the base's lines from `start` to `end`.

    Where lines repeat, the same edit could as well lie anywhere from `top` to `bottom`.
    """

    start: int
    end: int
    side: int
    lines: list[str]
    top: int
    bottom: int

    @property
    def one_for_one(self) -> bool:
        return self.end - self.start == len(self.lines)


def budgeted_lines(texts: Sequence[str], budget: Budget) -> list[list[str]]:
    """Split each text into lines, charging the budget before they take up memory."""
    budget.spend(sum(count_breaks(text, len(text)) for text in texts) * 0.6)
    return [split_lines(text) for text in texts]


def merge_lines(texts: Sequence[str], place: Place, state: MergeState, prose: bool = False) -> str:
    """Merge (base, current, yours) line by line.

    In `prose`, two additions at one place are joined, and neighbouring lines may both change.
    """
    state.unchecked = True

    def ended(text: str) -> str:
        return text + state.ending if text and text[-1] not in "\r\n" else text

    # Otherwise adding a line after an unfinished one would count as an edit of that one.
    unfinished = prefer_changed(*(text[-1:] not in "\r\n" for text in texts))
    base, *sides = budgeted_lines([ended(text) for text in texts], state.budget)
    edits = _edits(base, sides, state.budget)
    counts: Counter[str] = Counter()
    for start in range(0, len(base), _CHUNK):
        counts.update(base[start : start + _CHUNK])
    unique = [at for at, line in enumerate(base) if counts[line] == 1 and not line.isspace()]
    if not (prose or place.depth):
        edits = _across_short_moves(base, edits)
        if texts[0][-1:] not in "\r\n":
            # To git, adding a line after an unfinished one is an edit of that one.
            last = len(base) - 1
            edits = [e._replace(top=min(e.top, last)) if e.bottom > last else e for e in edits]
    mode = "prose" if prose else "code" if state.same_once else "text"
    links = [
        *_collisions(edits, prose, state.budget),
        *_ambiguous_edits([-1, *unique, len(base)], edits),
        *adopted(base, edits, mode),
        # Prose may well say one thing twice, and source code has a rule of its own.
        *(rivals(base, edits, state.budget) if mode == "text" else ()),
    ]

    def is_new(edit: _Edit) -> bool:
        """Tell whether the lines are more than text that was moved into this unit."""
        own = set(words("".join(edit.lines))) if place.depth else None
        return not own or not own.isdisjoint(state.differences[edit.side].gained)

    def joins(first: _Edit, second: _Edit) -> bool:
        return prose and _joins(first, second, base) and is_new(first) and is_new(second)

    groups = _join(edits, [(a, b) for a, b in links if not joins(edits[a], edits[b])])
    clashing = dict(_join(edits, [*groups, *_rest_of_moves(base, counts, edits, groups)]))
    parts: list[str] = []
    done = index = 0
    while index < len(edits):
        group = edits[index : clashing.get(index, index) + 1]
        start, end = group[0].start, max(edit.end for edit in group)
        parts += base[done:start]
        if index in clashing:
            where = f"line {state.line(place.offset) + start}"
            name = f"{place.path}, {where}" if place.path else where
            versions = (_apply(base, start, end, group, side) for side in (-1, 0, 1))
            parts.append(state.clash(name, *versions, tidy=ended))
        else:
            parts += group[0].lines
        done, index = end, index + len(group)
    text = "".join(parts + base[done:])
    return text.removesuffix("\n").removesuffix("\r") if unfinished else text


def _apply(base: list[str], start: int, end: int, edits: list[_Edit], side: int) -> str:
    lines: list[str] = []
    for edit in edits:
        if edit.side == side:
            lines += base[start : edit.start] + edit.lines
            start = edit.end
    return "".join(lines + base[start:end])


def _edits(base: list[str], sides: list[list[str]], budget: Budget) -> list[_Edit]:
    """Return both sides' edits in order. Overlapping ones are cut up, to keep clashes narrow."""
    blocks = [changed_blocks(base, lines) for lines in sides]
    budget.spend(25 * sum(map(len, blocks)))
    edits: list[_Edit] = []
    for side, lines in enumerate(sides):
        others = [block for block in blocks[1 - side] if block.old_start < block.old_end]
        ends = [block.old_end for block in others]
        slides = _slides(base, lines, blocks[side])
        for block, (top, bottom) in zip(blocks[side], slides, strict=True):
            following = bisect_right(ends, block.old_start)
            overlaps = following < len(others) and others[following].old_start < block.old_end
            for a, b, c, d in _cut(base, lines, block, budget) if overlaps else [block]:
                reach = top if a == block.old_start else a, bottom if b == block.old_end else b
                edits.append(_Edit(a, b, side, lines[c:d], *reach))
    return sorted(edits)


def _slides(old: list[str], new: list[str], blocks: list[Block]) -> Iterator[tuple[int, int]]:
    """Yield how far up and down the base each block could slide, and give the same text."""
    for index, (a, b, c, d) in enumerate(blocks):
        above = a - (blocks[index - 1].old_end if index else 0)
        below = (blocks[index + 1].old_start if index + 1 < len(blocks) else len(old)) - b
        up = down = 0
        for lines, start, end in ((old, a, b), (new, c, d)) if b - a != d - c else ():
            if start < end:
                rises = (n for n in range(above) if lines[start - n - 1] != lines[end - n - 1])
                falls = (n for n in range(below) if lines[start + n] != lines[end + n])
                up, down = max(up, next(rises, above)), max(down, next(falls, below))
        if 0 < b - a < d - c:
            # The lines beside a block may also be the ones that it has a copy of.
            up = max(up, _copied(old[a - min(above, d - c) : a][::-1], new[c:d][::-1]))
            down = max(down, _copied(old[b : b + min(below, d - c)], new[c:d]))
        yield a - up, b + down


def _copied(lines: list[str], added: list[str]) -> int:
    """Count how many of `lines`, from the first on, stand together in `added`."""
    starts = (at for at, line in enumerate(added) if [line] == lines[:1])
    runs = (trim(lines, added[at : at + len(lines)]).old_start for at in islice(starts, _COPIES))
    return max(runs, default=0)


def _cut(old: list[str], new: list[str], block: Block, budget: Budget) -> Iterator[Block]:
    a, b, c, d = block
    budget.spend(10 * min(b - a, d - c))
    for i, j in pairs_in_order(old[a:b], new[c:d], budget):
        i, j = block.old_start + i, block.new_start + j
        if (a, c) != (i, j):
            yield Block(a, i, c, j)
        a, c = i + 1, j + 1
        if old[i] != new[j]:
            yield Block(i, a, j, c)
    if (a, c) != (b, d):
        yield Block(a, b, c, d)


def _across_short_moves(base: list[str], edits: list[_Edit]) -> list[_Edit]:
    """Let lines that moved a short way reach across those that they passed.

    Another diff could as well find that the passed lines moved.
    """
    sources = {(e.side, line): e for e in edits for line in base[e.start : e.end] if line.strip()}
    widened: list[_Edit] = []
    for edit in edits:
        top, bottom = edit.top, edit.bottom
        for source in filter(None, (sources.get((edit.side, line)) for line in edit.lines)):
            passed = max(source.start - edit.end, edit.start - source.end)
            if passed <= 3 * (len(edit.lines) + source.end - source.start):
                top, bottom = min(top, source.end), max(bottom, source.start)
        widened.append(edit._replace(top=top, bottom=bottom))
    return widened


def _joins(first: _Edit, second: _Edit, base: list[str]) -> bool:
    """Tell whether both add prose at one place, with no line in common, and can stand in order.

    The lower one must not come under a part that the upper one opens, nor continue the text above:
    by its indentation, as the rest of a sentence, or as no entry among entries, like a traceback.
    """
    if not first.start == first.end == second.start == second.end or first.lines == second.lines:
        return False
    if ({*map(str.strip, first.lines)} & {*map(str.strip, second.lines)}) - {""}:
        return False
    upper, lower = (edit.lines for edit in sorted((first, second)))
    above = base[first.start - 1] if first.start else ""
    if takes_in(upper, lower) or (not above and takes_in(lower, upper)):
        return False
    top, start = ("".join(lines).lstrip("\r\n") for lines in (upper, lower))
    entry = _entry_form(above)
    is_no_entry = entry and entry == _entry_form(upper[0]) != _entry_form(lower[0])
    ends_sentence = above[:1].isupper() and upper[0][0].isupper() and lower[0][0].islower()
    continues = is_no_entry or ends_sentence or is_underline(lower[0]) or start.startswith(": ")
    return not continues and indent_of(start) <= indent_of(top)


def _entry_form(text: str) -> int | None:
    """Tell whether a text starts with a number, a bracket or a bullet."""
    return found.lastindex if (found := _ENTRY.match(text)) else None


def _collisions(edits: list[_Edit], prose: bool, budget: Budget) -> Iterator[tuple[int, int]]:
    """Yield the indices of edits that overlap or touch, or would if one of them slid."""
    # An edit that clashes anyway leaves its neighbours alone, which keeps the clash narrow.
    contested = {
        edit.start
        for edit, other in pairwise(edits)
        if edit.start == other.start < edit.end == other.end and edit.lines != other.lines
    }
    order = sorted(range(len(edits)), key=lambda index: edits[index].top)
    for at, index in enumerate(order):
        first = edits[index]
        for later in range(at + 1, len(order)):
            second = edits[other := order[later]]
            if second.top > first.bottom:
                break
            budget.spend(0.3)
            beside = second.top == first.bottom and first.one_for_one and second.one_for_one
            spared = beside and (prose or first.start in contested or second.start in contested)
            if first.side != second.side and not spared:
                yield min(index, other), max(index, other)


def _ambiguous_edits(unique: list[int], edits: list[_Edit]) -> Iterator[tuple[int, int]]:
    """Yield the indices of edits to repeated lines, each with an edit that makes it ambiguous.

    Only the nearest unique lines say which of several look-alike records an edit is meant for.
    """
    for side in (0, 1):
        others = [index for index, edit in enumerate(edits) if edit.side != side]
        shifts = [index for index in others if not edits[index].one_for_one]
        for index, edit in enumerate(edits):
            if edit.side != side:
                continue
            first, last = edit.start, edit.end - 1
            if edit.start == edit.end:
                first, last = last, first
            above = unique[bisect_right(unique, first) - 1]
            below = unique[bisect_left(unique, last)]
            spans = [(shifts, above, below)]
            spans += [(others, at, at) for at in (above, below) if at not in (first, last)]
            for candidates, top, bottom in spans:
                low = bisect_right(candidates, top, key=lambda other: edits[other].end)
                high = bisect_right(candidates, bottom, key=lambda other: edits[other].start)
                for other in {candidates[low], candidates[high - 1]} if low < high else ():
                    yield min(index, other), max(index, other)


def _rest_of_moves(
    base: list[str], counts: Counter[str], edits: list[_Edit], groups: list[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Yield the edits that belong to a move of which a clash holds a part.

    They become clashes too, or settling the one half could lose the moved lines or double them.
    """
    if not groups:
        return
    sources = {
        (edit.side, line): index
        for index, edit in enumerate(edits)
        for line in base[edit.start : edit.end]
        if counts[line] == 1 and not line.isspace()
    }
    partners: defaultdict[int, set[int]] = defaultdict(set)
    for index, edit in enumerate(edits):
        for source in {sources.get((edit.side, line), index) for line in edit.lines}:
            partners[index].add(source)
            partners[source].add(index)
    pending = [index for first, last in groups for index in range(first, last + 1)]
    while pending:
        for index in partners.pop(pending.pop(), ()):
            pending.append(index)
            yield index, index


def _join(edits: list[_Edit], links: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the indices of the first and last edit of each clash."""
    groups: list[tuple[int, int]] = []
    for first, last in sorted(links):
        if groups and first <= groups[-1][1] + 1:
            start, end = groups[-1]
            # Neighbouring lines that all clash read better as one clash.
            if first <= end or edits[end].end >= edits[first].start:
                groups[-1] = start, max(end, last)
                continue
        groups.append((first, last))
    return groups
