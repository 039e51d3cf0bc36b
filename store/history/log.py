"""Lists the versions of a file or a folder, and the drafts that wait there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from ..base.errors import GateError
from ..base.limits import PAGE_CHARS
from ..base.names import covers
from ..base.records import OUTSIDE, SEEN, Draft, VersionRow
from ..base.results import present
from ..base.signing import Receipt
from ..base.times import iso_time
from ..db.tables import audit, history, versions
from ..db.tables.history import Filter, Period
from ..db.tables.sql import Sql
from ..view import View, open_cursor
from . import diffs, drafts
from .origin import BLIND
from .overwritten import Loss, LossFinder, Overwrite

_DEFAULT_LIMIT = 20
_DEFAULT_LIMIT_SINCE = 100
_DRAFTS_LISTED = 20
_CHARS_PER_VERSION = 170
_LEAST_DIFF = 200
_DIFFED_BYTES = 256 * 1024 * 1024
_NO_END = 1 << 62
_VERSIONS_SEARCHED = 2000
_AGENTS_SAVES_SEARCHED = 200
_WORTH_NOTING = 10


class Query(NamedTuple):
    limit: int | None = None
    before: int | None = None
    """For a file this is a number, and for a folder it is what an earlier listing gave."""
    since: str | None = None
    agent: str | None = None
    diff: bool = False
    diff_chars: int = 0
    """This asks for diffs of up to this length each, in a listing that need not fit a page."""
    flags: bool = True
    """This asks for the waiting drafts and for undone changes, which takes reading texts."""
    scan: bool = True
    """This asks for a scan for changes from outside first."""


class Listed(NamedTuple):
    entry: VersionRow
    version: str | None = None
    undid: Sequence[Loss] = ()
    diff: str | None = None


@dataclass(slots=True)
class History:
    versions: list[Listed]
    conflicts: list[Draft]
    cursor: str
    before: int | None
    """Where there are older versions, this is the `before` that lists them."""
    partial: bool = False
    """Some files have yet to be looked at for changes from outside."""
    more_conflicts: bool = False

    def as_json(self, show: Callable[[str], str]) -> dict[str, Any]:
        return {
            "versions": [version_fields(each, show) for each in self.versions],
            "conflicts": [draft_fields(each, show) for each in self.conflicts],
            "cursor": self.cursor,
        } | present(before=self.before, partial=self.partial, more_conflicts=self.more_conflicts)


def list_history(view: View, path: str | None, query: Query) -> History:
    access, backend = view.access, view.backend
    since = query.since and open_cursor(view, query.since)
    places = [path] if path else list(access.roots)
    state = view.state(path, lazy=True) if path and access.allows(path) else None
    is_file = state is not None and state.kind != "folder" and state.head is not None
    scans = [access.refresh(place) for place in places if query.scan]
    with backend.tables() as sql:
        position = sql.position()
        period = Period(since or None, position)
        latest_event = audit.latest(sql)
        after = _time_of(sql, query.since)
    most = query.limit or _DRAFTS_LISTED
    conflicts = drafts.waiting(view, places, most + 1, query.agent, after) if query.flags else []
    conflicts, more_conflicts = conflicts[:most], len(conflicts) > most

    limit = query.limit or (_DEFAULT_LIMIT_SINCE if since else _DEFAULT_LIMIT)
    if path and is_file:
        found = _of_file(view, path, query, period if since else None)
    else:
        found = _of_folders(view, places, query, period, min(limit + 1, 1000))
    entries: list[VersionRow] = []
    max_chars = PAGE_CHARS - sum(_CHARS_PER_VERSION + len(each.paths[0]) for each in conflicts)
    more = False
    for entry in found:
        cost = _CHARS_PER_VERSION + len(
            entry.path + entry.agent + (entry.note or "") + (entry.other or "")
        )
        crowded = not query.limit and max_chars - cost < (PAGE_CHARS // 2 if query.diff else 0)
        if more := bool(entries) and (len(entries) == limit or crowded):
            break
        entries.append(entry)
        max_chars -= cost
    is_narrowed = query.before or query.since or query.agent
    if state and state.kind == "absent" and not (is_file or entries or conflicts or is_narrowed):
        raise view.missing(state)

    finder = LossFinder(view)
    listed = [
        Listed(
            _within_reach(view, entry),
            _version(view, entry),
            finder.undone_by(entry) if query.flags else [],
        )
        for entry in entries
    ]
    if query.diff_chars:
        listed = [e._replace(diff=_diff_of(view, e.entry, query.diff_chars)) for e in listed]
    elif query.diff:
        listed = list(_with_diffs(view, listed, max(max_chars, PAGE_CHARS // 2)))
    before = (entries[-1].number if is_file else entries[-1].id) if more else None
    # A listing checks only its own path, so its cursor knows nothing of new files around that.
    reach = len(path or "") if is_file or path not in access.roots else 0
    narrower = query.scan and bool(query.since and int(query.since.split("_")[1]) > reach)
    cursor = view.signer.cursor("history", position, reach, latest_event)
    return History(listed, conflicts, cursor, before, False in scans or narrower, more_conflicts)


def find_missing(
    view: View, places: Sequence[str], *, even_in_git: bool = False
) -> list[Overwrite]:
    """List the latest saves at or below the places whose overwritten work is or may be missing."""
    saves = set[VersionRow]()
    for place in places:
        with view.backend.tables() as sql:
            is_file = bool(versions.heads(sql, [place]))
        own = _of_file(view, place, Query(), None) if is_file else ()
        below = _of_folders(view, [place], Query(), None, 1000)
        latest = [*islice(own, _VERSIONS_SEARCHED), *islice(below, _VERSIONS_SEARCHED)]
        blind = [each for each in latest if each.action in BLIND]
        saves.update(each for each in blind if each.agent == OUTSIDE)
        saves.update(islice((e for e in blind if e.agent != OUTSIDE), _AGENTS_SAVES_SEARCHED))
    with view.backend.tables() as sql:
        harmless = history.harmless_among(sql, [each.id for each in saves])
    finder = LossFinder(view, even_in_git=even_in_git)
    unchecked = sorted((each for each in saves if each.id not in harmless), reverse=True)
    found = list(filter(None, map(finder.overwrite, unchecked)))
    # Each command is a new process, which would compare a whole day's texts again.
    if len(finder.harmless) >= _WORTH_NOTING and not view.access.read_only:
        with suppress(GateError), view.backend.transaction(durable=False) as sql:
            history.mark_harmless(sql, finder.harmless)
    return found


def version_fields(listed: Listed, show: Callable[[str], str]) -> dict[str, Any]:
    """Return a version as JSON, which is the same for tools, commands and the page."""
    entry = listed.entry
    moved = {"moved_from" if entry.digest else "moved_to": entry.other and show(entry.other)}
    undid = [loss._asdict() for loss in listed.undid] or None
    return {
        "path": show(entry.path),
        "version": listed.version,
        "number": entry.number or None,
        "commit": entry.commit or None,
        "time": iso_time(entry.time),
        "agent": entry.agent,
        "action": entry.action,
        "note": entry.note,
        "size": entry.size,
    } | present(**moved, undid=undid, diff=listed.diff, candidates=list(entry.candidates) or None)


def draft_fields(draft: Draft, show: Callable[[str], str]) -> dict[str, Any]:
    return {
        "draft": draft.id,
        "path": show(draft.paths[0]),
        "agent": draft.agent,
        "time": iso_time(draft.time),
        "error": draft.error,
        "size": draft.size,
    } | ({"note": draft.note[:200]} if draft.note else {})


def _time_of(sql: Sql, cursor: str | None) -> float:
    """Return the time of the last write or refusal before a cursor. One from 0.1 does not say."""
    marked = [int(each) for each in (cursor or "").split("_")[2:-1]]
    return max((event.time for event in audit.get(sql, marked).values()), default=0)


def _of_file(view: View, path: str, query: Query, period: Period | None) -> Iterator[VersionRow]:
    before = query.before or _NO_END
    with view.backend.tables() as sql:
        if period:
            found = iter(history.of_file(sql, path, before, period))
        else:
            # Older pages may lie under an earlier name, so the walk starts where the names part.
            exists = versions.at(sql, path, before)
            found = versions.lineage(sql, path, before + 1 if exists else _NO_END)
        for entry in found:
            if not view.access.allows(entry.path):
                return
            if entry.number < before and covers(query.agent, entry.agent):
                yield entry


def _of_folders(
    view: View, folders: Sequence[str], query: Query, period: Period | None, batch: int
) -> Iterator[VersionRow]:
    wanted = Filter(agent=query.agent or None, period=period)
    found = history.of_folders(view.backend.tables, folders, wanted, query.before, batch)
    return (entry for entry in found if view.access.allows(entry.path.rstrip("/")))


def _with_diffs(view: View, listed: list[Listed], max_chars: int) -> Iterator[Listed]:
    budget = _DIFFED_BYTES
    for index, each in enumerate(listed):
        if max_chars >= _LEAST_DIFF and budget > 0:
            fair = max(_LEAST_DIFF, max_chars // min(4, len(listed) - index))
            each = each._replace(diff=_diff_of(view, each.entry, fair * 9 // 10))
            max_chars -= len(each.diff or "") * 10 // 9
            budget -= each.entry.size
        yield each


def _diff_of(view: View, entry: VersionRow, max_chars: int) -> str | None:
    is_change = diffs.changes_a_file(entry) and entry.action != SEEN
    return diffs.of_version(view, entry, max_chars) if is_change else None


def _version(view: View, entry: VersionRow) -> str | None:
    if not entry.number:
        return None
    return view.signer.version(entry.path, entry.digest, Receipt(entry.number, "partial"))


def _within_reach(view: View, entry: VersionRow) -> VersionRow:
    hidden = entry.other and not view.access.allows(entry.other.rstrip("/"))
    return entry._replace(other=None) if hidden else entry
