"""Takes some selected work through a commit: onto its branch, through the hooks, and on record."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from threading import Event
from typing import NamedTuple

from ..access import Access
from ..base.digest import digest_of
from ..base.errors import GateError
from ..base.git import Repository
from ..base.paths import is_secret, join
from ..base.progress import Progress
from ..base.records import Actor
from ..base.signing import Signer
from . import branches
from .branches import Record
from .carrying import ENTANGLED, Entangled, Share, Text, bring, carry, settle
from .commit import Attempt, check_not_cancelled, commit_in, send
from .landing import Move, land
from .private_copy import private_copy
from .selection import Json, Part, Selection, changes_of, files_of, listed

_STAGES = ("Making a private copy", "Running git commit and its hooks", "Moving the branch")


class Plan(NamedTuple):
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


def onto(
    access: Access, repository: Repository, parts: list[Part], tip: str, yours: bool
) -> list[Part]:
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
    if names := [access.show(p.file.path) for p in merged if p.share is ENTANGLED]:
        why = f"The branch has other text at the lines that this changes, in: {listed(names)}."
        raise GateError("conflict", why, reason="git_clash", files=names)
    return [each for each in merged if not each.is_empty]


def describe(access: Access, plan: Plan) -> Json:
    selection, show = plan.selection, access.show
    changes = changes_of(plan.parts)
    secrets = [show(c.path) for c in changes if c.new is not None and is_secret(c.path, c.new)]
    warnings = [f"This commits what looks like a secret: {listed(secrets)}."] if secrets else []
    if not plan.branch:
        warnings.append("HEAD is detached, so the commit is on no branch.")
    texts = [(*c[:2], *(t if t is None else digest_of(t) for t in c[2:])) for c in changes]
    token = Signer(access.backend.secret).plan_token([selection.whose.names, plan.branch, *texts])
    files = [each.describe(show) for each in plan.parts]
    about = {"agent": str(selection.whose), "branch": plan.branch, "files": files}
    return about | {"token": token, "warnings": warnings}


def carry_out(
    access: Access, plan: Plan, message: str, cancel: Event | None, progress: Progress
) -> tuple[str, list[str]] | None:
    """Return the commit and warnings, or None if another commit came first."""

    def begin(stage: int) -> None:
        progress(_STAGES[stage], stage, len(_STAGES))
        check_not_cancelled(cancel)

    repository, whose = plan.repository, plan.selection.whose
    files = files_of(repository, plan.parts, extends=not plan.checked_out and bool(plan.tip))
    with private_copy(access, repository, whose.names) as copy:
        begin(0)
        copy.reset(plan.base, plan.branch, for_hooks=True)
        copy.write(files)
        begin(1)
        attempt = commit_in(copy, files, str(whose), message, cancel)
        notes: list[str] = []
        if not attempt.commit:
            notes, are_kept = _keep_fixes(access, plan, attempt)
            if not are_kept:  # The hook would make the same change, and fail, every time.
                files |= {
                    name: None if t is None else (t, None) for name, (_, t) in attempt.fixes.items()
                }
                attempt = commit_in(copy, files, str(whose), message, cancel)
        if not attempt.commit:
            lines = [*attempt.output, *notes]
            why = "git commit failed, so nothing was committed."
            raise GateError("io_error", "\n".join([why, *lines]), output=lines)
        send(copy, repository, attempt.commit, plan.base)
    begin(2)
    if plan.branch and not plan.checked_out:
        record(plan, attempt.commit, attempt.fixes)
    subject = message.strip().splitlines()[0].encode(errors="replace").decode()
    move = Move(plan.branch, plan.tip, attempt.commit, plan.checked_out, f"commit: {subject[:200]}")
    if (warnings := land(repository, move)) is None:
        return None
    return attempt.commit, notes + _keep_fixes(access, plan, attempt)[0] + warnings


def _keep_fixes(access: Access, plan: Plan, attempt: Attempt) -> tuple[list[str], bool]:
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
            is_kept = not rewrite(access, actor, [path], fixed)
        results[is_kept].append(access.show(path))
    outcomes = {True: "the folder has that too", False: "the folder's later changes there stay"}
    notes = [
        f"A git hook changed {listed(own)}, and {outcomes[kept]}." for kept, own in results.items()
    ]
    return notes, False not in results


def record(plan: Plan, commit: str, fixed: Collection[str]) -> None:
    """Note what a commit takes to a branch. That counts only once the branch has moved."""
    repository, branch = plan.repository, plan.branch or ""
    taken = plan.selection.taken(repository)
    made = repository.texts_at(commit, [join(repository.top, name) for name in fixed])
    planned = {repository.name_of(c.path): c.new for c in changes_of(plan.parts)}
    # What a hook has taken out, such as a key, must not reach git by way of the record.
    for name, index in {e.name: n for n, e in enumerate(taken) if e.name in fixed}.items():
        path = join(repository.top, name)
        after = carry(path, planned.get(name), made.get(path), taken[index].after)
        after = made.get(path) if isinstance(after, Entangled) else after
        taken[index] = taken[index]._replace(after=after)
    version = max((v.id for part in plan.selection.parts for v in part.file.versions), default=0)
    branches.tidy(repository, branch)
    branches.save(repository, Record(commit, branch, version, taken))
