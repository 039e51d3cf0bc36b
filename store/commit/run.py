"""Runs one request: replay it, or check claims, load its files, plan it and apply the plan."""

import math
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..access import Access
from ..agents.memory import Memory
from ..backend import Backend
from ..base.errors import GateError, Stuck
from ..base.limits import LOCK_SECONDS
from ..base.names import author
from ..base.paths import is_secret
from ..base.records import Actor, Draft, Outcome, Plan
from ..base.requests import Batch, Change, Committed, Copy, Request, Resolve, Revert
from ..base.retry import retrying
from ..base.signing import letters
from ..db.tables import audit, claims, codec, commits, drafts
from ..history.drafts import Fate, fates
from ..view import View
from . import preview, refusals, remembering, replay, wildcard
from .copying import plan_copy
from .given import NOTHING_LOADED, GivenFiles, Loaded
from .planner import Planner, files_named_by
from .recover import find_overwrites
from .refusals import Refusal
from .revert import describe_revert, plan_revert
from .staging import Staging
from .validate import check_actor, with_real_paths

_RETRIES, _RETRIES_WHEN_SLOW = 2, 5
_SLOW_SECONDS = 0.05
_REVERT_DIFF_CHARS = 3000


class _Ready(NamedTuple):
    """Holds a request that is decided, and whose plan only has to be applied."""

    staging: Staging
    result: Committed


class Commit:
    """Carries one request from its arrival to its result or its refusal."""

    def __init__(
        self,
        access: Access,
        request: Request,
        actor: Actor,
        preview_chars: int | None,
        checkpoint: Callable[[], None],
        memory: Memory | None = None,
    ) -> None:
        """With `preview_chars` it is a dry run, whose diffs fill at most that many."""
        self._access = access
        self._backend = access.backend
        self._sent = self._request = request
        self._actor = actor
        self._preview = preview_chars
        self._checkpoint = checkpoint
        self._memory = memory
        self._key = None if preview_chars else actor.key
        self._draft = "d-" + letters(secrets.token_bytes(8))
        self._paths: list[str] = []
        self._attempts = 0
        self._retries: float = _RETRIES
        self._draft_batch: Batch | None = None
        self._planned: Batch | None = None
        self._fingerprint = b""
        self._ahead: _Ready | Committed | Exception | None = None
        """The next attempt has come this far already."""

    def files_ahead(self) -> tuple[list[str], list[str]] | None:
        """Start the first attempt, and name its files as `files_named_by` does, if it has any."""
        try:
            self._check()
            self._start_attempt()
        except GateError:
            return None  # `run` will meet it again.
        return files_named_by(self._request) if isinstance(self._request, Batch) else None

    def plan_ahead(self, loaded: Loaded) -> Plan | None:
        """Go on from `files_ahead` up to the plan, if there is one. `run` goes on from there."""
        self._go_ahead(lambda: self._replay() or self._decide(False, loaded))
        return self._ahead.staging.plan if isinstance(self._ahead, _Ready) else None

    def note_outcome(self, outcome: Outcome) -> None:
        """Take note of what has become of the plan from `plan_ahead`."""
        assert isinstance(self._ahead, _Ready)
        self._go_ahead(partial(self._landed, self._ahead, outcome))

    def has_landed(self) -> bool:
        """Tell whether `run` only has to hand over the result."""
        return isinstance(self._ahead, Committed)

    def run(self) -> Committed:
        """Once it has succeeded, this only gives the same result again."""
        self._check()
        try:
            result = self._ahead = retrying(self._attempt)
        except GateError as error:
            if self._preview:
                self._record_preview(error.fields)
            elif isinstance(error, Stuck) and self._key in error.keys:
                again = " That commit is this call. Send it again later, with the same key."
                raise GateError("outcome_unknown", error.message + again) from error
            elif error.reason == "in_use":
                refusal = self._in_use(error)
                self._record_refusal(refusal)
                raise refusal from error
            elif error.code not in ("busy", "outcome_unknown"):
                self._record_refusal(error)
            if self._memory and isinstance(error, Refusal):
                remembering.note_refusal(self._memory, error.refused)
            raise
        self._record_preview(result.preview)
        return result

    def _go_ahead(self, step: Callable[[], _Ready | Committed]) -> None:
        try:
            self._ahead = step()
        except Exception as error:
            self._ahead = error

    def _check(self) -> None:
        check_actor(self._actor)

    def _start_attempt(self) -> None:
        self._request = with_real_paths(self._access, self._sent)
        if isinstance(self._request, Batch):
            self._paths = list(dict.fromkeys([*self._request.paths(), *self._paths]))
        if self._key and not self._fingerprint:
            self._fingerprint = codec.fingerprint(self._request, self._actor.note)
        self._attempts += 1

    def _attempt(self) -> Committed:
        decided, self._ahead = self._ahead, None
        if not decided:
            self._start_attempt()
        # Planning holds no lock. One that keeps losing takes it first, so that nobody starves.
        lock_first = not decided and self._attempts > self._retries
        with self._backend.exclusive(self._paths) if lock_first else nullcontext():
            if not decided and (replayed := self._replay()):
                return replayed
            try:
                decided = decided or self._decide(lock_first)
                if isinstance(decided, Exception):
                    raise decided
                if isinstance(decided, Committed):
                    return decided
                commit = self._backend.apply(decided.staging.plan, self._checkpoint)
                return self._landed(decided, commit)
            except GateError as error:
                # What is in the way may be this very request, landed by another process.
                if error.code != "outcome_unknown" and (replayed := self._replay()):
                    return replayed
                raise

    def _decide(self, lock_first: bool, loaded: Loaded = NOTHING_LOADED) -> _Ready | Committed:
        view = GivenFiles(self._access, loaded)
        started = time.monotonic()
        request = wildcard.expanded(self._backend, self._request, self._actor.agent)
        if isinstance(request, Revert):
            return self._revert(view, request, started, lock_first)
        if isinstance(request, Copy):
            return self._copy(view, request, started)
        if isinstance(request, Resolve) and request.discard:
            return self._discard(view, request, started)
        stored, batch = None, request
        if isinstance(batch, Resolve):
            stored, batch = self._open_draft(view, batch)
        self._check_named(batch, stored)
        if not self._preview:
            self._check_claims(view, Batch(batch.changes).paths(), batch)
        view.give(*files_named_by(batch))
        landing = request if isinstance(request, Resolve) else None
        planner = view.plan(partial(self._plan, view, batch, landing))
        if planner.refused or planner.outdated:
            return self._refuse(view, planner, batch, stored)
        staging, batch = planner.staging, planner.kept()
        staging.plan.lands = stored
        if stored and isinstance(request, Resolve):
            staging.plan.actor = _with_drafts_note(self._actor, stored, request)
        if planner.anchored:
            # No version refers to the other changes, and one of them may be a secret's.
            merged = tuple(change for change in batch.changes if change.path in planner.anchored)
            staging.plan.merged_request = self._as_draft(Batch(merged), audit.MERGED)
        self._planned = batch
        # An outside append comes after a rewrite, but before an append, which a version forbids.
        staging.plan.allow_outside_appends = lock_first and not any(
            change.action == "append" and change.expected_version for change in batch.changes
        )
        result = _finish(view, staging, drop_unchanged=stored is not None)
        if self._preview:
            return preview.dry_run(staging, result, batch, self._preview)
        return self._ready(staging, result, batch, started)

    def _revert(
        self, view: GivenFiles, request: Revert, started: float, lock_first: bool
    ) -> _Ready | Committed:
        overwrites = find_overwrites(self._access, request) if request.recover else []

        def plan() -> Staging:
            staging = Staging(view, self._actor)
            plan_revert(staging, request, overwrites, self._preview)
            return staging

        staging = view.plan(plan)
        staging.plan.allow_outside_appends = lock_first
        # A recovery that changes nothing is a version too, which records that it was decided.
        result = _finish(view, staging, drop_unchanged=not request.recover)
        describe_revert(staging, result.files)
        if self._preview:
            return preview.dry_run(staging, result, None, self._preview)
        preview.add_diffs(staging, result.files, _REVERT_DIFF_CHARS)
        return self._ready(staging, result, None, started)

    def _discard(self, view: GivenFiles, request: Resolve, started: float) -> _Ready | Committed:
        staging, result = Staging(view, self._actor), Committed([], nothing_landed=True)
        staging.plan.lands, _ = self._open_draft(view, request)
        self._draft_batch = None  # Its writer did not give it up, and may still send it again.
        return result if self._preview else self._ready(staging, result, None, started)

    def _copy(self, view: GivenFiles, request: Copy, started: float) -> _Ready | Committed:
        self._paths = request.paths()
        self._check_claims(view, self._paths, None)
        view.give(self._paths)
        staging = Staging(view, self._actor)
        plan_copy(staging, request)
        return self._ready(staging, _finish(view, staging, drop_unchanged=False), None, started)

    def _plan(self, view: View, batch: Batch, landing: Resolve | None) -> Planner:
        planner = Planner(view, batch, self._actor, self._draft, landing, self._memory)
        planner.run()
        return planner

    def _ready(
        self, staging: Staging, result: Committed, batch: Batch | None, started: float
    ) -> _Ready | Committed:
        plan = staging.plan
        paths = plan.written_paths()
        if not paths and not plan.lands:
            return result
        if not set(paths) <= set(self._paths):
            self._check_claims(staging.view, paths, batch)
            self._paths = list({*self._paths, *paths})
        staging.pack()
        self._retries = self._retries_before_lock(time.monotonic() - started, batch)
        if self._key:
            plan.replays[self._key] = replay.record(self._fingerprint, result)
        if plan.lands and plan.lands.key and self._draft_batch:
            fingerprint = codec.fingerprint(self._draft_batch, plan.lands.note)
            plan.replays[plan.lands.key] = replay.record(fingerprint, result)
        return _Ready(staging, result)

    def _landed(self, ready: _Ready, outcome: Outcome) -> Committed:
        if isinstance(outcome, Exception):
            raise outcome
        staging, result = ready
        result.commit = outcome if staging.plan.written_paths() else None
        for effect in staging.plan.effects:
            if effect.digest and effect.data is not None and effect.text:
                self._backend.blobs.remember(effect.digest, effect.data)
        if self._memory:
            remembering.note_changes(self._memory, staging)
        return result

    def _retries_before_lock(self, planning: float, batch: Batch | None) -> float:
        """Decide how often to lose before taking the lock, which would hold up all others."""
        if planning > _SLOW_SECONDS:
            return math.inf if planning > LOCK_SECONDS / 4 else _RETRIES_WHEN_SLOW
        if not (batch and all(c.expected_version and not c.merge for c in batch.changes)):
            return 1  # It would not be refused, and so would only race again.
        return self._retries

    def _refuse(
        self, view: View, planner: Planner, batch: Batch, stored: Draft | None
    ) -> Committed:
        """Raise the refusal of a stale request. The dry run of a draft returns it instead."""
        if not planner.refused:
            raise GateError(
                "invalid_arguments", "This draft has no clashes. Send no `resolutions`."
            )
        if not self._preview:  # A draft that could never land would only cost another call.
            self._access.check_unprotected(Batch(batch.changes).paths())
        draft = self._draft if stored or self._can_keep(batch) else None
        limit = {"max_chars": self._preview * 2 // 3} if self._preview and stored else {}
        several = len(batch.paths()) > 1
        refusal = refusals.stale_files(
            view, planner.refused, draft, several=several, landing=bool(stored), **limit
        )
        refusal.message += planner.resolutions.remarks()
        refusal.refused = planner.refused
        if stored and self._preview:
            described = preview.describe_draft(self._access, stored, batch, self._preview)
            return Committed([], preview=refusal.fields | described)
        if draft and not stored:
            refusal.draft = self._as_draft(planner.kept(), refusal.code, refusal.path)
            refusal.supersedes = planner.staging.plan.supersedes
        raise refusal

    def _in_use(self, error: GateError) -> Refusal:
        """Keep a request as a draft, since another program has one of its files open."""
        refusal, request = Refusal("busy", error.message, reason="in_use"), self._request
        refusal.path = next(iter(self._paths), self._access.roots[0])
        if isinstance(request, Batch) and self._can_keep(request):
            refusal.draft = self._as_draft(self._planned or request, "busy")
        if refusal.draft or isinstance(request, Resolve):
            refusal.fields["draft"] = self._draft
        return refusal

    def _open_draft(self, view: View, request: Resolve) -> tuple[Draft, Batch]:
        found = view.draft(request.draft)
        if not found or not all(map(self._access.allows, found[0].paths)):
            raise GateError(
                "not_found", f"There is no draft {request.draft[:40]!r} here. Drafts last 30 days."
            )
        draft, batch = found
        with self._backend.tables() as sql:
            twin = commits.replayed(sql, draft.key) if draft.key else None
        if (landed := twin[0] if twin else draft.landed) is not None:
            dropped = fates(view, [draft.id]).get(draft.id) == Fate("dropped")
            what = "was dropped" if dropped else f"has landed already, in commit {landed}"
            raise GateError("invalid_arguments", f"Draft {draft.id} {what}.")
        self._draft_batch = batch
        self._draft, self._paths = draft.id, list({*self._paths, *draft.paths})
        if request.path and _sent_to_folders(batch):
            batch = _with_file_named(batch, request.path)
        elif request.path and self._access.resolve(request.path) not in draft.paths:
            raise GateError("invalid_arguments", "This draft names its files. Send no `path`.")
        # The files may have become links since, and this caller may reach less than the writer did.
        return draft, with_real_paths(self._access, batch, reading=bool(self._preview))

    def _check_named(self, batch: Batch, stored: Draft | None) -> None:
        """Refuse a text that was sent to a folder, and keep it until it is given a file's name."""
        if not (unnamed := _sent_to_folders(batch)):
            return
        message = f"{self._access.show(unnamed[0].path)[-200:]}/ names a folder."
        refusal = Refusal("invalid_arguments", message, reason="no_name")
        refusal.path = unnamed[0].path
        if not stored and len(unnamed) == 1 and self._can_keep(batch):
            refusal.draft = self._as_draft(batch, refusal.code, refusal.path)
        if stored or refusal.draft:
            refusal.fields["draft"] = self._draft
        raise refusal

    def _check_claims(self, view: View, paths: list[str], batch: Batch | None) -> None:
        held = _claims_in(self._backend)
        if claim := claims.blocking(held, paths, self._actor.agent):
            fresh = isinstance(self._request, Batch) and batch is not None and self._can_keep(batch)
            stored = isinstance(self._request, Resolve)
            refusal = refusals.claimed(
                view, claim, self._draft if fresh or stored else None, self._actor.agent
            )
            refusal.draft = self._as_draft(batch, "claimed") if batch and fresh else None
            raise refusal

    def _can_keep(self, batch: Batch) -> bool:
        """Say whether the request may be stored as a draft, which a secret's text may not."""
        if self._preview:
            return False
        changes = batch.changes
        if any(change.destination for change in changes) and any(map(is_secret, batch.paths())):
            return False
        for change in changes:
            texts = [change.content, *(text for edit in change.edits for text in edit[:2])]
            if any(texts) and is_secret(change.path, *texts):
                return False
        # A few lines of a private key have no header, but the file that they belong to has.
        in_part = {change.path for change in changes if change.action in ("edit", "append")}
        return not any(is_secret(*file) for file in self._backend.peek(in_part))

    def _as_draft(self, batch: Batch, error: str, first: str | None = None) -> Draft:
        actor, paths = self._actor, sorted(batch.paths(), key=lambda path: path != first)
        body = codec.pack_batch(batch)
        return Draft(
            self._draft, actor.agent, error, actor.note, actor.sent, paths, body, key=actor.key
        )

    def _replay(self) -> Committed | None:
        if not self._key:
            return None
        return replay.find(
            self._access, self._key, self._fingerprint, self._request, self._actor.note
        )

    def _record_preview(self, fields: Mapping[str, Any]) -> None:
        """Note the clashes that a dry run showed. If that fails, they are only shown again."""
        if fields.get("clashes"):
            with suppress(GateError), self._backend.transaction() as sql:
                wildcard.note_shown(sql, self._request, self._actor.agent, fields)

    def _record_refusal(self, error: GateError) -> None:
        """Store a refusal's audit row and draft. No error names a draft that was not stored."""
        actor = self._actor
        draft = error.draft if isinstance(error, Refusal) else None
        path = (
            error.path
            if isinstance(error, Refusal)
            else next(iter(self._paths), self._access.roots[0])
        )
        with nullcontext() if draft else suppress(GateError):
            try:
                with self._backend.transaction() as sql:
                    now = sql.now()
                    if draft and isinstance(error, Refusal):
                        drafts.add(sql, draft, now)
                        drafts.supersede(sql, error.supersedes)
                    wildcard.note_shown(sql, self._request, actor.agent, error.fields)
                    what = (error.code, path, actor.sent, 0, error.fields.get("draft"))
                    audit.add(sql, audit.Event(now, actor.agent, actor.tool, *what))
            except GateError as fault:
                fault.message += (
                    f" The write was also refused ({error.code}), and no draft is kept."
                )
                raise


def _claims_in(backend: Backend) -> list[claims.Claim]:
    with backend.tables() as sql:
        return claims.live(sql)


def _finish(view: GivenFiles, staging: Staging, *, drop_unchanged: bool) -> Committed:
    view.give(list(staging.files))
    files = staging.finish(drop_unchanged=drop_unchanged)
    return Committed(files, nothing_landed=not staging.plan.written_paths())


def _sent_to_folders(batch: Batch) -> list[Change]:
    return [change for change in batch.changes if change.into and change.action != "move"]


def _with_file_named(batch: Batch, path: str) -> Batch:
    """Name the file for a text that was sent to a folder."""
    unnamed = _sent_to_folders(batch)
    changes = (c._replace(path=path, into=False) if c in unnamed else c for c in batch.changes)
    return batch._replace(changes=tuple(changes))


def _with_drafts_note(actor: Actor, draft: Draft, request: Resolve) -> Actor:
    """Keep a draft's note. Text that somebody else adds must not pass for its writer's."""
    adds_text = any(each.text is not None for each in request.resolutions.values())
    foreign = adds_text and author(actor.agent) != author(draft.agent)
    notes = (draft.note, actor.note, f"with text from {actor.agent}" * foreign)
    return replace(actor, note=" | ".join(dict.fromkeys(filter(None, notes))) or None)
