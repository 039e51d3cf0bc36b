"""Decides a batch of changes from the files given. It changes nothing, and takes no lock."""

from .. import receipts
from ..agents.edit_check import edits_unseen_lines
from ..agents.memory import Memory
from ..base.errors import Code, GateError
from ..base.limits import DIFF_CHARS
from ..base.paths import is_secret, overlap
from ..base.records import Actor, State
from ..base.requests import Batch, Change, Dependency, Resolve
from ..base.signing import PARTIAL, WHOLE, Receipt, number_in
from ..text import content
from ..text.diff import show_diff
from ..text.edits import NoMatch
from ..text.encoding import as_text
from ..view import View
from .clashes import Resolutions
from .no_match import explain_no_match
from .staging import StagedFile, Staging
from .stale import Reconciler, Stale


def files_named_by(batch: Batch) -> tuple[list[str], list[str]]:
    """Return a batch's paths, and those of them that are only appended to and need not be read."""
    read = {p for c in batch.changes if c.action != "append" for p in (c.path, c.destination)}
    read |= {each.path for each in batch.depends_on}
    paths = batch.paths()
    return paths, [path for path in paths if path not in read]


class Planner:
    """After `run`, either `refused` names the files in the way, or `staging` is ready to finish."""

    def __init__(
        self,
        view: View,
        batch: Batch,
        actor: Actor,
        draft: str,
        landing: Resolve | None = None,
        memory: Memory | None = None,
    ) -> None:
        """`draft` is the name under which the request is, or would be, kept."""
        self.staging = Staging(view, actor)
        self.refused: list[Stale] = []
        self.outdated = False
        """A resolution was for a clash that has changed since."""
        self.anchored = False
        """A version in the result refers to the draft."""
        self._view = view
        self._batch = batch
        self._changes = list(batch.changes)
        self._draft = draft
        self._landing = landing
        self._memory = None if landing else memory
        self.resolutions = Resolutions(view.signer, landing.resolutions if landing else {})
        self._stale: dict[StagedFile, Stale] = {}
        self._several = len(batch.paths()) > 1

    def run(self) -> None:
        if self._several:
            self._ask_for_moved_files()
        for index, change in enumerate(self._batch.changes):
            if change.action == "write":
                self._write(change, index)
            elif change.action == "edit" and change.expected_version is None:
                self._edit_as_seen(change, index)
            else:
                getattr(self, f"_{change.action}")(change)
        for staged, stale in self._stale.items():
            self._reconcile(staged, stale)
        for dependency in self._batch.depends_on:
            self._depend(dependency)
        self.outdated = self.resolutions.has_outdated()
        if self.outdated and not self.refused:
            self.refused += self._stale.values()
        if self.refused:
            for staged in self._stale:
                staged.data = None  # It will not land, and the refusal's diff needs the memory.

    def kept(self) -> Batch:
        """Return the request for a draft, each write with the version it really started from."""
        return self._batch._replace(changes=tuple(self._changes))

    def _ask_for_moved_files(self) -> None:
        view = self._view
        numbers = {c.path: number_in(c.expected_version or "") for c in self._batch.changes}
        stale = [(p, n) for p, n in numbers.items() if n and n != view.state(p).number]
        view.load([target for each in stale if (target := view.moved_to(*each))])

    def _write(self, change: Change, index: int) -> None:
        view, staged = self._view, self.staging.file(change.path)
        state, name = staged.state, view.access.show(change.path)
        receipt = view.receipt(state, change.expected_version or "")
        fresh = receipt is not None and self._is_current(receipt, staged)
        base = staged.read() if fresh or not receipt else receipts.base_of(view, state, receipt)
        data = content.written(change, (staged.read() if base is None else base) or b"", name)
        problem = ""
        if receipt and receipt.scope in ("conflict", "merged"):
            anchor = receipt.anchor if receipt.scope == "conflict" else None
            receipt, problem = receipts.judge(view, state, receipt, data, change.encoding)
            entry = view.entry(state, receipt.number)
            version = view.signer.version(state.path, entry and entry.digest, receipt)
            self._changes[index] = change._replace(expected_version=version)
            self.staging.plan.supersedes += [anchor] if anchor else []
        if receipt is None:
            self._flag(staged, change, "invalid_version", None)
        elif receipt.scope == "partial" and not (fresh and not staged.exists):
            sizes = f"Your text has {len(data):,} bytes, and the file {state.size:,}."
            self._flag(staged, change, "partial_read", None).reason = sizes
        elif problem or not fresh:
            staged = self._follow(staged, receipt)
            stale = self._flag(
                staged, change, "stale_content" if problem else "conflict", receipt, state
            )
            stale.reason = problem or stale.reason
            stale.rebased = stale.base is not None
        staged.put(data)
        staged.known = WHOLE
        staged.actions.append("write")

    def _edit_as_seen(self, change: Change, index: int) -> None:
        """Make an edit that has no version. If it meets unseen lines, it gets the one last seen."""
        view, memory, state = self._view, self._memory, self._view.state(change.path)
        sight = memory and memory.sight(state.path)
        if memory and sight and edits_unseen_lines(view, memory, state, change):
            version = view.signer.version(
                state.path, sight.digest, Receipt(sight.number, "partial")
            )
            change = self._changes[index] = change._replace(expected_version=version)
        try:
            self._edit(change)
        except GateError as error:
            passage = error.fields.get("current") or error.fields.get("nearest")
            if memory and sight and passage and not self.staging.file(state.path).actions:
                # The error shows these lines, so that the next edit can quote them.
                first = error.fields["line"]
                lines = (first, first + passage.count("\n", 0, len(passage) - 1))
                memory.saw_part(state.path, state.number, state.digest, [lines])
            raise
        if change.expected_version and (stale := self._stale.get(self.staging.file(state.path))):
            stale.reason = stale.reason or "The lines that your edit matches are new or changed."

    def _edit(self, change: Change) -> None:
        staged, stale = self._guard(change, follow=True)
        name = self._view.access.show(staged.path)
        starts = [staged.read()]
        if stale and stale.base is not None and stale.earlier == len(staged.actions):
            starts.insert(0, stale.base)
        failure: GateError | None = None
        for start in starts:
            try:
                if start is None:
                    raise self._view.missing(self._view.state(staged.path))
                data, counts = content.edited(change, start, name)
            except NoMatch as miss:
                failure = explain_no_match(self._view, staged.state, start or b"", change, miss)
            except GateError as error:
                failure = failure or error
            else:
                if stale and len(starts) > 1:
                    stale.rebased = start is starts[0]
                    if stale.rebased and _leaves_matches(change, starts[1], counts):
                        stale.reason += (
                            " Their change adds matches that your replace_all would miss."
                        )
                staged.put(data)
                staged.replacements = (staged.replacements or []) + counts
                staged.actions.append("edit")
                return
        assert failure
        if not stale or (stale.base is not None and staged.exists):
            raise failure
        stale.stuck = True

    def _append(self, change: Change) -> None:
        staged, _ = self._guard(change, follow=True)
        start, end = staged.ends(content.APPEND_CONTEXT)
        staged.append(content.appended(change, start, end, self._view.access.show(staged.path)))
        staged.actions.append("append")

    def _restore(self, change: Change) -> None:
        staged, stale = self._guard(change)
        staged.put(self._view.past(staged.state, change.number or 0)[1])
        staged.known = PARTIAL
        staged.actions.append("restore")
        if stale:
            stale.rebased = stale.base is not None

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
            raise GateError("invalid_arguments", "Deleting a file needs its `expected_version`.")
        if stale:
            stale.rebased = stale.base is not None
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
                stale.stuck = True
                return
        if self.staging.is_taken(destination):
            self._in_the_way(destination)
        elif staged:
            self.staging.move(staged, destination)
        else:
            others = [each for each in self._batch.changes if each is not change]
            inner = Batch(tuple(others), self._batch.depends_on).paths()
            mixed = any(overlap(path, end) for path in inner for end in (source, destination))
            self.staging.move_folder(source, destination, file_by_file=mixed)

    def _in_the_way(self, path: str) -> None:
        reason = "It is in the way, and a move never overwrites. Name a path that is free."
        state = self._view.state(path)
        self.refused.append(Stale("conflict", state, None, None, None, reason=reason, stuck=True))

    def _depend(self, dependency: Dependency) -> None:
        view = self._view
        state = view.state(dependency.path)
        if state.kind == "folder":
            raise view.missing(state)
        receipt = view.receipt(state, dependency.version)
        if receipt and (
            receipt.number == state.number if receipt.number else state.kind == "absent"
        ):
            self.staging.plan.unchanged.append(state)
            return
        current = state.data if state.kind == "file" else None
        base = receipt and receipts.base_of(view, state, receipt)
        stale = Stale("conflict" if receipt else "invalid_version", state, receipt, base, current)
        stale.single = all(change.path != state.path for change in self._batch.changes)
        if self._landing or receipt:
            self._reconciler(stale).dependency()
        if self._landing and stale.mergeable:
            self.staging.plan.unchanged.append(state)
        else:
            self.refused.append(stale)

    def _guard(self, change: Change, *, follow: bool = False) -> tuple[StagedFile, Stale | None]:
        """Check a version for a change that needs no knowledge of the whole file."""
        staged = self.staging.file(change.path)
        if staged in self._stale or change.expected_version is None:
            return staged, self._stale.get(staged)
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
        return staged, self._stale.get(staged) or self._flag(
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
    ) -> Stale:
        state = state or staged.state
        earlier = self._stale.get(staged)
        base = receipt and receipts.base_of(self._view, state, receipt)
        current = earlier.current if earlier else staged.read()
        stale = self._stale[staged] = Stale(code, state, receipt, base, current, change.encoding)
        stale.moved_to = staged.path if state is not staged.state else None
        stale.may_merge = change.merge and not stale.moved_to and (not earlier or earlier.may_merge)
        stale.single = not staged.actions and not stale.moved_to
        stale.earlier = earlier.earlier if earlier else len(staged.actions)
        if receipt and receipt.number and staged.exists and base != current:
            stale.replaced = self._view.whereabouts(state.path, receipt.number) != staged.state.path
            stale.reason = "The file that you read is gone, and this is another." * stale.replaced
        return stale

    def _reconcile(self, staged: StagedFile, stale: Stale) -> None:
        landing = self._landing is not None
        yours = staged.read() if stale.rebased else None
        stale.single = stale.single and len(staged.actions) <= 1 and staged.path == stale.state.path
        if not stale.stuck and (landing or stale.receipt):
            self._reconciler(stale).change(staged, landing=landing)
        if not stale.mergeable or not (landing or stale.may_merge):
            self.refused.append(stale)
            return
        if staged.exists and self.staging.files[staged.path] is not staged:
            self._in_the_way(staged.path)  # It was to be deleted, and has been kept.
        merged = staged.read()
        # Anyone may land a draft, so landing one proves no knowledge of its text.
        rewrote = staged.action == "write" and stale.single and not landing
        staged.merged = self.staging.plan.merged = True
        staged.known = WHOLE if rewrote and merged == yours else PARTIAL
        before, after = (yours, merged) if stale.rebased else (stale.base, stale.current)
        old, new = (as_text(data, stale.encoding) for data in (before, after))
        if old is not None and new is not None and old != new:
            diff = show_diff(old, new, 2 * DIFF_CHARS // len(self._stale))
            staged.diff = diff.text
            if rewrote and stale.rebased and diff.complete:
                staged.known, self.anchored = Receipt(0, "merged", self._draft), True

    def _reconciler(self, stale: Stale) -> Reconciler:
        view = self._view
        state = view.state(stale.moved_to) if stale.moved_to else stale.state
        seen = self._landing is not None and view.version(state, WHOLE) in self._landing.seen
        prefix = f"{view.access.show(state.path)}: " if self._several else ""
        return Reconciler(self.resolutions, stale, prefix, seen=seen)

    @staticmethod
    def _is_current(receipt: Receipt, staged: StagedFile) -> bool:
        if not receipt.number:
            return not staged.exists
        return receipt.number == staged.state.number and receipt.scope != "own"


def _leaves_matches(change: Change, current: bytes | None, counts: list[int]) -> bool:
    text = as_text(current, change.encoding) if any(e.replace_all for e in change.edits) else None
    pairs = zip(change.edits, counts, strict=True)
    return bool(text) and any(e.replace_all and text.count(e.old_text) > n for e, n in pairs)
