"""Holds what one workspace remembers only to save time. Any entry may be dropped at any moment."""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from operator import itemgetter
from typing import Any, Generic, TypeVar

from cachetools import Cache, LRUCache, TTLCache

from .git import Repository
from .globs import Patterns
from .records import Child, State, VersionRow

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_LARGE_FOLDER = 1000


class LockedCache(Generic[K, V]):
    """Makes one of cachetools' caches safe on any thread."""

    def __init__(self, cache: Cache[K, V]) -> None:
        self._cache = cache
        self._mutex = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._mutex:
            return self._cache.get(key)

    def put(self, key: K, value: V) -> None:
        with self._mutex:
            self._cache[key] = value

    def drop(self, key: K) -> None:
        with self._mutex:
            self._cache.pop(key, None)

    def make_room(self, size: int) -> None:
        """Drop entries until a value of this size would fit."""
        with self._mutex:
            while self._cache and self._cache.currsize + size > self._cache.maxsize:
                self._cache.popitem()

    def get_or_make(self, key: K, make: Callable[[], V]) -> V:
        """`make` runs without the lock, so two threads may both run it."""
        with suppress(KeyError), self._mutex:
            return self._cache[key]
        value = make()
        self.put(key, value)
        return value


class Caches:
    def __init__(self) -> None:
        self.losses = LockedCache[Hashable, Any](LRUCache(20_000))
        """What comparisons of versions have shown for certain."""
        self.unsettled = LockedCache[tuple[str, tuple[VersionRow, ...]], bool](LRUCache(10_000))
        """The drafts that were not in their files, when those had these heads."""
        self.listings = LockedCache[str, tuple[str | None, list[Child]]](TTLCache(8, ttl=60))
        """The stamp and the sorted children of each large folder."""
        self.ignore_files = LockedCache[tuple[bytes, bool], tuple[Patterns, ...]](LRUCache(256))
        """The patterns of an ignore file, by its bytes and whether they ignore case."""
        self.repositories = LockedCache[str, Repository | None](TTLCache(256, ttl=10))
        """The repository that a folder is in."""
        self.line_indexes = LockedCache[bytes, list[int]](LRUCache(64))
        """The number of line breaks before each block, by the hash of a file's whole blocks."""
        self.recoded = LockedCache[tuple[bytes | None, str | None], State](LRUCache(1))
        """A file as UTF-8, by its digest and its encoding."""
        self.running_hashes = LockedCache[bytes | None, list[bytes]](LRUCache(64))
        """The hash after each block of a large text, by its digest."""
        self.protected_places = LockedCache[Hashable, list[tuple[str, str]]](
            TTLCache(32, 2, time.monotonic)
        )
        """Where the protected names of a home or a repository lead."""

    def children(
        self, folder: str, read: Callable[[], list[Child]], stamp: Callable[[], str | None]
    ) -> list[Child]:
        """Return a folder's children by name.

        `stamp` gives a value that changes with them, or None if it cannot vouch for what was read.
        """
        kept = self.listings.get(folder)
        if kept and kept[0] and kept[0] == stamp():
            return kept[1]
        children = sorted(read(), key=itemgetter(0))
        if len(children) >= _LARGE_FOLDER:
            self.listings.put(folder, (stamp(), children))
        elif kept:
            self.listings.drop(folder)
        return children
