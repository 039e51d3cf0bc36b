"""Says what has changed on the disk. Scans, waits and hooks all ask here.

Only a look at the files makes a version. The system's events merely say when and where to look.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import TYPE_CHECKING

from cachetools import TTLCache

from ..backend import Wake
from ..base.caches import Caches, LockedCache
from ..base.errors import GateError, Raced
from ..base.retry import retrying
from ..db.sqlite import coverage, scanning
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
_RETRY_SECONDS = 0.1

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
        self._listeners: set[threading.Thread] = set()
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
        self, paths: Sequence[str], saved: Callable[[str], object], is_open: Callable[[], bool]
    ) -> None:
        from .disk_events import follow  # Its libraries are slow to load.

        def watched() -> set[str]:
            return set(paths) if is_open() and not self._closed.is_set() else set()

        def ring(changed: Iterable[str] | None) -> None:
            for path in paths if changed is None else changed:
                saved(path)

        def listen() -> None:
            while watched():
                try:
                    follow(watched, ring, (*self._private, *self._unscanned_folders(paths)))
                except GateError:
                    self._closed.wait(_RETRY_SECONDS)

        with self._mutex:
            listener = threading.Thread(target=listen, name="casgate saves", daemon=True)
            self._listeners = {listener, *filter(threading.Thread.is_alive, self._listeners)}
            listener.start()

    def close(self) -> None:
        self._closed.set()
        for listener in self._listeners:
            listener.join()
        if "_watcher" in vars(self):  # A scan may outlive the wait that started it.
            self._watcher.scans.shutdown(cancel_futures=True)
        self._followed.make_room(_MOST_FOLLOWED)

    @cached_property
    def _watcher(self) -> "Watcher":
        from .watch import Watcher  # Most servers never wait, and its libraries are slow to load.

        return Watcher(self._database.path, self._private)

    def _unscanned_folders(self, tops: Sequence[str]) -> list[str]:
        """Folders such as `node_modules` would cost most of the watches, and bring no news."""
        with self._database.reading() as sql:
            below = [path for top in tops for path in coverage.passed_over_in(sql, top)]
        return [f"{path}/" for path in below if os.path.isdir(path)]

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
