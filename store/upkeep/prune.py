"""Drops the oldest versions. Each path keeps its head, so no number is ever used again."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from .. import conversations as known
from ..backend import Backend
from ..base.limits import DRAFT_SECONDS
from ..base.paths import parent, within
from ..base.progress import Progress, silent
from ..base.retry import retrying
from ..base.signing import number_in
from ..db.sqlite import copies
from ..db.tables import codec, conversations, drafts, removal, replays, versions
from ..db.tables.sql import Sql
from .batches import PATHS_PER_TURN, Turns
from .sweep import NoRoom, sweep

_ROW_BYTES = 150
"""A version and its blob take roughly this much, besides the text and twice the path."""


class PruneRules(NamedTuple):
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
    rules: PruneRules
    versions: list[Old] = field(default_factory=list[Old])
    gone_folders: list[str] = field(default_factory=list[str])
    unrecorded: list[str] = field(default_factory=list[str])
    """These files went with their folders, and their removal is not yet a version."""

    @property
    def count(self) -> int:
        return len(self.versions) + len(self.unrecorded)


def plan(backend: Backend, rules: PruneRules) -> Pruning:
    """Work out what would go. This changes nothing."""
    pruning = Pruning(rules)
    lost = _in_gone_folders(backend, pruning) if rules.gone else set[str]()
    with backend.tables() as sql:
        needed = _Needed()
        needed.update(sql)
        cutoff = 0.0 if rules.seconds is None else sql.now() - rules.seconds
        size, spare = 0, list[Old]()
        for path, rows in groupby(removal.stored_versions(sql, rules.place), attrgetter("path")):
            taken, olds = _weigh(list(rows))
            size += taken
            for old in filter(needed.allows_dropping, olds):
                goes = path in lost or old.replaced < cutoff
                (pruning.versions if goes else spare).append(old)
        for row in versions.of_folders(sql, rules.place):
            size += _ROW_BYTES
            (pruning.versions if row.time < cutoff else spare).append(
                Old(row.time, row.id, row.path, 0, _ROW_BYTES)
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
                dropped += versions.remove(sql, ids)
        _drop_expired(turns)
        _drop_conversations(turns, pruning.rules)
        if backend.working_copy:
            with turns.turn() as sql:
                copies.drop_outdated(sql)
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
        for name in drafts.open_since(sql, max(self._since, now - DRAFT_SECONDS)):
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
                pending += removal.other_names(sql, path, number)


def _weigh(rows: Sequence[removal.Stored]) -> tuple[int, list[Old]]:
    """Return the bytes that a path's history takes, and what dropping each old version frees.

    The oldest that stays is always stored whole. So a drop frees the next one's delta, unless that
    is an append, whose text stays in the whole.
    """
    row_bytes = _ROW_BYTES + 2 * len(rows[0].path)
    whole = rows[0].size or 0
    size, replaced, olds = row_bytes + whole, 0.0, list[Old]()
    for old, later in pairwise(rows):
        stored = later.size if later.size and later.blob != old.blob else 0
        if later.blob is None or (stored and later.base is None):
            frees, whole = whole, stored
        else:
            frees, whole = (0, whole + stored) if later.appends else (stored, whole)
        # A clock that was set back must not leave a hole in the history.
        replaced = max(replaced, later.time)
        olds.append(Old(replaced, old.id, old.path, old.number, row_bytes + frees))
        size += row_bytes + stored
    return size, olds


def _in_gone_folders(backend: Backend, pruning: Pruning) -> set[str]:
    """Find the files that ended in a folder that is gone. One that moved out lives on."""
    place = pruning.rules.place
    with backend.tables() as sql:
        heads = versions.heads_in(sql, place) if place else versions.all_heads(sql)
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


def _drop_conversations(turns: Turns, rules: PruneRules) -> None:
    closed = [each for each in known.recent(turns.backend, 0) if not each.is_open]
    folders = turns.backend.details([each.folder for each in closed])
    cutoff = 0.0 if rules.seconds is None else time.time() - rules.seconds
    sessions = [
        each.session
        for each, folder in zip(closed, folders, strict=True)
        if (each.acted < cutoff or (rules.gone and not folder))
        and (rules.place is None or within(each.folder, rules.place))
    ]
    for batch in turns.batches("Dropping conversations", sessions, PATHS_PER_TURN):
        with turns.turn() as sql:
            conversations.remove(sql, batch)


def _drop_expired(turns: Turns) -> None:
    with turns.backend.tables() as sql:
        names, keys = drafts.expired(sql), replays.expired(sql)
    for batch in turns.batches("Dropping expired drafts", names, PATHS_PER_TURN):
        with turns.turn() as sql:
            for name in batch:
                drafts.remove(sql, name)
    for batch in turns.batches("Dropping expired replays", keys):
        with turns.turn() as sql:
            replays.remove(sql, batch)
