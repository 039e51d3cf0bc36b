"""Chooses the versions that a revert undoes: those that it names, and that still stand."""

from collections import defaultdict
from itertools import product

from ..base.chunks import chunks
from ..base.errors import GateError
from ..base.limits import MAX_CHANGES
from ..base.names import check_one
from ..base.records import OUTSIDE, VersionRow
from ..base.requests import Left, Revert
from ..db.tables import history, undone, versions
from ..db.tables.history import Filter, Period
from ..db.tables.sql import Sql
from ..history import turns
from ..history.overwritten import LossFinder
from ..view import View, open_cursor

_MOST_VERSIONS = 100 * MAX_CHANGES
_PATHS_PER_PART = MAX_CHANGES // 2
"""One path may have had several files."""
_UNSURE = "commit {} is unsure: by {}. Revert it by that number."


def select(view: View, request: Revert) -> tuple[list[VersionRow], list[Left]]:
    """Return the versions to undo, newest first, and why others that it names are left."""
    rows = _named(view, request)
    # An unsure change is undone only by its commit's number.
    named = [each for each in rows if request.commit or not each.candidates]
    with view.backend.tables() as sql:
        pending = set(undone.pending(sql, named))
        undos = {each: undone.undo_of(sql, each) for each in named if each not in pending}
        unsure = undone.pending(sql, sorted(set(rows).difference(named)))
    left = [
        Left(each.path, _UNSURE.format(each.commit, " or ".join(each.candidates)))
        for each in unsure
    ]
    # What was undone stands again if an older text has brought it back.
    finder, taken_back = LossFinder(view), set[VersionRow]()
    for undo in filter(None, dict.fromkeys(undos.values())):
        if (bringer := finder.bringer(undo)) and finder.is_anew(bringer):
            why = f"it was undone, and {bringer.agent} made it anew in commit {bringer.commit}."
            left.append(Left(bringer.path, why))
        elif bringer:
            taken_back.add(undo)
    return [each for each in named if each in pending or undos[each] in taken_back], left


def in_parts(view: View, request: Revert, entries: list[VersionRow]) -> list[tuple[int, ...]]:
    """Split an undo by its paths. A folder comes after its files, which empty it."""
    by_place = defaultdict[str, list[int]](list)
    with view.backend.tables() as sql:
        renamed = renames(sql, entries)
    for each in entries:
        by_place[_place(renamed.get(each, each))].append(each.id)
    # The last part also gets what is not to be undone, so that it can say why.
    undoing = set(entries)
    by_place[min(by_place)] += (each.id for each in _named(view, request) if each not in undoing)
    parts = list(chunks(sorted(by_place), _PATHS_PER_PART))
    return [tuple(each for place in part for each in by_place[place]) for part in reversed(parts)]


def renames(sql: Sql, entries: list[VersionRow]) -> dict[VersionRow, VersionRow]:
    """Map both halves of each rename by a command to the arrival that a move would have had.

    A rename shows as the removal of a file and the making of one, and only one, with its bytes.
    The files that a command names are recorded first, so its other changes may be a commit later.
    """
    alike = defaultdict[tuple[object, ...], list[VersionRow]](list)
    for each in entries:
        if each.action == "create" and each.size:
            alike[each.commit, each.note, each.digest].append(each)
    for each in entries if alike else ():
        if each.action == "delete" and (last := versions.previous(sql, each)):
            keys = ((each.commit + step, each.note, last.digest) for step in (0, 1, -1))
            if made := next(filter(None, map(alike.get, keys)), None):
                made.append(each)
    found: dict[VersionRow, VersionRow] = {}
    for pair in alike.values():
        if [each.action for each in pair] == ["create", "delete"] and pair[0].path != pair[1].path:
            found |= dict.fromkeys(pair, pair[0]._replace(action="move", other=pair[1].path))
    return found


def _place(entry: VersionRow) -> str:
    """Both halves of a move go by where it ended, so that they are undone together."""
    return entry.other if entry.other and not entry.digest else entry.path


def _named(view: View, request: Revert) -> list[VersionRow]:
    """Return the versions that a request names, with the unsure ones that may be its agent's."""
    access = view.access
    if request.part:
        with view.backend.tables() as sql:
            return sorted(history.with_ids(sql, request.part), reverse=True)
    places = [request.path] if request.path else access.roots if request.commit is None else ()
    since = request.since and open_cursor(view, request.since)
    names, commits = (request.by, *request.also_by), (request.commit, *request.also_commits)
    found: set[VersionRow] = set()
    if request.turns or request.turn_ids:
        for work in turns.to_undo(view, request, places):
            found.update(work.changes, () if request.commit else work.unsure)
    else:
        with view.backend.tables() as sql:
            period = Period(since, sql.position()) if since else None
            for commit, name in product(commits, names):
                wanted = Filter(commit, name, period)
                found.update(history.changes(sql, places, wanted, _MOST_VERSIONS))
                found.update(() if request.commit else history.unsure(sql, name, places, period))
    if len(found) >= _MOST_VERSIONS:
        raise GateError("too_large", "That is too much to undo. Narrow it with `path` or `since`.")
    if request.among is not None:
        among = set(request.among)
        found = {each for each in found if each.id in among}
    entries = sorted((e for e in found if access.allows(e.path.rstrip("/"))), reverse=True)
    if not entries:
        by = f"by {', '.join(filter(None, names))}"
        what = by if request.commit is None else f"in commit {request.commit}"
        kind = "changes" if request.among is None else "uncommitted changes"
        raise GateError("not_found", f"There are no {kind} {what} here to undo.")
    if request.also_commits and (
        lacking := set(filter(None, commits)) - {each.commit for each in entries}
    ):
        raise GateError("not_found", f"There are no changes in commit {min(lacking)} here to undo.")
    for name in filter(None, names):
        check_one(name, (each.agent for each in entries if request.commit or not each.candidates))
    if request.commit is not None and len(entries) < len(found):
        raise GateError(
            "not_allowed",
            "That commit also changed files out of your reach. Pass `path` to undo a part.",
        )
    outside = {entry.path for entry in entries if entry.agent == OUTSIDE}
    if request.commit is not None and len(outside) > 1 and not request.path:
        raise GateError(
            "invalid_arguments",
            f"Commit {request.commit} holds changes from outside to {len(outside)} files, which "
            "were only noticed together. Pass `path` with the file or the folder to undo.",
        )
    return entries
