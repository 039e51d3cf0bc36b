"""Decides when a call runs, and on which thread."""

import asyncio
import time
from collections.abc import Hashable, Iterator
from functools import partial

from ..store.base.records import OUTSIDE
from ..tools.reading import READ_FILE
from ..tools.tool import Reply, ToolCall
from ..tools.toolbox import Toolbox
from ..tools.writing import WRITE_FILE
from . import pacing
from .lanes import Lane, in_thread

_READ_THREADS, _WRITE_THREADS = 16, 64
_CHANGES_AT_ONCE = 2
"""One can wait for the database while the other computes. More would fight for the interpreter."""
_KEY_CHARS = 500


class Scheduler:
    """Whoever delivers a reply calls its `learn` first."""

    def __init__(self, toolbox: Toolbox, width: int, *, hold_loop: bool = False) -> None:
        """`width` reads run side by side. `hold_loop` is for a loop that does nothing but serve."""
        self.toolbox = toolbox
        # Where calls run side by side they wait for a network, and the loop can use that time.
        hold_loop = hold_loop and width == 1
        # Apart, so that writers who wait for a lock stop no reader.
        self._reads = Lane(width, _READ_THREADS, hold_loop=hold_loop)
        self._changes_at_once = min(width, _CHANGES_AT_ONCE)
        self._writes = Lane(self._changes_at_once, _WRITE_THREADS, hold_loop=hold_loop)
        self._pacer = pacing.Pacer()

    def call_here(self, call: ToolCall) -> Reply:
        """Run a call on this thread, which is not an event loop's. Its tool must not wait."""
        for seconds in self._naps_before(call) or ():
            time.sleep(seconds)
        started = time.perf_counter()
        return self._noted(call, self.toolbox.call(call), started)

    async def call(self, call: ToolCall) -> Reply:
        """Run a call on a lane's thread. A cancelled change lands whole or not at all."""
        if naps := self._naps_before(call):
            while seconds := await self._reads.run(partial(next, naps, 0.0)):
                await asyncio.sleep(seconds)
        started = time.perf_counter()
        return self._noted(call, await self._run(call), started)

    async def _run(self, call: ToolCall) -> Reply:
        if call.name in self.toolbox.waiting:
            return await self.toolbox.wait(call, in_thread)
        lane = self._writes if call.name in self.toolbox.changing else self._reads
        return await lane.run(partial(self.toolbox.call, call), call.cancel)

    def _naps_before(self, call: ToolCall) -> Iterator[float] | None:
        if call.name != READ_FILE.name:
            return None
        racer, path = _racer(call)
        if rest := self._pacer.rest_before_read(racer, path):
            return pacing.naps(rest, partial(call.caller.workspace.size_and_time, path))
        return None

    def _noted(self, call: ToolCall, reply: Reply, started: float) -> Reply:
        if call.name in self.toolbox.changing:
            # A pause would be of no use against a writer from outside.
            lost = (
                call.name == WRITE_FILE.name
                and reply.data.get("error") == "conflict"
                and reply.data.get("changed_by") != OUTSIDE
            )
            self._pacer.note_change(*_racer(call), time.perf_counter() - started, lost=lost)
        return reply


def _racer(call: ToolCall) -> tuple[Hashable, str]:
    caller = call.caller
    return (caller.token, caller.conversation), str(call.arguments.get("path"))[:_KEY_CHARS]
