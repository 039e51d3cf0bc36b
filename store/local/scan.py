"""Finds what has changed from outside in a whole folder.

The first scan gives each file a version with a hash but no text. From then on an unchanged file
costs one `lstat`, and a file without a history is new.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator

from ..base.chunks import chunks
from ..base.errors import GateError, Raced
from ..base.paths import is_temporary, join, printable, within
from ..ignore import GIT, Rules, rules_above
from ..tables import versions
from ..tables.blobs import Blobs
from ..tables.sql import inside
from . import browse, coverage
from .database import Database
from .locking import Locks
from .scan_batch import ScanBatch, stamp_at

READING_SECONDS = 3.5
"""One scan reads files for this long. The next goes on from there."""
MOST_FILES = 200_000
"""Past these a scan takes on no more, since each costs every later one a look."""

_HEADS_PER_QUERY = 500


class _OutOfTime(Exception):
    pass


def refresh(
    database: Database, locks: Locks, texts: Blobs, folder: str, wanted: Callable[[str], bool]
) -> bool:
    """Scan a folder, and tell whether all was recorded. `wanted` is asked about folders too."""
    try:
        return (
            os.path.isfile(folder)
            or _Scan(database, ScanBatch(database, locks, texts, wanted), folder, wanted).run()
        )
    except GateError as error:
        if isinstance(error, Raced):
            raise
        return False  # The lock is busy or the disk is full. The history so far is still an answer.


class _Scan:
    def __init__(
        self, database: Database, batch: ScanBatch, top: str, wanted: Callable[[str], bool]
    ) -> None:
        self._database, self._top, self._wanted = database, top, wanted
        self._batch = batch
        self._unknown: deque[tuple[str, Rules]] = deque()
        """These folders are not covered yet. The shallowest comes first."""
        self._deadline = 0.0
        condition, params = inside("h.path", top)
        with database.reading() as sql:
            self._coverage = coverage.around(sql, top)
            # A removed file's stamp is None, as at a path with nothing; "?" matches no stamp.
            self._stamps: dict[str, str | None] = dict(
                sql.rows(
                    "SELECT path, COALESCE(stamp, (SELECT '?' FROM versions v WHERE v.id ="
                    f" h.version AND v.digest IS NOT NULL)) FROM heads h WHERE {condition}",
                    params,
                )
            )
        self._room = MOST_FILES - sum(stamp is not None for stamp in self._stamps.values())

    def run(self) -> bool:
        stale = [p for p, stamp in self._stamps.items() if stamp_at(p) != stamp and self._wanted(p)]
        for path, covered in self._coverage.items():
            if not covered and within(path, self._top) and stamp_at(path) is None:
                self._batch.vanish(path)
        new = self._new_files()
        self._deadline = time.monotonic() + READING_SECONDS
        try:
            self._examine_known(stale)
            for path in new:
                self._examine_new(path, created=True)
            while self._unknown:
                self._cover(*self._unknown.popleft())
        except _OutOfTime:
            self._batch.record()
            return False
        self._batch.record()
        return True

    def _new_files(self) -> list[str]:
        """Go through the covered folders, and queue those that are not."""
        top = (self._top, rules_above(browse, self._top, self._wanted))
        known = deque([top] if coverage.covers(self._coverage, self._top) else [])
        if not known:
            self._unknown.append(top)
        new: list[str] = []
        while known and len(new) <= max(0, self._room):
            for path, rules in self._untracked(*known.popleft()) or ():
                if rules is None:
                    new.append(path)
                else:
                    queue = known if self._coverage.get(path, True) else self._unknown
                    queue.append((path, rules))
        return new

    def _examine_known(self, paths: list[str]) -> None:
        for chunk in chunks(paths, _HEADS_PER_QUERY):
            with self._database.reading() as sql:
                heads = versions.heads(sql, chunk)
            for path, (head, _) in heads.items():
                self._check_time()
                self._batch.examine(path, head)

    def _examine_new(self, path: str, *, created: bool) -> None:
        self._check_time()
        if self._room <= 0:
            raise _OutOfTime
        if self._batch.examine(path, None, new=self._coverage.get(path, created)):
            self._room -= 1
        else:
            self._pass_over(path)

    def _cover(self, folder: str, above: Rules) -> None:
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
                self._unknown.append((path, rules))
        if not covered:
            self._batch.cover(folder)

    def _untracked(self, folder: str, above: Rules) -> Iterator[tuple[str, Rules | None]] | None:
        """List the files with no history and the subfolders, or return None if unreadable."""
        try:
            children = browse.children(folder)
        except OSError:
            self._pass_over(folder)
            return None
        names = {name for name, _ in children if name[0] == "."}
        rules, stem = above.inside(browse, folder, names.__contains__), join(folder, "")

        def sift() -> Iterator[tuple[str, Rules | None]]:
            for name, kind in children:
                path, is_folder = stem + name, kind == "folder"
                if not is_folder and (kind != "file" or path in self._stamps or is_temporary(path)):
                    continue
                if printable(name) != name:
                    continue
                if name == GIT or rules.hide(path + "/" * is_folder) or not self._wanted(path):
                    self._pass_over(path)
                else:
                    yield path, rules if is_folder else None

        return sift()

    def _pass_over(self, path: str) -> None:
        if path not in self._coverage:
            self._batch.pass_over(path)

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime
