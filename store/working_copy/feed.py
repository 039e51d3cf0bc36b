"""Says what has changed on the disk. Scans, waits and hooks all ask here.

Only a look at the files makes a version. The system's events merely say when and where to look.
"""

import os
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ..backend import Wake
from ..base.caches import Caches
from ..base.errors import GateError, Raced
from ..base.retry import retrying
from ..db.sqlite import scanning
from ..db.sqlite.database import Database
from ..db.tables.blobs import Blobs
from ..ignore import IgnoreRules
from . import browse
from .keeping import GitIgnores
from .scan import OutOfTime, Scan
from .scan_batch import ScanBatch

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .followed_tree import FollowedTree
    from .watch import Watcher

FOLLOWED_FROM = 1000
"""A tree with fewer files is scanned in a few milliseconds, which needs no help."""
_MOST_FOLLOWED = 4
_PAUSE_AFTER_FAILURE = 300
_EAGER_SECONDS = 10
_EAGER_PAUSE, _LATER_PAUSE = 0.01, 0.1

_Wanted = Callable[[str], bool]


@dataclass(slots=True)
class _LargeTree:
    mutex: threading.Lock = field(default_factory=threading.Lock)
    followed: "FollowedTree | None" = None
    next_try: float = 0.0

    def let_go(self) -> None:
        if self.followed:
            self.followed.close()
            self.followed = None


class Feed:
    def __init__(
        self,
        database: Database,
        texts: Blobs,
        caches: Caches,
        private: tuple[str, ...],
        is_alive: Callable[[str], bool],
    ) -> None:
        self._is_alive = is_alive
        self._caches, self._private = caches, private
        self._database, self._texts = database, texts
        self._large: OrderedDict[str, _LargeTree] = OrderedDict()
        self._mutex = threading.Lock()
        self._pollers: set[threading.Thread] = set()
        self._closed = threading.Event()

    def refresh(self, top: str, wanted: _Wanted) -> bool:
        """Scan a folder, and tell whether all was recorded. `wanted` must always be the same."""
        if os.path.isfile(top):
            return True
        above = IgnoreRules(self._caches).above(browse, top, wanted)
        try:
            if (done := self._follow(top, above, wanted)) is not None:
                return done
            batch = self._batch(wanted)
            scan = Scan(self._database, batch, wanted)
            return _run(lambda: scan.folder(top, above), batch)
        except GateError as error:
            if isinstance(error, Raced):
                raise
            return False  # The lock is busy or the disk is full. The history is still an answer.

    def start(self, scan: Callable[[], bool]) -> "Future[bool]":
        return self._watcher.scans.submit(retrying, scan)

    def watch(self, path: str | None) -> AbstractAsyncContextManager[Wake]:
        return self._watcher.watch(path)

    def on_save(
        self, paths: Sequence[str], saved: Callable[[str], None], is_open: Callable[[], bool]
    ) -> None:
        """This polls, since a missed save is lost, and events come late in a busy folder."""

        def poll() -> None:
            eager_until = time.monotonic() + _EAGER_SECONDS
            last, done = dict[str, object](), dict[str, object]()
            while is_open() and not self._closed.is_set():
                for path, mark in zip(paths, browse.details(paths), strict=True):
                    # A file that differs from the last look may be half written.
                    if mark and mark == last.get(path) != done.get(path):
                        with suppress(GateError):
                            saved(path)
                            done[path] = mark
                    last[path] = mark
                self._closed.wait(_EAGER_PAUSE if time.monotonic() < eager_until else _LATER_PAUSE)

        with self._mutex:
            poller = threading.Thread(target=poll, name="casgate saves", daemon=True)
            self._pollers = {poller, *filter(threading.Thread.is_alive, self._pollers)}
            poller.start()

    def close(self) -> None:
        self._closed.set()
        for poller in self._pollers:
            poller.join()
        if "_watcher" in vars(self):  # A scan may outlive the wait that started it.
            self._watcher.scans.shutdown(cancel_futures=True)
        while self._large:
            self._drop_oldest()

    @cached_property
    def _watcher(self) -> "Watcher":
        from .watch import Watcher  # Most servers never wait, and its libraries are slow to load.

        return Watcher(self._database.path, self._private)

    def _batch(self, wanted: _Wanted) -> ScanBatch:
        ignores = GitIgnores(wanted, self._caches)
        return ScanBatch(self._database, self._texts, ignores, self._is_alive)

    def _follow(self, top: str, above: IgnoreRules, wanted: _Wanted) -> bool | None:
        """Scan a large tree by its changes, or return None if that cannot be done."""
        if not (tree := self._large_tree(top)) or time.monotonic() < tree.next_try:
            return None
        from .followed_tree import FollowedTree
        from .inotify import Lost

        with tree.mutex:
            if self._large.get(top) is not tree:
                return None
            try:
                if not (tree.followed and tree.followed.still_holds(above)):
                    tree.let_go()
                followed = tree.followed = tree.followed or FollowedTree(self._database, top, above)
                batch = self._batch(wanted)
                scan = Scan(self._database, batch, wanted, followed, followed.known)
                return _run(lambda: followed.catch_up(scan), batch)
            except BaseException as error:
                tree.let_go()  # The events that it has taken are not all recorded.
                if not isinstance(error, OSError):
                    raise
                if not isinstance(error, (Lost, FileNotFoundError)):
                    tree.next_try = time.monotonic() + _PAUSE_AFTER_FAILURE
                return None

    def _large_tree(self, top: str) -> _LargeTree | None:
        if sys.platform == "linux" and top not in self._large:
            with self._database.reading() as sql:
                if scanning.count_files(sql, top, FOLLOWED_FROM) < FOLLOWED_FROM:
                    return None
            with self._mutex:
                self._large.setdefault(top, _LargeTree())
                if len(self._large) > _MOST_FOLLOWED:
                    self._drop_oldest()
        return self._large.get(top)

    def _drop_oldest(self) -> None:
        _, tree = self._large.popitem(last=False)
        with tree.mutex:
            tree.let_go()


def _run(scanning: Callable[[], None], batch: ScanBatch) -> bool:
    done = False
    with suppress(OutOfTime):
        scanning()
        done = True
    batch.record()
    return done
