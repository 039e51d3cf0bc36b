"""Overwrites the unused bytes in the pages of an SQLite file, where deleted rows linger.

`VACUUM` does that too, but needs room for two more copies of the store. This needs none, and
changes no byte that SQLite reads, so it may be cut short. The layout is that of
https://www.sqlite.org/fileformat2.html.
"""

import os
from collections.abc import Iterable, Iterator

from ...system import platform

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_FILE_HEADER = 100

_descriptors: dict[tuple[int, int], int] = {}
"""These stay open, since closing one would drop the locks that SQLite holds in this process."""


def scrub(path: str, roots: Iterable[int], page_size: int) -> None:
    """The caller holds the store's lock, and has emptied the log and the list of free pages."""
    found = os.stat(path)
    if (key := (found.st_dev, found.st_ino)) not in _descriptors:
        _descriptors[key] = os.open(path, os.O_RDWR | platform.BINARY)
    pages = _Pages(_descriptors[key], page_size)
    pending = list(roots)
    while pending:
        pending += pages.scrub_node(pending.pop())
    os.fsync(_descriptors[key])


class _Pages:
    def __init__(self, fd: int, size: int) -> None:
        self._fd, self._size = fd, size
        self._usable = size - platform.read_at(fd, 1, 20)[0]

    def scrub_node(self, number: int) -> list[int]:
        """Scrub a page of a b-tree and the ends of its long rows, and return its children."""
        page = self._read(number)
        header = _FILE_HEADER if number == 1 else 0
        kind, is_leaf = page[header], page[header] in (_INDEX_LEAF, _TABLE_LEAF)
        pointers = header + (8 if is_leaf else 12)
        gap = pointers + 2 * _int(page, header + 3, 2)
        cells = [_int(page, at, 2) for at in range(pointers, gap, 2)]
        self._clear(number, page, gap, _int(page, header + 5, 2) or 65536)
        for block in self._free_blocks(page, header):
            self._clear(number, page, block + 4, block + _int(page, block + 2, 2))
        if kind != _TABLE_INTERIOR:
            for cell in cells:
                self._scrub_overflow(page, cell + 4 * (kind == _INDEX_INTERIOR), kind)
        return [] if is_leaf else [_int(page, at, 4) for at in (header + 8, *cells)]

    def _scrub_overflow(self, page: bytes, start: int, kind: int) -> None:
        usable = self._usable
        size, start = _varint(page, start)
        most = usable - 35 if kind == _TABLE_LEAF else (usable - 12) * 64 // 255 - 23
        if size <= most:
            return
        if kind == _TABLE_LEAF:
            start = _varint(page, start)[1]  # This skips the row's id.
        least = (usable - 12) * 32 // 255 - 23
        local = least + (size - least) % (usable - 4)
        local = local if local <= most else least
        number, left = _int(page, start + local, 4), size - local
        while left > usable - 4:
            number = _int(platform.read_at(self._fd, 4, (number - 1) * self._size), 0, 4)
            left -= usable - 4
        self._clear(number, self._read(number), 4 + left, usable)

    @staticmethod
    def _free_blocks(page: bytes, header: int) -> Iterator[int]:
        block = _int(page, header + 1, 2)
        while block:
            yield block
            block = _int(page, block, 2)

    def _read(self, number: int) -> bytes:
        return platform.read_at(self._fd, self._size, (number - 1) * self._size)

    def _clear(self, number: int, page: bytes, start: int, end: int) -> None:
        if page[start:end].strip(b"\0"):
            platform.write_at(self._fd, bytes(end - start), (number - 1) * self._size + start)


def _int(page: bytes, start: int, length: int) -> int:
    return int.from_bytes(page[start : start + length])


def _varint(page: bytes, start: int) -> tuple[int, int]:
    """Return the number at an offset, and the offset after it."""
    value = 0
    for end, byte in enumerate(page[start : start + 8], start + 1):
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value, end
    return value << 8 | page[start + 8], start + 9
