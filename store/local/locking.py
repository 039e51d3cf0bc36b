"""Scans and upkeep take these locks. Each first finishes what a crashed holder left behind."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol


class Locks(Protocol):
    def locked(self, seconds: float = ..., *, give_way: bool = ...) -> AbstractContextManager[None]:
        """Hold the store's lock, under which the tables may be written."""
        ...

    def exclusive(self, paths: Sequence[str]) -> AbstractContextManager[None]:
        """Hold the store's lock, and keep every commit off these paths."""
        ...
