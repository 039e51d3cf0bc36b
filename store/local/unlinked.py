"""Watches files for a while after they were replaced and unlinked.

A writer may have been half way through opening one, and only Linux tells of writers at all.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from . import platform

_WATCH_SECONDS = 2.0
_TICK_SECONDS = 0.1
_MOST_QUIET = 128
"""Under a flood of writes the oldest are let go early, so as not to run out of descriptors."""

Mark = tuple[int, int]


@dataclass(slots=True)
class Watched:
    fd: int
    path: str
    mark: Mark
    until: float


def mark_of(fd: int) -> Mark:
    found = os.fstat(fd)
    return found.st_size, found.st_mtime_ns


class UnlinkedFiles:
    def __init__(self, on_news: Callable[[], None]) -> None:
        """`on_news` runs on the watching thread, and should call `rescue`."""
        self._on_news = on_news
        self._watched: deque[Watched] = deque()
        self._mutex = threading.Lock()
        self._running = False

    def add(self, fd: int, path: str, mark: Mark) -> None:
        with self._mutex:
            self._watched.append(Watched(fd, path, mark, time.monotonic() + _WATCH_SECONDS))
            if not self._running:
                self._running = True
                threading.Thread(target=self._watch, name="casgate displaced", daemon=True).start()

    def has_news(self) -> bool:
        with self._mutex:
            return any(mark_of(each.fd) != each.mark for each in self._watched)

    def rescue(self, keep: Callable[[int, str], object]) -> None:
        """Hand over each file that has been written to, which is then watched anew."""
        with self._mutex:
            for each in self._watched:
                if (mark := mark_of(each.fd)) != each.mark:
                    keep(each.fd, each.path)
                    each.mark, each.until = mark, time.monotonic() + _WATCH_SECONDS

    def close(self) -> None:
        with self._mutex:
            while self._watched:
                os.close(self._watched.pop().fd)

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._mutex:
                if not self._watched:
                    self._running = False
                    return
                quiet, news = self._take_expired()
            # Closing frees the file's blocks, which takes too long to do on the commit path.
            for fd in quiet:
                os.close(fd)
            if news:
                self._on_news()

    def _take_expired(self) -> tuple[list[int], bool]:
        now, quiet, news = time.monotonic(), list[int](), False
        for _ in range(len(self._watched)):
            oldest = self._watched[0]
            if oldest.until > now and len(self._watched) <= _MOST_QUIET:
                break
            writers, changed = platform.has_writers(oldest.fd), mark_of(oldest.fd) != oldest.mark
            if writers or changed:
                oldest.until, news = now + _WATCH_SECONDS, news or changed
                self._watched.rotate(-1)
            else:
                quiet.append(self._watched.popleft().fd)
        return quiet, news
