"""Plans the return of work that a save overwrote unseen, and keeps the rest of that save.

A stale save and the version that it replaced were both made from one older version. So the changes
from that base to the replaced version are merged into the file as it is now.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from ..access import Access
from ..base.errors import GateError, Raced
from ..base.limits import MAX_CHANGES
from ..base.records import RECOVER, VersionRow
from ..base.requests import Left, Revert
from ..db.tables import history, versions
from ..db.tables.history import Filter, Period
from ..history.in_git import holds
from ..history.log import find_missing
from ..history.origin import BLIND, Origins
from ..history.overwritten import Overwrite
from ..history.reports import check_known, has_versions, look_for_outside_changes
from ..view import View, open_cursor
from .revert_text import TextReverter
from .staging import Staging

_SAVES_TRIED = 50
_CANNOT_KNOW = (
    "casgate cannot know what work was overwritten: a text that it needs is not kept, or there "
    "was too much to compare."
)


class Recovery(NamedTuple):
    save: VersionRow
    head: VersionRow
    changes: list[tuple[VersionRow, VersionRow]]
    """Each change to make again, as the versions before and after it."""
    why_not: str | None = None


def find_recoveries(access: Access, request: Revert) -> list[Recovery]:
    """Return what to bring back, in order. This may take the lock, so it precedes planning."""
    view = View(access)
    places = [request.path] if request.path else list(access.roots)
    for place in places:
        check_known(access, place)
    look_for_outside_changes(view, places)
    one_file = bool(request.path) and access.allows(places[0]) and has_versions(view, places[0])
    if request.base is not None and not one_file:
        raise GateError("invalid_arguments", "A base is a number of one file, so name the file.")
    # Whoever names one file wants its work back in it, even if git has a copy.
    found = find_missing(view, places, even_in_git=one_file)
    # A recovery closes the matter for a file, so the filters pick whole files.
    wanted = {each.head.path for each in found if _is_wanted(view, each, request)}
    if request.base is not None:
        wanted = {places[0]}
    chosen = {
        each.save: Recovery(each.save, each.head, list(_changes(view, each)))
        if each.steps and _is_kept(each)
        else Recovery(each.save, each.head, [], _CANNOT_KNOW)
        for each in found
        if each.head.path in wanted
    }
    if request.base is not None and (told := _from_base(view, places[0], request)):
        chosen[told.save] = told
    if request.dismiss:
        chosen = {save: Recovery(save, each.head, []) for save, each in chosen.items()}
    if one_file and chosen and all(each.why_not for each in chosen.values()):
        raise GateError("not_found", f"{access.show(places[0])}: {_CANNOT_KNOW}")
    return sorted(chosen.values(), key=lambda each: (each.head.path, each.save.id))


def stage_recovery(
    staging: Staging, texts: TextReverter, recoveries: Sequence[Recovery]
) -> list[Left]:
    view, why_left = staging.view, dict[str, str]()
    possible = [each for each in recoveries if not each.why_not]
    paths = sorted({each.head.path for each in possible})
    why_left |= dict.fromkeys(paths[MAX_CHANGES:], "this recovery is full, so recover again.")
    view.load(paths[:MAX_CHANGES])
    for _, head, changes, _ in possible:
        if head.path not in why_left and (why := _stage(staging, texts, head, changes)):
            why_left[head.path] = why
    files = list(staging.files.values())
    reasons = texts.unchangeable([(staged, staged.path) for staged in files])
    for staged, why in zip(files, reasons, strict=True):
        if why := why_left.get(staged.path) or why:
            why_left[staged.path] = why
            staged.reset()
    unknown = {each.head.path: each.why_not for each in recoveries if each.why_not}
    return [Left(path, why) for path, why in (unknown | why_left).items()]


def _stage(
    staging: Staging,
    texts: TextReverter,
    head: VersionRow,
    changes: list[tuple[VersionRow, VersionRow]],
) -> str | None:
    """Make a file's lost changes again, or say why that cannot be done."""
    state = staging.view.state(head.path)
    if state.number != head.number:
        raise Raced
    if state.kind == "folder":
        return "a folder has taken its path."
    staged = staging.file(head.path)
    for base, wanted in changes:
        if why := texts.undo(staged, wanted, base):
            return why
    staged.actions.append(RECOVER)
    if not staged.exists:
        staged.number = head.number + 1  # This makes it a version, although there is no file.
    return None


def _from_base(view: View, path: str, request: Revert) -> Recovery | None:
    """Take the caller's word for the version that a save was made from.

    The save is the one in the request's commit, or else the latest whose loss still shows.
    """
    state, commit = view.state(path), request.commit
    base, text = view.past(state, request.base or 0)
    with view.backend.tables() as sql:
        lineage = versions.lineage(sql, path, state.number + 1)
        since = [e for e in takewhile(lambda e: e.number >= base.number, lineage) if e.digest]
    saves = [
        (save, replaced)
        for save, replaced in pairwise(since)
        if (save.commit == commit if commit else save.action in BLIND)
    ]
    if not (saves and state.head):
        where = f" in commit {commit}" if commit else ""
        name = view.access.show(path)
        raise GateError("not_found", f"{name} has no save{where} after number {base.number}.")
    now = state.read(0, state.size) if state.kind == "file" else None
    for save, replaced in islice(saves, _SAVES_TRIED):
        if not holds(path, text, view.text_of(replaced), now):
            return Recovery(save, state.head, [(base, replaced)])
    return None


def _changes(view: View, overwrite: Overwrite) -> Iterator[tuple[VersionRow, VersionRow]]:
    save, replaced = overwrite.save, overwrite.replaced
    if not save.digest:
        yield save, replaced
        return
    # Without the replaced text, only the changes that are known to be missing can come back.
    base = (replaced.blob and Origins(view, save).common_base(save, replaced)) or replaced
    base = base if base.digest else replaced
    # A save may lack a change from before its base, as when a script filters lines out.
    for before, after in reversed(overwrite.steps):
        if before and after.number <= base.number:
            yield before, after
    if base.digest != replaced.digest:
        yield base, replaced


def _is_kept(overwrite: Overwrite) -> bool:
    """Tell whether the history has the replaced text, or else those of the missing changes."""
    if overwrite.replaced.blob:
        return True
    kept = all(each and each.blob for step in overwrite.steps for each in step)
    return kept and bool(overwrite.save.digest)


def _is_wanted(view: View, overwrite: Overwrite, request: Revert) -> bool:
    """Apply the request's filters to the save, or to any of the changes that it overwrote."""
    ids = [overwrite.save.id, *(after.id for _, after in overwrite.steps + overwrite.doubtful)]
    since = request.since and open_cursor(view, request.since)
    with view.backend.tables() as sql:
        period = Period(since, sql.position()) if since else None
        return history.any_passes(sql, ids, Filter(request.commit, request.by, period))
