"""Lands requests that wait at the same time side by side, so that they share their syncs."""

from collections.abc import Collection, Sequence

from ..backend import Backend
from ..base.errors import GateError, Raced
from ..base.records import Plan
from .given import NOTHING_LOADED, Loaded
from .run import Commit


def land_together(backend: Backend, commits: Sequence[Commit]) -> None:
    """Take each commit as far as it gets without holding up the others. Its `run` does the rest."""
    _land(backend, commits)


def _land(backend: Backend, commits: Sequence[Commit]) -> None:
    plans: dict[Commit, Plan] = {}
    taken: set[str] = set()
    files = {commit: named for commit in commits if (named := commit.files_ahead())}
    loaded = _load(backend, files.values())
    for commit in files:
        if (plan := commit.plan_ahead(loaded)) and _is_for_one_file(plan):
            names = [*plan.written_paths(), *plan.replays]
            if taken.isdisjoint(names):
                plans[commit] = plan
                taken.update(names)
    try:
        outcomes = backend.apply_together(list(plans.values())) if len(plans) > 1 else None
    except Exception as fault:
        outcomes = [fault] * len(plans)  # They may have landed, so none is tried again.
    for commit, outcome in zip(plans, outcomes or (), strict=False):
        commit.note_outcome(outcome)


def _load(backend: Backend, files: Collection[tuple[list[str], list[str]]]) -> Loaded:
    """Look at all the files at once. If that fails, each commit looks at its own."""
    needs_bytes = {path for paths, lazy in files for path in paths if path not in lazy}
    named = list(dict.fromkeys(path for paths, _ in files for path in paths))
    try:
        return Loaded.of(backend, named, set(named) - needs_bytes) if named else NOTHING_LOADED
    except (GateError, Raced):
        return NOTHING_LOADED


def _is_for_one_file(plan: Plan) -> bool:
    return len(plan.written_paths()) == len(plan.effects) == 1 and not (
        plan.unchanged or plan.lands
    )
