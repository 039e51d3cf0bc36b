"""Runs the loop behind every wait: watch, look, and sleep until something may have changed."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import anyio

from ..store.base.errors import GateError
from .tool import Caller, Chore, Offload

T = TypeVar("T")
Scan = Callable[[], Future[bool] | None]
"""It starts a scan for changes from outside, or gives None where there can be none."""

MAX_WAIT_SECONDS = 3600

_PROGRESS_SECONDS = 5.0
_RETRY_SECONDS = 0.05
_FIRST_SCAN_SECONDS = 0.05
"""The first look waits this long for the scan, so that a small folder's news comes all at once."""


async def wait_until(
    look: Callable[[bool], T | None],
    caller: Caller,
    path: str | None,
    offload: Offload,
    chore: Chore,
    seconds: float,
    patience: Callable[[], float] = lambda: float("inf"),
    scan: Scan | None = None,
) -> T | None:
    """Return the first answer of `look`, or None. The last look is after the time has run out.

    `look` is told whether it is the last, and so has to scan for changes from outside itself.
    `patience` says how soon after a look the next is due, even if nothing changes.
    """
    workspace, progress = caller.workspace, caller.progress
    start = next_report = time.monotonic()
    deadline = start + seconds
    async with workspace.watch(path) as wake, _scanning(scan if seconds else None) as scan_due:
        while True:
            last = time.monotonic() >= deadline
            try:
                found = await offload(chore, partial(look, last))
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
