"""Finds what has changed from outside in folders, or among some files.

The first scan gives each file a version with a hash but no text. From then on an unchanged file
costs one `lstat`, and a file without a history is new.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from ..base.chunks import chunks
from ..base.paths import is_temporary, join, parent, printable, within
from ..db.sqlite import coverage, scanning
from ..db.sqlite.database import Database
from ..db.tables import versions
from ..ignore import GIT, IgnoreRules
from . import browse
from .disk import stamp_at
from .scan_batch import ScanBatch

READING_SECONDS = 3.5
"""One scan reads files for this long. The next goes on from there."""
MOST_FILES = 1_000_000
"""Past these a scan takes on no more, since each costs room in the store and later looks."""

_HEADS_PER_QUERY = 500
_Place = tuple[str, IgnoreRules | None]
"""A folder comes with the rules from above it. A file has none, nor has a hidden folder."""


class OutOfTime(Exception):
    """The scan has used up its time, or its room for new files."""


class Scan:
    """Goes through one tree. `wanted` is asked about folders too."""

    _batch: ScanBatch

    def __init__(
        self, database: Database, top: str, above: IgnoreRules, wanted: Callable[[str], bool]
    ) -> None:
        self._database, self._top, self._above, self._wanted = database, top, above, wanted
        self._known: int | None = None
        """The tree has this many files with a history."""
        self._rules: dict[str, IgnoreRules] = {}
        """These are in force in the folders that have been listed."""
        self._left = deque[_Place]()
        """These folders are still to be gone through."""
        self._deadline: float | None = None
        self._coverage: coverage.Coverage = {}
        self._stamps: scanning.Stamps = {}

    def run(self, batch: ScanBatch) -> bool:
        """Record what has changed, and tell whether there was time for all of it."""
        self._batch, self._deadline, done = batch, None, False
        with suppress(OutOfTime):
            self._scan()
            done = True
        self._coverage, self._stamps = {}, {}
        batch.record()
        return done

    def _scan(self) -> None:
        self._folder(self._top, self._above)

    def _watch(self, folders: Iterable[str]) -> None:
        """The scan is about to look in these folders."""

    def _folder(self, top: str, above: IgnoreRules | None) -> None:
        """Go through a tree. One that is hidden has no rules, and only its known files count."""
        self._left = deque([(top, above)])
        if self._deadline is not None:
            self._check_time()
        with self._database.reading() as sql:
            self._coverage = coverage.around(sql, top)
            self._stamps = scanning.stamps_in(sql, top)
        if self._known is None:
            self._known = sum(stamp is not None for stamp in self._stamps.values())
        self._watch(map(parent, self._stamps))
        stale = self._stale()
        self._note_vanished(path for path in self._coverage if within(path, top))
        new, unknown = self._new_files(top, above)
        self._examine_known(stale)
        for path in new:
            self._examine_new(path, created=True)
        self._left = unknown
        while self._left:
            self._cover(*self._left[0])
            self._left.popleft()

    def _files(self, paths: Collection[str]) -> None:
        """Look at single files. A new one counts only in a folder that has been listed."""
        paths = [path for path in paths if printable(path) == path and not is_temporary(path)]
        with self._database.reading() as sql:
            self._coverage = coverage.at(sql, paths)
            self._stamps = scanning.stamps_of(sql, paths)
        self._note_vanished(self._coverage)
        self._examine_known(self._stale())
        for path in paths:
            around = self._rules.get(parent(path))
            if path in self._stamps or around is None or browse.is_link(path):
                continue
            if os.path.isfile(path) and self._shows(path, around):
                self._examine_new(path, created=True)

    def _shows(self, path: str, rules: IgnoreRules, *, is_folder: bool = False) -> bool:
        """Tell whether a path with no history is to be scanned. If not, it is passed over."""
        marked = path + "/" * is_folder
        if path.endswith("/" + GIT) or rules.hide(marked) or not self._wanted(path):
            self._pass_over(path)
            return False
        return True

    def _stale(self) -> list[str]:
        return [p for p, stamp in self._stamps.items() if stamp_at(p) != stamp and self._wanted(p)]

    def _note_vanished(self, paths: Iterable[str]) -> None:
        for path in paths:
            if not self._coverage[path] and stamp_at(path) is None:
                self._batch.vanish(path)

    def _new_files(self, top: str, above: IgnoreRules | None) -> tuple[list[str], deque[_Place]]:
        """Go through the covered folders. Return their new files, and the folders not covered."""
        known, unknown = deque[_Place](), deque[_Place]()
        (known if coverage.covers(self._coverage, top) else unknown).append((top, above))
        new: list[str] = []
        while known and len(new) <= max(0, MOST_FILES - (self._known or 0)):
            for path, rules in self._untracked(*known.popleft()) or ():
                if rules is None:
                    new.append(path)
                else:
                    (known if self._coverage.get(path, True) else unknown).append((path, rules))
        return new, unknown

    def _examine_known(self, paths: list[str]) -> None:
        for chunk in chunks(paths, _HEADS_PER_QUERY):
            with self._database.reading() as sql:
                heads = versions.heads(sql, chunk)
            for path, (head, _) in heads.items():
                self._check_time()
                self._batch.examine(path, head)

    def _examine_new(self, path: str, *, created: bool) -> None:
        self._check_time()
        if (known := self._known or 0) >= MOST_FILES:
            raise OutOfTime
        if self._batch.examine(path, None, new=self._coverage.get(path, created)):
            self._known = known + 1
        else:
            self._pass_over(path)

    def _cover(self, folder: str, above: IgnoreRules | None) -> None:
        self._check_time()
        if (untracked := self._untracked(folder, above)) is None:
            return
        # A folder below one that was passed over may have been scanned by its own name.
        covered = self._coverage.get(folder, False)
        for path, rules in untracked:
            if rules is None:
                self._examine_new(path, created=covered)
            else:
                self._pass_over(path)
                self._left.append((path, rules))
        if not covered:
            self._batch.cover(folder)

    def _untracked(self, folder: str, above: IgnoreRules | None) -> Iterator[_Place] | None:
        """List the files with no history and the subfolders, or return None if they are hidden."""
        if above is None:
            return None
        self._watch([folder])
        try:
            children = browse.children(folder, above.caches)
        except OSError:
            self._pass_over(folder)
            return None
        names = {name for name, _ in children if name[0] == "."}
        rules, stem = above.inside(browse, folder, names.__contains__), join(folder, "")
        self._rules[folder] = rules

        def sift() -> Iterator[_Place]:
            for name, kind in children:
                path, is_folder = stem + name, kind == "folder"
                if not is_folder and (kind != "file" or path in self._stamps or is_temporary(path)):
                    continue
                if printable(name) == name and self._shows(path, rules, is_folder=is_folder):
                    yield path, rules if is_folder else None

        return sift()

    def _pass_over(self, path: str) -> None:
        if path not in self._coverage:
            self._batch.pass_over(path)

    def _check_time(self) -> None:
        """The time starts with the first file that is read."""
        if self._deadline is None:
            self._deadline = time.monotonic() + READING_SECONDS
        elif time.monotonic() > self._deadline:
            raise OutOfTime
