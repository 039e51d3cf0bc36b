"""Says what has changed on the disk. Scans, waits and hooks all ask here.

Only a look at the files makes a version. The system's events merely say when and where to look.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from cachetools import TTLCache

from ..backend import Wake
from ..base.caches import Caches, LockedCache
from ..base.errors import GateError, Raced
from ..base.retry import retrying
from ..db.sqlite import scanning
from ..db.sqlite.database import Database
from ..db.tables.blobs import Blobs
from ..ignore import IgnoreRules
from . import browse
from .keeping import GitIgnores
from .scan import Scan
from .scan_batch import ScanBatch

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .followed_tree import FollowedTree
    from .watch import Watcher

FOLLOWED_FROM = 1000
"""A tree with fewer files is scanned in a few milliseconds, which needs no help."""
_CAN_FOLLOW = sys.platform == "linux"
_MOST_FOLLOWED = 4
_TRUSTED_SECONDS = 300
"""No event tells of a write through a hard link elsewhere, so all is looked at again this often."""
_EAGER_SECONDS = 10
_EAGER_PAUSE, _LATER_PAUSE = 0.01, 0.1

_Wanted = Callable[[str], bool]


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
        self._followed: LockedCache[str, FollowedTree] = LockedCache(
            TTLCache(_MOST_FOLLOWED, _TRUSTED_SECONDS)
        )
        """A tree gives up its watches when it is dropped."""
        self._unfollowable = LockedCache[str, bool](TTLCache(100, _TRUSTED_SECONDS))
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
            return Scan(self._database, top, above, wanted).run(self._batch(wanted))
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
        self._followed.make_room(_MOST_FOLLOWED)

    @cached_property
    def _watcher(self) -> "Watcher":
        from .watch import Watcher  # Most servers never wait, and its libraries are slow to load.

        return Watcher(self._database.path, self._private)

    def _batch(self, wanted: _Wanted) -> ScanBatch:
        ignores = GitIgnores(wanted, self._caches)
        return ScanBatch(self._database, self._texts, ignores, self._is_alive)

    def _follow(self, top: str, above: IgnoreRules, wanted: _Wanted) -> bool | None:
        """Scan a large tree by its changes, or return None if that cannot be done."""
        tree = self._followed.get(top)
        if self._unfollowable.get(top) or not (tree or self._is_large(top)):
            return None
        from .followed_tree import FollowedTree
        from .inotify import Lost

        try:
            if not (tree and tree.still_holds(above)):
                self._followed.put(top, tree := FollowedTree(self._database, top, above, wanted))
            return tree.run(self._batch(wanted))
        except OSError as error:
            if not isinstance(error, Lost | FileNotFoundError):
                self._unfollowable.put(top, True)
            return None

    def _is_large(self, top: str) -> bool:
        with self._database.reading() as sql:
            return _CAN_FOLLOW and scanning.count_files(sql, top, FOLLOWED_FROM) >= FOLLOWED_FROM
