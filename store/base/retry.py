"""Repeats an attempt for as long as the files change under it."""

import time
from collections.abc import Callable
from typing import TypeVar

from .errors import GateError, Raced
from .limits import LOCK_SECONDS

T = TypeVar("T")
_MIN_ATTEMPTS = 5


def retrying(attempt: Callable[[], T]) -> T:
    """Call `attempt` until it does not raise `Raced`. Raise `busy` if that takes too long."""
    deadline, attempts = time.monotonic() + LOCK_SECONDS, 0
    while attempts < _MIN_ATTEMPTS or time.monotonic() < deadline:
        try:
            return attempt()
        except Raced as raced:
            raced.__traceback__ = None  # Its frames hold whole files, and may refer back to it.
            attempts += 1
            if attempts >= _MIN_ATTEMPTS:
                time.sleep(0.002)
    raise GateError("busy", "Another program keeps changing the file. Try again when it has done.")
