"""Spaces out the programs that race for one file by reading it again straight after a conflict.

Each lost round costs about as much as a write, and is time taken from the writer who is winning.
The pause comes before the read, so no answer is the staler for it, and it ends once the file is at
rest. No model is quick enough to meet one.
"""

import random
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..store.base.errors import GateError

_AT_ONCE_SECONDS = 0.1
_FIRST_PAUSE_IN_WRITES, _REST_IN_WRITES = 16, 2
"""They are measured in the time that the lost write took, so they suit a busy machine too."""
_LONGEST_PAUSE = 0.2
_SHORTEST_REST = 0.005
_MOST_REMEMBERED = 1000


class Pause(NamedTuple):
    seconds: float
    rest: float
    """It ends sooner if the file stays the same for this long."""

    def naps(self, look: Callable[[], object]) -> Iterator[float]:
        """Yield the seconds to sleep, bit by bit. `look` gives what changes with the file."""
        end = time.monotonic() + self.seconds
        with suppress(GateError):  # The read will say what is wrong.
            seen = look()
            while (left := end - time.monotonic()) > 0:
                yield min(self.rest, left)
                earlier, seen = seen, look()
                if seen == earlier:
                    return


class _Loss(NamedTuple):
    path: str
    pause: Pause
    until: float
    """The pause applies to a read that comes before this time."""


class Pacer:
    """Its methods are safe on any thread."""

    def __init__(self) -> None:
        self._losers: dict[Hashable, _Loss] = {}
        self._mutex = threading.Lock()

    def note_change(self, writer: Hashable, path: str, seconds: float, *, lost: bool) -> None:
        """Any change that is not a lost write ends the race, such as landing its draft."""
        with self._mutex:
            last = self._losers.pop(writer, None)
            if not lost:
                return
            longest = max(2 * last.pause.seconds if last else 0, _FIRST_PAUSE_IN_WRITES * seconds)
            rest = max(_REST_IN_WRITES * seconds, _SHORTEST_REST)
            pause = Pause(min(longest, _LONGEST_PAUSE), rest)
            self._losers[writer] = _Loss(path, pause, time.monotonic() + _AT_ONCE_SECONDS)
            if len(self._losers) > _MOST_REMEMBERED:
                del self._losers[next(iter(self._losers))]

    def pause_before_read(self, writer: Hashable, path: str) -> Pause | None:
        """A conflict costs one pause at most."""
        with self._mutex:
            last = self._losers.get(writer)
            if not last or last.path != path or time.monotonic() >= last.until:
                return None
            self._losers[writer] = last._replace(until=0)
        seconds, rest = last.pause
        return Pause(random.uniform(seconds / 2, seconds), random.uniform(rest, 2 * rest))
