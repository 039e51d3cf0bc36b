"""Repeats an attempt for as long as the files change under it."""

import time
from collections.abc import Callable
from typing import TypeVar

from .errors import GateError, Raced
from .limits import LOCK_SECONDS

T = TypeVar("T")
_MIN_ATTEMPTS = 5


class Races:
    """Counts the races that one call has lost."""

    def __init__(self) -> None:
        self.lost = 0
        self._deadline = time.monotonic() + LOCK_SECONDS

    def lose(self) -> GateError | None:
        """Return None if the call may try again, or `busy` once it has taken too long."""
        self.lost += 1
        if self.lost < _MIN_ATTEMPTS:
            return None
        time.sleep(0.002)
        if time.monotonic() < self._deadline:
            return None
        return GateError(
            "busy", "Another program keeps changing the file. Try again when it has done."
        )


def retrying(attempt: Callable[[], T]) -> T:
    """Call `attempt` until it does not raise `Raced`."""
    races = Races()
    while True:
        try:
            return attempt()
        except Raced as raced:
            raced.__traceback__ = None  # Its frames hold whole files, and may refer back to it.
            if busy := races.lose():
                raise busy from None
