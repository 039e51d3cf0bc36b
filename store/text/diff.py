"""Finds differences between texts, as blocks for merging and as hunks for a model to read."""

import io
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress
from typing import Literal, NamedTuple

_OTHER_BREAKS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_WORD = re.compile(r"\w{1,64}|\s{1,64}|.", re.DOTALL)
_PHRASE = re.compile(r"[^,\n]{1,400}[,\n]?|.", re.DOTALL)
_MAX_ANCHORS = 4_000  # One pass tries this many lines. The gaps get passes of their own.
_LAST_BYTES = 512
_MAX_CELLS = 100_000_000  # A rapidfuzz call holds the GIL, so its table is bounded.
_LONG_LINE = 400
_MANY_LINES = 500_000  # Splitting more lines than this costs too much for a few hunks.
_MARGIN = 40  # This many characters are shown on each side of a change within a long line.
_ENDINGS = {
    "": "No newline at end of file",
    "\n": "Line ends with LF",
    "\r\n": "Line ends with CRLF",
    "\r": "Line ends with CR",
}


class Block(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


@dataclass(frozen=True)
class Diff:
    """Holds hunks. They are `complete` if the old text and they are enough to rebuild the new."""

    text: str
    complete: bool


def split_lines(text: str) -> list[str]:
    """Split a text into lines with their endings. Only LF, CRLF and CR end a line."""
    if any(mark in text for mark in _OTHER_BREAKS):
        return io.StringIO(text, newline="").readlines()
    return text.splitlines(keepends=True)


def count_breaks(text: str, end: int, start: int = 0) -> int:
    """Count the line endings in `text[start:end]`."""
    breaks = text.count("\n", start, end)
    if text.find("\r", start, end) >= 0:
        breaks += text.count("\r", start, end) - text.count("\r\n", start, end)
    return breaks


def line_ending(text: str) -> str:
    """Return the ending of the first line, or "" if there is none."""
    feed = text.find("\n")
    back = text.find("\r", 0, feed if feed >= 0 else None)
    if back < 0:
        return "\n" if feed >= 0 else ""
    return "\r\n" if back + 1 == feed else "\r"


def trim(old: Sequence[object], new: Sequence[object], block: Block | None = None) -> Block:
    """Return `block` (by default everything) without the ends that both sides share."""
    a, b, c, d = block or (0, len(old), 0, len(new))
    shared = _gallop(min(b - a, d - c), lambda i, j: old[a + i : a + j] == new[c + i : c + j])
    a, c = a + shared, c + shared
    shared = _gallop(min(b - a, d - c), lambda i, j: old[b - j : b - i] == new[d - j : d - i])
    return Block(a, b - shared, c, d - shared)


Compare = Callable[[bytes, bytes], Block]
"""It gives the answer of `trim_bytes`, perhaps from memory."""


def trim_bytes(old: bytes, new: bytes) -> Block:
    """Do as `trim` does, but copy little."""
    view, b, d = memoryview(new), len(old), len(new)
    most = min(b, d)
    start = _gallop(most, lambda i, j: old.startswith(view[i:j], i), _LAST_BYTES)
    near = slice(start, min(start + _LAST_BYTES, most))
    start += _shared(old[near], new[near], "big")
    most -= start
    end = _gallop(most, lambda i, j: old.startswith(view[d - j : d - i], b - j), _LAST_BYTES)
    far = min(end + _LAST_BYTES, most)
    end += _shared(old[b - far : b - end], new[d - far : d - end], "little")
    return Block(start, b - end, start, d - end)


def _shared(one: bytes, other: bytes, order: Literal["big", "little"]) -> int:
    """Count the equal bytes at the start (big) or at the end (little) of two short texts."""
    unequal = int.from_bytes(one, order) ^ int.from_bytes(other, order)
    return len(one) - (unequal.bit_length() + 7) // 8


def _gallop(most: int, are_same: Callable[[int, int], bool], within: int = 0) -> int:
    """Count the first items that are the same, but for up to `within` more.

    Asking about whole ranges keeps the work in C.
    """
    done, step = 0, max(64, 2 * within)
    while done + within < most:
        end = min(done + step, most)
        if are_same(done, end):
            done, step = end, min(step * 8, 65536)
        else:
            most, step = end - 1, (end - done) // 2 or 1
    return done


def rising(values: Sequence[int]) -> list[int]:
    """Return the indices of a longest rising subsequence of distinct `values`."""
    if sorted(values) == values:
        return list(range(len(values)))
    tops: list[int] = []
    ends: list[int] = []
    previous: list[int] = []
    for index, value in enumerate(values):
        pile = bisect_left(tops, value)
        previous.append(ends[pile - 1] if pile else -1)
        tops[pile : pile + 1], ends[pile : pile + 1] = [value], [index]
    found: list[int] = []
    index = ends[-1] if ends else -1
    while index >= 0:
        found.append(index)
        index = previous[index]
    return found[::-1]


def changed_blocks(old: Sequence[str], new: Sequence[str]) -> list[Block]:
    """Return the blocks that turn `old` into `new`. Past a cap on work they get coarser."""
    old, new = (items if isinstance(items, list) else list(items) for items in (old, new))
    found: list[Block] = []
    pending = [Block(0, len(old), 0, len(new))]
    items_left, cells_left = 4 * (len(old) + len(new)) + 10_000, 4 * _MAX_CELLS
    while pending:
        a, b, c, d = block = trim(old, new, pending.pop())
        if a == b and c == d:
            continue
        if a == b or c == d or b - a + d - c == 2 or items_left < 0:
            found.append(block)
            continue
        items_left -= b - a + d - c
        left, right = old[a:b], new[c:d]
        if anchors := _anchors(left, right):
            for i, j in reversed([(-1, -1), *anchors]):
                if old[a + i + 1 : b] != new[c + j + 1 : d]:
                    pending.append(Block(a + i + 1, b, c + j + 1, d))
                b, d = a + i, c + j
        elif cells_left < 0 or set(left).isdisjoint(right):
            found.append(block)
        else:
            cells_left -= min(len(left) * len(right), _MAX_CELLS)
            found += (Block(a + i, a + j, c + k, c + m) for i, j, k, m in _align(left, right))
    return found


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Return the positions of lines that occur once on each side, and in the same order."""
    tried = set(old[:: len(old) // _MAX_ANCHORS + 1])
    places: list[dict[str, int]] = []
    for lines in (old, new):
        counts = Counter(filter(tried.__contains__, lines))
        tried = {line for line, count in counts.items() if count == 1}
        if not tried:
            return []
        hits = compress(range(len(lines)), map(tried.__contains__, lines))
        places.append({lines[index]: index for index in hits})
    pairs = [(index, places[1][line]) for line, index in places[0].items() if line in tried]
    return [pairs[index] for index in rising([place for _, place in pairs])]


def _align(old: list[str], new: list[str]) -> list[Block]:
    from rapidfuzz.distance import LCSseq, Levenshtein  # It is slow to import, and seldom needed.

    numbers = {line: number for number, line in enumerate(dict.fromkeys(chain(old, new)))}
    left, right = (list(map(numbers.__getitem__, lines)) for lines in (old, new))
    band = _MAX_CELLS // max(len(old), len(new))
    if min(len(old), len(new)) <= band:
        steps = LCSseq.opcodes(left, right)
    elif (distance := Levenshtein.distance(left, right, score_cutoff=band)) <= band:
        steps = Levenshtein.opcodes(left, right, score_hint=distance)
    else:
        return [Block(0, len(old), 0, len(new))]
    found: list[Block] = []
    a = c = 0
    for run in steps.as_matching_blocks():
        if (a, c) != (run.a, run.b):
            found.append(Block(a, run.a, c, run.b))
        a, c = run.a + run.size, run.b + run.size
    return found


def changed_spans(old: str, new: str) -> list[Block]:
    """Return changed blocks of characters, for text whose lines are too long to compare whole."""
    found: list[Block] = []
    pending = [Block(0, len(old), 0, len(new))]
    work = 40 * (len(old) + len(new)) + 5_000_000
    while pending:
        a, b, c, d = block = trim(old, new, pending.pop())
        size = b - a + d - c
        work -= size + 10_000
        if work < 0 or min(b - a, d - c) < 2 * _MARGIN:
            found += [block] if size else []
        elif shared := _shared_middle(old, new, block):
            # Halving at shared text costs a few searches, where cutting up 6 MB costs a second.
            pending += Block(shared[0], b, shared[1], d), Block(a, shared[0], c, shared[1])
        elif size > 2_000_000:
            found.append(block)
        else:
            work -= 40 * size
            pieces = _WORD if size < 10_000 else _PHRASE
            left, right = pieces.findall(old, a, b), pieces.findall(new, c, d)
            x = list(accumulate(map(len, left), initial=a))
            y = list(accumulate(map(len, right), initial=c))
            found += (Block(x[i], x[j], y[k], y[m]) for i, j, k, m in changed_blocks(left, right))
    return found


def _shared_middle(old: str, new: str, block: Block) -> tuple[int, int] | None:
    """Find a unique text from the middle of the old span, and return its start on each side."""
    a, b, c, d = block
    for at in (a + (b - a) // 2, a + (b - a) // 3, b - (b - a) // 3) if b - a > 200 else ():
        probe = old[at : at + min(256, (b - a) // 3)]
        if (found := new.find(probe, c, d)) >= 0 and new.find(probe, found + 1, d) < 0:
            return at, found
    return None


def line_start(text: str, at: int) -> int:
    """Return where the line that holds `text[at]` starts."""
    if at and text[at - 1 : at + 1] == "\r\n":
        at -= 1
    start = text.rfind("\n", 0, at) + 1
    return max(start, text.rfind("\r", start, at) + 1)


def line_end(text: str, at: int) -> int:
    """Return where the line that holds `text[at]` ends, with its ending."""
    end = text.find("\n", at) + 1 or len(text)
    back = text.find("\r", at, end) + 1
    return back if back and text[back:end] != "\n" else end


def changed_lines(old: str, new: str, context: int = 0) -> Block:
    """Return the offsets of the lines from the first change to the last, with `context` lines."""
    a, b, _, _ = trim(old, new)
    a, b = min(line_start(old, a), line_start(new, a)), line_end(old, b)
    for _ in range(context):
        a, b = line_start(old, max(a - 1, 0)), line_end(old, b)
    return Block(a, b, a, len(new) - len(old) + b)


def show_diff(old: str, new: str, limit: int, context: int = 2) -> Diff:
    """Return unified hunks of at most `limit` characters.

    A change within a very long line gets a hunk of its own, which names the column at which it
    starts and has `…` for the unchanged rest of the line.
    """
    if old == new:
        return Diff("", complete=True)
    rows: list[str] = []
    remaining = limit
    for row in _hunk_lines(old, new, context):
        rows.append(row[: remaining + 1])
        remaining -= len(row)
        if remaining < 0:
            note = "…\n[diff cut]\n"
            text = "".join(rows)[: max(limit - len(note), 0)].rstrip("\n") + note
            return Diff(text if len(text) <= limit else "", complete=False)
    return Diff("".join(rows), complete=True)


def _hunk_lines(old: str, new: str, context: int) -> Iterator[str]:
    a, b, c, d = changed_lines(old, new, context)
    first, usual = count_breaks(old, a), line_ending(old) or line_ending(new)
    if count_breaks(old, b, a) > _MANY_LINES:
        yield from _long_line_hunks(old, new, 0, 0)
        return
    left, right = split_lines(old[a:b]), split_lines(new[c:d])
    blocks = changed_blocks(left, right)

    def is_long(block: Block) -> bool:
        sides = left[block.old_start : block.old_end], right[block.new_start : block.new_end]
        return all(max(map(len, lines), default=0) > _LONG_LINE for lines in sides)

    index = shown = 0
    while index < len(blocks):
        a, b, c, d = blocks[index]
        group = [blocks[index]]
        index += 1
        if is_long(group[0]):
            yield from _long_line_hunks(
                "".join(left[a:b]), "".join(right[c:d]), first + a, first + c
            )
            shown = b
            continue
        while index < len(blocks) and blocks[index].old_start - b <= 2 * context:
            if is_long(blocks[index]):
                break
            group.append(blocks[index])
            _, b, _, d = blocks[index]
            index += 1
        lead = min(context, a - shown)
        tail = min(context, (blocks[index].old_start if index < len(blocks) else len(left)) - b)
        more = lead + tail
        yield _header(first + a - lead, b - a + more, first + c - lead, d - c + more) + "\n"
        shown = a - lead
        for a, b, c, d in group:
            yield from _marked(" ", left[shown:a], usual)
            yield from _marked("-", left[a:b], usual)
            yield from _marked("+", right[c:d], usual)
            shown = b
        yield from _marked(" ", left[shown : shown + tail], usual)
        shown += tail


def _header(old_start: int, old_count: int, new_start: int, new_count: int) -> str:
    old_start, new_start = old_start + bool(old_count), new_start + bool(new_count)
    return f"@@ -{old_start},{old_count} +{new_start},{new_count} @@"


def _marked(sign: str, lines: list[str], usual: str) -> Iterator[str]:
    for line in lines:
        body = line.rstrip("\r\n")
        ending = line[len(body) :]
        if sign != "+" and len(body) > _LONG_LINE:
            body = f"{body[: 2 * _MARGIN]}…{body[-2 * _MARGIN :]}"
        yield f"{sign}{body}\n"
        if sign != " " and (ending != usual or not ending):
            yield f"\\ {_ENDINGS[ending]}\n"


def _long_line_hunks(old: str, new: str, old_line: int, new_line: int) -> Iterator[str]:
    """Yield hunks that show only the text around each change in very long lines."""
    windows: list[Block] = []
    for a, b, c, d in changed_spans(old, new):
        if windows and a - windows[-1].old_end <= 2 * _MARGIN + 2:
            a, _, c, _ = windows.pop()
        windows.append(Block(a, b, c, d))
    usual = line_ending(old) or line_ending(new)
    old_done = new_done = 0
    for a, b, c, d in windows:
        start = max(a - _MARGIN, 0)
        start -= start > 0 and old[start - 1 : start + 1] == "\r\n"
        end = min(b + _MARGIN, len(old))
        end += old[end - 1 : end + 1] == "\r\n"
        column = start - line_start(old, start)
        left, right = split_lines(old[start:end]), split_lines(new[c + start - a : d + end - b])
        old_line += count_breaks(old, start, old_done)
        new_line += count_breaks(new, c + start - a, new_done)
        old_done, new_done = start, c + start - a
        header = _header(old_line, len(left), new_line, len(right))
        yield header + (f" from column {column + 1}\n" if column else "\n")
        for sign, lines in (("-", left), ("+", right)):
            if column and lines:
                lines[0] = "…" + lines[0]
            cut = end < len(old) and old[end - 1] not in "\r\n"
            if cut:
                lines[-1] += "…" + (usual or "\n")
            yield from _marked(sign, lines, usual or "\n")
