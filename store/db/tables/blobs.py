"""Keeps the history's texts compressed, mostly as deltas in bounded chains, checked by hash."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cachetools import LRUCache
from zstandard import ZstdError

from ...base.caches import LockedCache
from ...base.digest import digest_of
from ...base.records import Packed, VersionRow
from ...text.diff import Compare, trim_bytes
from .deltas import compress, decompress
from .sql import Sql, rows_in, run_in

MAX_DEPTH = 500
_MAX_WORK = 1 << 30
_LARGE_DELTA = 128 * 1024
_APPEND_FAN = 32
_CACHE_BYTES = 24 * 1024 * 1024
_CACHE_TEXTS = 1024

_CHAIN = """
WITH RECURSIVE chain (id, hops) AS (
    SELECT id, 0 FROM blobs WHERE id = ?
    UNION ALL
    SELECT b.base, c.hops + 1 FROM chain c JOIN blobs b ON b.id = c.id
    WHERE b.base IS NOT NULL AND c.hops < ?)
SELECT b.id, b.digest, b.size, b.base, b.keep_start, b.keep_end, b.depth, b.work, b.appends, b.data
FROM chain c JOIN blobs b ON b.id = c.id ORDER BY c.hops"""


class Base(NamedTuple):
    """Says how long the chain is that ends in a blob."""

    id: int
    depth: int
    work: int


class Link(NamedTuple):
    """Says what a blob is built on, and how many bytes it takes."""

    base: int | None
    appends: int
    stored: int


class _Row(NamedTuple):
    id: int
    digest: bytes
    size: int
    base: int | None
    keep_start: int
    keep_end: int
    depth: int
    work: int
    appends: int
    data: bytes


class Blobs:
    """Packs and unpacks texts, and remembers the recent ones by digest."""

    def __init__(self) -> None:
        self._recent = LockedCache[bytes, bytes](LRUCache(_CACHE_BYTES, _weight))

    def recall(self, digest: bytes | None) -> bytes | None:
        return self._recent.get(digest) if digest else None

    def remember(self, digest: bytes, data: bytes) -> None:
        if len(data) <= _CACHE_BYTES // 3:
            self._recent.put(digest, data)

    def text_of(self, sql: Sql, entry: VersionRow | None) -> bytes | None:
        """Return a version's text, or None if it was never kept, was dropped, or is damaged."""
        if entry is None or entry.blob is None or entry.digest is None:
            return None
        return self.load(sql, entry.blob, entry.digest)

    def load(self, sql: Sql, blob: int, digest: bytes) -> bytes | None:
        if (known := self.recall(digest)) is not None:
            return known
        links: list[_Row] = []
        for link in _chain(sql, blob):
            if (known := self.recall(link.digest)) is not None:
                break
            links.append(link)
        try:
            data = _unpack(links, known or b"")
        except ZstdError:
            return None
        # A wrong dictionary decodes to garbage without an error.
        if digest_of(data) != digest:
            return None
        self.remember(digest, data)
        return data


def _weight(text: bytes) -> int:
    """Small texts count for more than their size, so that their number is bounded too."""
    return max(len(text), _CACHE_BYTES // _CACHE_TEXTS)


def bases(sql: Sql, ids: Iterable[int]) -> dict[int, Base]:
    rows = rows_in(sql, "SELECT id, depth, work FROM blobs WHERE id IN", ids)
    return {row[0]: Base(*row) for row in rows}


def pack(
    new: bytes, base: Base | None = None, old: bytes | None = None, compare: Compare = trim_bytes
) -> Packed:
    """Pack `new`, as a delta where `old` is the text of `base` and the chain has room."""
    if base and old is not None:
        start, old_end, _, _ = compare(old, new)
        end = len(old) - old_end
        # Roughly the bytes that unpacking this link touches.
        work = base.work + len(old) + len(new) - 2 * (start + end) + len(new) // 16 + 2048
        if base.depth < MAX_DEPTH and work <= min(128 * len(new), _MAX_WORK):
            middle = compress(new[start : len(new) - end], old[start:old_end])
            # A delta that saves little would only keep its base from being pruned.
            if len(middle) > max(_LARGE_DELTA, len(new) // 4):
                whole = compress(new)
                if len(whole) < len(middle) * 1.1:
                    return Packed(None, 0, 0, whole)
            return Packed(base.id, start, end, middle, base.depth + 1, work)
    return Packed(None, 0, 0, compress(new))


def pack_append(sql: Sql, base: int, added: bytes) -> Packed | None:
    """Pack an append without the file's text, or None if blob `base` has gone.

    Every 32nd append in a row takes in the 31 before it, every 1,024th the 31 such groups before
    it, and so on. So the chain stays short, and the whole file is never stored again.
    """
    query = "SELECT size, depth, work, appends FROM blobs WHERE id = ?"
    for size, depth, work, earlier in sql.rows(query, [base]):
        appends, span = earlier + 1, 1
        while appends % (span * _APPEND_FAN) == 0:
            span *= _APPEND_FAN
        pieces = [added]
        for link in _chain(sql, base) if span > 1 else ():
            base, size, depth, work = link.id, link.size, link.depth, link.work
            if link.appends <= appends - span:
                break
            pieces.append(decompress(link.data))
        tail = b"".join(reversed(pieces))
        return Packed(base, size, 0, compress(tail), depth + 1, work + len(tail), appends)
    return None


def save(sql: Sql, digest: bytes, size: int, packed: Packed) -> int:
    return sql.insert(
        "INSERT INTO blobs (digest, size, base, keep_start, keep_end, data, depth, work, appends)"
        " VALUES (?,?,?,?,?,?,?,?,?)",
        (digest, size, *packed),
    )


def remove(sql: Sql, ids: Sequence[int]) -> None:
    run_in(sql, "DELETE FROM blobs WHERE id IN", ids)
    run_in(sql, "DELETE FROM scanned_texts WHERE blob IN", ids)


def identity(sql: Sql, blob: int) -> tuple[bytes, int] | None:
    """Return the digest and the size of a blob's text, if the blob is there."""
    return next(iter(sql.rows("SELECT digest, size FROM blobs WHERE id = ?", [blob])), None)


def stored(sql: Sql, ids: Iterable[int]) -> dict[int, tuple[bytes, int, Packed]]:
    """Return these blobs as `save` took them."""
    columns = "id, digest, size, base, keep_start, keep_end, data, depth, work, appends"
    rows = rows_in(sql, f"SELECT {columns} FROM blobs WHERE id IN", ids)
    return {row[0]: (row[1], row[2], Packed(*row[3:])) for row in rows}


def links(sql: Sql) -> dict[int, Link]:
    """Describe every blob, oldest first."""
    rows = sql.rows("SELECT id, base, appends, length(data) FROM blobs ORDER BY id")
    return {row[0]: Link(*row[1:]) for row in rows}


def _unpack(links: list[_Row], base: bytes) -> bytes:
    """Apply the links, last first, letting go of each, since a text may be large."""
    if len(links) == 1 and not base:
        return decompress(links.pop().data)
    text = bytearray(base)
    while links:
        link = links.pop()
        middle = slice(link.keep_start, len(text) - link.keep_end)
        text[middle] = decompress(link.data, bytes(text[middle]))
    return bytes(text)


def _chain(sql: Sql, blob: int | None) -> Iterator[_Row]:
    """Yield a blob and its bases, in growing batches, since most walks stop after a link or two."""
    hops = 0
    while blob is not None:
        links = [_Row._make(row) for row in sql.rows(_CHAIN, [blob, hops])]
        yield from links
        # Bases are older than their deltas, so a damaged table cannot make this loop.
        blob = links[-1].base if links and (links[-1].base or 0) < blob else None
        hops = hops * 4 + 1
