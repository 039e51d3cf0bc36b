"""Spaces out the programs that race for one file by reading it again straight after a conflict.

Each lost round costs about as much as a write, and is time taken from the writer who is winning.
The pause comes before the read, so no answer is the staler for it. No model is quick enough to
meet one.
"""

import random
import time
from collections.abc import Hashable

_AT_ONCE_SECONDS = 0.1
_FIRST_PAUSE_IN_WRITES = 8
"""It is measured in the time that the lost write took, so it suits a slow or busy machine too."""
_LONGEST_PAUSE = 0.2
_MOST_REMEMBERED = 1000


class Pacer:
    def __init__(self) -> None:
        self._losers: dict[Hashable, tuple[float, float]] = {}
        """Each has a pause, which applies to a read that comes before the given time."""

    def note_write(self, writer: Hashable, seconds: float, *, lost: bool) -> None:
        pause, _ = self._losers.pop(writer, (0, 0))
        if lost:
            until = time.monotonic() + _AT_ONCE_SECONDS
            pause = max(2 * pause, _FIRST_PAUSE_IN_WRITES * seconds)
            self._losers[writer] = min(pause, _LONGEST_PAUSE), until
        if len(self._losers) > _MOST_REMEMBERED:
            del self._losers[next(iter(self._losers))]

    def pause_before_read(self, writer: Hashable) -> float:
        """Return the seconds to wait. A conflict costs one pause at most."""
        pause, until = self._losers.get(writer, (0, 0))
        if time.monotonic() >= until:
            return 0
        self._losers[writer] = pause, 0
        return random.uniform(pause / 2, pause)
