"""Wakes those who wait for a change by any replica.

One thread polls, and only while somebody waits. NOTIFY would put every commit in the database
behind one lock, and would still need this after each lost connection.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from ...backend import Wake
from ...base.errors import GateError
from ..tables.sql import Sql

_POLL_SECONDS = 0.05
# A waiter's renewal of its place in the queue is no news, or waiters would keep waking each other.
_SIGNS = """
SELECT (SELECT max(id) FROM audit),
    (SELECT md5(string_agg(id || ' ' || granted * expires, ' ' ORDER BY id)) FROM claims)"""


class Watcher:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._waiters: set[Callable[[], object]] = set()
        self._mutex = threading.Lock()
        self._polling = False
        self._poked = threading.Event()

    @asynccontextmanager
    async def watch(self) -> AsyncGenerator[Wake]:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def signal() -> object:
            return loop.call_soon_threadsafe(changed.set)

        async def wake() -> None:
            await changed.wait()
            changed.clear()

        with self._mutex:
            self._waiters.add(signal)
            if not self._polling:
                self._polling = True
                threading.Thread(target=self._poll, name="casgate-watch", daemon=True).start()
        try:
            yield wake
        finally:
            with self._mutex:
                self._waiters.discard(signal)

    def poke(self) -> None:
        """This process has changed something, so look now."""
        if self._polling:
            self._poked.set()

    def _poll(self) -> None:
        # The first look always wakes, for whatever came between a waiter's entry and it.
        position: str | None = None
        signs: list[Any] = []
        while self._is_wanted():
            self._poked.clear()
            with suppress(GateError):
                now = self._sql.position()
                if now != position:
                    found = self._sql.rows(_SIGNS)
                    if found != signs or self._has_versions(position, now):
                        self._wake_all()
                    position, signs = now, found
            self._poked.wait(_POLL_SECONDS)

    def _has_versions(self, start: str | None, end: str) -> bool:
        period, params = self._sql.between(start, end)
        return bool(self._sql.rows(f"SELECT count(*) FROM versions v WHERE {period}", params)[0][0])

    def _is_wanted(self) -> bool:
        with self._mutex:
            self._polling = bool(self._waiters)
            return self._polling

    def _wake_all(self) -> None:
        with self._mutex:
            for signal in self._waiters:
                with suppress(RuntimeError):  # Its loop has closed.
                    signal()
