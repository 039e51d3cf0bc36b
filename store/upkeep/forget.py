"""Removes a path's text from the store. Who changed it and when stays, and so do its numbers."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from .. import conversations as known
from ..backend import Backend
from ..base.names import conversation_of
from ..base.paths import within
from ..base.progress import Progress, silent
from ..base.requests import Committed
from ..db.sqlite import copies
from ..db.tables import codec, conversations, drafts, history, removal, replays, versions
from ..db.tables.sql import Sql
from .batches import PATHS_PER_TURN, ROWS_PER_TURN, Turns
from .sweep import sweep

_NO_END = 1 << 62


class Stay(NamedTuple):
    """One file was at the path for the numbers from `start` up to, but not including, `end`."""

    path: str
    start: int = 0
    end: int = _NO_END

    @property
    def lasts(self) -> bool:
        """Tell whether the file is still at the path, and has not made way for another."""
        return self.end == _NO_END


@dataclass(slots=True)
class Forgetting:
    place: str
    paths: list[str]
    """These are the paths at the place, and the earlier and later names of their files."""
    versions: list[int]
    drafts: list[str]
    same_bytes: list[str]
    """These other files hold one of the same texts in their history, and keep it."""
    stays: list[Stay]
    titled: list[str]
    """These conversations worked at the place, and lose their titles."""


def plan(backend: Backend, place: str) -> Forgetting:
    """Work out what would go. This reads no file, since that would store its text."""
    if files := backend.working_copy:
        files.join_spellings([place])
    with backend.tables() as sql:
        stays = _stays(sql, removal.known_paths(sql, place))
        ids: set[int] = set()
        digests: set[bytes] = set()
        for stay in stays:
            for row, digest, size in _held(backend, sql, stay):
                ids.add(row)
                digests.update([digest] if size else [])
        paths = sorted({stay.path for stay in stays})
        names = drafts.naming(sql, {place, *(p for p in paths if not within(p, place))}, place)
        others = sorted(_holders(sql, digests, stays))
        authors = set(map(conversation_of, history.agents_in(sql, place)))
    titled = [
        each.session
        for each in known.recent(backend, 0)
        if each.title and (each.name in authors or within(each.folder, place))
    ]
    return Forgetting(place, paths, sorted(ids), sorted(names), others, stays, titled)


def titles(backend: Backend, name: str, *, dry_run: bool) -> int:
    """Remove the titles of a name's conversations and turns, and say of how many conversations."""
    titled = [each.session for each in known.named(backend, name) if each.title]
    if not dry_run:
        with backend.transaction("maintenance") as sql:
            conversations.clear_titles(sql, titled)
        backend.reclaim(erase=True)
    return len(titled)


def apply(backend: Backend, place: str, progress: Progress = silent) -> Forgetting:
    """Returns what went, which may be more than a plan said if servers have written since."""
    with Turns(backend, progress) as turns:
        found = plan(backend, place)
        if files := backend.working_copy:
            files.drop_displaced(found.paths)
            with turns.turn() as sql:
                copies.forget(sql, [stay.path for stay in found.stays if stay.lasts])
                copies.drop_outdated(sql)  # One may stand under a name that the file has left.
        # Heads first: from then on, no new version can share an old text or build on one.
        found.versions = sorted(_clear_heads(turns, found.stays))
        turns.run("Forgetting versions", removal.clear_versions, found.versions)
        with turns.turn() as sql:
            removal.clear_folder_notes(sql, place)
            conversations.clear_titles(sql, found.titled)
        turns.drop_drafts(found.drafts)
        _clear_replays(turns, set(found.paths))
        sweep(turns)
    backend.reclaim(erase=True)
    return found


def _stays(sql: Sql, own: Collection[str]) -> list[Stay]:
    """Return all of these paths' numbers, and those that the same files had at other paths."""
    moves = removal.moves(sql)
    cuts: defaultdict[str, list[int]] = defaultdict(lambda: [0, _NO_END])
    for (_, source, target), (left, arrived) in moves.items():
        cuts[source].append(left + 1)  # The departure, with its note, is still that file's.
        cuts[target].append(arrived)
    for numbers in cuts.values():
        numbers.sort()

    def stay_at(path: str, number: int) -> Stay:
        index = bisect_right(cuts[path], number)
        return Stay(path, cuts[path][index - 1], cuts[path][index])

    linked: defaultdict[Stay, list[Stay]] = defaultdict(list)
    for (_, source, target), (left, arrived) in moves.items():
        if left:  # Else all that came before it has been pruned.
            before, after = stay_at(source, left), stay_at(target, arrived)
            linked[before].append(after)
            linked[after].append(before)
    whole = set(own)
    pending = [stay for stay in linked if stay.path in whole]
    reached = set(pending)
    while pending:
        fresh = set(linked[pending.pop()]) - reached
        reached |= fresh
        pending += fresh
    return sorted([*map(Stay, whole), *(stay for stay in reached if stay.path not in whole)])


def _holders(sql: Sql, digests: Collection[bytes], stays: list[Stay]) -> set[str]:
    """Find the texts outside the stays, which may be at the same path at another time."""
    covered: defaultdict[str, list[range]] = defaultdict(list)
    for stay in stays:
        covered[stay.path].append(range(stay.start, stay.end))
    return {
        path
        for path, number, digest in (removal.with_text(sql) if digests else ())
        if digest in digests and not any(number in each for each in covered[path])
    }


def _clear_heads(turns: Turns, stays: list[Stay]) -> set[int]:
    """Clear the heads' texts, and return all the versions to clear up to those heads."""
    ids: set[int] = set()
    for batch in turns.batches("Forgetting current texts", stays, PATHS_PER_TURN):
        with turns.turn() as sql:
            for stay in batch:
                if stay.lasts:  # Its note goes even where its text is the file, and stays.
                    removal.clear_head_note(sql, stay.path)
                if rows := _held(turns.backend, sql, stay):
                    ids.update(row[0] for row in rows)
                    versions.set_text(sql, rows[-1][0], None)
    return ids


def _held(backend: Backend, sql: Sql, stay: Stay) -> list[tuple[int, bytes, int]]:
    """Return the versions with a text or a note, oldest first."""
    # Where the store holds the files too, a head's text is the file itself.
    return removal.with_text_or_note(sql, *stay, current=backend.working_copy is not None)


def _clear_replays(turns: Turns, paths: Collection[str]) -> None:
    """Drop the diffs in stored results. The keys stay, or a retried write would land twice."""
    last = ""
    while True:
        with turns.backend.tables() as sql:
            rows = replays.results_after(sql, last, ROWS_PER_TURN)
        if not rows:
            return
        last = rows[-1][0]
        cleared: list[tuple[str, str]] = []
        for key, result in rows:
            kept = codec.loads(Committed, result)
            if telling := [each for each in kept.files if each.diff and each.path in paths]:
                for each in telling:
                    each.diff = None
                cleared.append((key, codec.dumps(kept)))
        if cleared:
            with turns.turn() as sql:
                for row in cleared:
                    replays.set_result(sql, *row)
