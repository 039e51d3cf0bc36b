"""Chooses the versions that a revert undoes: those that it names, and that still stand."""

from collections.abc import Sequence
from itertools import product

from ..base.chunks import chunks
from ..base.errors import GateError, TooMany
from ..base.limits import MAX_CHANGES
from ..base.names import check_one
from ..base.records import OUTSIDE, VersionRow
from ..base.requests import Left, Revert
from ..db.tables import history, undone
from ..db.tables.history import Filter, Period
from ..history import turns
from ..history.overwritten import LossFinder
from ..view import View, open_cursor

_MOST_VERSIONS = 100 * MAX_CHANGES
_PATHS_PER_PART = MAX_CHANGES // 2
"""One path may have had several files."""
_FIRST_PLACE = ""
"""The last part starts here."""


def select(view: View, request: Revert) -> tuple[list[VersionRow], list[Left]]:
    """Return the versions to undo, newest first, and why others that it names are left."""
    named, unsure = _named(view, request)
    if part := request.part:
        named = [each for each in named if part[0] <= _place(each) <= part[1]]
    with view.backend.tables() as sql:
        pending = set(undone.pending(sql, named))
        undos = {each: undone.undo_of(sql, each) for each in named if each not in pending}
        unsure = undone.pending(sql, unsure)
    left = [
        Left(each.path, f"commit {each.commit} is unsure: by {' or '.join(each.candidates)}.")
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


def too_many() -> TooMany:
    return TooMany(f"One commit holds {MAX_CHANGES} changes.")


def in_parts(view: View, request: Revert, entries: list[VersionRow]) -> TooMany:
    """Split an undo into ranges of paths. A folder comes after its files, which empty it."""
    error, places = too_many(), sorted({_FIRST_PLACE, *map(_place, entries)})
    error.parts = [(part[0], part[-1]) for part in chunks(places, _PATHS_PER_PART)][::-1]
    if request.turns or request.turn_ids:
        chosen = turns.to_undo(view, request, _places(view, request))
        error.turn_ids = tuple(work.turn.id for work in chosen)
    command = "undo" if error.turn_ids else "revert"
    error.message += f" Narrow it with `path`, or run `casgate {command}`, which makes several."
    return error


def has_more_parts(request: Revert) -> bool:
    return request.part is not None and request.part[0] != _FIRST_PLACE


def _places(view: View, request: Revert) -> Sequence[str]:
    return [request.path] if request.path else view.access.roots if request.commit is None else ()


def _place(entry: VersionRow) -> str:
    """Both halves of a move go by where it ended, so that they are undone together."""
    return entry.other if entry.other and not entry.digest else entry.path


def _named(view: View, request: Revert) -> tuple[list[VersionRow], list[VersionRow]]:
    """Return the versions that a request names, and the unsure ones that may be its agent's."""
    access, places = view.access, _places(view, request)
    since = request.since and open_cursor(view, request.since)
    names, commits = (request.by, *request.also_by), (request.commit, *request.also_commits)
    found, unsure = list[VersionRow](), list[VersionRow]()
    if request.turns or request.turn_ids:
        for work in turns.to_undo(view, request, places):
            found, unsure = found + work.changes, unsure + work.unsure
    else:
        with view.backend.tables() as sql:
            period = Period(since, sql.position()) if since else None
            for commit, name in product(commits, names):
                wanted = Filter(commit, name, period)
                found += history.changes(sql, places, wanted, _MOST_VERSIONS)
                unsure += [] if request.commit else history.unsure(sql, name, places, period)
    if len(found) >= _MOST_VERSIONS:
        raise GateError("too_large", "That is too much to undo. Narrow it with `path` or `since`.")
    found = sorted(set(found), reverse=True)
    if request.among is not None:
        among = set(request.among)
        found, unsure = ([each for each in rows if each.id in among] for rows in (found, unsure))
    if request.commit is None:  # An unsure change is undone only by its commit's number.
        unsure = list(dict.fromkeys(unsure + [each for each in found if each.candidates]))
        found = [each for each in found if not each.candidates]
    entries = [entry for entry in found if access.allows(entry.path.rstrip("/"))]
    unsure = [entry for entry in unsure if access.allows(entry.path)]
    if not (entries or unsure):
        by = f"by {', '.join(filter(None, names))}"
        what = by if request.commit is None else f"in commit {request.commit}"
        kind = "changes" if request.among is None else "uncommitted changes"
        raise GateError("not_found", f"There are no {kind} {what} here to undo.")
    if request.also_commits and (
        lacking := set(filter(None, commits)) - {each.commit for each in entries}
    ):
        raise GateError("not_found", f"There are no changes in commit {min(lacking)} here to undo.")
    for name in filter(None, names):
        check_one(name, (entry.agent for entry in entries))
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
    return entries, unsure
