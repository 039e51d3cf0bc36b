"""Drops the oldest versions. Each path keeps its head, so no number is ever used again."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from .. import conversations as known
from ..backend import Backend
from ..base.names import conversation_of
from ..base.paths import parent, within
from ..base.progress import Progress, silent
from ..base.retry import retrying
from ..db.sqlite import copies
from ..db.tables import conversations, drafts, history, removal, replays, versions
from .batches import PATHS_PER_TURN, Turns
from .needed import Needed, uncommitted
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


class Pruning(NamedTuple):
    rules: PruneRules
    versions: list[Old]
    gone_folders: list[str]
    unrecorded: list[str]
    """These files went with their folders, and their removal is not yet a version."""
    uncommitted: list[str]
    """These files would lose versions, but for their uncommitted work."""
    authors: set[str]
    """These conversations may own uncommitted work, so they stay."""


def plan(backend: Backend, rules: PruneRules) -> Pruning:
    """Work out what would go. This changes nothing."""
    lost, unrecorded = _in_gone_folders(backend, rules.place) if rules.gone else (set[str](), [])
    with backend.tables() as sql:
        cutoff = 0.0 if rules.seconds is None else sql.now() - rules.seconds
        folders = versions.of_folders(sql, rules.place)
        olds = [Old(row.time, row.id, row.path, 0, _ROW_BYTES) for row in folders]
        size = _ROW_BYTES * len(olds)
        for _, rows in groupby(removal.stored_versions(sql, rules.place), attrgetter("path")):
            taken, own = _weigh(list(rows))
            size += taken
            olds += own
    # git is asked after the history was read, so no work can come in between.
    at_work = uncommitted(backend, rules.place)
    needed = Needed()
    with backend.tables() as sql:
        needed.add_drafts(sql)
        for path in at_work:
            needed.add(sql, path, 1)
        authors = {conversation_of(name) for p in at_work for name in history.agents_in(sql, p)}
    going: list[Old] = []
    spared = set(unrecorded).intersection(at_work)
    # What is due goes whatever the size, so it comes first.
    for is_recent, old in sorted((o.replaced >= cutoff and o.path not in lost, o) for o in olds):
        if is_recent and (rules.max_bytes is None or size <= rules.max_bytes):
            break
        if needed.has(old.path, old.number):
            spared.add(old.path)
        else:
            going.append(old)
            size -= old.frees
    unrecorded = [path for path in unrecorded if path not in spared]
    emptied = {parent(path) for path in lost & {*unrecorded, *(old.path for old in going)}}
    gone = sorted(each for each in emptied if parent(each) not in emptied)
    kept = sorted(spared.intersection(at_work))
    return Pruning(rules, sorted(going), gone, unrecorded, kept, authors)


def apply(backend: Backend, pruning: Pruning, progress: Progress = silent) -> int:
    """Drop the versions, and return how many went."""
    dropped, needed = 0, Needed()
    with Turns(backend, progress) as turns:
        if pruning.unrecorded:
            for paths in turns.batches("Recording removals", pruning.unrecorded, PATHS_PER_TURN):
                retrying(lambda paths=paths: backend.snapshot(paths))
            pruning = plan(backend, pruning.rules)
        with backend.tables() as sql:
            needed.add_drafts(sql)
        for batch in turns.batches("Dropping versions", pruning.versions):
            with turns.turn() as sql:
                needed.add_drafts(sql)
                ids = [old.id for old in batch if not needed.has(old.path, old.number)]
                dropped += versions.remove(sql, ids)
        _drop_expired(turns)
        _drop_conversations(turns, pruning)
        if backend.working_copy:
            with turns.turn() as sql:
                copies.drop_outdated(sql)
        with suppress(NoRoom):  # Such texts take little room, and a later run drops them.
            sweep(turns)
    backend.reclaim()
    return dropped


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


def _in_gone_folders(backend: Backend, place: str | None) -> tuple[set[str], list[str]]:
    """Find the files that ended in a folder that is gone, and those of them not recorded so."""
    with backend.tables() as sql:
        heads = versions.heads_in(sql, place) if place else versions.all_heads(sql)
    lost = _without_folder(backend, heads)
    with backend.tables() as sql:
        moved = [head for head, _ in map(heads.__getitem__, lost) if head.other and not head.digest]
        ends = {each.path: versions.follow(sql, each.path, each.number - 1)[0] for each in moved}
    gone = _without_folder(backend, ends.values())
    lost -= {path for path, end in ends.items() if end not in gone}
    return lost, sorted(path for path in lost if heads[path][0].digest)


def _without_folder(backend: Backend, paths: Collection[str]) -> set[str]:
    folders = list(set(map(parent, paths)))
    details = dict(zip(folders, backend.details(folders), strict=True))
    return {path for path in paths if details[parent(path)] is None}


def _drop_conversations(turns: Turns, pruning: Pruning) -> None:
    rules = pruning.rules
    closed = [each for each in known.recent(turns.backend, 0) if not each.is_open]
    folders = turns.backend.details([each.folder for each in closed])
    cutoff = 0.0 if rules.seconds is None else time.time() - rules.seconds
    sessions = [
        each.session
        for each, folder in zip(closed, folders, strict=True)
        if (each.acted < cutoff or (rules.gone and not folder))
        and (rules.place is None or within(each.folder, rules.place))
        and each.name not in pruning.authors
    ]
    turns.run("Dropping conversations", conversations.remove, sessions, PATHS_PER_TURN)


def _drop_expired(turns: Turns) -> None:
    with turns.backend.tables() as sql:
        names, keys = drafts.expired(sql), replays.expired(sql)
    turns.drop_drafts(names)
    turns.run("Dropping expired replays", replays.remove, keys)
