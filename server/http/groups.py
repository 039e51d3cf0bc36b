"""Gathers the changes that arrive at the same time, so that they land in groups.

Nothing waits for company: a group is whatever came in while the server was busy.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import NamedTuple

from ...tools.tool import Reply, ToolCall
from ...tools.toolbox import Toolbox
from ..lanes import SLOW_SECONDS
from ..scheduler import Scheduler

_LARGEST_GROUP = 32
"""A group holds its locks until all of it has landed."""
_SECONDS_PER_MEMBER = 0.005
"""A group may take this much longer than one call before it counts as slow."""


class _Member(NamedTuple):
    call: ToolCall
    rest: asyncio.Future[Callable[[], Reply]]
    """What is left of the call once the group is done with it."""


class GroupingScheduler(Scheduler):
    """Changes to one file each share their syncs, but a later read may overtake one."""

    def __init__(self, toolbox: Toolbox, width: int) -> None:
        super().__init__(toolbox, width, hold_loop=True)
        self._waiting: deque[_Member] = deque()
        self._gatherers = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def _run(self, call: ToolCall) -> Reply:
        if call.name not in self.toolbox.grouping:
            return await super()._run(call)
        member = _Member(call, asyncio.get_running_loop().create_future())
        self._waiting.append(member)
        if self._gatherers < self._changes_at_once:
            self._gatherers += 1
            self._spawn(self._gather())
        try:
            rest = await member.rest
        except asyncio.CancelledError:
            call.cancel()
            raise
        # The rest is a task of its own, since its notices may have to wait for a lock.
        return await self._writes.run(rest, call.cancel)

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)
        return task

    async def _gather(self) -> None:
        while self._waiting:
            size = min(len(self._waiting), _LARGEST_GROUP)
            taken = [self._waiting.popleft() for _ in range(size)]
            group = [member for member in taken if not member.rest.cancelled()]
            if len(group) == 1:
                group[0].rest.set_result(partial(self.toolbox.call, group[0].call))
            elif group:
                patience = SLOW_SECONDS + _SECONDS_PER_MEMBER * len(group)
                land = partial(self._land, group, asyncio.get_running_loop())
                landing = self._spawn(self._writes.run(land, patience=patience))
                await asyncio.wait([landing], timeout=patience)
        self._gatherers -= 1

    def _land(self, group: list[_Member], loop: asyncio.AbstractEventLoop) -> None:
        for index, rest in self.toolbox.call_together([member.call for member in group]):
            loop.call_soon_threadsafe(_hand_back, group[index], rest)


def _hand_back(member: _Member, rest: Callable[[], Reply]) -> None:
    if not member.rest.cancelled():
        member.rest.set_result(rest)
