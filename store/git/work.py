"""Offers each conversation's uncommitted work: as a list, as changes, to run, and to commit."""

import os
from collections import defaultdict
from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager, suppress
from threading import Event
from typing import NamedTuple

from ..access import Access
from ..base.digest import digest_of
from ..base.errors import GateError, preview_changed
from ..base.git import Repository, repository_of
from ..base.names import Whose, check_one, conversation_of
from ..base.paths import is_secret, join, outermost, parent
from ..base.progress import Progress, silent
from ..base.records import OUTSIDE, Actor, FileChange
from ..base.signing import Signer
from ..db.tables import leases
from ..view import look
from . import branches
from .branches import Record
from .carrying import ENTANGLED, Entangled, Share, Text, bring, carry, settle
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
from .selection import Json, Part, Selection, changes_of, everyone, files_of, listed
from .steps import Owner
from .working_tree import ChangedFile, changed_files, whole_history

_ATTEMPTS = 8
_REFUSALS = ("inseparable", "unsure", "git_clash")
_STAGES = ("Making a private copy", "Running git commit and its hooks", "Moving the branch")


class _Plan(NamedTuple):
    repository: Repository
    selection: Selection
    parts: list[Part]
    """These are the selection's, as changes to `base`."""
    branch: str | None
    checked_out: bool
    tip: str | None
    """The branch is at this commit, if it exists."""
    base: str | None
    """This will be the commit's parent."""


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


def _record(plan: _Plan, commit: str, fixed: Collection[str]) -> None:
    """Note what a commit takes to a branch. That counts only once the branch has moved."""
    repository, branch = plan.repository, plan.branch or ""
    taken = plan.selection.taken(repository)
    made = repository.texts_at(commit, [join(repository.top, name) for name in fixed])
    planned = {repository.name_of(c.path): c.new for c in changes_of(plan.parts)}
    for each in {each.name: each for each in taken if each.name in fixed}.values():
        path = join(repository.top, each.name)
        after = carry(path, planned.get(each.name), made.get(path), each.after)
        if not isinstance(after, Entangled):
            taken.append(each._replace(before=each.after, after=after))
    version = max((v.id for part in plan.selection.parts for v in part.file.versions), default=0)
    branches.tidy(repository, branch)
    branches.save(repository, Record(commit, branch, version, taken))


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
        return self._describe(plan) | {"commit": None, "dry_run": True}, changes_of(plan.parts)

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
        if self._access.read_only:
            raise GateError("not_allowed", "Your access is read-only.")
        check_writable(self._repository(path))
        if not message.strip():
            raise GateError("invalid_arguments", "A git commit needs a message.")
        for _ in range(_ATTEMPTS):
            try:
                plan = self._plan(path, by, branch, yours)
            except GateError as error:
                has_changed = error.code == "not_found" or error.reason in _REFUSALS
                raise preview_changed() if confirm and has_changed else error from None
            about = self._describe(plan)
            if confirm not in (None, about["token"]):
                raise preview_changed()
            if done := self._commit(plan, message, cancel, progress):
                about["warnings"] += done[1]
                return about | {"commit": done[0], "dry_run": False}, changes_of(plan.parts)
        raise GateError("busy", "Other git commits keep coming first. Try again.")

    def pull(self, path: str, source: Sequence[str], *, yours: bool = False) -> Json:
        """Merge a branch into the current one, and into the folder's uncommitted work."""
        from .pull import pull

        if self._access.read_only:
            raise GateError("not_allowed", "Your access is read-only.")
        repository = self._repository(path)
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

    def _plan(self, path: str, by: Whose | str, branch: str | None, yours: bool) -> _Plan:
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
            parts = self._onto(repository, parts, tip, yours)
        plan = _Plan(repository, selection, parts, branch or current, not branch, tip, tip or head)
        if parts:
            return plan
        # Somebody has made the same changes there.
        if selection.parts and tip and not self._access.read_only:
            with suppress(OSError):
                _record(plan, tip, ())
        if own := [
            each for part in selection.for_patch() for each in part.branches if each != branch
        ]:
            why = f"{selection.whose} has only taken back work that is on a branch."
            raise GateError("not_found", f"{why} Commit that with --branch {own[0]}.")
        others = sorted({each["agent"] for each in self.by_agent(path)})
        hint = f" These have: {', '.join(others)}." if others else ""
        what = f"changes that {branch} lacks" if branch and tip else "uncommitted changes here"
        raise GateError("not_found", f"{selection.whose} has no {what}.{hint}")

    def _onto(self, repository: Repository, parts: list[Part], tip: str, yours: bool) -> list[Part]:
        """Merge changes into a branch's files, which keeps what others have committed there."""
        texts = repository.texts_at(tip, [path for each in parts for path in each.change[:2]])
        merged: list[Part] = []
        for part in parts:
            source, path, old, new = part.change
            theirs = texts.get(source)
            share = bring(path, old, new, theirs)
            if path != source and texts.get(path, share) != share:
                share = ENTANGLED
            if yours and share is ENTANGLED:
                share = settle(path, old, new, theirs, overrules=True)
            merged.append(part._replace(old=theirs, share=share))
        if names := [self._access.show(p.file.path) for p in merged if p.share is ENTANGLED]:
            why = f"The branch has other text at the lines that this changes, in: {listed(names)}."
            raise GateError("conflict", why, reason="git_clash", files=names)
        return [each for each in merged if not each.is_empty]

    def _describe(self, plan: _Plan) -> Json:
        selection, show = plan.selection, self._access.show
        changes = changes_of(plan.parts)
        secrets = [show(c.path) for c in changes if c.new is not None and is_secret(c.path, c.new)]
        warnings = [f"This commits what looks like a secret: {listed(secrets)}."] if secrets else []
        if not plan.branch:
            warnings.append("HEAD is detached, so the commit is on no branch.")
        texts = [(*c[:2], *(t if t is None else digest_of(t) for t in c[2:])) for c in changes]
        token = Signer(self._access.backend.secret).plan_token(
            [selection.whose.names, plan.branch, *texts]
        )
        files = [each.describe(show) for each in plan.parts]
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
        files = files_of(repository, plan.parts, extends=not plan.checked_out and bool(plan.tip))
        with private_copy(self._access, repository, whose.names) as copy:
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
        if plan.branch and not plan.checked_out:
            _record(plan, attempt.commit, attempt.fixes)
        subject = message.strip().splitlines()[0].encode(errors="replace").decode()
        move = Move(
            plan.branch, plan.tip, attempt.commit, plan.checked_out, f"commit: {subject[:200]}"
        )
        if (warnings := land(repository, move)) is None:
            return None
        return attempt.commit, notes + self._keep_fixes(plan, attempt)[0] + warnings

    def _keep_fixes(self, plan: _Plan, attempt: Attempt) -> tuple[list[str], bool]:
        """Write what hooks changed to the folder. Return what to say, and whether it all fit."""
        from .folder import rewrite  # Few commits need the pipeline.

        # Somebody else's move of a file may not be committed yet.
        paths = {part.file.source: part.file.path for part in plan.parts if not part.moves}
        actor = Actor(plan.selection.whose.names[0], "commit", "fixed by a git hook")
        results = defaultdict[bool, list[str]](list)
        for name, texts in attempt.fixes.items():

            def fixed(path: str, now: Text, texts: tuple[Text, Text] = texts) -> Share:
                return carry(path, *texts, now)

            path, is_kept = paths.get(path := join(plan.repository.top, name), path), False
            with suppress(GateError):
                is_kept = not rewrite(self._access, actor, [path], fixed)
            results[is_kept].append(self._access.show(path))
        outcomes = {True: "the folder has that too", False: "the folder's later changes there stay"}
        notes = [
            f"A git hook changed {listed(own)}, and {outcomes[kept]}."
            for kept, own in results.items()
        ]
        return notes, False not in results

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

    def _repository(self, path: str) -> Repository:
        if repository := self._find(path):
            return repository
        if not self._access.backend.working_copy:
            why = "A PostgreSQL workspace has no git repository. `casgate export` makes a folder."
            raise GateError("invalid_arguments", why)
        raise GateError("not_found", f"{path} is not in a git repository.")
