"""Looks after replaced files, which other programs may still be writing to.

What is appended to one is carried over into the file that took its place. Other changes go into
the history. One that is known to be open for writing stays on the disk until it is closed, and
every other one is unlinked and watched for a while.
"""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from hashlib import sha256

from ..base.digest import BLOCK, digest_of, extend_digest
from ..base.errors import GateError, Raced
from ..base.limits import MAX_FILE_BYTES
from ..base.paths import is_secret, is_temporary, join, parent
from ..db.sqlite import displaced_files
from ..db.sqlite.database import Database
from ..db.sqlite.displaced_files import DisplacedFile
from ..db.tables import versions
from ..db.tables.blobs import Blobs
from ..system import platform
from ..system.path_at import PathAt, patiently
from . import intent as intents
from . import names, outside
from .disk import Content, Mark, added_since, append_to, content_of, mark_of, read_all
from .folders import Folders
from .intent import Reservation
from .scratch import Scratch
from .tickets import Tickets
from .unlinked import UnlinkedFiles

_ORPHAN_SECONDS = 3600
_RESCUED = "/kept-after-power-cut-"


class Displaced:
    def __init__(
        self, database: Database, scratch: Scratch, tickets: Tickets, texts: Blobs
    ) -> None:
        self._database = database
        self._scratch = scratch
        self._tickets = tickets
        self._texts = texts
        self.unlinked = UnlinkedFiles(self._on_news)

    def retire(
        self,
        at: Folders,
        file: str,
        path: str,
        known: Content,
        carried: bytes = b"",
        untouched: Mark | None = None,
    ) -> None:
        """Get rid of a spare file. Its `known` start, and the `carried` bytes, are safe."""
        spare = at(file)
        try:
            fd = spare.open()
        except (FileNotFoundError, NotADirectoryError):
            return
        watched = False
        try:
            writers, found = platform.has_writers(fd), os.fstat(fd)
            # With another name it lives on, and so does all that is written to it.
            if found.st_nlink == 1:
                if mark_of(found) != untouched:
                    known = self._save(fd, at, path, known, carried)
                if writers:
                    with self._database.writing() as sql:
                        displaced_files.add(sql, DisplacedFile(at.where(file), path, *known))
                if watched := sys.platform != "win32":
                    self.unlinked.add(fd, path, mark_of(found), None if writers else known)
                if writers:
                    return
        finally:
            if not watched:
                os.close(fd)
        patiently(spare.remove)

    def due(self, files: Collection[tuple[str, int | None]]) -> bool:
        """Tell whether one of the kept files has been closed, or is no longer of that size."""
        for file, size in files:
            try:
                with PathAt(file).opened() as fd:
                    if not platform.has_writers(fd) or size not in (None, os.fstat(fd).st_size):
                        return True
            except FileNotFoundError:
                return True
            except OSError:
                pass  # Its project may be out of order, which must not stop the others.
        return False

    def sweep(self) -> None:
        """Save what has been written to displaced files, and remove those that are closed."""
        self.unlinked.save(lambda fd, path, known: self._save(fd, Folders(), path, known))
        with self._database.reading() as sql:
            if not displaced_files.every(sql):
                return
        # Two at once would carry the same lines over twice.
        with self._tickets.seized("displaced") as ticket:
            if ticket:
                ticket.is_clear = True
                with self._database.reading() as sql:
                    sql.check_format()
                    kept = displaced_files.every(sql)
                for file, path, digest, size in kept:
                    with suppress(OSError, Raced):
                        self._sweep(file, path, Content(digest, size))

    def drop(self, paths: Collection[str]) -> None:
        """Remove every file that still holds an earlier text of these paths."""
        with self._database.reading() as sql:
            files = [each.file for each in displaced_files.every(sql) if each.path in paths]
            notes = displaced_files.notes(sql, paths)
        for file in files:
            PathAt(file).remove()
            with self._database.writing() as sql:
                displaced_files.remove(sql, file)
        # Release 0.1 kept its copies beside the file.
        beside = (join(parent(path), note.rpartition(" ")[2]) for path, note in notes)
        starts = {_copy_prefix(path) for path in paths}
        copies = [file for file in self._own_files() if file.rpartition("/")[2][:21] in starts]
        for file in [*filter(is_temporary, beside), *copies]:
            PathAt(file).remove()
        # Nobody knows whose text an orphan is, so it may be one of these.
        for file in [*self._orphans(), *(each for each in self._own_files() if _RESCUED in each)]:
            PathAt(file).remove()

    def rescue_orphans(self) -> list[str]:
        """Clear away orphans. Return the new names of those whose bytes are of no version."""
        rescued: list[str] = []
        for file in self._orphans():
            with PathAt(file).opened() as fd:
                digest = content_of(fd, None).digest if os.fstat(fd).st_size else None
            with self._database.reading() as sql:
                is_needless = not digest or versions.has_digest(sql, digest)
            if is_needless:
                PathAt(file).remove()
            else:
                rescued.append(self._scratch.folder + _RESCUED + secrets.token_hex(4))
                os.rename(file, rescued[-1])
        return rescued

    def _orphans(self) -> Iterator[str]:
        """Yield the old spare files that nothing refers to, which a power cut can leave."""
        oldest = time.time() - _ORPHAN_SECONDS
        for file in filter(is_temporary, self._own_files()):
            if (found := PathAt(file).stat()) and found.st_ctime < oldest:
                with self._database.reading() as sql:
                    has_intents, kept = displaced_files.leftovers(sql)
                if not has_intents and file not in dict(kept):
                    yield file

    def _sweep(self, file: str, path: str, known: Content) -> None:
        kept, closed, now = PathAt(file), True, known
        if kept.stat():
            with kept.opened() as fd:
                closed = not platform.has_writers(fd)
                now = self._save(fd, Folders(), path, known)
        if closed:
            kept.remove()
            with self._database.writing() as sql:
                displaced_files.remove(sql, file)
        elif now != known:
            with self._database.writing() as sql:
                displaced_files.update(sql, file, *now)

    def _save(
        self, fd: int, at: Folders, path: str, known: Content, carried: bytes = b""
    ) -> Content:
        """Save what a displaced file has gained, and return how much of it is safe now."""
        # What counts as safe is hashed from these two reads, since a save may come at any moment.
        size = known.size or 0
        last_block = platform.read_at(fd, size % BLOCK, size - size % BLOCK)
        added = added_since(fd, known)
        if added == b"":
            return known
        if added and added.startswith(carried):
            missing = added[len(carried) :]
            if not missing or self._append(at, path, missing):
                return Content(extend_digest(known.digest, last_block, added), size + len(added))
        data = read_all(fd, os.fstat(fd).st_size)
        fits = len(data) <= MAX_FILE_BYTES and not is_secret(path, data)
        with self._database.reading() as sql:
            if intents.in_the_way(sql, Reservation([path])):
                raise Raced
        kept_in = None if fits else self._copy(fd, path)
        with self._database.writing() as sql:
            if intents.in_the_way(sql, Reservation([path])):
                raise Raced
            outside.record_displaced(sql, self._texts, path, data, kept_in)
        # This is another text now, and nothing that follows it belongs in the file.
        return (
            content_of(fd, None) if len(data) > MAX_FILE_BYTES else Content(digest_of(data), None)
        )

    def _append(self, at: Folders, path: str, data: bytes) -> bool:
        """Append to the file at a path, if there is one that can be written."""
        if at(path).folder is None and names.real_path(path) != path:
            return False  # A link has come, and may lead anywhere.
        try:
            append_to(at(path), data, sync=True)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            return False
        return True

    def _copy(self, fd: int, path: str) -> str:
        """Copy bytes that the history may not hold to beside the store, and return the path."""
        self._scratch.prepare()
        copy = join(self._scratch.folder, f"{_copy_prefix(path)}-{secrets.token_hex(4)}")
        target = PathAt(copy).open(os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        with open(fd, "rb", closefd=False) as source, open(target, "wb") as kept:
            source.seek(0)
            shutil.copyfileobj(source, kept)
            kept.flush()
            os.fsync(target)
        return copy

    def _own_files(self) -> list[str]:
        with suppress(FileNotFoundError):
            return [join(self._scratch.folder, each) for each in os.listdir(self._scratch.folder)]
        return []

    def _on_news(self) -> None:
        with suppress(GateError, OSError, Raced):
            self.sweep()


def _copy_prefix(path: str) -> str:
    """A copy is named after its path, so that it can be found when that is to be forgotten."""
    return "kept-" + sha256(os.fsencode(path)).hexdigest()[:16]
