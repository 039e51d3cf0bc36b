"""Watches files for a while after they were replaced.

A writer may have been half way through opening one, and only Linux tells of writers at all.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ..base.errors import Raced
from ..system import platform
from .disk import Content, Mark, mark_of

_WATCH_SECONDS = 2.0
_TICK_SECONDS = 0.05
_MOST_QUIET = 128
"""Under a flood of writes the oldest are let go early, so as not to run out of descriptors."""


@dataclass(slots=True)
class _Watched:
    fd: int
    path: str
    mark: Mark
    known: Content | None
    """This much of it is safe. It is None for a file that is kept on the disk, and has a row."""
    until: float

    def has_news(self) -> bool:
        return mark_of(os.fstat(self.fd)) != self.mark


class UnlinkedFiles:
    def __init__(self, on_news: Callable[[], None]) -> None:
        """`on_news` runs on the watching thread, and should call `save`."""
        self._on_news = on_news
        self._watched: deque[_Watched] = deque()
        self._mutex = threading.Lock()
        self._saving = threading.Lock()
        self._running = False

    def add(self, fd: int, path: str, mark: Mark, known: Content | None) -> None:
        with self._mutex:
            self._watched.append(_Watched(fd, path, mark, known, time.monotonic() + _WATCH_SECONDS))
            if not self._running:
                self._running = True
                threading.Thread(target=self._watch, name="casgate displaced", daemon=True).start()

    def save(self, keep: Callable[[int, str, Content], Content]) -> None:
        """Hand over each file that has been written to, which is then watched anew."""
        with self._saving:
            for each in self._all():
                if (mark := mark_of(os.fstat(each.fd))) != each.mark:
                    with suppress(Raced, OSError):  # It is tried again at the next tick.
                        each.known = each.known and keep(each.fd, each.path, each.known)
                        each.mark, each.until = mark, time.monotonic() + _WATCH_SECONDS

    def close(self) -> None:
        with self._saving, self._mutex:
            while self._watched:
                os.close(self._watched.pop().fd)

    def _all(self) -> list[_Watched]:
        with self._mutex:
            return list(self._watched)

    def _watch(self) -> None:
        took = 0.0
        while True:
            # Checking a large file's start takes a while, so a busy one is looked at less often.
            time.sleep(max(_TICK_SECONDS, min(10 * took, _WATCH_SECONDS)))
            with self._saving:
                news = any(each.has_news() for each in self._all())
                # Closing frees the file's blocks, which takes too long to do on the commit path.
                for fd in self._take_expired():
                    os.close(fd)
            started = time.monotonic()
            if news:
                self._on_news()
            took = time.monotonic() - started
            with self._mutex:
                if not self._watched:
                    self._running = False
                    return

    def _take_expired(self) -> list[int]:
        now, quiet = time.monotonic(), list[int]()
        with self._mutex:
            for _ in range(len(self._watched)):
                oldest = self._watched[0]
                if oldest.until > now and len(self._watched) <= _MOST_QUIET:
                    break
                if platform.has_writers(oldest.fd) or oldest.has_news():
                    oldest.until = now + _WATCH_SECONDS
                    self._watched.rotate(-1)
                else:
                    quiet.append(self._watched.popleft().fd)
        return quiet
