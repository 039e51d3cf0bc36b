"""Scans and upkeep take the store's lock through this."""

from contextlib import AbstractContextManager
from typing import Protocol


class Locks(Protocol):
    def locked(self, seconds: float = ..., *, give_way: bool = ...) -> AbstractContextManager[None]:
        """Hold the store's lock, under which the tables may be written."""
        ...
