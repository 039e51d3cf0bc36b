"""Turns a request as it was sent into one that can be planned, or finds its earlier result."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ..access import Access
from ..base.errors import GateError
from ..base.records import Actor, Draft
from ..base.requests import Batch, Change, Committed, Copy, Edit, Request, Resolve, Revert
from ..db.tables import codec, replays
from ..history.drafts import Fate, fate_of, fates
from ..knowledge.memory import Memory
from ..text.encoding import BASE64
from ..text.endings import conform
from ..view import View
from . import wildcard
from .recover import Recovery, find_recoveries
from .validate import with_real_paths


class Job(NamedTuple):
    """Holds a request as it was sent, and how it is to be run."""

    access: Access
    request: Request
    actor: Actor
    memory: Memory | None = None
    """Edits without a version are checked against it, and it learns of the result."""
    preview_chars: int | None = None
    """This makes it a dry run, whose diffs fill at most that many characters."""
    checkpoint: Callable[[], None] = lambda: None
    """It is called before the commit point of a plan that lands alone, and may raise to cancel."""
    for_hook: bool = False
    """The client will write by itself. Unlike a dry run, this meets claims and keeps drafts."""
    may_keep: bool = True
    """Its text is known, so a refusal may keep it as a draft."""
    confirm: str | None = None
    """Only the plan whose dry run gave this token is applied."""
    for_person: bool = False
    """Each clash of a repair comes with the `choices` that can work."""


class Order(NamedTuple):
    """Holds a request with its real paths, and all that its names stand for."""

    job: Job
    request: Request
    draft_name: str
    """The request is, or would be, kept under this name."""
    key: str | None
    fingerprint: bytes
    batch: Batch | None = None
    """These are the changes to make: the request's own, or those of the draft that it lands."""
    draft: Draft | None = None
    drafted: Batch | None = None
    """The draft's writer sent this, and may yet send it again."""
    recoveries: Sequence[Recovery] = ()

    def files(self) -> list[str]:
        """Return the paths that planning is sure to need."""
        named = self.request if isinstance(self.request, Copy) else self.batch
        return named.paths() if named else []

    def files_to_read(self) -> list[str]:
        """Return those of `files` whose bytes it needs."""
        if not self.batch:
            return self.files()
        changes = self.batch.changes
        read = [c.path for c in changes if c.action not in ("append", "move", "delete")]
        read += (change.destination for change in changes if change.destination)
        return read + [each.path for each in self.batch.depends_on]

    def paths(self) -> list[str]:
        return self.files() + (self.draft.paths if self.draft else [])


def order_for(job: Job, draft_name: str, earlier: Order | None) -> Order:
    """Check a request and resolve its paths, which may lead elsewhere than at an earlier try."""
    request = with_real_paths(job.access, job.request)
    key = None if job.preview_chars else job.actor.key
    if earlier:
        fingerprint = earlier.fingerprint
    else:
        fingerprint = codec.fingerprint(request, job.actor.note) if key else b""
    batch = request if isinstance(request, Batch) else None
    return Order(job, request, draft_name, key, fingerprint, batch)


def first_result(order: Order) -> Committed | None:
    """Return the result stored under a request's key. Raise if another request used that key."""
    if not order.key:
        return None
    access = order.job.access
    with access.backend.tables() as sql:
        found = replays.get(sql, order.key)
    if not found:
        return None
    commit, replay = found
    result = codec.loads(Committed, replay.result)
    same = replay.fingerprint == order.fingerprint or codec.has_format_1_fingerprint(
        order.request, order.job.actor.note, replay.fingerprint
    )
    if not same or not all(access.allows(each.path) for each in result.files):
        raise GateError(
            "invalid_arguments",
            "That `idempotency_key` was used with other arguments. Take a new one for each change.",
        )
    result.commit, result.replayed = None if result.nothing_landed else commit, True
    return result


def opened(order: Order) -> Order:
    """Look up the draft, the clashes or the lost work that a request refers to."""
    access, request = order.job.access, order.request
    if not isinstance(request, Resolve | Revert):
        return order
    request = wildcard.expanded(access.backend, request, order.job.memory)
    if isinstance(request, Revert):
        recoveries = find_recoveries(access, request) if request.recover else ()
        return order._replace(request=request, recoveries=recoveries)
    draft, drafted = _waiting_draft(View(access), request.draft)
    is_landed_by_person = order.job.for_person and not request.discard
    if is_landed_by_person and fate_of(View(access), draft).state == "settled":
        return order  # Its changes have reached the files in another way, so nothing is to land.
    batch = _corrected(drafted, request.edits)
    if request.path and sent_to_folders(batch):
        batch = _with_file_named(batch, request.path)
    elif request.path and access.resolve(request.path) not in draft.paths:
        raise GateError("invalid_arguments", "This draft names its files. Send no `path`.")
    # The files may have become links since, and this caller may reach less than the writer did.
    batch = with_real_paths(access, batch, reading=bool(order.job.preview_chars))
    order = order._replace(request=request, draft_name=draft.id, draft=draft)
    return order if request.discard else order._replace(batch=batch, drafted=drafted)


def sent_to_folders(batch: Batch) -> list[Change]:
    return [change for change in batch.changes if change.into and change.action != "move"]


def _waiting_draft(view: View, name: str) -> tuple[Draft, Batch]:
    found = view.draft(name)
    if not found or not all(map(view.access.allows, found[0].paths)):
        raise GateError("not_found", f"There is no draft {name[:40]!r} here. Drafts last 30 days.")
    draft = found[0]
    with view.backend.tables() as sql:
        twin = replays.get(sql, draft.key) if draft.key else None
    if (landed := twin[0] if twin else draft.landed) is not None:
        dropped = fates(view, [draft.id]).get(draft.id) == Fate("dropped")
        what = "was dropped" if dropped else f"has landed already, in commit {landed}"
        raise GateError("invalid_arguments", f"Draft {draft.id} {what}.")
    return found


def _corrected(batch: Batch, corrections: Sequence[Edit]) -> Batch:
    """Make each correction at its one place in the texts that the draft's writer sent."""
    for correction in corrections:
        counts: list[int] = []
        fix = partial(_with_correction, correction, counts)
        changes = tuple(
            change
            if change.encoding == BASE64
            else change._replace(
                content=fix(change.content),
                edits=tuple(each._replace(new_text=fix(each.new_text)) for each in change.edits),
            )
            for change in batch.changes
        )
        if (count := sum(counts)) != 1:
            raise GateError(
                "invalid_arguments",
                f"{correction.old_text[:60]!r} must occur once in the text that the draft was sent "
                f"with, and occurs {count} times. `dry_run` shows that text.",
            )
        batch = batch._replace(changes=changes)
    return batch


def _with_correction(correction: Edit, counts: list[int], text: str) -> str:
    old, new = (conform(each, text) for each in (correction.old_text, correction.new_text))
    counts.append(text.count(old))
    return text.replace(old, new)


def _with_file_named(batch: Batch, path: str) -> Batch:
    """Name the file for a text that was sent to a folder."""
    unnamed = sent_to_folders(batch)
    changes = (c._replace(path=path, into=False) if c in unnamed else c for c in batch.changes)
    return batch._replace(changes=tuple(changes))
