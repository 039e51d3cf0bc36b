"""Spaces out the programs that race for one file by reading it again straight after a conflict.

Each lost round costs more than a write, and is time taken from the writer who is winning. The pause
comes before the read, so no answer is the staler for it, and it ends once the file is at rest. No
model is quick enough to meet one.
"""

import random
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..store.base.errors import GateError

_AT_ONCE_SECONDS = 0.1
_LONGEST_PAUSE = 0.2
_REST_IN_WRITES = 3
"""It is measured in the time that the lost write took, so it suits a busy machine too."""
_SHORTEST_REST = 0.005
_MOST_REMEMBERED = 1000


def naps(rest: float, look: Callable[[], object]) -> Iterator[float]:
    """Yield the seconds to sleep, bit by bit, until `look` gives the same for `rest` seconds."""
    end = time.monotonic() + random.uniform(_LONGEST_PAUSE / 2, _LONGEST_PAUSE)
    with suppress(GateError):  # The read will say what is wrong.
        seen = look()
        while (left := end - time.monotonic()) > 0:
            yield min(rest, left)
            earlier, seen = seen, look()
            if seen == earlier:
                return


class _Loss(NamedTuple):
    path: str
    took: float
    ended: float


class Pacer:
    """Its methods are safe on any thread."""

    def __init__(self) -> None:
        self._losers: dict[Hashable, _Loss] = {}
        self._mutex = threading.Lock()

    def note_change(self, writer: Hashable, path: str, seconds: float, *, lost: bool) -> None:
        """Any change that is not a lost write ends the race, such as landing its draft."""
        with self._mutex:
            self._losers.pop(writer, None)
            if lost:
                self._losers[writer] = _Loss(path, seconds, time.monotonic())
            if len(self._losers) > _MOST_REMEMBERED:
                del self._losers[next(iter(self._losers))]

    def rest_before_read(self, writer: Hashable, path: str) -> float:
        """Return how long the file should first stay the same. A conflict costs one pause."""
        with self._mutex:
            last = self._losers.get(writer)
            if not last or last.path != path or time.monotonic() >= last.ended + _AT_ONCE_SECONDS:
                return 0
            del self._losers[writer]
        return max(_REST_IN_WRITES * last.took, _SHORTEST_REST) * random.uniform(1, 2)
