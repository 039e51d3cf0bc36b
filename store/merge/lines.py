"""Merges any text by its lines.

Edits merge only where git would merge them too, and where no other alignment of the lines would
put them elsewhere. Lines that are records, as a log's are, may also change side by side.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from ..text.diff import Block, changed_blocks, changed_lines, count_breaks, split_lines, trim
from .likeness import pairs_in_order
from .outcome import Budget, MergeState, Place, once, prefer_changed, title_of

_CHUNK = 50_000  # lines counted in one call, which holds the GIL
_COPIES = 20  # places in an addition that are tried as the start of a copy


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
    """Merge (base, current, yours) line by line. In `prose`, each line is a record."""

    def ended(text: str) -> str:
        return text + state.ending if text and text[-1] not in "\r\n" else text

    # Otherwise adding a line after an unfinished one would count as an edit of that one.
    unfinished = prefer_changed(*(text[-1:] not in "\r\n" for text in texts))
    base, edits, clashing = _compare(tuple(map(ended, texts)), prose, state.budget)
    parts: list[str] = []
    done = index = 0
    while index < len(edits):
        group = edits[index : clashing.get(index, index) + 1]
        start, end = group[0].start, max(edit.end for edit in group)
        parts += base[done:start]
        if index in clashing:
            versions = (_apply(base, start, end, group, side) for side in (-1, 0, 1))
            name = state.at_line(place.path, place.offset, start)
            parts.append(state.clash(name, *versions, tidy=ended, by_place=True))
        else:
            if index and edits[index - 1].start == end:
                upper, lower = ("".join(edit.lines) for edit in edits[index - 1 : index + 1])
                state.both_added.append((title_of(upper), title_of(lower)))
            parts += group[0].lines
        done, index = end, index + len(group)
    text = "".join(parts + base[done:])
    return text.removesuffix("\n").removesuffix("\r") if unfinished else text


def clean_line_merge(texts: Sequence[str], prose: bool, like: MergeState) -> str | None:
    """Return the line merge of (base, current, yours), unless it has a clash."""
    state = MergeState("", like.ending, like.budget)
    state.same_once = like.same_once
    text = merge_lines(texts, Place(), state, prose)
    return None if state.clashes else text


def clash_of_changed_lines(texts: Sequence[str], place: Place, state: MergeState) -> str:
    """Report all from the first line that a side changed to the last as one clash."""
    base = texts[0]
    blocks = [changed_lines(base, side) for side in texts[1:]]
    start = min(block.old_start for block in blocks)
    tail = len(base) - max(block.old_end for block in blocks)
    spans = (text[start : len(text) - tail] for text in texts)
    ending = state.ending if tail or base[-1:] in "\r\n" else ""
    name = state.at_line(place.path, place.offset, count_breaks(base, start))
    middle = state.clash(name, *spans, tidy=lambda text: text and text.rstrip("\r\n") + ending)
    return base[:start] + middle + base[len(base) - tail :]


@once
def _compare(
    texts: Sequence[str], prose: bool, budget: Budget
) -> tuple[list[str], list[_Edit], dict[int, int]]:
    """Return the base's lines, the edits, and the first and last edit of each clash."""
    base, *sides = budgeted_lines(texts, budget)
    edits = _edits(base, sides, budget)
    counts: Counter[str] = Counter()
    for start in range(0, len(base), _CHUNK):
        counts.update(base[start : start + _CHUNK])
    edits = edits if prose else _across_short_moves(base, edits)
    links = list(_collisions(edits, prose, budget))
    if prose:
        unique = [at for at, line in enumerate(base) if counts[line] == 1 and not line.isspace()]
        links += _ambiguous_edits([-1, *unique, len(base)], edits)
    groups = _join(
        edits, [(a, b) for a, b in links if not (prose and _both_add(edits[a], edits[b]))]
    )
    return base, edits, dict(_join(edits, [*groups, *_rest_of_moves(base, counts, edits, groups)]))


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


def _both_add(upper: _Edit, lower: _Edit) -> bool:
    """Tell whether both add lines of their own at one place, and the lower can follow the upper.

    It cannot if it continues the text above, by its indentation or by staying in its paragraph.
    """
    if not upper.start == upper.end == lower.start == lower.end or upper.lines == lower.lines:
        return False
    if ({*map(str.strip, upper.lines)} & {*map(str.strip, lower.lines)}) - {""}:
        return False
    first, second = ("".join(edit.lines).lstrip("\r\n") for edit in (upper, lower))
    is_deeper = len(second) - len(second.lstrip()) > len(first) - len(first.lstrip())
    return not is_deeper and (lower.lines[0].isspace() or not upper.lines[0].isspace())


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
