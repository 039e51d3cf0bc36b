"""Offers each conversation's uncommitted work: as a list, as changes, to run, and to commit."""

import os
from collections import defaultdict
from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager, suppress
from threading import Event

from ..access import Access
from ..base.errors import GateError, preview_changed
from ..base.git import Repository, repository_of
from ..base.names import Whose, check_one, conversation_of
from ..base.paths import join, outermost, parent
from ..base.progress import Progress, silent
from ..base.records import OUTSIDE, FileChange
from ..db.tables import leases
from ..view import look
from . import branches
from .branches import Record
from .carrying import ENTANGLED
from .commit import (
    check_branch,
    check_idle,
    check_writable,
)
from .committing import Plan, carry_out, describe, onto, record
from .ignored_files import remove
from .private_copy import PrivateCopy, Removal, is_copied, private_copy, remove_copies
from .selection import Json, Part, Selection, changes_of, everyone, files_of, listed
from .steps import Owner
from .working_tree import ChangedFile, changed_files, whole_history

_ATTEMPTS = 8
_REFUSALS = ("inseparable", "unsure", "git_clash")


def _owners(files: Sequence[ChangedFile]) -> dict[str, list[Owner]]:
    return {path: file.owners for file in files for path in (file.source, file.path)}


def _on_branches(files: Sequence[ChangedFile]) -> dict[tuple[str, str], list[Part]]:
    """Return each conversation's work on each branch."""
    found = defaultdict[tuple[str, str], list[Part]](list)
    for file in files:
        pairs = {(name, r.branch) for r in file.committed.taken for name in r.files[0].agents}
        for name, branch in pairs:
            part = Part(file, everyone, file.committed.head, file.committed.text([branch]))
            if not part.is_empty:
                found[name, branch].append(part)
    return dict(sorted(found.items()))


class Work:
    """This is `Workspace.git`. Where a method takes `by`, that is a `Whose`, or just one name."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def top_of(self, path: str) -> str | None:
        """Return the top of the repository that a path is in, if it is in one."""
        repository = self._find(path)
        return repository and repository.top

    def owners(self, places: Sequence[str]) -> dict[str, list[Owner]]:
        """Tell who has uncommitted changes in each file at or below places in one repository.

        A moved file is listed under both its paths. This separates no work, and so is quick. It
        runs none of git's filters, so a server may call it.
        """
        files = self._files(self._repository(places[0]).unfiltered(), places) if places else []
        return _owners(files)

    def owners_and_branches(
        self, place: str
    ) -> tuple[dict[str, list[Owner]], list[tuple[str, str]]]:
        """Return the `owners` of what no branch has, and the branches of each conversation."""
        repository = self._repository(place).unfiltered()
        files = self._files(repository, [place], branches.standing(repository))
        return _owners(files), list(_on_branches(files))

    def is_on_branches(self, top: str, names: Collection[str]) -> bool:
        """Tell whether branches have all the work of some conversations."""
        if not branches.are_recorded(self._repository(top)):
            return False
        owners = self.owners_and_branches(top)[0].values()
        return not any(conversation_of(each.name) in names for own in owners for each in own)

    def by_agent(self, path: str) -> list[Json]:
        return self.listing(path)["agents"]

    def listing(self, path: str) -> Json:
        """List the conversations with uncommitted work, and the work that a branch has."""
        repository, show = self._repository(path), self._access.show
        files = self._files(repository, [path], branches.standing(repository))
        rows = defaultdict[str, list[Json]](list)
        for file in files:
            for name in {conversation_of(each.name) for each in file.owners}:

                def wanted(owner: Owner, name: str = name) -> bool:
                    return conversation_of(owner.name) == name

                part = Part(file, wanted, file.shares.committed, file.shares.of(wanted))
                needs = part.branches if part.on(None).needs_branch else []
                rows[name].append(part.describe(show) | ({"only_for": needs} if needs else {}))
        return {
            "agents": [
                {"agent": name, "files": rows[name]}
                for name in sorted(rows, key=lambda name: (name == OUTSIDE, name))
            ],
            "committed": [
                {"agent": name, "branch": branch, "files": [each.describe(show) for each in parts]}
                for (name, branch), parts in _on_branches(files).items()
            ],
        }

    def changes(self, path: str, by: Whose | str) -> tuple[list[FileChange], list[str]]:
        """Return the uncommitted changes that can be separated, and warnings about the others.

        They apply to HEAD, unless they need the work on a branch. Where there is no git, they are
        all the changes that stand.
        """
        repository = self._find(path)
        selection = self._select(repository, path, by, repository and branches.standing(repository))
        parts = selection.for_patch()
        return changes_of(parts), self._left_out(selection, parts)

    def uncommitted_versions(self, path: str) -> tuple[int, ...]:
        """Return the ids of the versions at or below a path whose changes HEAD does not have."""
        repository = self._repository(path)
        self._finish_scans(repository.top)
        files = self._files(repository, [path])
        return tuple(each.id for file in files for each in file.uncommitted_versions())

    def preview(
        self, path: str, by: Whose | str, *, branch: str | None = None, yours: bool = False
    ) -> tuple[Json, list[FileChange]]:
        """Say what `commit` would do, with the `token` that confirms just that."""
        plan = self._plan(path, by, branch, yours)
        return describe(self._access, plan) | {"commit": None, "dry_run": True}, changes_of(
            plan.parts
        )

    def commit(
        self,
        path: str,
        by: Whose | str,
        message: str,
        *,
        branch: str | None = None,
        yours: bool = False,
        confirm: str | None = None,
        cancel: Event | None = None,
        progress: Progress = silent,
    ) -> tuple[Json, list[FileChange]]:
        """Commit some work alone, on the current branch or on another that is not checked out.

        If git or a hook refuses, the error's `output` has the lines that they printed.
        """
        self._writable(path)
        if not message.strip():
            raise GateError("invalid_arguments", "A git commit needs a message.")
        for _ in range(_ATTEMPTS):
            try:
                plan = self._plan(path, by, branch, yours)
            except GateError as error:
                has_changed = error.code == "not_found" or error.reason in _REFUSALS
                raise preview_changed() if confirm and has_changed else error from None
            about = describe(self._access, plan)
            if confirm not in (None, about["token"]):
                raise preview_changed()
            if done := carry_out(self._access, plan, message, cancel, progress):
                about["warnings"] += done[1]
                return about | {"commit": done[0], "dry_run": False}, changes_of(plan.parts)
        raise GateError("busy", "Other git commits keep coming first. Try again.")

    def pull(self, path: str, source: Sequence[str], *, yours: bool = False) -> Json:
        """Merge a branch into the current one, and into the folder's uncommitted work."""
        from .pull import pull

        repository = self._writable(path)
        self._finish_scans(repository.top)
        return pull(self._access, repository, source, yours)

    @contextmanager
    def alone(
        self, path: str, by: Whose | str
    ) -> Generator[tuple[PrivateCopy, list[str], list[str]]]:
        """Yield a copy with HEAD and some work alone, the paths written in it, and warnings."""
        repository = self._repository(path)
        base = repository.commit_at("HEAD")
        selection = self._select(repository, repository.top, by)
        selection.check_separable(self._access.show)
        warnings = self._left_out(selection, selection.parts)
        if not (files := files_of(repository, selection.parts)):
            warnings.append(f"{selection.whose} has no uncommitted changes, so this is HEAD alone.")
        with private_copy(self._access, repository, selection.whose.names) as copy:
            copy.reset(base, repository.branch())
            copy.write(files)
            written = [join(copy.repository.top, name) for name in files if files[name]]
            # Python would take its cache for current, after an edit within the same second.
            for folder in set(map(parent, written)):
                remove(join(folder, "__pycache__"))
            yield copy, [each for each in written if os.path.exists(each)], warnings

    def remove_copies(self, places: Sequence[str] | None, *, dry_run: bool) -> Removal:
        """PostgreSQL's paths name nothing on this machine, so its workspaces have no copies."""
        if not self._access.backend.working_copy:
            return Removal(0, [])
        return remove_copies(places, dry_run=dry_run)

    def is_copied(self, path: str) -> bool:
        return self._access.backend.working_copy is not None and is_copied(path)

    def _plan(self, path: str, by: Whose | str, branch: str | None, yours: bool) -> Plan:
        repository = self._repository(path)
        check_idle(repository)
        if branch is not None:
            check_branch(repository, branch)
        current, head = repository.branch(), repository.commit_at("HEAD")
        tip = repository.commit_at(f"refs/heads/{branch}") if branch else head
        selection = self._select(repository, path, by, branches.standing(repository), branch)
        selection.check_sure(self._access.show)
        selection.check_separable(self._access.show)
        parts = selection.parts
        if tip and tip != head:
            parts = onto(self._access, repository, parts, tip, yours)
        plan = Plan(repository, selection, parts, branch or current, not branch, tip, tip or head)
        if parts:
            return plan
        # Somebody has made the same changes there.
        if selection.parts and tip and not self._access.read_only:
            with suppress(OSError, GateError):  # A sandbox may forbid it.
                record(plan, tip, ())
        if own := [
            each for part in selection.for_patch() for each in part.branches if each != branch
        ]:
            why = f"{selection.whose} has only taken back work that is on a branch."
            raise GateError("not_found", f"{why} Commit that with --branch {own[0]}.")
        listing = self.listing(path)
        others = sorted({each["agent"] for each in listing["agents"]})
        hint = f" These have: {', '.join(others)}." if others else ""
        if on := {e["branch"] for e in listing["committed"] if selection.whose.covers(e["agent"])}:
            hint = f" Its work is committed on {', '.join(sorted(on))}.{hint}"
        what = f"changes that {branch} lacks" if branch and tip else "uncommitted changes here"
        raise GateError("not_found", f"{selection.whose} has no {what}.{hint}")

    def _left_out(self, selection: Selection, parts: list[Part]) -> list[str]:
        show = self._access.show
        entangled = [each.file.path for each in parts if each.share is ENTANGLED]
        reasons = {
            "cannot be separated from others' changes": entangled,
            f"may or may not be by {selection.whose}": selection.unsure(),
        }
        return [
            f"Left out: changes that {why}, in {listed(list(map(show, paths)))}."
            for why, paths in reasons.items()
            if paths
        ]

    def _select(
        self,
        repository: Repository | None,
        path: str,
        by: Whose | str,
        records: Sequence[Record] | None = None,
        branch: str | None = None,
    ) -> Selection:
        whose = Whose((by,)) if isinstance(by, str) else by
        if OUTSIDE in whose.names or not all(whose.names):
            why = "Name an agent. Changes from outside are for git itself to commit."
            raise GateError("invalid_arguments", why)
        if repository:
            self._finish_scans(repository.top)
            files = self._files(repository, [path], records or ())
        else:
            files = look(self._access, lambda view: list(whole_history(view, path)))
        owners = sorted({owner.name for file in files for owner in file.owners})
        names = tuple(dict.fromkeys(check_one(name, owners) for name in whose.names))
        return Selection(files, whose._replace(names=names), branch)

    def _finish_scans(self, top: str) -> None:
        """Record the rest of what commands have changed, which is quicker than file by file."""
        with self._access.backend.tables() as sql:
            folders = outermost([each.path for each in leases.ended_in(sql, top)])
        for folder in folders:
            with suppress(GateError):  # In a sandbox, they are looked at and not recorded.
                self._access.refresh_fully(folder)

    def _files(
        self, repository: Repository, places: Collection[str], records: Sequence[Record] = ()
    ) -> list[ChangedFile]:
        return look(self._access, lambda view: changed_files(view, repository, places, records))

    def _find(self, path: str) -> Repository | None:
        return repository_of(path) if self._access.backend.working_copy else None

    def _writable(self, path: str) -> Repository:
        if self._access.read_only:
            raise GateError("not_allowed", "Your access is read-only.")
        check_writable(repository := self._repository(path))
        return repository

    def _repository(self, path: str) -> Repository:
        if repository := self._find(path):
            return repository
        if not self._access.backend.working_copy:
            why = "A PostgreSQL workspace has no git repository. `casgate export` makes a folder."
            raise GateError("invalid_arguments", why)
        raise GateError("not_found", f"{path} is not in a git repository.")
