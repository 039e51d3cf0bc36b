"""Decides on each file once a batch's changes are made: hold it, merge it, or let it be."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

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
from .stale import Obstacle, Reconciler, Stale
from .suspect import broken_line


class Settled(NamedTuple):
    obstacles: Sequence[Obstacle] = ()
    outdated: bool = False
    """A resolution was for a clash that has changed since."""
    anchored: Collection[str] = ()
    """The versions that these paths get refer to the draft."""
    remarks: str = ""
    """This says what became of the resolutions."""


def in_the_way(staging: Staging, path: str) -> Obstacle:
    reason = "It is in the way, and a move never overwrites. Name a path that is free."
    return Obstacle(Stale("conflict", staging.view.state(path), reason=reason))


class Settler:
    def __init__(self, staging: Staging, batch: Batch, draft: str, landing: Resolve | None) -> None:
        self._resolutions = Resolutions(staging.view.signer, landing.resolutions if landing else {})
        self._obstacles: list[Obstacle] = []
        self._merged: list[Obstacle] = []
        self._anchored: set[str] = set()
        self._staging = staging
        self._view = staging.view
        self._batch = batch
        self._draft = draft
        self._landing = landing
        self._several = len(batch.paths()) > 1

    def settle(
        self,
        stale: Mapping[StagedFile, Stale],
        typed: Mapping[StagedFile, Typed],
        obstacles: Sequence[Obstacle],
    ) -> Settled:
        self._obstacles += obstacles
        diff_chars = 2 * DIFF_CHARS // (len(stale) or 1)
        for staged in dict.fromkeys([*stale, *typed]):
            self._settle(staged, stale.get(staged), typed.get(staged), diff_chars)
        for dependency in self._batch.depends_on:
            self._depend(dependency)
        # A correction may well do away with a clash that its sender has also answered.
        landing = self._landing
        outdated = bool(landing and self._resolutions.has_outdated() and not landing.edits)
        if found := self._obstacles or (self._merged if outdated else []):
            for staged in stale:
                staged.let_go()  # It will not land, and the refusal's diff needs the memory.
        elif landing:
            for staged in self._staging.files.values():
                staged.known = PARTIAL  # Anyone may land a draft, without knowing its text.
        if not landing:
            return Settled(list(map(_as_reported, found)), anchored=self._anchored)
        return Settled(found, outdated, self._anchored, self._resolutions.remarks())

    def _settle(
        self, staged: StagedFile, stale: Stale | None, typed: Typed | None, diff_chars: int
    ) -> None:
        held = None
        if typed and (self._landing or not stale or stale.receipt):
            held = hold(staged, typed, self._resolutions, self._prefix(staged.path))
        if held:
            self._refuse_held(staged, stale, held)
        elif stale:
            self._reconcile(staged, stale, diff_chars)
        if typed and not self._obstacles and (new := staged.read()):
            staged.syntax_error_line = broken_line(staged.path, typed.old, new, typed.encoding)

    def _refuse_held(self, staged: StagedFile, stale: Stale | None, held: Hold) -> None:
        """A merge has to wait, since its clashes depend on what becomes of the doubtful parts."""
        if stale is None or self._landing:
            stale = Stale("suspect_write", self._view.state(staged.path))
        single = _is_single(staged, stale)
        self._obstacles.append(Obstacle(stale.because(held.reason), False, held.disputes, single))

    def _reconcile(self, staged: StagedFile, stale: Stale, diff_chars: int) -> None:
        landing, single = self._landing is not None, _is_single(staged, stale)
        yours = staged.read() if stale.rebased else None
        found, reconciler = Obstacle(stale), self._reconciler(stale)
        if stale.applied_to != "nothing" and (landing or stale.receipt):
            found = reconciler.change(staged, landing=landing)
        if stale.replace_all:
            to_do = bool(found.mergeable) and not reconciler.caught_up
            found = found._replace(stale=_catch_up(staged, found.stale, yours if to_do else None))
        found = found._replace(single=single)
        if not found.mergeable or not (landing or stale.may_merge):
            self._obstacles.append(found)
            return
        self._merged.append(found)
        if staged.exists and self._staging.files[staged.path] is not staged:
            # It was to be deleted, and has been kept.
            self._obstacles.append(in_the_way(self._staging, staged.path))
        merged = staged.read()
        rewrote = staged.action == "write" and single and not landing
        staged.merged = self._staging.plan.merged = True
        staged.known = WHOLE if rewrote and merged == yours else PARTIAL
        if landing and stale.repeated:
            return
        before, after = (yours, merged) if stale.rebased else (stale.base, stale.current)
        old, new = (as_text(data, stale.encoding) for data in (before, after))
        if old is not None and new is not None and old != new:
            diff = show_diff(old, new, diff_chars)
            staged.diff = diff.text
            if rewrote and stale.rebased and diff.complete:
                staged.known = Receipt(0, "merged", self._draft)
                self._anchored.add(staged.path)

    def _reconciler(self, stale: Stale) -> Reconciler:
        view = self._view
        state = view.state(stale.moved_to) if stale.moved_to else stale.state
        seen = self._landing is not None and view.version(state, WHOLE) in self._landing.seen
        return Reconciler(self._resolutions, stale, self._prefix(state.path), seen=seen)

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
        found = Obstacle(stale)
        if self._landing or receipt:
            found = self._reconciler(stale).dependency()
        if self._landing and found.mergeable:
            self._staging.plan.unchanged.append(state)
        else:
            single = all(change.path != state.path for change in self._batch.changes)
            self._obstacles.append(found._replace(single=single))


def _as_reported(obstacle: Obstacle) -> Obstacle:
    stale = obstacle.stale
    return obstacle._replace(stale=stale._replace(code=stale.reported_as or stale.code))


def _is_single(staged: StagedFile, stale: Stale) -> bool:
    return not stale.earlier and len(staged.actions) <= 1 and staged.path == stale.state.path


def _catch_up(staged: StagedFile, stale: Stale, yours: bytes | None) -> Stale:
    """Count the matches that others added to a `replace_all`. Given `yours`, cover them too."""
    edits, texts = stale.replace_all, (stale.base, stale.current, yours, staged.read())
    base, current, own, merged = (as_text(each, stale.encoding) for each in texts)
    if not (base and current and (count := replace_all.new_matches(edits, base, current))):
        return stale
    if own and merged:
        form = form_of((stale.current or b"")[:3], stale.encoding)
        staged.put(form.encode(replace_all.catch_up(edits, own, merged)))
    staged.new_matches = count
    return stale.because(
        f"Their change adds matches ({count}), which your replace_all will cover too."
    )
