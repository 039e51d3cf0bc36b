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

T = TypeVar("T")
_SLOW_SECONDS = 0.02
_IDLE_SECONDS = 30


@dataclass(slots=True)
class _Job:
    work: Callable[[], Any]
    outcome: asyncio.Future[Any]
    started: bool = False
    ended: bool = False
    cancelled: bool = False

    def end(self, result: Any, error: BaseException | None) -> None:
        self.ended = True
        if self.outcome.done():
            return
        if error and not self.cancelled:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(result)


class _Runner(threading.Thread):
    job: _Job | None = None
    since = 0.0
    """It took up its job at this time."""

    def __init__(self, work: Callable[["_Runner"], None]) -> None:
        super().__init__(target=work, args=(self,), name="casgate call", daemon=True)
        self.wake = threading.Lock()
        self.wake.acquire()


def checkpoint() -> None:
    """On a lane's thread, raise if the call has been cancelled."""
    runner = threading.current_thread()
    if isinstance(runner, _Runner) and runner.job and runner.job.cancelled:
        raise asyncio.CancelledError


class Lane:
    """Jobs start in order, `width` at a time. A slow one stops counting, up to `most` threads."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._width = 1
        self._jobs: deque[_Job] = deque()
        self._busy: set[_Runner] = set()
        self._idle: list[_Runner] = []
        self._mutex = threading.Lock()
        self._timer: asyncio.TimerHandle | None = None

    async def run(self, work: Callable[[], T], width: int) -> T:
        """Cancellation drops a job that has not started, and waits for one that has."""
        loop = asyncio.get_running_loop()
        job, self._width = _Job(work, loop.create_future()), width
        self._jobs.append(job)
        self._start_jobs()
        try:
            return await job.outcome
        except asyncio.CancelledError:
            job.cancelled = True
            if job.started and not job.ended:
                job.outcome = loop.create_future()
                with anyio.CancelScope(shield=True):
                    await job.outcome
            raise

    def is_idle(self) -> bool:
        return not self._busy and not self._jobs

    def _start_jobs(self) -> None:
        with self._mutex:
            while self._jobs and len(self._busy) < self._most and self._has_room():
                if not self._idle:
                    new = _Runner(self._work)
                    new.start()
                    self._idle.append(new)
                runner = self._idle.pop()
                self._assign(runner)
                runner.wake.release()
        if self._jobs and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._look_again)

    def _look_again(self) -> None:
        self._timer = None
        self._start_jobs()

    def _has_room(self) -> bool:
        recently = time.monotonic() - _SLOW_SECONDS
        return sum(runner.since > recently for runner in self._busy) < self._width

    def _assign(self, runner: _Runner) -> None:
        runner.job, runner.since = self._jobs.popleft(), time.monotonic()
        self._busy.add(runner)

    def _work(self, runner: _Runner) -> None:
        while True:
            if runner.wake.acquire(timeout=_IDLE_SECONDS):
                while self._run_one(runner):
                    pass
                continue
            with self._mutex:
                if runner in self._idle:
                    self._idle.remove(runner)
                    return

    def _run_one(self, runner: _Runner) -> bool:
        """Run the runner's job, and return whether it has taken up another."""
        job, result, error = runner.job, None, None
        assert job
        job.started = True
        try:
            result = None if job.cancelled else job.work()
        except BaseException as raised:
            error = raised
        with self._mutex:
            self._busy.remove(runner)
            if more := bool(self._jobs) and self._has_room():
                self._assign(runner)
            else:
                runner.job = None
                self._idle.append(runner)
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            job.outcome.get_loop().call_soon_threadsafe(job.end, result, error)
        return more
