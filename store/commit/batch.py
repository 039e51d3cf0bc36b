"""Makes a batch's changes to the staged files, and notes each one whose version is stale."""

from functools import partial
from typing import Any

from .. import receipts
from ..base.errors import Code, GateError, Shown
from ..base.names import author
from ..base.paths import is_secret, join, overlap
from ..base.records import State
from ..base.requests import Batch, Change, Resolve
from ..base.signing import NEW, PARTIAL, WHOLE, Receipt, Span, number_in
from ..knowledge.edit_check import edits_unseen_lines
from ..knowledge.known_text import Knowledge
from ..merge.addresses import edited
from ..text import content
from ..text.edits import NoMatch
from ..text.encoding import BASE64, as_text
from . import replace_all, versions_given
from .holding import Typed
from .no_match import explain_no_match
from .resent import refused_before
from .settling import Settled, Settler, in_the_way
from .staging import StagedFile, Staging
from .stale import Obstacle, Stale
from .suspect import may_doubt_append
from .unit_edits import check_units, span_after


def stage_batch(
    staging: Staging,
    batch: Batch,
    draft: str,
    landing: Resolve | None,
    knowledge: Knowledge | None,
    *,
    may_hold: bool,
) -> tuple[Batch, Settled]:
    """Stage the changes. Return them for a draft, each write with the version it started from.

    `draft` is the name under which the request is, or would be, kept. `may_hold` lets a text be
    held as an accident.
    """
    stager = _Stager(staging, batch, landing, None if landing else knowledge)
    kept = stager.run()
    settler = Settler(staging, batch, draft, landing)
    return kept, settler.settle(stager.stale, stager.typed if may_hold else {}, stager.obstacles)


class _Stager:
    def __init__(
        self, staging: Staging, batch: Batch, landing: Resolve | None, knowledge: Knowledge | None
    ) -> None:
        self.staging = staging
        self.stale: dict[StagedFile, Stale] = {}
        self.typed: dict[StagedFile, Typed] = {}
        self.obstacles: list[Obstacle] = []
        self._view = staging.view
        self._agent = staging.plan.actor.agent
        self._batch = batch
        self._changes = list(batch.changes)
        self._started: dict[str, int] = {}
        self._landing = landing
        self._knowledge = knowledge

    def run(self) -> Batch:
        if len(self._batch.paths()) > 1:
            self._ask_for_moved_files()
        for index, change in enumerate(self._batch.changes):
            if self._landing and self._landing.seen:
                started = self._batch.started.get(change.path)
                change = versions_given.with_seen(self._view, change, self._landing, started)
            if change.action == "write":
                self._write(change, index)
            elif change.action == "append":
                self._append(change, index)
            elif change.action == "edit" and change.expected_version is None:
                self._edit_as_seen(change, index)
            else:
                getattr(self, f"_{change.action}")(change)
        return Batch(tuple(self._changes), self._batch.depends_on, started=self._started)

    def _amend(self, staged: StagedFile, **facts: Any) -> None:
        self.stale[staged] = self.stale[staged]._replace(**facts)

    def _ask_for_moved_files(self) -> None:
        view = self._view
        numbers = {c.path: number_in(c.expected_version or "") for c in self._batch.changes}
        stale = [(p, n) for p, n in numbers.items() if n and n != view.state(p).number]
        view.load([target for each in stale if (target := view.moved_to(*each))])

    def _write(self, change: Change, index: int) -> None:
        view, named = self._view, change.path
        if forgotten := change.expected_version == "":
            change = self._changes[index] = self._without_version(change)
        staged = self.staging.file(change.path)
        state, name = staged.state, view.access.show(change.path)
        receipt = view.receipt(state, change.expected_version or "")
        fresh = receipt is not None and self._is_current(receipt, staged)
        base = staged.read() if fresh or not receipt else receipts.base_of(view, state, receipt)
        old = (staged.read() if base is None else base) or b""
        data = content.written(change, old, name)
        problem, verdict, anchor = "", None, None
        if receipt and receipt.scope in ("conflict", "merged"):
            anchor = receipt.anchor if receipt.scope == "conflict" else None
            verdict = receipts.judge(view, state, receipt, data, change.encoding)
        elif (
            receipt
            and fresh
            and not (self._landing or staged.actions)
            and (earlier := refused_before(view, state, change, receipt, self._agent))
        ):
            anchor, verdict = earlier[0], receipts.Verdict(earlier[1], receipts.REFUSED_TEXT)
        if verdict:
            receipt, problem = verdict
            version = versions_given.signed(view, state, receipt)
            self._changes[index] = change._replace(expected_version=version)
            self.staging.plan.supersedes += [anchor] if anchor else []
        if state.kind == "file" and (receipt is None or receipt.scope == "partial"):
            version = change.expected_version or ""
            start = versions_given.likely_start(state, version, receipt, self._knowledge)
            self._started[state.path] = start
        if receipt is None:
            self._flag(staged, change, "invalid_version", None)
        elif receipt.scope == "partial" and not (fresh and not staged.exists):
            sizes = (
                f"The version is not from a read of all of it. Your text has {len(data):,} bytes, "
                f"and the file {state.size:,}."
            )
            self._flag(staged, change, "partial_read", None, reason=sizes)
        elif problem or not fresh:
            staged = self._follow(staged, receipt)
            code = "stale_content" if problem else "conflict"
            stale = self._flag(staged, change, code, receipt, state, reason=problem)
            self._amend(staged, repeated=stale.repeated or self._was_shown(anchor, state))
            self._note_made_from_base(staged)
            old = old if stale.base is None else stale.base
        if forgotten and (stale := self.stale.get(staged)) and stale.code != "conflict":
            moved = f'{view.access.show(named)} was moved there; "new" makes that path anew.'
            reason = moved if named != change.path else ""
            self._amend(staged, reported_as="invalid_arguments", reason=reason)
        self._note_typed(staged, change, old)
        staged.put(data)
        staged.known = WHOLE
        staged.actions.append("write")

    def _without_version(self, change: Change) -> Change:
        """Let a write that has no version create a file, unless its file has just moved away."""
        view, staged = self._view, self.staging.file(change.path)
        state = staged.state
        if not (staged.exists or staged.actions) and versions_given.before_move(view, state):
            target = view.moved_to(state.path, state.number - 1)
            if target and not is_secret(target) and self.staging.file(target).exists:
                return change._replace(path=target)
        version = versions_given.last_seen(view, state, self._knowledge) if staged.exists else NEW
        return change._replace(expected_version=version)

    def _note_made_from_base(self, staged: StagedFile) -> None:
        """Note that a change replaces all of the text that its version stands for."""
        if (stale := self.stale.get(staged)) and stale.applied_to != "nothing":
            self._amend(staged, applied_to="current" if stale.base is None else "base")

    def _note_typed(self, staged: StagedFile, change: Change, old: bytes) -> None:
        """Keep what a text started from, to look for accidents once all its changes are made."""
        if change.encoding == BASE64:
            self.typed.pop(staged, None)
        else:
            self.typed.setdefault(staged, Typed(old, change.encoding))

    def _edit_as_seen(self, change: Change, index: int) -> None:
        """Make an edit that has no version. If it meets unseen lines, it gets the one last seen."""
        view, knowledge, state = self._view, self._knowledge, self._view.state(change.path)
        sight = knowledge.sight(state.path) if knowledge else None
        if knowledge and sight and edits_unseen_lines(view, knowledge, state, change):
            version = view.signer.version(
                state.path, sight.digest, Receipt(sight.number, "partial")
            )
            change = self._changes[index] = change._replace(expected_version=version)
        try:
            self._edit(change)
        except GateError as error:
            passage = error.fields.get("current") or error.fields.get("nearest")
            if sight and passage and not self.staging.file(state.path).actions:
                # The error shows these lines, so that the next edit can quote them.
                first = error.fields["line"]
                lines = (first, first + passage.count("\n", 0, len(passage) - 1))
                error.shown = [Shown(state.path, state.number, state.digest, lines)]
            raise
        staged = self.staging.file(state.path)
        if change.expected_version and (stale := self.stale.get(staged)):
            reason = stale.reason or "The lines that your edit matches are new or changed."
            self._amend(staged, reason=reason, from_memory=True)

    def _edit(self, change: Change) -> None:
        change, span = self._with_units_checked(change)
        staged, stale = self._guard(change, follow=True)
        if stale and change.expected_version == "":
            self._amend(staged, reported_as="invalid_arguments")
        name = self._view.access.show(staged.path)
        starts = [staged.read()]
        if stale and stale.base is not None and stale.earlier == len(staged.actions):
            base, current = (as_text(each, change.encoding) for each in (stale.base, starts[0]))
            anew = base and current and replace_all.can_apply_anew(change.edits, base, current)
            starts.insert(1 if anew and not stale.replaced else 0, stale.base)
        failure: GateError | None = None
        for start in starts:
            try:
                if start is None:
                    raise self._view.missing(self._view.state(staged.path))
                data, counts = edited(change, start, name)
            except NoMatch as miss:
                failure = explain_no_match(self._view, staged.state, start or b"", change, miss)
            except GateError as error:
                failure = failure or error
            else:
                if stale and len(starts) > 1 and stale.applied_to != "nothing":
                    other = "current anew" if start is starts[0] else "current"
                    self._amend(staged, applied_to="base" if start is stale.base else other)
                if stale:
                    everywhere = tuple(each for each in change.edits if each.replace_all)
                    self._amend(staged, replace_all=stale.replace_all + everywhere)
                    by_anchor = not any(each.unit or each.near_line for each in change.edits)
                    self._amend(staged, edit=change if by_anchor and not staged.actions else None)
                if span and (span := span_after(span, change, start, data)):
                    staged.known = Receipt(0, "partial", span=span)
                elif staged.known.span:
                    staged.known = PARTIAL
                self._note_typed(staged, change, start)
                staged.put(data)
                staged.replacements = (staged.replacements or []) + counts
                staged.actions.append("edit")
                return
        assert failure
        if not stale or (stale.base is not None and staged.exists):
            raise failure
        self._amend(staged, applied_to="nothing")

    def _with_units_checked(self, change: Change) -> tuple[Change, Span | None]:
        """Give an edit the current version if its units have not changed, whatever else has."""
        if not any(edit.unit for edit in change.edits):
            return change, None
        staged = self.staging.file(change.path)
        unseen, span = check_units(self._view, staged.state, change)
        if unseen:
            reason = f"The version is not from a read of the unit {unseen}."
            self._flag(staged, change, "partial_read", None, reason=reason)
        elif span:
            change = change._replace(expected_version=self._view.version(staged.state))
        return change, None if staged.actions else span

    def _append(self, change: Change, index: int) -> None:
        view, first = self._view, self.staging.file(change.path)
        unguarded = change.expected_version is None and not (first.exists or first.actions)
        if moved := unguarded and versions_given.before_move(view, first.state):
            change = self._changes[index] = change._replace(expected_version=moved)
        staged, stale = self._guard(change, follow=True)
        if moved and stale:
            self._amend(staged, reported_as="not_found")
        start, end = staged.ends(content.APPEND_CONTEXT)
        added = content.appended(change, start, end, view.access.show(staged.path))
        if change.encoding == BASE64 or may_doubt_append(staged.path, change, start, added):
            self._note_typed(
                staged, change, b"" if change.encoding == BASE64 else staged.read() or b""
            )
        staged.append(added)
        staged.actions.append("append")

    def _restore(self, change: Change) -> None:
        staged, _ = self._guard(change)
        staged.put(self._view.past(staged.state, change.number or 0)[1])
        self.typed.pop(staged, None)
        staged.known = PARTIAL
        staged.actions.append("restore")
        self._note_made_from_base(staged)

    def _mkdir(self, change: Change) -> None:
        self.staging.make_folder(change.path)

    def _delete(self, change: Change) -> None:
        if self._view.state(change.path).kind == "folder":
            self.staging.remove_folder(change.path)
            return
        staged, stale = self._guard(change)
        if not staged.exists and (not stale or not staged.state.head):
            raise self._view.missing(staged.state)
        if change.expected_version is None:
            raise GateError(
                "invalid_arguments",
                "Deleting a file needs its `expected_version`. read_file with head=1 gives one.",
            )
        self._note_made_from_base(staged)
        self.typed.pop(staged, None)
        staged.put(None)
        staged.actions.append("delete")

    def _move(self, change: Change) -> None:
        view, source, destination = self._view, change.path, change.destination or ""
        staged = None
        if view.state(source).kind != "folder":
            staged, stale = self._guard(change)
            if not staged.exists and not (stale and staged.state.head):
                raise view.missing(staged.state)
            if stale and (stale.replaced or not stale.receipt or not staged.exists):
                self._amend(staged, applied_to="nothing")
                return
            if change.into:
                destination = view.access.resolve_itself(
                    join(destination, source.rpartition("/")[2])
                )
        if self.staging.is_taken(destination):
            self.obstacles.append(in_the_way(self.staging, destination))
        elif staged:
            self.staging.move(staged, destination)
        else:
            others = [each for each in self._batch.changes if each is not change]
            inner = Batch(tuple(others), self._batch.depends_on).paths()
            mixed = any(overlap(path, end) for path in inner for end in (source, destination))
            self.staging.move_folder(source, destination, file_by_file=mixed)

    def _guard(self, change: Change, *, follow: bool = False) -> tuple[StagedFile, Stale | None]:
        """Check a version for a change that needs no knowledge of the whole file."""
        staged = self.staging.file(change.path)
        if staged in self.stale or change.expected_version is None:
            return staged, self.stale.get(staged)
        state = staged.state
        receipt = self._view.receipt(state, change.expected_version)
        if receipt is None:
            return staged, self._flag(staged, change, "invalid_version", None)
        if self._is_current(receipt, staged):
            if not staged.actions or not staged.exists:
                staged.known = receipt
            return staged, None
        if follow:
            staged = self._follow(staged, receipt)
        return staged, self.stale.get(staged) or self._flag(
            staged, change, "conflict", receipt, state
        )

    def _follow(self, staged: StagedFile, receipt: Receipt) -> StagedFile:
        """Return the file that a stale version was given for, wherever it has gone."""
        target = receipt.number and self._view.moved_to(staged.state.path, receipt.number)
        if target and self._view.state(target).kind == "file" and not is_secret(target):
            return self.staging.file(target)
        return staged

    def _flag(
        self,
        staged: StagedFile,
        change: Change,
        code: Code,
        receipt: Receipt | None,
        state: State | None = None,
        reason: str = "",
    ) -> Stale:
        state = state or staged.state
        earlier = self.stale.get(staged)
        # One request may move or delete many large files, and sends none of their bytes.
        lazy = change.action in ("move", "delete", "append")
        base = partial(receipts.base_of, self._view, state, receipt) if receipt else None
        if base and not lazy:
            base = base()
        if earlier:
            current = earlier.current_source
        elif lazy and staged.is_unread():
            current = partial(staged.state.read, 0, staged.state.size)
        else:
            current = staged.read()
        moved_to = staged.path if state is not staged.state else None
        stale = Stale(
            code,
            state,
            receipt,
            base,
            current,
            change.encoding,
            reason,
            earlier=earlier.earlier if earlier else len(staged.actions),
            may_merge=change.merge and not moved_to and (not earlier or earlier.may_merge),
            moved_to=moved_to,
            repeated=self._was_shown(self._landing and self._landing.draft, state),
        )
        differs = receipt and receipt.number and staged.exists and stale.base != stale.current
        if receipt and differs and self._is_another_file(state, receipt, staged):
            reason = reason or "The file that you read is gone, and this is another."
            stale = stale._replace(replaced=True, reason=reason)
        self.stale[staged] = stale
        return stale

    def _is_another_file(self, state: State, receipt: Receipt, staged: StagedFile) -> bool:
        return self._view.whereabouts(state.path, receipt.number) != staged.state.path

    def _was_shown(self, draft: str | None, state: State) -> bool:
        """Say whether a draft's refusal showed this caller the changes up to a file's state."""
        found = self._view.draft(draft) if draft else None
        if not found or author(found[0].agent) != author(self._agent):
            return False
        return found[1].shown.get(state.path) == state.number

    @staticmethod
    def _is_current(receipt: Receipt, staged: StagedFile) -> bool:
        if not receipt.number:
            return not staged.exists
        return receipt.number == staged.state.number and receipt.scope != "own"
