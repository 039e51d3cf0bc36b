"""Plans the undoing of past changes, so that everyone's later edits stay.

The versions are gone through newest first, each changing only where a file should end up and what
it should hold. The files move at the end, all at once, so that swaps and rotations undo too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from ..base.errors import GateError
from ..base.limits import CLASH_CHARS, DIFF_CHARS, MAX_CHANGES
from ..base.names import check_one
from ..base.paths import overlap, upwards, within
from ..base.records import OUTSIDE, RECOVER, State, VersionRow
from ..base.requests import Revert, Written
from ..db.tables import history, undone, versions
from ..db.tables.history import Filter, Period
from ..history.in_git import GitSearch
from ..history.overwritten import LossFinder
from ..view import View, open_cursor
from . import clashes
from .clashes import Resolutions
from .recover import Recovery, stage_recovery
from .refusals import Refusal
from .revert_text import TextReverter
from .staging import StagedFile, Staging

_MOST_VERSIONS = 100 * MAX_CHANGES


def plan_revert(
    staging: Staging, request: Revert, recoveries: list[Recovery], max_chars: int | None
) -> None:
    """Stage an undo, or the `recoveries`. Raise a refusal if that cannot land."""
    view = staging.view
    resolutions = Resolutions(view.signer, request.resolutions)
    texts = TextReverter(view, resolutions)
    if request.recover:
        stage_recovery(staging, texts, recoveries)
    else:
        staging.plan.undoes, returned = _standing(view, _select(view, request))
        _Reverter(staging, texts, returned).undo(staging.plan.undoes)
    if resolutions.has_outdated() or texts.disputes or texts.obstacles:
        show, job = view.access.show, "recovery" if request.recover else "undo"
        named = [(f"{show(each.path)}: ", each) for each in texts.disputes]
        shown = clashes.show_all(view.signer, named, max_chars or DIFF_CHARS + CLASH_CHARS - 1000)
        stale = sorted({*(each.path for _, each in named), *texts.obstacles})
        causes = "".join(f" {show(path)}: {why}" for path, why in texts.obstacles.items())
        opening = (
            f"Later changes are in the way of the {job}." if named else f"No {job} is possible."
        )
        refusal = Refusal(
            "conflict",
            f"{opening}{resolutions.remarks()}{causes}",
            mergeable=False,
            clashes=shown,
            more_clashes=len(named) - len(shown),
            stale=list(map(show, stale)),
            draft=None,
        )
        refusal.path = next(iter(stale), view.access.roots[0])
        raise refusal


def describe_revert(staging: Staging, files: list[Written]) -> None:
    """Say in the results which files an undo deletes, and where git has committed the work."""
    git = GitSearch(staging.view)
    git.load_committed(
        path
        for path, staged in staging.files.items()
        if staged.actions and not staged.is_unread() and staged.state.kind == "file"
    )
    for written in files:
        if (
            (staged := staging.files.get(written.path))
            and staged.actions
            and not staged.is_unread()
        ):
            before, now = staged.read(), staged.state
            if written.action != RECOVER and now.kind == "file":
                after = now.read(0, now.size)
                written.committed_in_git = git.has_committed(now.path, before, after)
            written.action = written.action if staged.exists else "delete"


def _standing(view: View, entries: list[VersionRow]) -> tuple[list[VersionRow], set[int]]:
    """Return the versions that are not undone yet, and those of them that a stale save put back."""
    with view.backend.tables() as sql:
        pending = set(undone.pending(sql, entries))
        undos = {each: undone.undo_of(sql, each) for each in entries if each not in pending}
    finder = LossFinder(view)
    overwritten = {
        each for each in set(undos.values()) if each and finder.brought_back_unseen(each)
    }
    returned = {entry.id for entry, undo in undos.items() if undo in overwritten}
    return [each for each in entries if each in pending or each.id in returned], returned


def _select(view: View, request: Revert) -> list[VersionRow]:
    """Return the versions to undo, newest first."""
    access = view.access
    places = [request.path] if request.path else access.roots if request.commit is None else ()
    since = request.since and open_cursor(view, request.since)
    with view.backend.tables() as sql:
        wanted = Filter(
            request.commit, request.by, Period(since, sql.position()) if since else None
        )
        found = history.changes(sql, places, wanted, _MOST_VERSIONS)
    if len(found) == _MOST_VERSIONS:
        raise _too_many()
    entries = [entry for entry in found if access.allows(entry.path.rstrip("/"))]
    if not entries:
        what = f"in commit {request.commit}" if request.commit is not None else f"by {request.by}"
        raise GateError("not_found", f"There are no changes {what} here to undo.")
    if request.by:
        check_one(request.by, (entry.agent for entry in entries))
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


@dataclass(slots=True, eq=False)
class _File:
    staged: StagedFile
    target: str
    deleted: bool = False
    """It has been deleted, so its staged file is on no path yet."""


class _Reverter:
    def __init__(self, staging: Staging, texts: TextReverter, returned: set[int]) -> None:
        self._returned = returned
        self._staging = staging
        self._view = staging.view
        self._texts = texts
        self._files: dict[str | int, _File] = {}
        """The key is the file's path now or, if it was deleted, the id of that version."""

    def undo(self, entries: list[VersionRow]) -> None:
        folders = [entry for entry in entries if not entry.number]
        entries = self._by_arrival(self._rename_back(entries, folders))
        runs = _runs([entry for entry in entries if entry.number])
        ends = {entry.id: self._follow(entry) for entry in entries if entry.id in runs}
        only_moving = all(entry.action == "move" for entry in entries)
        there = [path for path, removal in ends.values() if not removal]
        self._ask_for(there, only_moving=only_moving)
        for _, commit in groupby(entries, lambda entry: entry.commit):
            # A folder's own row takes along what its files' rows have not.
            for entry in sorted(commit, key=lambda entry: not entry.number):
                if entry.id in runs:
                    self._undo_run(entry, runs[entry.id], *ends[entry.id])
                elif entry.other and not entry.number:
                    self._undo_folder_move(entry.path.rstrip("/"), entry.other.rstrip("/"))
        self._move_files()
        if not self._staging.plan.moved_folders:
            self._undo_folders(folders)

    def _rename_back(
        self, entries: list[VersionRow], folders: list[VersionRow]
    ) -> list[VersionRow]:
        """Undo a lone folder move with one rename, and return what is left to undo."""
        if len(folders) != 1 or not folders[0].other:
            return entries
        old, new = folders[0].path.rstrip("/"), folders[0].other.rstrip("/")
        inner = {
            e
            for e in entries
            for end in (old, new)
            for p in (e.path, e.other)
            if p and overlap(p, end)
        }
        self._view.access.check_writable(new)
        if (
            any(entry.commit != folders[0].commit for entry in inner)
            or self._view.state(new).kind != "folder"
            or self._staging.is_taken(old)
        ):
            return entries
        self._staging.move_folder(new, old, file_by_file=False)
        return [entry for entry in entries if entry not in inner]

    def _by_arrival(self, entries: list[VersionRow]) -> list[VersionRow]:
        """Represent each move by its arrival alone, whichever half was selected."""
        found: dict[VersionRow, None] = {}
        for entry in entries:
            if entry.number and entry.other and not entry.digest:
                with self._view.backend.tables() as sql:
                    entry = versions.other_half(sql, entry) or entry._replace(other=None)
            found[entry] = None
        return list(found)

    def _follow(self, entry: VersionRow) -> tuple[str, VersionRow | None]:
        """Return where a version's file is now, or where it was removed and by which version."""
        if entry.id in self._returned and self._view.state(entry.path).kind == "file":
            return entry.path, None
        if not entry.digest:
            return entry.path, entry
        with self._view.backend.tables() as sql:
            return versions.follow(sql, entry.path, entry.number)

    def _ask_for(self, paths: Sequence[str], *, only_moving: bool) -> None:
        allowed = list(dict.fromkeys(filter(self._view.access.allows, paths)))
        if len(allowed) > MAX_CHANGES:
            raise _too_many()
        self._view.load(allowed, set(allowed) if only_moving else ())

    def _undo_run(
        self, newest: VersionRow, oldest: VersionRow, path: str, removal: VersionRow | None
    ) -> None:
        for end in filter(None, (newest.path, newest.other)):
            self._view.access.check_writable(end)
        with self._view.backend.tables() as sql:
            previous = versions.previous(sql, oldest)
        file = self._file(path, removal)
        if previous is None and oldest.number > 1:
            self._texts.obstacles[path] = "the version before has been pruned."
        elif (previous and previous.digest) != newest.digest:
            self._texts.undo(file.staged, previous, newest)
        if newest.other and file.target == newest.path:
            file.target = newest.other

    def _file(self, path: str, removal: VersionRow | None = None) -> _File:
        key = removal.id if removal else path
        if key not in self._files:
            if len(self._files) == MAX_CHANGES:
                raise _too_many()
            self._view.access.check_writable(path)
            # Something outside may have taken it away, unseen until now.
            there = not removal and self._view.state(path).kind == "file"
            staged = (
                self._staging.file(path)
                if there
                else StagedFile(State(path, "absent"), path, False)
            )
            self._files[key] = _File(staged, path, deleted=not there)
        return self._files[key]

    def _undo_folder_move(self, old: str, new: str) -> None:
        paths = [path for path, child in self._view.walk(new) if child.kind == "file"]
        self._ask_for(paths, only_moving=True)
        for path in filter(self._view.access.allows, paths):
            self._file(path)
        for file in self._files.values():
            if within(file.target, new):
                file.target = old + file.target[len(new) :]

    def _move_files(self) -> None:
        staging = self._staging
        existing = [file for file in self._files.values() if file.staged.exists]
        moving = [file for file in existing if file.deleted or file.target != file.staged.path]
        places = [p for file in moving for p in (file.target, *self._folders_above(file.target))]
        self._view.load(places, set(places))
        for file in moving:
            if not file.deleted:
                staging.lift(file.staged)
        for file in moving:
            above = (self._view.state(path, lazy=True) for path in self._folders_above(file.target))
            if staging.is_taken(file.target) or any(state.kind == "file" for state in above):
                self._texts.obstacles[file.target] = "the path is taken."
            elif file.deleted:
                staging.file(file.target).put(file.staged.read())
                staging.file(file.target).actions.append("revert")
            else:
                staging.place(file.staged, file.target)

    def _folders_above(self, path: str) -> list[str]:
        """Return the served folders above a path."""
        return [each for each in upwards(path)[1:] if self._view.access.serves(each)]

    def _undo_folders(self, folders: Sequence[VersionRow]) -> None:
        staging, view = self._staging, self._view
        wanted: dict[str, bool] = {}
        for entry in folders:
            if entry.other:
                old, new = entry.path.rstrip("/"), entry.other.rstrip("/")
                inner = (path for path, child in view.walk(new) if child.kind == "folder")
                for path in (new, *inner):
                    wanted[path], wanted[old + path[len(new) :]] = False, True
            else:
                wanted[entry.path.rstrip("/")] = entry.action == "rmdir"
        paths = sorted(filter(view.access.allows, wanted), reverse=True)
        view.load(paths, wanted)
        for path in paths:
            if wanted[path] and not staging.is_taken(path) and view.state(path).kind == "absent":
                staging.make_folder(path)
            elif (
                not wanted[path] and view.state(path).kind == "folder" and not staging.left_in(path)
            ):
                staging.remove_folder(path)


def _runs(entries: Sequence[VersionRow]) -> dict[int, VersionRow]:
    """Group a file's consecutive versions, and map each run's newest id to its oldest entry."""
    runs: dict[int, VersionRow] = {}
    newest: dict[str, int] = {}
    for entry in entries:
        later = runs.get(newest.get(entry.path, 0))
        joins = later and later.number == entry.number + 1 and entry.digest
        if not (later and joins and not entry.other and not later.other):
            newest[entry.path] = entry.id
        runs[newest[entry.path]] = entry
    return runs


def _too_many() -> GateError:
    return GateError(
        "too_large",
        f"One commit holds {MAX_CHANGES} changes. Narrow the undo with `path` or `since`.",
    )
