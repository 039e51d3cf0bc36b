"""Lands requests that wait at the same time side by side, so that they share their syncs."""

from collections.abc import Sequence

from ..backend import Backend
from ..base import on_loop
from ..base.records import Plan
from .run import Commit


def land_together(backend: Backend, commits: Sequence[Commit]) -> None:
    """Take each commit as far as it gets without holding up the others. Its `run` does the rest."""
    on_loop.run(lambda: _land(backend, commits), on_loop=True)


def _land(backend: Backend, commits: Sequence[Commit]) -> None:
    plans: dict[Commit, Plan] = {}
    taken: set[str] = set()
    for commit in commits:
        if (plan := commit.plan_ahead()) and _is_for_one_file(plan):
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


def _is_for_one_file(plan: Plan) -> bool:
    return len(plan.written_paths()) == len(plan.effects) == 1 and not (
        plan.unchanged or plan.lands
    )
