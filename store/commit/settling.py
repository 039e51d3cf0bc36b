"""Decides on each file once a batch's changes are made: hold it, merge it, or let it be."""

from .. import receipts
from ..base.limits import DIFF_CHARS
from ..base.requests import Batch, Dependency, Resolve
from ..base.signing import PARTIAL, WHOLE, Receipt
from ..text.diff import show_diff
from ..text.encoding import as_text, form_of
from . import replace_all
from .clashes import Resolutions
from .holding import Hold, Typed, hold
from .staging import StagedFile, Staging
from .stale import Reconciler, Stale
from .suspect import broken_line


class Settler:
    def __init__(self, staging: Staging, batch: Batch, draft: str, landing: Resolve | None) -> None:
        self.stale: dict[StagedFile, Stale] = {}
        self.typed: dict[StagedFile, Typed] = {}
        self.refused: list[Stale] = []
        self.outdated = False
        """A resolution was for a clash that has changed since."""
        self.anchored: set[str] = set()
        """The versions that these paths get refer to the draft."""
        self.resolutions = Resolutions(staging.view.signer, landing.resolutions if landing else {})
        self._staging = staging
        self._view = staging.view
        self._batch = batch
        self._draft = draft
        self._landing = landing
        self._several = len(batch.paths()) > 1

    def run(self) -> None:
        for staged in dict.fromkeys([*self.stale, *self.typed]):
            self._settle(staged)
        for dependency in self._batch.depends_on:
            self._depend(dependency)
        self.outdated = self.resolutions.has_outdated()
        if self.outdated and not self.refused:
            self.refused += self.stale.values()
        if self.refused:
            for staged in self.stale:
                staged.let_go()  # It will not land, and the refusal's diff needs the memory.
        elif self._landing:
            for staged in self._staging.files.values():
                staged.known = PARTIAL  # Anyone may land a draft, without knowing its text.

    def in_the_way(self, path: str) -> None:
        reason = "It is in the way, and a move never overwrites. Name a path that is free."
        state = self._view.state(path)
        self.refused.append(Stale("conflict", state, None, None, None, reason=reason, stuck=True))

    def _settle(self, staged: StagedFile) -> None:
        stale, typed, held = self.stale.get(staged), self.typed.get(staged), None
        if typed and (self._landing or not stale or stale.receipt):
            held = hold(staged, typed, self.resolutions, self._prefix(staged.path))
        if held:
            self._refuse_held(staged, stale, held)
        elif stale:
            self._reconcile(staged, stale)
        if typed and not self.refused and (new := staged.read()):
            staged.syntax_error_line = broken_line(staged.path, typed.old, new, typed.encoding)
        if stale and not self._landing:
            stale.code = stale.reported_as or stale.code

    def _refuse_held(self, staged: StagedFile, stale: Stale | None, held: Hold) -> None:
        """A merge has to wait, since its clashes depend on what becomes of the doubtful parts."""
        if stale is None or self._landing:
            state = self._view.state(staged.path)
            stale = Stale("suspect_write", state, None, None, None)
        stale.reason = f"{stale.reason} {held.reason}".strip()
        stale.disputes = held.disputes
        self.refused.append(stale)

    def _catch_up(self, staged: StagedFile, stale: Stale, yours: bytes | None) -> None:
        """Make a stale `replace_all` cover the matches that others added, and count those."""
        edits, texts = stale.replace_all, (stale.base, stale.current, yours, staged.read())
        base, current, own, merged = (as_text(each, stale.encoding) for each in texts)
        count = replace_all.new_matches(edits, base, current) if base and current else 0
        if count and stale.mergeable and not stale.caught_up and own and merged:
            form = form_of((stale.current or b"")[:3], stale.encoding)
            staged.put(form.encode(replace_all.catch_up(edits, own, merged)))
        if count:
            staged.new_matches = count
            covered = f"Their change adds matches ({count}), which your replace_all will cover too."
            stale.reason = f"{stale.reason} {covered}".strip()

    def _reconcile(self, staged: StagedFile, stale: Stale) -> None:
        landing = self._landing is not None
        yours = staged.read() if stale.rebased else None
        stale.single = stale.single and len(staged.actions) <= 1 and staged.path == stale.state.path
        if not stale.stuck and (landing or stale.receipt):
            self._reconciler(stale).change(staged, landing=landing)
        if stale.replace_all:
            self._catch_up(staged, stale, yours)
        if not stale.mergeable or not (landing or stale.may_merge):
            self.refused.append(stale)
            return
        if staged.exists and self._staging.files[staged.path] is not staged:
            self.in_the_way(staged.path)  # It was to be deleted, and has been kept.
        merged = staged.read()
        rewrote = staged.action == "write" and stale.single and not landing
        staged.merged = self._staging.plan.merged = True
        staged.known = WHOLE if rewrote and merged == yours else PARTIAL
        if landing and stale.repeated:
            return
        before, after = (yours, merged) if stale.rebased else (stale.base, stale.current)
        old, new = (as_text(data, stale.encoding) for data in (before, after))
        if old is not None and new is not None and old != new:
            diff = show_diff(old, new, 2 * DIFF_CHARS // len(self.stale))
            staged.diff = diff.text
            if rewrote and stale.rebased and diff.complete:
                staged.known = Receipt(0, "merged", self._draft)
                self.anchored.add(staged.path)

    def _reconciler(self, stale: Stale) -> Reconciler:
        view = self._view
        state = view.state(stale.moved_to) if stale.moved_to else stale.state
        seen = self._landing is not None and view.version(state, WHOLE) in self._landing.seen
        return Reconciler(self.resolutions, stale, self._prefix(state.path), seen=seen)

    def _prefix(self, path: str) -> str:
        return f"{self._view.access.show(path)}: " if self._several else ""

    def _depend(self, dependency: Dependency) -> None:
        view = self._view
        state = view.state(dependency.path)
        if state.kind == "folder":
            raise view.missing(state)
        receipt = view.receipt(state, dependency.version)
        if receipt and (
            receipt.number == state.number if receipt.number else state.kind == "absent"
        ):
            self._staging.plan.unchanged.append(state)
            return
        current = state.data if state.kind == "file" else None
        base = receipt and receipts.base_of(view, state, receipt)
        stale = Stale("conflict" if receipt else "invalid_version", state, receipt, base, current)
        stale.single = all(change.path != state.path for change in self._batch.changes)
        if self._landing or receipt:
            self._reconciler(stale).dependency()
        if self._landing and stale.mergeable:
            self._staging.plan.unchanged.append(state)
        else:
            self.refused.append(stale)
