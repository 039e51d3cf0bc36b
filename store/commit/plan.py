"""Decides a request, from a snapshot and what its agent knows. It returns a plan, or refuses.

Planning takes no lock, writes nothing and teaches nobody anything, so it can be done any number
of times.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..base.errors import GateError, preview_changed
from ..base.names import author
from ..base.paths import is_secret
from ..base.records import Actor, Draft, FileChange, Replay
from ..base.requests import Batch, Committed, Copy, Resolve, Revert
from ..db.tables import audit, claims, codec
from ..knowledge.known_text import Knowledge
from . import preview, refusals
from .batch import stage_batch
from .choices import add_choices
from .diff_start import Reader
from .refusals import Refusal
from .request import Order, sent_to_folders
from .revert import plan_revert
from .revert_text import ONLY_COPY
from .settling import Settled
from .snapshot import Snapshot
from .staging import Staging
from .stale import Obstacle

_REVERT_DIFF_CHARS = 3000
_CAUSES_IN_FILES = (
    "conflict",
    "suspect_write",
    "too_large",
    "no_match",
    "ambiguous_match",
    "not_found",
)


class Proposal(NamedTuple):
    result: Committed
    """This is the answer, once the plan has been applied."""
    staging: Staging | None = None
    """It holds the plan, and is None if there is nothing to apply."""
    batch: Batch | None = None
    """A draft of the request would hold this."""


def plan(order: Order, snapshot: Snapshot, knowledge: Knowledge | None) -> Proposal:
    def offer(fields: dict[str, Any]) -> None:
        if order.job.for_person:
            add_choices(fields.get("clashes", ()), order, lambda o: _propose(o, snapshot, None))

    try:
        proposal = _propose(order, snapshot, knowledge)
    except Refusal as refusal:
        if order.job.confirm is not None and refusal.code != "claimed":
            raise preview_changed() from None
        offer(refusal.fields)
        raise
    offer(proposal.result.preview)
    return proposal


def _propose(order: Order, snapshot: Snapshot, knowledge: Knowledge | None) -> Proposal:
    job, request, batch = order.job, order.request, None
    staging = Staging(snapshot, job.actor)
    if order.batch:
        if isinstance(staged := _batch(order, order.batch, staging, snapshot, knowledge), Proposal):
            return staged
        result, batch = staged
    elif isinstance(request, Revert):
        result = _revert(order, request, staging, snapshot)
    elif isinstance(request, Copy):
        result = _copy(request, staging)
    else:
        staging.plan.lands, result = order.draft, Committed([], nothing_landed=True)

    if job.confirm is not None and job.confirm != preview.token_of(staging):
        raise preview_changed()
    if job.preview_chars:
        result.claims = preview.claims_in_the_way(snapshot, staging)
        return Proposal(preview.dry_run(staging, result, batch, job.preview_chars))
    if job.for_hook:
        files = staging.files.items()
        result.changes = [FileChange(p, p, None, f.data) for p, f in files if f.data is not None]
        return Proposal(result)
    if not (written := staging.plan.written_paths()) and not order.draft:
        return Proposal(result)
    _check_claims(order, snapshot, written, batch)
    _add_replays(order, staging, result)
    return Proposal(result, staging, batch)


def in_use(order: Order, proposal: Proposal | None, error: GateError) -> Refusal:
    """Keep a request as a draft, since another program has one of its files open."""
    refusal, request = Refusal("busy", error.message, reason="in_use"), order.request
    access = order.job.access
    refusal.path = next(iter(order.paths()), access.roots[0])

    def holds_secret(path: str) -> bool:
        return any(is_secret(*file) for file in access.backend.peek([path]))

    if isinstance(request, Batch) and _can_keep(order, request, holds_secret):
        refusal.draft = _as_draft(order, (proposal and proposal.batch) or request, "busy")
    if refusal.draft or isinstance(request, Resolve):
        refusal.fields["draft"] = order.draft_name
    return refusal


def _batch(
    order: Order, batch: Batch, staging: Staging, snapshot: Snapshot, knowledge: Knowledge | None
) -> tuple[Committed, Batch] | Proposal:
    job, landing = order.job, order.request if isinstance(order.request, Resolve) else None
    _check_named(order, snapshot, batch)
    if not job.preview_chars:
        _check_claims(order, snapshot, Batch(batch.changes).paths(), batch)
    try:
        kept, settled = stage_batch(
            staging, batch, order.draft_name, landing, knowledge, may_hold=not job.for_hook
        )
        if settled.obstacles or settled.outdated:
            raise _stale(order, batch, kept, settled, staging, snapshot, knowledge)
    except GateError as error:
        # A dry run shows a draft's text, whatever has become of its files.
        if not (order.draft and job.preview_chars and error.code in _CAUSES_IN_FILES):
            raise
        stuck: dict[str, object] = {"mergeable": False, "clashes": [], "why": error.message}
        described = preview.describe_draft(job.access, order.draft, batch, job.preview_chars)
        fields = error.fields if isinstance(error, Refusal) else stuck
        return Proposal(Committed([], preview=fields | described))
    for staged in staging.files.values():
        if ("restore" in staged.actions or job.for_person) and staged.drops_secret():
            raise GateError("not_allowed", f"{job.access.show(staged.path)} stays: {ONLY_COPY}")
    if order.draft and landing:
        staging.plan.lands = order.draft
        staging.plan.actor = _with_drafts_note(job.actor, order.draft, landing)
    if settled.anchored:
        # No version refers to the other changes, and one of them may be a secret's.
        merged = tuple(change for change in kept.changes if change.path in settled.anchored)
        staging.plan.merged_request = _as_draft(order, Batch(merged), audit.MERGED)
    # An outside append comes after a rewrite, but before an append, which a version forbids.
    staging.plan.allow_outside_appends = snapshot.locked and not any(
        change.action == "append" and change.expected_version for change in kept.changes
    )
    return staging.finish(drop_unchanged=landing is not None), kept


def _revert(order: Order, request: Revert, staging: Staging, snapshot: Snapshot) -> Committed:
    result = plan_revert(staging, request, order.recoveries, order.job.preview_chars)
    staging.plan.allow_outside_appends = snapshot.locked
    if not order.job.preview_chars:
        preview.add_diffs(staging, result.files, _REVERT_DIFF_CHARS)
    return result


def _copy(request: Copy, staging: Staging) -> Committed:
    """The files of an import or an export keep their numbers from the source."""
    for each in request.files:
        state = staging.view.state(each.path)
        if state.number != each.replaces:
            name = staging.view.access.show(each.path)
            raise GateError("conflict", f"{name} changed during the copy.")
        staging.put_numbered(state, each.data, each.number)
    for folder in request.folders:
        staging.make_folder(folder)
    return staging.finish()


def _stale(
    order: Order,
    batch: Batch,
    kept: Batch,
    settled: Settled,
    staging: Staging,
    snapshot: Snapshot,
    knowledge: Knowledge | None,
) -> Refusal:
    job, obstacles, landing = order.job, settled.obstacles, order.draft is not None
    if not obstacles:
        raise GateError("invalid_arguments", "This draft has no clashes. Send no `resolutions`.")
    if not job.preview_chars:  # A draft that could never land would only cost another call.
        snapshot.check_unprotected(Batch(batch.changes).paths())
    if job.for_hook:
        obstacles = [_without_unread_text(each, knowledge) for each in obstacles]
    keep = not landing and _can_keep(order, batch, _secrets_in(snapshot))
    refusal = refusals.stale_files(
        snapshot,
        obstacles,
        order.draft_name if landing or keep else None,
        Reader(job.actor.agent, knowledge, batch),
        several=len(batch.paths()) > 1,
        landing=landing,
        max_chars=job.preview_chars * 2 // 3 if job.preview_chars and landing else None,
    )
    refusal.message += settled.remarks
    if isinstance(order.request, Resolve) and order.request.edits:
        refusal.message += " The draft is as it was, so send your `edits` again."
    if keep:
        shown = {each.path: each.number for each in refusal.shown}
        refusal.draft = _as_draft(order, kept._replace(shown=shown), refusal.code, refusal.path)
        refusal.supersedes = staging.plan.supersedes
    return refusal


def _without_unread_text(obstacle: Obstacle, knowledge: Knowledge | None) -> Obstacle:
    """Keep a file's text out of a hook's refusal, unless the client has let its agent read it."""
    stale = obstacle.stale
    paths = (stale.state.path, stale.moved_to or stale.state.path)
    has_read = knowledge and all(map(knowledge.has_read, paths))
    if has_read or stale.code not in ("conflict", "stale_content"):
        return obstacle
    reason = "you have not read the file" if stale.code == "stale_content" else ""
    return obstacle._replace(stale=stale._replace(base_source=None, reason=reason), disputes=())


def _check_named(order: Order, snapshot: Snapshot, batch: Batch) -> None:
    """Refuse a text that was sent to a folder, and keep it until it is given a file's name."""
    if not (unnamed := sent_to_folders(batch)):
        return
    message = f"{snapshot.access.show(unnamed[0].path)[-200:]}/ names a folder."
    refusal = Refusal("invalid_arguments", message, reason="no_name")
    refusal.path = unnamed[0].path
    if not order.draft and len(unnamed) == 1 and _can_keep(order, batch, _secrets_in(snapshot)):
        refusal.draft = _as_draft(order, batch, refusal.code, refusal.path)
    if order.draft or refusal.draft:
        refusal.fields["draft"] = order.draft_name
    raise refusal


def _check_claims(order: Order, snapshot: Snapshot, paths: list[str], batch: Batch | None) -> None:
    agent = order.job.actor.agent
    if not (snapshot.claims and (claim := claims.blocking(snapshot.claims, paths, agent))):
        return
    keep = batch and not order.draft and _can_keep(order, batch, _secrets_in(snapshot))
    name = order.draft_name if keep or order.draft else None
    refusal = refusals.claimed(snapshot, claim, name, agent)
    refusal.draft = _as_draft(order, batch, "claimed") if batch and keep else None
    raise refusal


def _can_keep(order: Order, batch: Batch, holds_secret: Callable[[str], bool]) -> bool:
    """Say whether the request may be stored as a draft, which a secret's text may not."""
    changes = batch.changes
    if order.job.preview_chars or order.job.confirm is not None or not order.job.may_keep:
        return False
    if any(change.destination for change in changes) and any(map(is_secret, batch.paths())):
        return False
    for change in changes:
        texts = [change.content, *(text for edit in change.edits for text in edit[:2])]
        if any(texts) and is_secret(change.path, *texts):
            return False
    # A few lines of a private key have no header, but the file that they belong to has.
    return not any(holds_secret(c.path) for c in changes if c.action in ("edit", "append"))


def _secrets_in(snapshot: Snapshot) -> Callable[[str], bool]:
    return lambda path: snapshot.state(path).is_secret()


def _as_draft(order: Order, batch: Batch, error: str, first: str | None = None) -> Draft:
    actor, paths = order.job.actor, sorted(batch.paths(), key=lambda path: path != first)
    body = codec.pack_batch(batch)
    return Draft(
        order.draft_name, actor.agent, error, actor.note, actor.sent, paths, body, key=actor.key
    )


def _add_replays(order: Order, staging: Staging, result: Committed) -> None:
    """Store the result under the request's key, and under that of a draft that it lands."""
    if order.key:
        staging.plan.replays[order.key] = Replay(order.fingerprint, codec.dumps(result))
    if order.draft and order.draft.key and order.drafted:
        fingerprint = codec.fingerprint(order.drafted, order.draft.note)
        staging.plan.replays[order.draft.key] = Replay(fingerprint, codec.dumps(result))


def _with_drafts_note(actor: Actor, draft: Draft, request: Resolve) -> Actor:
    """Keep a draft's note. Text that somebody else adds must not pass for its writer's."""
    adds_text = any(each.text is not None for each in request.resolutions.values())
    adds_text |= bool(request.edits)
    foreign = adds_text and author(actor.agent) != author(draft.agent)
    notes = [draft.note, actor.note, f"with text from {actor.agent}" if foreign else None]
    return replace(actor, note=" | ".join(dict.fromkeys(filter(None, notes))) or None)
