"""Running many short blocking calls on as few threads as keeps them moving.

Python's threads hand the interpreter to each other at every system call. With a thread for each of
many calls that costs more than the calls do, and the one that holds the store's lock rarely runs.
"""

import asyncio
import inspect
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread

from ...tools.tool import Tool

_SLOW_SECONDS = 0.02


@dataclass(slots=True)
class _Runner:
    since: float = field(default_factory=time.monotonic)
    """When it took up its job."""


class Lane:
    """Jobs start in order, `width` at a time. A slow one stops counting, up to `most` threads."""

    def __init__(self, width: int, most: int) -> None:
        self._width = width
        self._most = most
        self._limiter = CapacityLimiter(most)
        self._jobs: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._runners: dict[asyncio.Task[None], _Runner] = {}
        self._timer: asyncio.TimerHandle | None = None

    def adopt(self, tool: Tool) -> Tool:
        """The same tool, run in this lane if it blocks."""
        if inspect.iscoroutinefunction(tool.run):
            return tool
        return replace(tool, run=partial(self.run, tool.run))

    async def run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """If cancelled, a job that has not started never does, and one that has runs to its end."""
        outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._jobs.append((partial(job, *arguments), outcome))
        self._staff()
        return await outcome

    async def drained(self) -> None:
        while self._runners:
            await asyncio.wait(self._runners)

    def _staff(self) -> None:
        if not self._jobs:
            return
        loop = asyncio.get_running_loop()
        if len(self._runners) < self._most and self._moving() < self._width:
            runner = _Runner()
            # One of anyio's threads, since tools ask anyio whether they have been cancelled.
            work = to_thread.run_sync(self._work, runner, loop, limiter=self._limiter)
            task = loop.create_task(work)
            self._runners[task] = runner
            task.add_done_callback(self._retire)
        self._timer = self._timer or loop.call_later(_SLOW_SECONDS, self._look_again)

    def _moving(self) -> int:
        recently = time.monotonic() - _SLOW_SECONDS
        return sum(runner.since > recently for runner in list(self._runners.values()))

    def _retire(self, task: asyncio.Task[None]) -> None:
        del self._runners[task]
        self._staff()

    def _look_again(self) -> None:
        self._timer = None
        self._staff()

    def _work(self, runner: _Runner, loop: asyncio.AbstractEventLoop) -> None:
        while True:
            try:
                job, outcome = self._jobs.popleft()
            except IndexError:
                return
            if outcome.cancelled():
                continue
            runner.since = time.monotonic()
            try:
                loop.call_soon_threadsafe(_settle, outcome.set_result, job())
            except Exception as error:
                loop.call_soon_threadsafe(_settle, outcome.set_exception, error)
            runner.since = 0
            if self._moving() >= self._width:
                return


def _settle(setter: Callable[[Any], None], value: Any) -> None:
    with suppress(asyncio.InvalidStateError):
        setter(value)
