"""Runs blocking calls off the event loop, on as few threads as keeps them moving.

Python's threads hand the interpreter to each other at every system call. With a thread for each of
many calls that costs more than the calls do, and the one that holds the store's lock rarely runs.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
from anyio.lowlevel import RunVar

from ..tools.tool import Chore

T = TypeVar("T")
SLOW_SECONDS = 0.02
"""A call that has taken this long no longer holds up the calls behind it."""
_IDLE_SECONDS = 30
_THREADS_PER_CHORE = 4
_chore_lanes: RunVar[dict[Chore, "Lane"]] = RunVar("casgate's lanes for waits")


@dataclass(slots=True, eq=False)
class _Task:
    work: Callable[[], Any]
    patience: float
    ended: asyncio.Future[None]
    started: bool = False
    cancelled: bool = False
    done: bool = False
    result: Any = None
    error: BaseException | None = None

    def run(self) -> None:
        self.started = True
        try:
            self.result = None if self.cancelled else self.work()
        except BaseException as error:
            self.error = error
        self.done = True


class Lane:
    """Tasks start in order, `width` at a time. A slow one stops counting, up to `most` threads."""

    def __init__(self, width: int, most: int, *, hold_loop: bool = False) -> None:
        """With `hold_loop`, the event loop stands still until its tasks are done or one is slow.

        The loop and the lane then take turns with the interpreter, instead of fighting for it.
        """
        self._width, self._most, self._hold_loop = width, most, hold_loop
        self._mutex = threading.Lock()
        self._queued: deque[_Task] = deque()
        self._running: dict[_Task, float] = {}
        """The time from which each counts as slow."""
        self._finished: list[_Task] = []
        self._idle: list[_Runner] = []
        self._holding = False
        self._release = threading.Condition(self._mutex)
        self._next_start: asyncio.Handle | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def run(
        self,
        work: Callable[[], T],
        on_cancel: Callable[[], None] = lambda: None,
        patience: float = SLOW_SECONDS,
    ) -> T:
        """Cancellation drops a task that has not started, and waits for one that has."""
        loop = asyncio.get_running_loop()
        task = _Task(work, patience, loop.create_future())
        self._queued.append(task)
        if not self._next_start:
            # The first task in a turn of the loop starts at once. The others go together.
            self._start()
            self._next_start = loop.call_soon(self._start)
        try:
            await task.ended
        except asyncio.CancelledError:
            task.cancelled = True
            on_cancel()
            if task.started and not task.done:
                task.ended = loop.create_future()
                with anyio.CancelScope(shield=True):
                    await task.ended
            raise
        if task.error:
            raise task.error
        return task.result

    def _start(self) -> None:
        self._next_start = None
        with self._mutex:
            self._holding = self._hold_loop and not self._running
            with suppress(RuntimeError):  # No thread can be started now, so the timer tries again.
                while self._can_start():
                    runner = self._idle.pop() if self._idle else _Runner(self._work)
                    runner.task = self._take()
                    runner.wake.release()
            while self._holding and (left := self._until_slow()) > 0:
                self._release.wait(left)
            self._holding = False
        self._report()
        if self._queued and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._look_again)

    def _look_again(self) -> None:
        self._timer = None
        self._start()

    def _until_slow(self) -> float:
        return min(self._running.values(), default=0) - time.monotonic()

    def _can_start(self) -> bool:
        if not self._queued or len(self._running) >= self._most:
            return False
        now = time.monotonic()
        return sum(now < slow for slow in self._running.values()) < self._width

    def _take(self) -> _Task:
        task = self._queued.popleft()
        self._running[task] = time.monotonic() + task.patience
        return task

    def _report(self) -> None:
        with self._mutex:
            finished, self._finished = self._finished, []
        for task in finished:
            if not task.ended.done():
                task.ended.set_result(None)

    def _work(self, runner: "_Runner") -> None:
        while True:
            if runner.wake.acquire(timeout=_IDLE_SECONDS):
                while self._run_one(runner):
                    pass
                continue
            with self._mutex:
                if runner in self._idle:
                    self._idle.remove(runner)
                    return

    def _run_one(self, runner: "_Runner") -> bool:
        """Run the runner's task, and return whether it has taken up another."""
        task = runner.task
        assert task
        task.run()
        with self._mutex:
            del self._running[task]
            self._finished.append(task)
            must_report = not self._holding and len(self._finished) == 1
            runner.task = following = self._take() if self._can_start() else None
            if not following:
                self._idle.append(runner)
                self._release.notify()
        if must_report:
            with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                task.ended.get_loop().call_soon_threadsafe(self._report)
        return following is not None


class _Runner:
    """A lane's thread, which sleeps until `wake` is released."""

    def __init__(self, work: Callable[["_Runner"], None]) -> None:
        self.task: _Task | None = None
        self.wake = threading.Lock()
        self.wake.acquire()
        threading.Thread(target=work, args=(self,), name="casgate call", daemon=True).start()


async def in_thread(chore: Chore, step: Callable[[], T]) -> T:
    """Run one step of a wait, which has a thread only while it looks.

    Each chore has a lane of its own, so that no scan of a folder delays a claim's heartbeat.
    """
    if (lanes := _chore_lanes.get(None)) is None:
        _chore_lanes.set(lanes := {})
    if chore not in lanes:
        lanes[chore] = Lane(_THREADS_PER_CHORE, _THREADS_PER_CHORE)
    return await lanes[chore].run(step)
