"""Gathers the changes that arrive at the same time, so that they land in groups.

Nothing waits for company: a group is whatever came in while the server was busy.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from .tool import Reply

if TYPE_CHECKING:
    from ..store.workspace import Commit

_LARGEST_GROUP = 32
"""A group holds its locks, and perhaps the event loop, until all of it has landed."""


@dataclass(slots=True)
class Member:
    commit: "Commit"
    file: object
    answer: Callable[[], Reply]
    """It finishes the call, which is quick once the commit has landed."""
    reply: Reply | None = None
    waiting: bool = True


Land = Callable[[list[Member]], Awaitable[None]]


class Groups:
    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[None], Member] = {}
        self._landing: set[asyncio.Task[None]] = set()

    async def join(self, member: Member, land: Land, width: int) -> None:
        """Return once the member has had its turn. If it has no reply by then, it goes on alone.

        Up to `width` groups land side by side.
        """
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = member
        self._landing = {task for task in self._landing if not task.done()}
        if len(self._landing) < width:
            self._landing.add(asyncio.create_task(self._land_all(land, width)))
        try:
            await turn
        finally:
            member.waiting = False

    async def _land_all(self, land: Land, width: int) -> None:
        while self._waiting:
            share = math.ceil(len(self._waiting) / width)
            turns = list(islice(self._waiting, min(share, _LARGEST_GROUP)))
            # Later changes to one file could only be planned in vain.
            firsts: dict[object, Member] = {}
            for turn in turns:
                member = self._waiting.pop(turn)
                if not turn.cancelled():
                    firsts.setdefault(member.file, member)
            try:
                if len(firsts) > 1:
                    await land(list(firsts.values()))
            finally:
                for turn in turns:
                    if not turn.done():
                        turn.set_result(None)
            await asyncio.sleep(0)  # Their answers, and any reads, go ahead of the next group.
