"""The one path of every change: replay, look at the files, check claims, plan, apply."""

import json
import math
import secrets
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import astuple
from hashlib import sha256
from typing import Any

from ..access import Access
from ..base import on_loop
from ..base.errors import GateError
from ..base.limits import LOCK_SECONDS
from ..base.paths import is_secret
from ..base.records import Actor, Draft, Replay
from ..base.requests import Batch, Committed, Request, Resolve, Revert, Written
from ..base.retry import retrying
from ..base.signing import letters
from ..tables import audit, claims, commits, drafts
from ..text.diff import show_diff
from ..text.encoding import as_text
from ..view import View
from . import refusals
from .planner import Planner
from .refusals import Refusal
from .revert import plan_revert
from .staging import Staging
from .validate import check_actor, with_real_paths

_PATIENCE, _PATIENCE_WHEN_SLOW = 2, 5
_SLOW_SECONDS = 0.05
_REVERT_DIFF_CHARS = 3000


class Commit:
    """One request, from its arrival to its result or its refusal."""

    def __init__(
        self,
        access: Access,
        request: Request,
        actor: Actor,
        preview_chars: int | None,
        checkpoint: Callable[[], None],
    ) -> None:
        """With `preview_chars` it is a dry run, whose diffs have that much room."""
        self._access = access
        self._backend = access.backend
        self._sent = self._request = request
        self._actor = actor
        self._preview = preview_chars
        self._checkpoint = checkpoint
        self._key = None if preview_chars else actor.key
        self._draft = "d-" + letters(secrets.token_bytes(8))
        self._paths: list[str] = []
        self._attempts = 0
        self._patience: float = _PATIENCE
        self._landing: Batch | None = None
        self._fingerprint = b""

    def run(self) -> Committed:
        check_actor(self._actor)
        on_loop.check_size(self._actor.sent)
        try:
            return retrying(self._attempt)
        except GateError as error:
            if error.code not in ("busy", "outcome_unknown") and not self._preview:
                self._record_refusal(error)
            raise

    def _attempt(self) -> Committed:
        self._request = with_real_paths(self._access, self._sent)
        if isinstance(self._request, Batch):
            self._paths = list(dict.fromkeys([*self._request.paths(), *self._paths]))
        if self._key and not self._fingerprint:
            self._fingerprint = _fingerprint(self._request, self._actor.note)
        # Planning holds no lock. One that keeps losing takes it first, so that nobody starves.
        self._attempts += 1
        lock_first = self._attempts > self._patience
        with self._backend.exclusive(self._paths) if lock_first else nullcontext():
            if replayed := self._replay():
                return replayed
            try:
                return self._plan_and_apply(View(self._access), lock_first)
            except GateError as error:
                # What is in the way may be this very request, landed by another process.
                if error.code != "outcome_unknown" and (replayed := self._replay()):
                    return replayed
                raise

    def _plan_and_apply(self, view: View, lock_first: bool) -> Committed:
        request, batch, started = self._request, None, time.monotonic()
        if isinstance(request, Revert):
            staging = Staging(view, self._actor)
            plan_revert(staging, request, self._preview)
        else:
            landed, batch = (
                self._open(view, request) if isinstance(request, Resolve) else (None, request)
            )
            planner = self._plan(view, batch, landed)
            if isinstance(planner, Committed):
                return planner
            staging, batch = planner.staging, planner.kept()
            staging.plan.lands = landed
            if planner.anchored:
                staging.plan.merged_request = self._as_draft(batch, audit.MERGED)
            staging.plan.allow_outside_appends = lock_first and all(
                c.expected_version is None for c in batch.changes
            )
        plan = staging.plan
        result = Committed(staging.finish(drop_unchanged=not isinstance(request, Batch)))
        paths = plan.written_paths()
        result.nothing_landed = not paths
        if self._preview or isinstance(request, Revert):
            _add_diffs(staging, result.files, self._preview or _REVERT_DIFF_CHARS)
        if self._preview:
            for written in result.files:
                written.version = written.number = None
            if plan.lands and batch:
                result.preview = self._describe(plan.lands, batch) | {
                    "mergeable": True,
                    "clashes": [],
                }
            return result
        if not paths and not plan.lands:
            return result
        if not set(paths) <= set(self._paths):
            self._check_claims(view, paths, batch)
            self._paths = list({*self._paths, *paths})
        staging.pack()
        self._retries_before_lock(time.monotonic() - started, batch)
        keys = {self._key: self._fingerprint}
        if plan.lands and plan.lands.key and self._landing:
            keys[plan.lands.key] = _fingerprint(self._landing, plan.lands.note)
        for key, fingerprint in keys.items():
            if key:
                kept = [[astuple(each) for each in result.files], result.nothing_landed]
                plan.replays[key] = Replay(fingerprint, json.dumps(kept))
        result.commit = self._backend.apply(plan, self._checkpoint)
        for effect in plan.effects:
            if effect.digest and effect.data is not None and effect.text:
                self._backend.blobs.remember(effect.digest, effect.data)
        return result

    def _retries_before_lock(self, planning: float, batch: Batch | None) -> None:
        """Decide how often to lose before taking the lock, which would hold up all others."""
        if planning > _SLOW_SECONDS:
            self._patience = math.inf if planning > LOCK_SECONDS / 4 else _PATIENCE_WHEN_SLOW
        elif not (batch and all(c.expected_version and not c.merge for c in batch.changes)):
            self._patience = 1  # It would not be refused, and so would only race again.

    def _plan(self, view: View, batch: Batch, stored: Draft | None) -> Planner | Committed:
        """Raises the refusal. The dry run of a draft returns it instead."""
        landing = self._request if isinstance(self._request, Resolve) else None
        if not self._preview:
            self._check_claims(view, Batch(batch.changes).paths(), batch)
        planner = Planner(view, batch, self._actor, self._draft, landing)
        planner.run()
        if not planner.refused and not planner.outdated:
            return planner
        if not planner.refused:
            raise GateError(
                "invalid_arguments", "This draft has no clashes. Send no `resolutions`."
            )
        draft = self._draft if stored or self._can_keep(batch) else None
        room = {"room": self._preview * 2 // 3} if self._preview and stored else {}
        several = len(batch.paths()) > 1
        refusal = refusals.stale_files(
            view, planner.refused, draft, several=several, landing=bool(stored), **room
        )
        refusal.message += planner.resolutions.remarks()
        if stored and self._preview:
            return Committed([], preview=refusal.fields | self._describe(stored, batch))
        if draft and not stored:
            refusal.draft = self._as_draft(planner.kept(), refusal.code, refusal.path)
            refusal.supersedes = planner.staging.plan.supersedes
        raise refusal

    def _open(self, view: View, request: Resolve) -> tuple[Draft, Batch]:
        found = view.draft(request.draft)
        if not found or not all(map(self._access.allows, found[0].paths)):
            raise GateError(
                "not_found", f"There is no draft {request.draft[:40]!r} here. Drafts last 30 days."
            )
        draft, batch = found
        with self._backend.tables() as sql:
            twin = commits.replayed(sql, draft.key) if draft.key else None
        if (landed := twin[0] if twin else draft.landed) is not None:
            raise GateError(
                "invalid_arguments", f"Draft {draft.id} has landed already, in commit {landed}."
            )
        self._landing = batch
        self._draft, self._paths = draft.id, list({*self._paths, *draft.paths})
        # The files may have become links since, and this caller may reach less than the writer did.
        return draft, with_real_paths(self._access, batch, reading=bool(self._preview))

    def _check_claims(self, view: View, paths: list[str], batch: Batch | None) -> None:
        with self._backend.tables() as sql:
            claim = claims.blocking(sql, paths, self._actor.agent)
        if claim:
            fresh = isinstance(self._request, Batch) and batch is not None and self._can_keep(batch)
            stored = isinstance(self._request, Resolve)
            refusal = refusals.claimed(
                view, claim, self._draft if fresh or stored else None, self._actor.agent
            )
            refusal.draft = self._as_draft(batch, "claimed") if batch and fresh else None
            raise refusal

    def _can_keep(self, batch: Batch) -> bool:
        secret = any(is_secret(path) for path in batch.paths())
        has_text = any(
            (change.content or change.edits) and is_secret(change.path) for change in batch.changes
        )
        moves = any(change.destination for change in batch.changes)
        return not self._preview and not has_text and not (secret and moves)

    def _as_draft(self, batch: Batch, error: str, first: str | None = None) -> Draft:
        actor, paths = self._actor, sorted(batch.paths(), key=lambda path: path != first)
        body = batch.pack()
        return Draft(
            self._draft, actor.agent, error, actor.note, actor.sent, paths, body, key=actor.key
        )

    def _describe(self, draft: Draft, batch: Batch) -> dict[str, Any]:
        room = (self._preview or 0) // 3
        changes: list[dict[str, Any]] = []
        for change in batch.changes:
            text = change.content or (
                json.dumps(change.edits, ensure_ascii=False) if change.edits else ""
            )
            if room <= 0:
                break
            shown = {"action": change.action, "path": self._access.show(change.path)}
            changes.append(shown | {"content": text[:room], "complete": len(text) <= room})
            room -= len(text) + len(change.path) + 60
        return {"draft": draft.id, "agent": draft.agent, "note": draft.note, "changes": changes}

    def _replay(self) -> Committed | None:
        if not self._key:
            return None
        with self._backend.tables() as sql:
            found = commits.replayed(sql, self._key)
        if not found:
            return None
        commit, replay = found
        files, nothing_landed = json.loads(replay.result)
        written = [Written(*each) for each in files]
        if replay.fingerprint != self._fingerprint or not all(
            self._access.allows(w.path) for w in written
        ):
            raise GateError(
                "invalid_arguments",
                "That `idempotency_key` was used with other arguments. Take a new one for each "
                "change.",
            )
        return Committed(written, commit, replayed=True, nothing_landed=nothing_landed)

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
                    what = (error.code, path, actor.sent, 0, error.fields.get("draft"))
                    audit.add(sql, audit.Event(now, actor.agent, actor.tool, *what))
            except GateError as fault:
                fault.message += (
                    f" The write was also refused ({error.code}), and no draft is kept."
                )
                raise


def _fingerprint(request: Request, note: str | None) -> bytes:
    digest = sha256(repr((type(request).__name__, note)).encode())
    if isinstance(request, Batch):
        for change in request.changes:
            digest.update(repr((change._replace(content=""), len(change.content))).encode())
            digest.update(change.content.encode(errors="surrogatepass"))
        request = Batch((), request.depends_on)
    digest.update(repr(request).encode())
    return digest.digest()


def _add_diffs(staging: Staging, files: list[Written], room: int) -> None:
    for written in files:
        copy = staging.copies.get(written.path)
        if copy and room > 200 and not is_secret(written.path):
            old, new = as_text(copy.state.read(0, copy.state.size)), as_text(copy.read() or b"")
            if old is not None and new is not None:
                written.diff = show_diff(old, new, max(200, room // (1 + (len(files) > 1)))).text
                room -= len(written.diff)
