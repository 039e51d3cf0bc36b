"""Decides a batch of changes against a view. It changes nothing, and takes no lock."""

from .. import receipts
from ..base.errors import Code, GateError
from ..base.limits import DIFF_CHARS
from ..base.paths import is_secret, overlap
from ..base.records import Actor, State
from ..base.requests import Batch, Change, Dependency, Resolve
from ..base.signing import PARTIAL, WHOLE, Receipt
from ..text import content
from ..text.diff import show_diff
from ..text.edits import NoMatch
from ..text.encoding import as_text
from ..view import View
from .clashes import Resolutions
from .no_match import explain_no_match
from .staging import StagedFile, Staging
from .stale import Reconciler, Stale


class Planner:
    """After `run`, either `refused` names the files in the way, or `staging` is ready to finish."""

    def __init__(
        self, view: View, batch: Batch, actor: Actor, draft: str, landing: Resolve | None = None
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
        self.resolutions = Resolutions(view.signer, landing.resolutions if landing else {})
        self._stale: dict[StagedFile, Stale] = {}
        self._several = len(batch.paths()) > 1

    def run(self) -> None:
        changes = self._batch.changes
        eager = {path for c in changes if c.action != "append" for path in (c.path, c.destination)}
        eager |= {each.path for each in self._batch.depends_on}
        paths = self._batch.paths()
        self._view.load(paths, [path for path in paths if path not in eager])
        for index, change in enumerate(changes):
            if change.action == "write":
                self._write(change, index)
            else:
                getattr(self, f"_{change.action}")(change)
        for copy, stale in self._stale.items():
            self._reconcile(copy, stale)
        for dependency in self._batch.depends_on:
            self._depend(dependency)
        self.outdated = self.resolutions.has_outdated()
        if self.outdated and not self.refused:
            self.refused += self._stale.values()
        if self.refused:
            for copy in self._stale:
                copy.data = None  # It will not land, and the refusal's diff needs the memory.

    def kept(self) -> Batch:
        """The request as a draft, each write with the version that it really started from."""
        return self._batch._replace(changes=tuple(self._changes))

    def _write(self, change: Change, index: int) -> None:
        view, copy = self._view, self.staging.copy(change.path)
        state, name = copy.state, view.access.show(change.path)
        receipt = view.receipt(state, change.expected_version or "")
        fresh = receipt is not None and self._is_current(receipt, copy)
        base = copy.read() if fresh or not receipt else receipts.base_of(view, state, receipt)
        data = content.written(change, (copy.read() if base is None else base) or b"", name)
        problem = ""
        if receipt and receipt.scope in ("conflict", "merged"):
            anchor = receipt.anchor if receipt.scope == "conflict" else None
            receipt, problem = receipts.judge(view, state, receipt, data, change.encoding)
            entry = view.entry(state, receipt.number)
            version = view.signer.version(state.path, entry and entry.digest, receipt)
            self._changes[index] = change._replace(expected_version=version)
            self.staging.plan.supersedes += [anchor] if anchor else []
        if receipt is None:
            self._flag(copy, change, "invalid_version", None)
        elif receipt.scope == "partial" and not (fresh and not copy.exists):
            sizes = f"Your text has {len(data):,} bytes, and the file {state.size:,}."
            self._flag(copy, change, "partial_read", None).reason = sizes
        elif problem or not fresh:
            copy = self._follow(copy, receipt)
            stale = self._flag(
                copy, change, "stale_content" if problem else "conflict", receipt, state
            )
            stale.reason = problem or stale.reason
            stale.rebased = stale.base is not None
        copy.put(data)
        copy.known = WHOLE
        copy.actions.append("write")

    def _edit(self, change: Change) -> None:
        copy, stale = self._guard(change, follow=True)
        name = self._view.access.show(copy.path)
        starts = [copy.read()]
        if stale and stale.base is not None and stale.earlier == len(copy.actions):
            starts.insert(0, stale.base)
        failure: GateError | None = None
        for start in starts:
            try:
                if start is None:
                    raise self._view.missing(self._view.state(copy.path))
                data, counts = content.edited(change, start, name)
            except NoMatch as miss:
                failure = explain_no_match(self._view, copy.state, start or b"", change, miss)
            except GateError as error:
                failure = failure or error
            else:
                if stale and len(starts) > 1:
                    stale.rebased = start is starts[0]
                    if stale.rebased and _leaves_matches(change, starts[1], counts):
                        stale.reason += (
                            " Their change adds matches that your replace_all would miss."
                        )
                copy.put(data)
                copy.replacements = (copy.replacements or []) + counts
                copy.actions.append("edit")
                return
        assert failure
        if not stale or (stale.base is not None and copy.exists):
            raise failure
        stale.stuck = True

    def _append(self, change: Change) -> None:
        copy, _ = self._guard(change, follow=True)
        start, end = copy.ends(content.APPEND_CONTEXT)
        copy.append(content.appended(change, start, end, self._view.access.show(copy.path)))
        copy.actions.append("append")

    def _restore(self, change: Change) -> None:
        copy, stale = self._guard(change)
        copy.put(self._view.past(copy.state, change.number or 0)[1])
        copy.known = PARTIAL
        copy.actions.append("restore")
        if stale:
            stale.rebased = stale.base is not None

    def _mkdir(self, change: Change) -> None:
        self.staging.make_folder(change.path)

    def _delete(self, change: Change) -> None:
        if self._view.state(change.path).kind == "folder":
            self.staging.remove_folder(change.path)
            return
        copy, stale = self._guard(change)
        if not copy.exists and (not stale or not copy.state.head):
            raise self._view.missing(copy.state)
        if change.expected_version is None:
            raise GateError("invalid_arguments", "Deleting a file needs its `expected_version`.")
        if stale:
            stale.rebased = stale.base is not None
        copy.put(None)
        copy.actions.append("delete")

    def _move(self, change: Change) -> None:
        view, source, destination = self._view, change.path, change.destination or ""
        copy = None
        if view.state(source).kind != "folder":
            copy, stale = self._guard(change)
            if not copy.exists and not (stale and copy.state.head):
                raise view.missing(copy.state)
            if stale and (stale.replaced or not stale.receipt or not copy.exists):
                stale.stuck = True
                return
        if self.staging.is_taken(destination):
            self._in_the_way(destination)
        elif copy:
            self.staging.move(copy, destination)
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
        copy = self.staging.copy(change.path)
        if copy in self._stale or change.expected_version is None:
            return copy, self._stale.get(copy)
        state = copy.state
        receipt = self._view.receipt(state, change.expected_version)
        if receipt is None:
            return copy, self._flag(copy, change, "invalid_version", None)
        if self._is_current(receipt, copy):
            if not copy.actions or not copy.exists:
                copy.known = receipt
            return copy, None
        if follow:
            copy = self._follow(copy, receipt)
        return copy, self._stale.get(copy) or self._flag(copy, change, "conflict", receipt, state)

    def _follow(self, copy: StagedFile, receipt: Receipt) -> StagedFile:
        """The file that a stale version was given for, wherever it has gone."""
        target = receipt.number and self._view.moved_to(copy.state.path, receipt.number)
        if target and self._view.state(target).kind == "file" and not is_secret(target):
            return self.staging.copy(target)
        return copy

    def _flag(
        self,
        copy: StagedFile,
        change: Change,
        code: Code,
        receipt: Receipt | None,
        state: State | None = None,
    ) -> Stale:
        state = state or copy.state
        earlier = self._stale.get(copy)
        base = receipt and receipts.base_of(self._view, state, receipt)
        current = earlier.current if earlier else copy.read()
        stale = self._stale[copy] = Stale(code, state, receipt, base, current, change.encoding)
        stale.moved_to = copy.path if state is not copy.state else None
        stale.may_merge = change.merge and not stale.moved_to and (not earlier or earlier.may_merge)
        stale.single = not copy.actions and not stale.moved_to
        stale.earlier = earlier.earlier if earlier else len(copy.actions)
        if receipt and receipt.number and copy.exists and base != current:
            stale.replaced = self._view.whereabouts(state.path, receipt.number) != copy.state.path
            stale.reason = "The file that you read is gone, and this is another." * stale.replaced
        return stale

    def _reconcile(self, copy: StagedFile, stale: Stale) -> None:
        landing = self._landing is not None
        yours = copy.read() if stale.rebased else None
        stale.single = stale.single and len(copy.actions) <= 1 and copy.path == stale.state.path
        if not stale.stuck and (landing or stale.receipt):
            self._reconciler(stale).change(copy, landing=landing)
        if not stale.mergeable or not (landing or stale.may_merge):
            self.refused.append(stale)
            return
        if copy.exists and self.staging.copies[copy.path] is not copy:
            self._in_the_way(copy.path)  # It was to be deleted, and has been kept.
        merged = copy.read()
        # Anyone may land a draft, so landing one proves no knowledge of its text.
        rewrote = copy.action == "write" and stale.single and not landing
        copy.merged = self.staging.plan.merged = True
        copy.known = WHOLE if rewrote and merged == yours else PARTIAL
        before, after = (yours, merged) if stale.rebased else (stale.base, stale.current)
        old, new = (as_text(data, stale.encoding) for data in (before, after))
        if old is not None and new is not None and old != new:
            diff = show_diff(old, new, 2 * DIFF_CHARS // len(self._stale))
            copy.diff = diff.text
            if rewrote and stale.rebased and diff.complete:
                copy.known, self.anchored = Receipt(0, "merged", self._draft), True

    def _reconciler(self, stale: Stale) -> Reconciler:
        view = self._view
        state = view.state(stale.moved_to) if stale.moved_to else stale.state
        seen = self._landing is not None and view.version(state, WHOLE) in self._landing.seen
        prefix = f"{view.access.show(state.path)}: " if self._several else ""
        return Reconciler(self.resolutions, stale, prefix, seen=seen)

    @staticmethod
    def _is_current(receipt: Receipt, copy: StagedFile) -> bool:
        if not receipt.number:
            return not copy.exists
        return receipt.number == copy.state.number and receipt.scope != "own"


def _leaves_matches(change: Change, current: bytes | None, counts: list[int]) -> bool:
    text = as_text(current, change.encoding) if any(e.replace_all for e in change.edits) else None
    pairs = zip(change.edits, counts, strict=True)
    return bool(text) and any(e.replace_all and text.count(e.old_text) > n for e, n in pairs)
