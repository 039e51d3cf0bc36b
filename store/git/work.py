"""Offers each conversation's uncommitted work: as a list, as changes, to run, and to commit."""

import os
from collections import defaultdict
from collections.abc import Collection, Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import Event
from typing import NamedTuple

from ..access import Access
from ..base.digest import digest_of
from ..base.errors import GateError, preview_changed
from ..base.git import Repository, repository_of
from ..base.names import Whose, check_one, conversation_of
from ..base.paths import is_secret, join, outermost, parent
from ..base.progress import Progress, silent
from ..base.records import OUTSIDE, FileChange
from ..base.signing import Signer
from ..db.tables import leases
from ..view import look
from .commit import (
    Attempt,
    check_branch,
    check_idle,
    check_not_cancelled,
    check_writable,
    commit_in,
    send,
)
from .ignored_files import remove
from .landing import Move, land
from .private_copy import PrivateCopy, Removal, is_copied, private_copy, remove_copies
from .selection import Json, Part, Selection, listed
from .steps import Owner
from .working_tree import ChangedFile, changed_files, whole_history

_ATTEMPTS = 8
_STAGES = ("Making a private copy", "Running git commit and its hooks", "Moving the branch")


class _Plan(NamedTuple):
    repository: Repository
    selection: Selection
    branch: str | None
    checked_out: bool
    tip: str | None
    """The branch is at this commit, if it exists."""
    base: str | None
    """This will be the commit's parent."""


def _owners(files: Sequence[ChangedFile]) -> dict[str, list[Owner]]:
    return {path: file.owners for file in files for path in (file.source, file.path)}


def _by_conversation(files: Sequence[ChangedFile]) -> dict[str, list[ChangedFile]]:
    grouped = defaultdict[str, list[ChangedFile]](list)
    for file in files:
        for name in {conversation_of(each.name) for each in file.owners}:
            grouped[name].append(file)
    return grouped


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
    ) -> tuple[dict[str, list[Owner]], dict[tuple[str, str], str]]:
        """Return `owners`, and for a conversation and a path the branch that has those changes."""
        repository = self._repository(place).unfiltered()
        files = self._files(repository, [place])
        return _owners(files), self._branches(repository, place, _by_conversation(files))

    def by_agent(self, path: str) -> list[Json]:
        return self.listing(path)["agents"]

    def listing(self, path: str) -> Json:
        """List the conversations with uncommitted work, and the work that a branch has."""
        repository = self._repository(path)
        files = _by_conversation(self._files(repository, [path]))
        branches = self._branches(repository, path, files)
        rows = defaultdict[tuple[str, str | None], list[Json]](list)
        for name in sorted(files, key=lambda name: (name == OUTSIDE, name)):

            def wanted(owner: Owner, name: str = name) -> bool:
                return conversation_of(owner.name) == name

            for file in files[name]:
                about = Part(file, wanted, file.shares.of(wanted)).describe(self._access.show)
                rows[name, branches.get((name, file.path))].append(about)
        return {
            "agents": [{"agent": n, "files": own} for (n, b), own in rows.items() if not b],
            "committed": [
                {"agent": n, "branch": b, "files": own} for (n, b), own in rows.items() if b
            ],
        }

    def changes(self, path: str, by: Whose | str) -> tuple[list[FileChange], list[str]]:
        """Return the uncommitted changes that can be separated, and warnings about the others.

        Where there is no git, these are all the changes that stand.
        """
        selection = self._select(self._find(path), path, by)
        return selection.changes(), self._left_out(selection)

    def uncommitted_versions(self, path: str) -> tuple[int, ...]:
        """Return the ids of the versions at or below a path whose changes HEAD does not have."""
        repository = self._repository(path)
        self._finish_scans(repository.top)
        files = self._files(repository, [path])
        return tuple(each.id for file in files for each in file.uncommitted_versions())

    def preview(
        self, path: str, by: Whose | str, *, branch: str | None = None
    ) -> tuple[Json, list[FileChange]]:
        """Say what `commit` would do, with the `token` that confirms just that."""
        plan = self._plan(path, by, branch)
        return self._describe(plan) | {"commit": None, "dry_run": True}, plan.selection.changes()

    def commit(
        self,
        path: str,
        by: Whose | str,
        message: str,
        *,
        branch: str | None = None,
        confirm: str | None = None,
        cancel: Event | None = None,
        progress: Progress = silent,
    ) -> tuple[Json, list[FileChange]]:
        """Commit some work alone, on the current branch or on another that is not checked out.

        If git or a hook refuses, the error's `output` has the lines that they printed.
        """
        if self._access.read_only:
            raise GateError("not_allowed", "Your access is read-only.")
        check_writable(self._repository(path))
        if not message.strip():
            raise GateError("invalid_arguments", "A git commit needs a message.")
        for _ in range(_ATTEMPTS):
            try:
                plan = self._plan(path, by, branch)
            except GateError as error:
                has_changed = error.code == "not_found" or error.reason in ("inseparable", "unsure")
                raise preview_changed() if confirm and has_changed else error from None
            about = self._describe(plan)
            if confirm not in (None, about["token"]):
                raise preview_changed()
            if done := self._commit(plan, message, cancel, progress):
                about["warnings"] += done[1]
                return about | {"commit": done[0], "dry_run": False}, plan.selection.changes()
        raise GateError("busy", "Other git commits keep coming first. Try again.")

    @contextmanager
    def alone(
        self, path: str, by: Whose | str
    ) -> Generator[tuple[PrivateCopy, list[str], list[str]]]:
        """Yield a copy with HEAD and some work alone, the paths written in it, and warnings."""
        repository = self._repository(path)
        base = repository.commit_at("HEAD")
        selection = self._select(repository, repository.top, by)
        selection.check_separable(self._access.show)
        warnings = self._left_out(selection)
        if not (files := selection.files(repository)):
            warnings.append(f"{selection.whose} has no uncommitted changes, so this is HEAD alone.")
        with self._copy(repository, selection.whose) as copy:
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

    def _plan(self, path: str, by: Whose | str, branch: str | None) -> _Plan:
        repository = self._repository(path)
        check_idle(repository)
        if branch is not None:
            check_branch(repository, branch)
        current, head = repository.branch(), repository.commit_at("HEAD")
        tip = repository.commit_at(f"refs/heads/{branch}") if branch else head
        selection = self._select(repository, path, by, tip if tip != head else None)
        selection.check_sure(self._access.show)
        selection.check_separable(self._access.show)
        if not selection.parts:
            others = sorted({each["agent"] for each in self.by_agent(path)})
            hint = f" These have: {', '.join(others)}." if others else ""
            what = f"changes that {branch} lacks" if branch and tip else "uncommitted changes here"
            raise GateError("not_found", f"{selection.whose} has no {what}.{hint}")
        return _Plan(repository, selection, branch or current, not branch, tip, tip or head)

    def _describe(self, plan: _Plan) -> Json:
        selection, show = plan.selection, self._access.show
        changes = selection.changes()
        secrets = [show(c.path) for c in changes if c.new is not None and is_secret(c.path, c.new)]
        warnings = [f"This commits what looks like a secret: {listed(secrets)}."] if secrets else []
        if not plan.branch:
            warnings.append("HEAD is detached, so the commit is on no branch.")
        texts = [(*c[:2], *(t if t is None else digest_of(t) for t in c[2:])) for c in changes]
        token = Signer(self._access.backend.secret).plan_token(
            [selection.whose.names, plan.branch, *texts]
        )
        files = [each.describe(show) for each in selection.parts]
        about = {"agent": str(selection.whose), "branch": plan.branch, "files": files}
        return about | {"token": token, "warnings": warnings}

    def _commit(
        self, plan: _Plan, message: str, cancel: Event | None, progress: Progress
    ) -> tuple[str, list[str]] | None:
        """Return the commit and warnings, or None if another commit came first."""

        def begin(stage: int) -> None:
            progress(_STAGES[stage], stage, len(_STAGES))
            check_not_cancelled(cancel)

        repository, whose = plan.repository, plan.selection.whose
        files = plan.selection.files(repository)
        with self._copy(repository, whose) as copy:
            begin(0)
            copy.reset(plan.base, plan.branch, for_hooks=True)
            copy.write(files)
            begin(1)
            attempt = commit_in(copy, files, str(whose), message, cancel)
            notes: list[str] = []
            if not attempt.commit:
                notes, are_kept = self._keep_fixes(plan, attempt)
                if not are_kept:  # The hook would make the same change, and fail, every time.
                    files |= {
                        name: None if t is None else (t, None)
                        for name, (_, t) in attempt.fixes.items()
                    }
                    attempt = commit_in(copy, files, str(whose), message, cancel)
            if not attempt.commit:
                lines = [*attempt.output, *notes]
                why = "git commit failed, so nothing was committed."
                raise GateError("io_error", "\n".join([why, *lines]), output=lines)
            send(copy, repository, attempt.commit, plan.base)
        begin(2)
        subject = message.strip().splitlines()[0].encode(errors="replace").decode()
        move = Move(
            plan.branch, plan.tip, attempt.commit, plan.checked_out, f"commit: {subject[:200]}"
        )
        if (warnings := land(repository, move)) is None:
            return None
        return attempt.commit, notes + self._keep_fixes(plan, attempt)[0] + warnings

    def _copy(self, repository: Repository, whose: Whose) -> AbstractContextManager[PrivateCopy]:
        files = self._access.backend.working_copy
        return private_copy(repository, whose.names, files.private if files else ())

    def _keep_fixes(self, plan: _Plan, attempt: Attempt) -> tuple[list[str], bool]:
        """Write what hooks changed to the folder. Return what to say, and whether it all fit."""
        from .hook_fixes import write_back  # Few commits need the pipeline.

        # Somebody else's move of a file may not be committed yet.
        paths = {
            part.file.source: part.file.path for part in plan.selection.parts if not part.moves
        }
        results = defaultdict[bool, list[str]](list)
        for name, texts in attempt.fixes.items():
            path = paths.get(path := join(plan.repository.top, name), path)
            is_kept = write_back(self._access, plan.selection.whose.names[0], path, *texts)
            results[is_kept].append(self._access.show(path))
        outcomes = {True: "the folder has that too", False: "the folder's later changes there stay"}
        notes = [
            f"A git hook changed {listed(own)}, and {outcomes[kept]}."
            for kept, own in results.items()
        ]
        return notes, False not in results

    def _branches(
        self, repository: Repository, place: str, files: dict[str, list[ChangedFile]]
    ) -> dict[tuple[str, str], str]:
        """Find, for a conversation and a path, a branch of its own that has all its changes."""
        found: dict[tuple[str, str], str] = {}
        shape = "--format=%(objectname) %(refname:lstrip=2) %(authorname)"
        rows = repository.ask("for-each-ref", "--no-merged=HEAD", shape, "refs/heads") or b""
        for tip, branch, authors in (r.split(" ", 2) for r in os.fsdecode(rows).split("\n")[:-1]):
            names = files.keys() & map(conversation_of, authors.split(", "))
            pending = {
                (conversation_of(owner.name), file.path)
                for file in (self._files(repository, [place], tip) if names else ())
                for owner in file.owners
            }
            found |= {
                (name, path): branch
                for name in names
                for file in files[name]
                if (name, file.path) not in pending
                for path in (file.source, file.path)
            }
        return found

    def _left_out(self, selection: Selection) -> list[str]:
        show = self._access.show
        reasons = {
            "cannot be separated from others' changes": [p.file.path for p in selection.entangled],
            f"may or may not be by {selection.whose}": selection.unsure(),
        }
        return [
            f"Left out: changes that {why}, in {listed(list(map(show, paths)))}."
            for why, paths in reasons.items()
            if paths
        ]

    def _select(
        self, repository: Repository | None, path: str, by: Whose | str, tip: str | None = None
    ) -> Selection:
        whose = Whose((by,)) if isinstance(by, str) else by
        if OUTSIDE in whose.names or not all(whose.names):
            why = "Name an agent. Changes from outside are for git itself to commit."
            raise GateError("invalid_arguments", why)
        if repository:
            self._finish_scans(repository.top)
            files = self._files(repository, [path], tip)
        else:
            files = look(self._access, lambda view: list(whole_history(view, path)))
        owners = sorted({owner.name for file in files for owner in file.owners})
        names = tuple(dict.fromkeys(check_one(name, owners) for name in whose.names))
        return Selection(files, whose._replace(names=names))

    def _finish_scans(self, top: str) -> None:
        """Record the rest of what commands have changed, which is quicker than file by file."""
        with self._access.backend.tables() as sql:
            folders = outermost([each.path for each in leases.ended_in(sql, top)])
        for folder in folders:
            with suppress(GateError):  # In a sandbox, they are looked at and not recorded.
                self._access.refresh_fully(folder)

    def _files(
        self, repository: Repository, places: Collection[str], tip: str | None = None
    ) -> list[ChangedFile]:
        return look(self._access, lambda view: changed_files(view, repository, places, tip))

    def _find(self, path: str) -> Repository | None:
        return repository_of(path) if self._access.backend.working_copy else None

    def _repository(self, path: str) -> Repository:
        if repository := self._find(path):
            return repository
        if not self._access.backend.working_copy:
            why = "A PostgreSQL workspace has no git repository. `casgate export` makes a folder."
            raise GateError("invalid_arguments", why)
        raise GateError("not_found", f"{path} is not in a git repository.")
