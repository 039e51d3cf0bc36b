"""Makes long changes to a store in short transactions with room for servers between them."""

import secrets
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TypeVar

from ..backend import Backend
from ..base.chunks import chunks
from ..base.errors import GateError
from ..base.progress import Progress
from ..db.tables import drafts, meta
from ..db.tables.sql import Sql

T = TypeVar("T")
ROWS_PER_TURN = 500
PATHS_PER_TURN = 50
_SMALLER_WHEN_CRAMPED = 25
_RUN = "upkeep"
"""This key names the run that may go on."""
PAUSE_SECONDS = 0.005
"""This is longer than a waiter's pause between tries for the lock."""


class Turns:
    """Two runs at once could each remove what the other builds on, so the later stops the earlier.

    The store is sound after every turn. What a stopped run leaves behind, the next one clears.
    """

    def __init__(self, backend: Backend, progress: Progress) -> None:
        self.backend = backend
        self.progress = progress
        self.cramped = self._is_nearly_full()
        """The disk has room only for small turns, so each gives back what it has freed."""
        self._token = secrets.token_hex(8)

    def __enter__(self) -> Self:
        self._make_room()
        with self.backend.transaction("maintenance") as sql:
            meta.put(sql, _RUN, self._token)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            with self.turn() as sql:
                meta.remove(sql, _RUN)

    @contextmanager
    def turn(self) -> Generator[Sql]:
        """Open a transaction. Commits may be under way, with texts but no versions yet."""
        with self.backend.transaction("maintenance") as sql:
            if meta.get(sql, _RUN) != self._token:
                raise GateError(
                    "busy", "Another prune or forget has started. Run this again after it."
                )
            yield sql
        self._make_room()
        time.sleep(PAUSE_SECONDS)

    def most(self, usual: int) -> int:
        """Return how many rows or bytes a turn may take."""
        return max(1, usual // _SMALLER_WHEN_CRAMPED) if self.cramped else usual

    def batches(
        self, stage: str, items: Sequence[T], size: int = ROWS_PER_TURN
    ) -> Iterator[Sequence[T]]:
        """Yield the items in chunks, and report progress after each."""
        done = 0
        for chunk in chunks(items, self.most(size)):
            yield chunk
            self.progress(stage, done := done + len(chunk), len(items))

    def run(
        self,
        stage: str,
        change: Callable[[Sql, Sequence[T]], None],
        items: Sequence[T],
        size: int = ROWS_PER_TURN,
    ) -> None:
        """Make a change to the items, with a turn for each batch."""
        for batch in self.batches(stage, items, size):
            with self.turn() as sql:
                change(sql, batch)

    def drop_drafts(self, names: Sequence[str]) -> None:
        for batch in self.batches("Dropping drafts", names, PATHS_PER_TURN):
            with self.turn() as sql:
                for name in batch:
                    drafts.remove(sql, name)

    def _is_nearly_full(self) -> bool:
        files = self.backend.working_copy
        return files is not None and files.is_nearly_full()

    def _make_room(self) -> None:
        if self.cramped and self._is_nearly_full():
            self.backend.reclaim()
