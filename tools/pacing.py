"""Spaces out the programs that race for one file by reading it again straight after a conflict.

Each lost round costs about as much as a write, and is time taken from the writer who is winning.
The pause comes before the read, so no answer is the staler for it. No model is quick enough to
meet one.
"""

import random
import time
from collections.abc import Hashable
from typing import NamedTuple

_AT_ONCE_SECONDS = 0.1
_FIRST_PAUSE_IN_WRITES = 8
"""It is measured in the time that the lost write took, so it suits a slow or busy machine too."""
_LONGEST_PAUSE = 0.2
_MOST_REMEMBERED = 1000


class _Loss(NamedTuple):
    path: str = ""
    pause: float = 0
    until: float = 0
    """The pause applies to a read that comes before this time."""


class Pacer:
    def __init__(self) -> None:
        self._losers: dict[Hashable, _Loss] = {}

    def note_change(self, writer: Hashable, path: str, seconds: float, *, lost: bool) -> None:
        """Any change that is not a lost write ends the race, such as landing its draft."""
        last = self._losers.pop(writer, _Loss())
        if lost:
            pause = min(max(2 * last.pause, _FIRST_PAUSE_IN_WRITES * seconds), _LONGEST_PAUSE)
            self._losers[writer] = _Loss(path, pause, time.monotonic() + _AT_ONCE_SECONDS)
        if len(self._losers) > _MOST_REMEMBERED:
            del self._losers[next(iter(self._losers))]

    def pause_before_read(self, writer: Hashable, path: str) -> float:
        """Return the seconds to wait. A conflict costs one pause at most."""
        last = self._losers.get(writer)
        if not last or last.path != path or time.monotonic() >= last.until:
            return 0
        self._losers[writer] = last._replace(until=0)
        return random.uniform(last.pause / 2, last.pause)
