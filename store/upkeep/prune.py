"""Drops the oldest versions. Each path keeps its head, so no number is ever used again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from ..backend import Backend
from ..base.limits import DRAFT_SECONDS
from ..base.paths import parent
from ..base.progress import Progress, silent
from ..base.retry import retrying
from ..base.signing import number_in
from ..db.tables import codec, drafts, versions
from ..db.tables.sql import Sql, inside, run_in
from .batches import PATHS_PER_TURN, Turns
from .sweep import NoRoom, sweep

_ROW_BYTES = 150
"""A version and its blob take roughly this much, besides the text and twice the path."""
_PAGE = 20_000


class Rules(NamedTuple):
    place: str | None
    """This is a file or a folder, or None for the whole store."""
    seconds: float | None = None
    """Versions that were replaced longer ago go."""
    max_bytes: int | None = None
    gone: bool = False
    """If true, the history of folders that no longer exist goes too."""


class Old(NamedTuple):
    """Describes a version that may be dropped."""

    replaced: float
    id: int
    path: str
    number: int
    frees: int


@dataclass(slots=True)
class Pruning:
    rules: Rules
    versions: list[Old] = field(default_factory=list[Old])
    gone_folders: list[str] = field(default_factory=list[str])
    unrecorded: list[str] = field(default_factory=list[str])
    """These files went with their folders, and their removal is not yet a version."""

    @property
    def count(self) -> int:
        return len(self.versions) + len(self.unrecorded)


def plan(backend: Backend, rules: Rules) -> Pruning:
    """Work out what would go. This changes nothing."""
    pruning = Pruning(rules)
    lost = _in_gone_folders(backend, pruning) if rules.gone else set[str]()
    with backend.tables() as sql:
        needed = _Needed()
        needed.update(sql)
        cutoff = 0.0 if rules.seconds is None else sql.now() - rules.seconds
        size, spare = 0, list[Old]()
        for path, rows in groupby(_rows(sql, rules.place), lambda row: row[1]):
            taken, olds = _weigh(list(rows))
            size += taken
            for old in filter(needed.allows_dropping, olds):
                goes = path in lost or old.replaced < cutoff
                (pruning.versions if goes else spare).append(old)
        below, bounds = inside("path", rules.place) if rules.place else ("1 = 1", [])
        query = f"SELECT time, id, path FROM versions WHERE number IS NULL AND {below}"
        for time, row, path in sql.rows(query, bounds):
            size += _ROW_BYTES
            (pruning.versions if time < cutoff else spare).append(
                Old(time, row, path, 0, _ROW_BYTES)
            )
    if rules.max_bytes is not None:
        size -= sum(old.frees for old in pruning.versions)
        for old in sorted(spare):
            if size <= rules.max_bytes:
                break
            pruning.versions.append(old)
            size -= old.frees
    pruning.versions.sort()
    touched = {*pruning.unrecorded, *(old.path for old in pruning.versions)}
    emptied = {parent(path) for path in lost & touched}
    pruning.gone_folders = sorted(each for each in emptied if parent(each) not in emptied)
    return pruning


def apply(backend: Backend, pruning: Pruning, progress: Progress = silent) -> int:
    """Drop the versions, and return how many went."""
    dropped, needed = 0, _Needed()
    with Turns(backend, progress) as turns:
        if pruning.unrecorded:
            for paths in turns.batches("Recording removals", pruning.unrecorded, PATHS_PER_TURN):
                retrying(lambda paths=paths: backend.snapshot(paths))
            pruning = plan(backend, pruning.rules)
        with backend.tables() as sql:
            needed.update(sql)
        for batch in turns.batches("Dropping versions", pruning.versions):
            with turns.turn() as sql:
                needed.update(sql)
                ids = [old.id for old in batch if needed.allows_dropping(old)]
                dropped += run_in(sql, "DELETE FROM versions WHERE id IN", ids)
        _drop_expired(turns)
        with suppress(NoRoom):  # Such texts take little room, and a later run drops them.
            sweep(turns)
    backend.reclaim()
    return dropped


class _Needed:
    """Knows each path's lowest number that a draft could still be merged from."""

    _CLOCK_SLACK = 60

    def __init__(self) -> None:
        self._lowest: dict[str, int] = {}
        self._known: set[str] = set()
        self._since = 0.0

    def allows_dropping(self, old: Old) -> bool:
        return old.number < self._lowest.get(old.path, old.number + 1)

    def update(self, sql: Sql) -> None:
        now = sql.now()
        query = "SELECT id FROM drafts WHERE landed IS NULL AND time >= ?"
        for (name,) in sql.rows(query, [max(self._since, now - DRAFT_SECONDS)]):
            if name not in self._known and (draft := drafts.get(sql, name)):
                self._known.add(name)
                batch = codec.unpack_batch(draft.body)
                for path, version in batch.depends_on:
                    self._keep(sql, path, number_in(version))
                for change in batch.changes:
                    self._keep(sql, change.path, number_in(change.expected_version or ""))
                    self._keep(sql, change.path, change.number)
        self._since = now - self._CLOCK_SLACK

    def _keep(self, sql: Sql, path: str, number: int | None) -> None:
        """Keep a number under the file's other names too, since a draft follows a move."""
        pending = [path]
        while number and pending:
            if number < self._lowest.get(path := pending.pop(), number + 1):
                self._lowest[path] = number
                query = "SELECT other FROM versions WHERE path = ? AND number > ? AND other != ''"
                pending += (other for (other,) in sql.rows(query, [path, number]))


def _rows(sql: Sql, place: str | None) -> Iterator[Any]:
    """Yield each path's versions, oldest first."""
    select = (
        "SELECT v.id, v.path, v.number, v.time, v.blob, b.base, b.appends, length(b.data)"
        " FROM versions v LEFT JOIN blobs b ON b.id = v.blob WHERE v.number IS NOT NULL AND"
    )
    start, end, bound = ("", 0), "", list[str]()
    if place:
        yield from sql.rows(f"{select} v.path = ? ORDER BY v.number", [place])
        first, last = inside("", place)[1]
        start, end, bound = (first, 0), "AND v.path < ?", [last]
    query = f"{select} (v.path, v.number) > (?, ?) {end} ORDER BY v.path, v.number LIMIT ?"
    while rows := sql.rows(query, [*start, *bound, _PAGE]):
        yield from rows
        start = rows[-1][1:3]


def _weigh(rows: Sequence[Any]) -> tuple[int, list[Old]]:
    """Return the bytes that a path's history takes, and what dropping each old version frees.

    The oldest that stays is always stored whole. So a drop frees the next one's delta, unless that
    is an append, whose text stays in the whole.
    """
    row_bytes = _ROW_BYTES + 2 * len(rows[0][1])
    whole = rows[0][7] or 0
    size, replaced, olds = row_bytes + whole, 0.0, list[Old]()
    for (row, path, number, _, blob, *_), later in pairwise(rows):
        time, next_blob, base, appends, stored = later[3:]
        stored = stored if stored and next_blob != blob else 0
        if next_blob is None or (stored and base is None):
            frees, whole = whole, stored
        else:
            frees, whole = (0, whole + stored) if appends else (stored, whole)
        # A clock that was set back must not leave a hole in the history.
        replaced = max(replaced, time)
        olds.append(Old(replaced, row, path, number, row_bytes + frees))
        size += row_bytes + stored
    return size, olds


def _in_gone_folders(backend: Backend, pruning: Pruning) -> set[str]:
    """Find the files that ended in a folder that is gone. One that moved out lives on."""
    place = pruning.rules.place
    with backend.tables() as sql:
        if place:
            heads = versions.heads_in(sql, place)
        else:
            found = versions.select(sql, "v.id IN (SELECT version FROM heads)", [])
            heads = {entry.path: (entry, None) for entry in found}
        ends: dict[str, str] = {}
        for path, (head, _) in heads.items():
            moved = head.other and not head.digest
            ends[path] = versions.follow(sql, path, head.number - 1)[0] if moved else path
    folders = sorted({parent(path) for path in (*ends, *ends.values())})
    details = backend.details(folders)
    gone = {folder for folder, found in zip(folders, details, strict=True) if found is None}
    lost = {path for path, end in ends.items() if parent(path) in gone and parent(end) in gone}
    pruning.unrecorded = sorted(path for path in lost if heads[path][0].digest)
    return lost


def _drop_expired(turns: Turns) -> None:
    with turns.backend.tables() as sql:
        limit = [sql.now() - DRAFT_SECONDS]
        names = [name for (name,) in sql.rows("SELECT id FROM drafts WHERE time < ?", limit)]
        keys = [key for (key,) in sql.rows("SELECT key FROM replays WHERE time < ?", limit)]
    for batch in turns.batches("Dropping expired drafts", names, PATHS_PER_TURN):
        with turns.turn() as sql:
            for name in batch:
                drafts.remove(sql, name)
    for batch in turns.batches("Dropping expired replays", keys):
        with turns.turn() as sql:
            run_in(sql, "DELETE FROM replays WHERE key IN", batch)
