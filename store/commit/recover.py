"""Plans the return of work that a save overwrote unseen, and keeps the rest of that save.

A stale save and the version that it replaced were both made from one older version. So the changes
from that base to the replaced version are merged into the file as it is now.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ..access import Access
from ..base.errors import GateError, Raced
from ..base.limits import MAX_CHANGES
from ..base.records import RECOVER, VersionRow
from ..base.requests import Revert
from ..db.tables import history, versions
from ..db.tables.history import Filter, Period
from ..history.details import check_known, look_for_outside_changes
from ..history.log import find_missing, version_before
from ..history.origin import BLIND, Origins
from ..history.overwritten import Overwrite
from ..view import View, open_cursor
from .revert_text import TextReverter
from .staging import Staging

_MOST_NAMED = 5


class Recovery(NamedTuple):
    head: VersionRow
    changes: list[tuple[VersionRow, VersionRow]]
    """Each change to make again, as the versions before and after it."""


def find_recoveries(access: Access, request: Revert) -> list[Recovery]:
    """Return what to bring back, oldest first. This may take the lock, so it precedes planning."""
    view = View(access)
    places = [request.path] if request.path else list(access.roots)
    for place in places:
        check_known(access, place)
    look_for_outside_changes(view, places)
    if request.base is not None:
        return [_from_base(view, request.path, request.base, request.commit)]
    # Whoever names one file wants its work back in it, even if git has a copy.
    one_file = bool(request.path) and access.allows(places[0]) and _is_file(view, places[0])
    found = find_missing(view, places, even_in_git=one_file)
    # A recovery closes the matter for a file, so the filters pick whole files.
    wanted = {each.head.path for each in found if _is_wanted(view, each, request)}
    # One file without a text to bring back must not stop the recovery of all the others.
    found = [each for each in found if each.steps and (one_file or _is_kept(each))]
    paths = set(sorted(wanted.intersection(each.head.path for each in found))[:MAX_CHANGES])
    if wanted and not paths:
        raise _cannot_know([access.show(path) for path in sorted(wanted)])
    chosen = [each for each in reversed(found) if each.head.path in paths]
    return [Recovery(each.head, list(_changes(view, each))) for each in chosen]


def stage_recovery(staging: Staging, texts: TextReverter, recoveries: list[Recovery]) -> None:
    view = staging.view
    view.load([each.head.path for each in recoveries])
    for head, changes in recoveries:
        path = head.path
        view.access.check_writable(path)
        if view.state(path).number != head.number:
            raise Raced
        staged = staging.file(path)
        for base, wanted in changes:
            texts.undo(staged, wanted, base)
        staged.actions.append(RECOVER)


def _from_base(view: View, path: str | None, number: int, commit: int | None) -> Recovery:
    """Take the caller's word for the version that a save was made from."""
    if not (path and view.access.allows(path) and _is_file(view, path)):
        raise GateError("invalid_arguments", "A base is a number of one file, so name the file.")
    state, name = view.state(path), view.access.show(path)
    base, _ = view.past(state, number)
    with view.backend.tables() as sql:
        later = takewhile(
            lambda e: e.number > number, versions.lineage(sql, path, state.number + 1)
        )
        saves = (e for e in later if (e.commit == commit if commit else e.action in BLIND))
        save = next((each for each in saves if each.digest), None)
    if not (save and state.head and (replaced := version_before(view, save))):
        where = f" in commit {commit}" if commit else ""
        raise GateError("not_found", f"{name} has no save{where} after number {number}.")
    return Recovery(state.head, [(base, replaced)])


def _changes(view: View, overwrite: Overwrite) -> Iterator[tuple[VersionRow, VersionRow]]:
    save, replaced = overwrite.save, overwrite.replaced
    if not save.digest or not replaced.digest:
        yield save, replaced
        return
    # Without the replaced text, only the changes that are known to be missing can come back.
    base = (replaced.blob and Origins(view, save).common_base(save, replaced)) or replaced
    # A save may lack a change from before its base, as when a script filters lines out.
    for before, after in reversed(overwrite.steps):
        if before and after.number <= base.number:
            yield before, after
    if base.digest != replaced.digest:
        yield base, replaced


def _is_kept(overwrite: Overwrite) -> bool:
    """Tell whether the history has the replaced text, or else those of the missing changes."""
    if overwrite.replaced.blob or not overwrite.replaced.digest:
        return True
    kept = all(each and each.blob for step in overwrite.steps for each in step)
    return kept and bool(overwrite.save.digest)


def _cannot_know(names: list[str]) -> GateError:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return GateError(
        "not_found",
        f"casgate cannot know what work was overwritten in {', '.join(names[:_MOST_NAMED])}{more}: "
        "a text that it needs is not kept, or there was too much to compare. It found nothing "
        "else to recover.",
    )


def _is_file(view: View, path: str) -> bool:
    state = view.state(path, lazy=True)
    return state.head is not None and state.kind != "folder"


def _is_wanted(view: View, overwrite: Overwrite, request: Revert) -> bool:
    """Apply the request's filters to the save, or to any of the changes that it overwrote."""
    ids = [overwrite.save.id, *(after.id for _, after in overwrite.steps + overwrite.doubtful)]
    since = request.since and open_cursor(view, request.since)
    with view.backend.tables() as sql:
        period = Period(since, sql.position()) if since else None
        return history.any_passes(sql, ids, Filter(request.commit, request.by, period))
