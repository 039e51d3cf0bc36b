"""Wakes those who wait, on any process's commits and on changes from outside.

However many wait, and on whichever event loops, there is one poller of the store and one watch of
the disk. Each has a thread, which lives only while it is needed. Neither is waited for: each wakes
everybody once it is in place, which covers whatever happened before.
"""

import asyncio
import atexit
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiosqlite

from ..backend import Wake
from ..base.paths import concerned
from ..db.sqlite import scanning

_POLL_SECONDS = 0.015
_RETRY_SECONDS = 0.25
_MOST_SORTED = 500
_SCAN_THREADS = 2
"""Scans share the interpreter, so more are no faster. The second lets a small folder pass."""


class _Waiter:
    def __init__(self, path: str | None) -> None:
        self.path = path
        self._loop = asyncio.get_running_loop()
        self._rung = asyncio.Event()
        self._outside = False

    def ring(self, outside: bool) -> None:
        """Wake the waiter. This is safe on any thread."""
        if self._rung.is_set() and (self._outside or not outside):
            return  # Its next look is still to come.
        with suppress(RuntimeError):  # Its loop has closed.
            self._loop.call_soon_threadsafe(self._hear, outside)

    async def wake(self) -> bool:
        await self._rung.wait()
        self._rung.clear()
        outside, self._outside = self._outside, False
        return outside

    def _hear(self, outside: bool) -> None:
        self._outside |= outside
        self._rung.set()


class _Service:
    """Runs a job on a thread, again and again, for as long as it has waiters."""

    def __init__(self, name: str, job: Callable[[], None], *, outside: bool) -> None:
        self._name = name
        self._job = job
        self._outside = outside
        self._mutex = threading.Lock()
        self._thread: threading.Thread | None = None
        self._waiters: set[_Waiter] = set()

    def waiters(self) -> list[_Waiter]:
        with self._mutex:
            return list(self._waiters)

    def ring(self, paths: Iterable[str | None] | None = None) -> None:
        """Wake those who wait on the paths, or everybody."""
        chosen = None if paths is None else set(paths)
        for waiter in self.waiters():
            if chosen is None or waiter.path in chosen:
                waiter.ring(self._outside)

    def add(self, waiter: _Waiter) -> None:
        with self._mutex:
            self._waiters.add(waiter)
            if not self._thread:
                # A daemon, as aiosqlite's thread then is too, so that no wait can hang the exit.
                self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                self._thread.start()
                atexit.register(self._stop)

    def discard(self, waiter: _Waiter) -> None:
        with self._mutex:
            self._waiters.discard(waiter)

    def _run(self) -> None:
        while True:
            try:
                self._job()
            except Exception:
                # Waiters look for themselves meanwhile, and so meet the fault or outlast it.
                self.ring()
                time.sleep(_RETRY_SECONDS)
            with self._mutex:
                if not self._waiters:
                    self._thread = None
                    atexit.unregister(self._stop)
                    return

    def _stop(self) -> None:
        """A thread that is inside native code when Python ends can abort the process."""
        with self._mutex:
            self._waiters.clear()
            thread = self._thread
        if thread:
            thread.join(2)


class Watcher:
    def __init__(self, database: str, private: tuple[str, ...]) -> None:
        self._database = database
        self._private = private
        self._store = _Service(
            "casgate store poller", lambda: asyncio.run(self._poll_store()), outside=False
        )
        self._disk = _Service("casgate disk watch", self._watch_disk, outside=True)
        self.scans = ThreadPoolExecutor(_SCAN_THREADS, "casgate scan")

    @asynccontextmanager
    async def watch(self, path: str | None) -> AsyncGenerator[Wake]:
        waiter = _Waiter(path)
        try:
            self._store.add(waiter)
            if path is not None:
                self._disk.add(waiter)
            yield waiter.wake
        finally:
            self._store.discard(waiter)
            self._disk.discard(waiter)

    async def _poll_store(self) -> None:
        """Poll until nobody waits, or the store's file is replaced."""
        inode, seen = os.stat(self._database).st_ino, None
        last: int | None = None
        # Read-only, since a connection that may write checkpoints as it closes, outside the lock.
        address = f"{Path(self._database).as_uri()}?mode=ro"
        async with aiosqlite.connect(address, uri=True, isolation_level=None, timeout=1) as store:
            while self._store.waiters() and os.stat(self._database).st_ino == inode:
                if (now := await store.execute_fetchall(scanning.DATA_VERSION)) != seen:
                    seen = now
                    rows = list(
                        await store.execute_fetchall(
                            scanning.NEWEST_VERSIONS, [last or 0, _MOST_SORTED]
                        )
                    )
                    if last is None or len(rows) == _MOST_SORTED:
                        self._store.ring()
                    else:
                        # Other projects share the store, and their writes are no news here.
                        paths = {waiter.path for waiter in self._store.waiters() if waiter.path}
                        changed = {path.rstrip("/") for _, path in rows}
                        self._store.ring([None, *concerned(paths, changed)])
                    last = rows[0][0] if rows else last or 0
                await asyncio.sleep(_POLL_SECONDS)

    def _watch_disk(self) -> None:
        from .disk_events import follow  # Those who wait for a claim never need it.

        def paths() -> set[str]:
            return {waiter.path for waiter in self._disk.waiters() if waiter.path}

        follow(paths, self._disk.ring, self._private)
