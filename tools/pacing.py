"""Spaces out the programs that race for one file by reading it again straight after a conflict.

Each lost round costs about as much as a write, and is time taken from the writer who is winning.
The pause comes before the read, so no answer is the staler for it, and it ends once the file is at
rest. No model is quick enough to meet one.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import NamedTuple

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

    async def wait(self, look: Callable[[], Awaitable[object]]) -> None:
        """`look` gives something that changes with the file."""
        end, seen = time.monotonic() + self.seconds, await look()
        while (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(self.rest, left))
            earlier, seen = seen, await look()
            if seen == earlier:
                return


class _Loss(NamedTuple):
    path: str = ""
    pause: Pause = Pause(0, 0)
    until: float = 0
    """The pause applies to a read that comes before this time."""


class Pacer:
    def __init__(self) -> None:
        self._losers: dict[Hashable, _Loss] = {}

    def note_change(self, writer: Hashable, path: str, seconds: float, *, lost: bool) -> None:
        """Any change that is not a lost write ends the race, such as landing its draft."""
        last = self._losers.pop(writer, _Loss())
        if lost:
            longest = max(2 * last.pause.seconds, _FIRST_PAUSE_IN_WRITES * seconds)
            rest = max(_REST_IN_WRITES * seconds, _SHORTEST_REST)
            pause = Pause(min(longest, _LONGEST_PAUSE), rest)
            self._losers[writer] = _Loss(path, pause, time.monotonic() + _AT_ONCE_SECONDS)
        if len(self._losers) > _MOST_REMEMBERED:
            del self._losers[next(iter(self._losers))]

    def pause_before_read(self, writer: Hashable, path: str) -> Pause | None:
        """A conflict costs one pause at most."""
        last = self._losers.get(writer)
        if not last or last.path != path or time.monotonic() >= last.until:
            return None
        self._losers[writer] = last._replace(until=0)
        seconds, rest = last.pause
        return Pause(random.uniform(seconds / 2, seconds), random.uniform(rest, 2 * rest))
