"""Remembers a large tree between scans, so that each looks only at the names that have changed."""

import os
import threading
from collections.abc import Callable, Iterable

from ..base.paths import parent, printable, upwards
from ..db.sqlite import scanning
from ..db.sqlite.database import Database
from ..ignore import GIT, GITIGNORE, IgnoreRules
from . import browse
from .inotify import Inotify, Lost
from .scan import OutOfTime, Scan
from .scan_batch import ScanBatch


class FollowedTree(Scan):
    """Raises `OSError` once it cannot follow the tree."""

    def __init__(
        self, database: Database, top: str, above: IgnoreRules, wanted: Callable[[str], bool]
    ) -> None:
        super().__init__(database, top, above, wanted)
        self._identity = self._identify()
        self._position: int | None = None
        self._due_files, self._due_folders = set[str](), {top}
        self._events = Inotify()
        self._mutex = threading.Lock()

    def still_holds(self, above: IgnoreRules) -> bool:
        """Tell whether the folder, the rules above it and the store are still the same."""
        is_same = (above, self._identify()) == (self._above, self._identity)
        return is_same and self._events.close.alive

    def run(self, batch: ScanBatch) -> bool:
        """If time runs out, the rest is left for the next call."""
        with self._mutex:
            if not self._events.close.alive:
                raise Lost("another scan has just failed")
            try:
                return super().run(batch)
            except BaseException:
                self._events.close()  # The events that it has taken are not all recorded.
                raise

    def _scan(self) -> None:
        self._take_in_changes()
        try:
            # Files come first, so that a first scan of the rest does not hold up their news.
            self._files(self._due_files)
            self._due_files.clear()
            for folder in sorted(self._due_folders, key=lambda each: each.count("/")):
                self._due_folders.remove(folder)
                self._folder(folder, self._rules_above(folder))
        except OutOfTime:
            while self._left:
                self._due_folders.add(self._left.pop()[0])
            raise

    def _watch(self, folders: Iterable[str]) -> None:
        watched = self._events.watched
        for folder in set(folders):
            if folder not in watched:
                way = upwards(folder)
                # From the top down, so that no link on the way is followed.
                for each in reversed(way[: way.index(self._top) + 1]):
                    if each not in watched:
                        self._events.add(each)
                    if each not in watched:
                        break

    def _take_in_changes(self) -> None:
        files, folders = self._events.drain()
        ruling = {path for path in files | folders if path.endswith(("/" + GITIGNORE, "/" + GIT))}
        folders |= self._due_folders | set(map(parent, ruling))
        folders = {each for each in folders if printable(each) == each}

        def is_in_folders(path: str) -> bool:
            return not folders.isdisjoint(upwards(path))

        if folders:
            # A watch stays with a folder that moves, so these are all made afresh.
            self._events.remove(is_in_folders)
            self._rules = {at: rules for at, rules in self._rules.items() if not is_in_folders(at)}
        self._due_folders = {f for f in folders if f == self._top or not is_in_folders(parent(f))}
        newly_known = [path for path in self._new_versions() if not is_in_folders(parent(path))]
        self._watch(map(parent, newly_known))
        files.update(self._due_files, newly_known)
        self._due_files = {path for path in files if not (folders and is_in_folders(parent(path)))}

    def _new_versions(self) -> list[str]:
        """Find the files that have gained a history in folders that are hidden, so not watched."""
        with self._database.reading() as sql:
            start, self._position = self._position, int(sql.position())
            paths = [] if start is None else scanning.paths_changed_after(sql, self._top, start)
        return [path for path in paths if parent(path) not in self._events.watched]

    def _rules_above(self, folder: str) -> IgnoreRules | None:
        if folder == self._top:
            return self._above
        rules = self._rules.get(parent(folder))
        if rules is None or browse.is_link(folder) or not os.path.isdir(folder):
            return None
        return rules if self._shows(folder, rules, is_folder=True) else None

    def _identify(self) -> object:
        found = os.lstat(self._top)
        return found.st_dev, found.st_ino, found.st_mode, self._database.secret
