"""Remembers a large tree between scans, so that each looks only at the names that have changed."""

import os
import time
from collections.abc import Iterable

from ..base.paths import parent, printable, upwards
from ..db.sqlite import scanning
from ..db.sqlite.database import Database
from ..ignore import GIT, GITIGNORE, IgnoreRules
from . import browse
from .inotify import Inotify
from .scan import OutOfTime, Scan

_TRUSTED_SECONDS = 300
"""No event tells of a write through a hard link elsewhere, so all is looked at again this often."""


class FollowedTree:
    """Raises `OSError` once it cannot follow the tree. After any error it is only fit to close."""

    def __init__(self, database: Database, top: str, above: IgnoreRules) -> None:
        self.rules: dict[str, IgnoreRules] = {}
        self.known: int | None = None
        self._database, self._top, self._above = database, top, above
        self._identity = self._identify()
        self._expires = time.monotonic() + _TRUSTED_SECONDS
        self._position: int | None = None
        self._files: set[str] = set()
        self._folders = {top}
        self._events = Inotify()

    def still_holds(self, above: IgnoreRules) -> bool:
        """Tell whether the folder, the rules above it and the store are still the same."""
        is_same = (above, self._identify()) == (self._above, self._identity)
        return is_same and time.monotonic() < self._expires

    def watch(self, folders: Iterable[str]) -> None:
        watched = self._events.watched
        for folder in folders:
            if folder not in watched:
                way = upwards(folder)
                # From the top down, so that no link on the way is followed.
                for each in reversed(way[: way.index(self._top) + 1]):
                    if each not in watched:
                        self._events.add(each)
                    if each not in watched:
                        break

    def catch_up(self, scan: Scan) -> None:
        """Scan what has changed. If time runs out, the rest is left for the next call."""
        self._take_in_changes()
        try:
            # Files come first, so that a first scan of the rest does not hold up their news.
            scan.files(self._files, self.rules)
            self._files.clear()
            for folder in sorted(self._folders, key=lambda each: each.count("/")):
                self._folders.remove(folder)
                scan.folder(folder, self._rules_above(scan, folder))
        except OutOfTime:
            self._folders.update(folder for folder, _ in scan.left)
            raise
        finally:
            self.known = scan.known

    def close(self) -> None:
        self._events.close()

    def _take_in_changes(self) -> None:
        files, folders = self._events.drain()
        ruling = {path for path in files | folders if path.endswith(("/" + GITIGNORE, "/" + GIT))}
        folders |= self._folders | set(map(parent, ruling))
        folders = {each for each in folders if printable(each) == each}

        def is_in_folders(path: str) -> bool:
            return not folders.isdisjoint(upwards(path))

        if folders:
            # A watch stays with a folder that moves, so these are all made afresh.
            self._events.remove(is_in_folders)
            self.rules = {
                path: each for path, each in self.rules.items() if not is_in_folders(path)
            }
        self._folders = {f for f in folders if f == self._top or not is_in_folders(parent(f))}
        newly_known = [path for path in self._new_versions() if not is_in_folders(parent(path))]
        self.watch(set(map(parent, newly_known)))
        files.update(self._files, newly_known)
        self._files = {path for path in files if not (folders and is_in_folders(parent(path)))}

    def _new_versions(self) -> list[str]:
        """Find the files that have gained a history in folders that are hidden, so not watched."""
        with self._database.reading() as sql:
            start, self._position = self._position, int(sql.position())
            paths = [] if start is None else scanning.paths_changed_after(sql, self._top, start)
        return [path for path in paths if parent(path) not in self._events.watched]

    def _rules_above(self, scan: Scan, folder: str) -> IgnoreRules | None:
        if folder == self._top:
            return self._above
        rules = self.rules.get(parent(folder))
        if rules is None or browse.is_link(folder) or not os.path.isdir(folder):
            return None
        return rules if scan.shows(folder, rules, is_folder=True) else None

    def _identify(self) -> object:
        found = os.lstat(self._top)
        return found.st_dev, found.st_ino, found.st_mode, self._database.secret
