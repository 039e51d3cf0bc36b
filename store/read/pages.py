"""Cuts UTF-8 bytes into pages of text, at a cost that follows the page and not the file."""

import codecs
import json
import re
from bisect import bisect_left
from typing import NamedTuple

from ..base.caches import Caches
from ..base.digest import BLOCK, whole_blocks_hash
from ..base.records import State

_BREAK = re.compile(rb"\r\n?|\n")


class Page(NamedTuple):
    text: str
    end: int
    """The next page starts at this offset."""


def read_page(
    state: State, start: int, chars: int, lines: int | None, max_bytes: int | None
) -> Page:
    """Read at most so many characters, lines and bytes. As JSON, they take a tenth more at most."""
    chars = min(chars, max_bytes or chars)
    raw = state.read(start, min(state.size - start, 4 * chars + 2))
    if lines is not None:
        raw = raw[: _after_breaks(raw, lines)]
    text, used = codecs.utf_8_decode(raw, "strict", start + len(raw) == state.size)
    if max_bytes and used > max_bytes:
        chars = max(1, min(chars, len(codecs.utf_8_decode(raw[:max_bytes])[0])))
    del raw
    escaped = max_bytes and max_bytes * 11 // 10 + 10
    while escaped and 6 * min(len(text), chars) > escaped:
        size = len(json.dumps(text[:chars], ensure_ascii=False).encode())
        if size <= escaped:
            break
        chars = min(len(text), chars) * escaped // size - 1
    if len(text) <= chars:
        return Page(text, start + used)
    end = text.rfind("\n", chars // 2, chars) + 1 or chars
    if text[end - 1 : end + 1] == "\r\n":
        end += -1 if end > 1 else 1
    text = text[:end]
    return Page(text, start + (end if text.isascii() else len(text.encode())))


def line_offset(state: State, line: int, caches: Caches) -> int:
    """Find where a line starts, counting from 1. Past the last, return the file's size."""
    if line <= 1:
        return 0
    index = _index(state, line - 1, caches)
    block = bisect_left(index, line - 1) - 1
    start = block * BLOCK
    # One more byte on each side, for a CRLF that a block's edge parts.
    parted = start > 0 and state.read(start - 1, 2) == b"\r\n"
    raw = state.read(start + parted, BLOCK + 1)
    return start + parted + _after_breaks(raw, line - 1 - index[block])


def count_lines(state: State, first: int, caches: Caches) -> int:
    """Count the lines of the text, which starts at `first`, after any byte order mark."""
    index = _index(state, state.size, caches)
    breaks = index[-1] + _breaks_in_block(state, len(index) - 1)
    return breaks + (state.size > first and state.read(state.size - 1, 1) not in b"\r\n")


def tail_offset(state: State, lines: int, most: int) -> int:
    """Find where the last `lines` lines start, looking back no further than `most` bytes."""
    length = 4096
    while True:
        start = max(0, state.size - length)
        found = state.read(start, length).splitlines(keepends=True)
        if len(found) > lines or not start or length >= most:
            return state.size - sum(map(len, found[-lines:]))
        length *= 8


def _index(state: State, wanted: int, caches: Caches) -> list[int]:
    """Count the line breaks before each block, up to the block with break number `wanted`."""
    blocks = state.size // BLOCK
    # The hash of the whole blocks survives most appends, and so does the index.
    key = whole_blocks_hash(state.digest or b"")
    index = (key and caches.line_indexes.get(key)) or [0]
    if len(index) <= blocks and index[-1] < wanted:
        index = list(index)
        while len(index) <= blocks and index[-1] < wanted:
            index.append(index[-1] + _breaks_in_block(state, len(index) - 1))
        if key:
            caches.line_indexes.put(key, index)
    return index


def _breaks_in_block(state: State, block: int) -> int:
    """A CRLF belongs to the block that has its CR."""
    raw = state.read(block * BLOCK, BLOCK)
    breaks = raw.count(b"\n")
    if b"\r" in raw:
        breaks += raw.count(b"\r") - raw.count(b"\r\n")
    return breaks - (block > 0 and raw[:1] == b"\n" and state.read(block * BLOCK - 1, 1) == b"\r")


def _after_breaks(raw: bytes, count: int) -> int:
    """Return the offset after that many line breaks, or the end."""
    count = min(count, len(raw) + 1)
    parts = _BREAK.split(raw, count) if b"\r" in raw else raw.split(b"\n", count)
    return len(raw) - len(parts[-1]) if len(parts) > count else len(raw)
