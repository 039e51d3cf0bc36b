"""The one loop behind every wait: watch, look, and sleep until something may have changed."""

import time
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import anyio
from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

from ..store.backend import Backend
from ..store.errors import GateError
from .tool import Progress

T = TypeVar("T")
Lane = Literal["claims", "starts", "files", "folders", "resources", "subscriptions"]
"""Each has threads of its own, so that no scan of a folder delays a claim's heartbeat."""

MAX_WAIT_SECONDS = 3600

_PROGRESS_SECONDS = 5.0
_THREADS_A_LANE = 4
_limiters: RunVar[dict[Lane, CapacityLimiter]] = RunVar("casgate's wait lanes")


async def in_thread(lane: Lane, job: Callable[[], T]) -> T:
    """A waiter has a thread only while it looks, and none of those that other tools use."""
    if (limiters := _limiters.get(None)) is None:
        _limiters.set(limiters := {})
    if lane not in limiters:
        limiters[lane] = CapacityLimiter(_THREADS_A_LANE)
    return await to_thread.run_sync(job, limiter=limiters[lane])


async def wait_until(
    look: Callable[[bool], T | None],
    backend: Backend,
    path: str | None,
    lane: Lane,
    seconds: float,
    progress: Progress | None,
    patience: Callable[[], float] = lambda: float("inf"),
) -> T | None:
    """The first answer that `look` gives, or None. The last look is after the time has run out.

    `look` is told whether to scan for changes from outside, which is slow in a large folder.
    `patience` says how soon after a look the next is due, even if nothing changes.
    """
    start = next_report = rested = time.monotonic()
    deadline, unscanned, woken = start + seconds, True, False
    async with backend.watch(path) as wake:
        while True:
            began = time.monotonic()
            last = began >= deadline
            # A commit makes events on the disk too, so a scan comes only after a look without one.
            scan, woken = last or (unscanned and began >= rested and not woken), False
            try:
                found = await in_thread(lane, partial(look, scan))
            except GateError as error:
                if error.code != "busy" or last:
                    raise
                await anyio.sleep(0.05)
                continue
            if found is not None or last:
                return found
            now = time.monotonic()
            if scan:
                # However busy the disk is, scans take at most half of the time.
                unscanned, rested = False, now + (now - began)
            due = min(deadline, now + patience(), rested if unscanned else deadline)
            while (now := time.monotonic()) < due:
                if now >= next_report:
                    next_report = now + _PROGRESS_SECONDS
                    if progress:
                        await progress(round(now - start, 3), seconds)
                with anyio.move_on_after(min(due, next_report) - now):
                    unscanned |= bool(await wake())
                    woken = True
                    break
