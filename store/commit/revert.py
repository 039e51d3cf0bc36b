"""Plans the undoing of past changes, so that everyone's later edits stay.

The versions are gone through newest first, each changing only where a file should end up and what
it should hold. The files move at the end, all at once, so that swaps and rotations undo too.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import filterfalse, groupby

from ..base.errors import TooMany
from ..base.limits import CLASH_CHARS, DIFF_CHARS, MAX_CHANGES, MAX_FILE_BYTES
from ..base.paths import overlap, upwards, within
from ..base.records import RECOVER, UNDO_PART, UNDO_TOOL, State, VersionRow
from ..base.requests import Committed, Left, Revert, Written
from ..db.tables import versions
from ..db.tables.sql import Sql
from ..history import turns
from ..history.in_git import GitSearch
from ..history.links import changed_links
from ..history.origin import RESTORING, file_now
from ..losses import RECENT_VERSIONS
from ..view import View
from . import clashes
from .clashes import Resolutions
from .recover import Recovery, stage_recovery
from .refusals import Refusal
from .revert_selection import in_parts, renames, select
from .revert_text import TextReverter
from .staging import StagedFile, Staging

_OUT_OF_REACH = "a place that it has been moved to or from is out of your reach."
_FULL = f"One commit holds {MAX_CHANGES} changes."
_LINK_IN_THE_WAY = "a symbolic link has taken its place, or its folder's."


def plan_revert(
    staging: Staging, request: Revert, recoveries: Sequence[Recovery], max_chars: int | None
) -> Committed:
    """Plan an undo, or the `recoveries`. A clash refuses it, and any other obstacle leaves a file.

    One commit or one file, of which nothing can be done, is refused too.
    """
    view = staging.view
    resolutions = Resolutions(view.signer, request.resolutions)
    texts = TextReverter(view, resolutions, request)
    entries, passed_over = list[VersionRow](), list[Left]()
    if request.recover:
        left = stage_recovery(staging, texts, recoveries)
    else:
        entries, passed_over = select(view, request)
        try:
            left = _Reverter(staging, texts).undo(entries)
        except TooMany as error:
            if not request.part:
                error.parts = in_parts(view, request, entries)
                command = "undo" if request.turns or request.turn_ids else "revert"
                error.message += f" Narrow it with `path`. `casgate {command}` makes several."
            raise
    disputes = texts.disputes()
    # A resolution that one part does not use may be for another.
    if (resolutions.has_outdated() and not request.part) or disputes:
        show, job = view.access.show, "recovery" if request.recover else "undo"
        named = [(f"{show(each.path)}: ", each) for each in disputes]
        shown = clashes.show_all(view.signer, named, max_chars or DIFF_CHARS + CLASH_CHARS - 1000)
        opening = f"Later changes are in the way of the {job}." if named else "Nothing was done."
        paths = [each.path for each in disputes]
        raise _refusal(staging, opening + resolutions.remarks(), paths, shown)
    # A recovery that changes nothing is a version too, which records a decision. So is its undo.
    undoes = staging.plan.undoes
    decides = request.recover or all(each.action == RECOVER for each in undoes)
    result = staging.finish(drop_unchanged=not decides)
    stay = [each.path for each in left]
    is_one = not request.part and (request.commit is not None or request.path in stay)
    if left and result.nothing_landed and is_one:
        view.check_unprotected(stay)
        causes = "".join(f" {view.access.show(path)}: {why}" for path, why in left)
        opening = f"No {'recovery' if request.recover else 'undo'} is possible."
        raise _refusal(staging, opening + causes, stay, [])
    if not request.more_parts:
        passed_over += (each for each in _links(view, request, entries) if each.path not in stay)
    elif staging.plan.actor.tool == UNDO_TOOL:
        staging.plan.actor = replace(staging.plan.actor, tool=UNDO_PART)
    result.left = sorted({*left, *passed_over})
    _describe(staging, result.files)
    for written in result.files if request.dismiss else ():
        written.action = "dismiss"
    return result


def _refusal(
    staging: Staging, message: str, paths: list[str], shown: list[dict[str, object]]
) -> Refusal:
    """`paths` has the file of each clash or other obstacle."""
    access, stale = staging.view.access, sorted(set(paths))
    refusal = Refusal(
        "conflict",
        message,
        mergeable=False,
        clashes=shown,
        more_clashes=len(paths) - len(shown) if shown else 0,
        stale=list(map(access.show, stale)),
        draft=None,
    )
    refusal.path = next(iter(stale), access.roots[0])
    return refusal


def _links(view: View, request: Revert, entries: list[VersionRow]) -> list[Left]:
    """Only a client's commands change links, and a conversation that has those has turns too."""
    with view.backend.tables() as sql:
        since = turns.start_of(sql, entries[-1]) if entries else None
    found = changed_links(view.access, entries[-1].path, since) if since else ()
    return [each for each in found if not request.path or within(each.path, request.path)]


def _describe(staging: Staging, files: list[Written]) -> None:
    """Say in the results which files an undo deletes, and where git has committed the work."""
    git = GitSearch(staging.view)
    changed = {
        p: each for p, each in staging.files.items() if each.actions and not each.is_unread()
    }
    git.load_committed(path for path, staged in changed.items() if staged.state.kind == "file")
    for written in files:
        if staged := changed.get(written.path):
            before, now = staged.read(), staged.state
            if written.action != RECOVER and now.kind == "file":
                after = now.read(0, now.size)
                is_in_git = git.has_committed(now.path, before, after)
                written.committed_in_git = is_in_git and not _only_returns(staging, now.path)
            written.action = written.action if staged.exists else "delete"


def _only_returns(staging: Staging, path: str) -> bool:
    """Tell whether what is undone only brought older text back, as a reset or an undo does."""
    undone = [each for each in staging.plan.undoes if each.path == path]
    with staging.view.backend.tables() as sql:
        return bool(undone) and all(
            each.action in RESTORING
            or each.digest
            in (e.digest for e in versions.recent(sql, path, each.number, RECENT_VERSIONS))
            for each in undone
        )


@dataclass(slots=True, eq=False)
class _File:
    staged: StagedFile
    target: str
    deleted: bool = False
    """It has been deleted, so its staged file is on no path yet."""
    entries: list[VersionRow] = field(default_factory=list[VersionRow])
    why_left: str | None = None

    def leave(self, why: str | None) -> None:
        """Given a reason, make the file stay as it is, and where it is."""
        if why:
            self.why_left, self.target = why, self.staged.path
            self.staged.reset()

    def moves(self) -> bool:
        return self.staged.exists and (self.deleted or self.target != self.staged.path)


class _Reverter:
    def __init__(self, staging: Staging, texts: TextReverter) -> None:
        self._staging = staging
        self._view = staging.view
        self._texts = texts
        self._files: dict[str | int, _File] = {}
        """The key is the file's path now or, if it was deleted, the id of that version."""
        self._is_link = cache(self._view.access.is_link)
        self._renames: dict[VersionRow, VersionRow] = {}

    def undo(self, selected: list[VersionRow]) -> list[Left]:
        folders = [entry for entry in selected if not entry.number]
        with self._view.backend.tables() as sql:
            self._renames = renames(sql, selected)
        arrivals = {each: self._arrival(each) for each in self._rename_back(selected, folders)}
        entries = list(dict.fromkeys(arrivals.values()))
        runs = _runs([entry for entry in entries if entry.number])
        with self._view.backend.tables() as sql:
            ends = {entry.id: self._file_now(sql, entry) for entry in entries if entry.id in runs}
        only_moving = all(entry.action == "move" for entry in entries)
        there = [path for path, removal in ends.values() if not removal]
        self._ask_for(there, only_moving=only_moving)
        for _, commit in groupby(entries, lambda entry: entry.commit):
            # A folder's own row takes along what its files' rows have not.
            for entry in sorted(commit, key=lambda entry: not entry.number):
                if entry.id in runs:
                    self._undo_run(runs[entry.id], *ends[entry.id])
                elif entry.other and not entry.number:
                    self._undo_folder_move(entry.path.rstrip("/"), entry.other.rstrip("/"))
        self._leave_unchangeable()
        self._move_files()
        if not self._staging.plan.moved_folders:
            self._undo_folders(folders)

        left = [(file, file.why_left) for file in self._files.values() if file.why_left]
        stay = {entry for file, _ in left for entry in file.entries}
        self._staging.plan.undoes = [each for each in selected if arrivals.get(each) not in stay]
        return [Left(self._name(file), why) for file, why in left]

    def _name(self, file: _File) -> str:
        """Return a path of the file that its caller may know of."""
        earlier = (path for each in file.entries for path in (each.path, each.other) if path)
        return next(filter(self._view.access.allows, (file.staged.path, *earlier)))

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
            or self._obstacle(new)
            or self._obstacle(old)
            or self._view.state(new).kind != "folder"
            or self._staging.is_taken(old)
        ):
            return entries
        self._staging.move_folder(new, old, file_by_file=False)
        return [entry for entry in entries if entry not in inner]

    def _arrival(self, entry: VersionRow) -> VersionRow:
        """Represent a move by its arrival alone, whichever half was selected."""
        if not (entry.number and entry.other and not entry.digest):
            return self._renames.get(entry, entry)
        with self._view.backend.tables() as sql:
            return versions.other_half(sql, entry) or entry._replace(other=None)

    def _file_now(self, sql: Sql, entry: VersionRow) -> tuple[str, VersionRow | None]:
        path, removal = file_now(sql, entry)
        while removal and removal in self._renames:
            path, removal = file_now(sql, self._renames[removal])
        return path, removal

    def _obstacle(self, path: str) -> str | None:
        """Say why a path cannot even be looked at, if so."""
        if not self._view.access.allows(path):
            return _OUT_OF_REACH
        return _LINK_IN_THE_WAY if any(map(self._is_link, upwards(path))) else None

    def _ask_for(self, paths: Sequence[str], *, only_moving: bool) -> None:
        allowed = list(dict.fromkeys(filterfalse(self._obstacle, paths)))
        if len(allowed) > MAX_CHANGES:
            raise TooMany(_FULL)
        self._view.load(allowed, set(allowed) if only_moving else ())

    def _undo_run(self, run: list[VersionRow], path: str, removal: VersionRow | None) -> None:
        newest, oldest, file = run[0], run[-1], self._file(path, removal)
        file.entries += run
        if not all(map(self._view.access.allows, filter(None, (newest.path, newest.other)))):
            file.leave(_OUT_OF_REACH)
        if file.why_left:
            return
        with self._view.backend.tables() as sql:
            # The file had the same bytes before a rename, though its new path had none.
            is_renamed = oldest._replace(action="create", other=None) in self._renames
            previous = oldest if is_renamed else versions.previous(sql, oldest)
        if newest.other and file.target == newest.path:
            file.target = newest.other
        if why := self._obstacle(file.target):
            file.leave(why)
        elif previous is None and oldest.number > 1:
            file.leave("the version before has been pruned.")
        elif (previous and previous.digest) != newest.digest or newest.action == RECOVER:
            file.leave(self._texts.undo(file.staged, previous, newest))

    def _file(self, path: str, removal: VersionRow | None = None) -> _File:
        key = removal.id if removal else path
        if key not in self._files:
            if len(self._files) == MAX_CHANGES:
                raise TooMany(_FULL)
            file = self._files[key] = _File(StagedFile(State(path, "absent"), path, False), path)
            if why := self._obstacle(path):
                file.leave(why)
            # Something outside may have taken it away, unseen until now.
            elif removal or self._view.state(path).kind != "file":
                file.deleted = True
            elif self._view.state(path).size > MAX_FILE_BYTES:
                file.leave("it is too large to change.")
            else:
                file.staged = self._staging.file(path)
        return self._files[key]

    def _leave_unchangeable(self) -> None:
        files = [file for file in self._files.values() if file.staged.actions or file.moves()]
        reasons = self._texts.unchangeable([(file.staged, file.target) for file in files])
        for file, why in zip(files, reasons, strict=True):
            file.leave(why)

    def _undo_folder_move(self, old: str, new: str) -> None:
        paths = [path for path, child in self._view.walk(new) if child.kind == "file"]
        self._ask_for(paths, only_moving=True)
        for path in filter(self._view.access.allows, paths):
            self._file(path)
        for file in self._files.values():
            if within(file.target, new) and not file.why_left:
                file.target = old + file.target[len(new) :]
                file.leave(self._obstacle(file.target))

    def _move_files(self) -> None:
        staging = self._staging
        moving = [file for file in self._files.values() if file.moves()]
        places = [p for file in moving for p in (file.target, *self._folders_above(file.target))]
        self._view.load(places, set(places))
        # A file that has to stay may be in the way of another.
        while blocked := self._blocked(moving):
            for file in blocked:
                file.leave(f"the path {self._view.access.show(file.target)} is taken.")
            moving = [file for file in moving if not file.why_left]
        for file in moving:
            if not file.deleted:
                staging.lift(file.staged)
        for file in moving:
            if file.deleted:
                staging.file(file.target).put(file.staged.read())
                staging.file(file.target).actions.append("revert")
            else:
                staging.place(file.staged, file.target)

    def _blocked(self, moving: list[_File]) -> list[_File]:
        vacated = {file.staged.path for file in moving if not file.deleted}
        wanted = Counter(file.target for file in moving)
        return [
            file
            for file in moving
            if wanted[file.target] > 1
            or (file.target not in vacated and self._staging.is_taken(file.target))
            or any(
                above in wanted or self._view.state(above, lazy=True).kind == "file"
                for above in self._folders_above(file.target)
            )
        ]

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
        paths = sorted(filterfalse(self._obstacle, wanted), reverse=True)
        view.load(paths, wanted)
        for path in paths:
            if wanted[path] and not staging.is_taken(path) and view.state(path).kind == "absent":
                staging.make_folder(path)
            elif (
                not wanted[path] and view.state(path).kind == "folder" and not staging.left_in(path)
            ):
                staging.remove_folder(path)


def _runs(entries: Sequence[VersionRow]) -> dict[int, list[VersionRow]]:
    """Group a file's consecutive versions, newest first, under the id of the newest."""
    runs: dict[int, list[VersionRow]] = {}
    latest: dict[str, list[VersionRow]] = {}
    for entry in entries:
        later = latest[entry.path][-1] if entry.path in latest else None
        joins = later and later.number == entry.number + 1 and entry.digest
        if not (later and joins and not entry.other and not later.other):
            latest[entry.path] = runs[entry.id] = []
        latest[entry.path].append(entry)
    return runs
