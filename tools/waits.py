"""Runs the loop behind every wait: watch, look, and sleep until something may have changed."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import partial
from typing import Literal, TypeVar

import anyio
from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

from ..store.base.errors import GateError
from ..store.workspace import Workspace
from .tool import Progress

T = TypeVar("T")
Lane = Literal["claims", "starts", "files", "folders", "resources", "subscriptions"]
"""Each has threads of its own, so that no scan of a folder delays a claim's heartbeat."""
Scan = Callable[[], Future[bool] | None]
"""It starts a scan for changes from outside, or gives None where there can be none."""

MAX_WAIT_SECONDS = 3600

_PROGRESS_SECONDS = 5.0
_RETRY_SECONDS = 0.05
_FIRST_SCAN_SECONDS = 0.05
"""The first look waits this long for the scan, so that a small folder's news comes all at once."""
_THREADS_PER_LANE = 4
_limiters: RunVar[dict[Lane, CapacityLimiter]] = RunVar("casgate's wait lanes")


async def in_thread(lane: Lane, job: Callable[[], T]) -> T:
    """A waiter has a thread only while it looks, and none of those that other tools use."""
    if (limiters := _limiters.get(None)) is None:
        _limiters.set(limiters := {})
    if lane not in limiters:
        limiters[lane] = CapacityLimiter(_THREADS_PER_LANE)
    return await to_thread.run_sync(job, limiter=limiters[lane])


async def wait_until(
    look: Callable[[bool], T | None],
    workspace: Workspace,
    path: str | None,
    lane: Lane,
    seconds: float,
    progress: Progress | None,
    patience: Callable[[], float] = lambda: float("inf"),
    scan: Scan | None = None,
) -> T | None:
    """Return the first answer of `look`, or None. The last look is after the time has run out.

    `look` is told whether it is the last, and so has to scan for changes from outside itself.
    `patience` says how soon after a look the next is due, even if nothing changes.
    """
    start = next_report = time.monotonic()
    deadline = start + seconds
    async with workspace.watch(path) as wake, _scanning(scan if seconds else None) as scan_due:
        while True:
            last = time.monotonic() >= deadline
            try:
                found = await in_thread(lane, partial(look, last))
            except GateError as error:
                if error.code != "busy" or last:
                    raise
                await anyio.sleep(_RETRY_SECONDS)
                continue
            if found is not None or last:
                return found
            due = min(deadline, time.monotonic() + patience())
            while (now := time.monotonic()) < due:
                if now >= next_report:
                    next_report = now + _PROGRESS_SECONDS
                    if progress:
                        await progress(round(now - start, 3), seconds)
                with anyio.move_on_after(min(due, next_report) - now):
                    if await wake():
                        scan_due.set()
                    break


@asynccontextmanager
async def _scanning(scan: Scan | None) -> AsyncGenerator[asyncio.Event]:
    """Scan now, and again whenever the event is set. What a scan finds is a commit, and so wakes.

    It runs beside the looks, since in a large folder it would hold up the news of a write.
    """
    due, scanned = asyncio.Event(), asyncio.Event()

    async def keep_scanning() -> None:
        began = time.monotonic()
        while scan and (running := scan()):
            try:
                await asyncio.wrap_future(running)
            except GateError:  # It may pass. If it lasts, the last look meets it and reports it.
                due.set()
                await anyio.sleep(_RETRY_SECONDS)
            scanned.set()
            # However busy the disk is, scans take at most half of the time.
            await anyio.sleep(time.monotonic() - began)
            await due.wait()
            due.clear()
            began = time.monotonic()
        scanned.set()

    scanner = asyncio.create_task(keep_scanning())
    try:
        with anyio.move_on_after(_FIRST_SCAN_SECONDS):
            await scanned.wait()
        yield due
    finally:
        scanner.cancel()
