"""Takes every change the same way: load its files, plan it, apply the plan, and answer.

Requests go through side by side, and share their locks and syncs. One write is a group of one. A
dry run and a hook's check stop after planning. A request that loses a race between loading and
applying has changed nothing, and goes round again.
"""

import math
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..backend import Backend
from ..base.errors import GateError, Raced, Stuck
from ..base.limits import LOCK_SECONDS
from ..base.records import Plan
from ..base.requests import Batch, Committed
from ..base.retry import Races
from ..base.signing import letters
from ..db.tables import audit, drafts, shown_clashes
from . import wildcard
from .plan import Proposal, in_use, plan
from .refusals import Refusal
from .request import Job, Order, first_result, opened, order_for
from .snapshot import Loaded, Snapshot, load
from .validate import check_actor

Result = Committed | Exception
_Outcome = Proposal | Exception
"""One attempt ends in this. A proposal with a plan has been applied."""

_LOSSES_BEFORE_LOCK, _LOSSES_WHEN_SLOW = 2, 5
_SLOW_SECONDS = 0.05


@dataclass(slots=True, eq=False)
class _Task:
    """Holds what lasts from one of a job's attempts to the next."""

    index: int
    job: Job
    draft_name: str = field(default_factory=lambda: "d-" + letters(secrets.token_bytes(8)))
    races: Races = field(default_factory=Races)
    losses_before_lock: float = _LOSSES_BEFORE_LOCK
    order: Order | None = None
    last_try: Proposal | None = None

    def paths(self) -> list[str]:
        """Return the paths that it is known to need, with those that it names first."""
        named = self.order.paths() if self.order else []
        staging = self.last_try and self.last_try.staging
        return list(dict.fromkeys(named + staging.plan.written_paths())) if staging else named


def commit(job: Job) -> Committed:
    ((_, result),) = commit_all([job])
    if isinstance(result, Exception):
        raise result
    return result


def commit_all(jobs: Sequence[Job]) -> Iterator[tuple[int, Result]]:
    """Yield each job's index and result as soon as that is final. All are for one backend."""
    waiting: list[_Task] = []
    for index, job in enumerate(jobs):
        try:
            check_actor(job.actor)
        except GateError as error:
            yield index, error
        else:
            waiting.append(_Task(index, job))
    while waiting:
        for task, outcome in _next_round(jobs[0].access.backend, waiting):
            if isinstance(outcome, Raced):
                outcome.__traceback__ = None  # Its frames hold whole files.
                if not (outcome := task.races.lose()):
                    continue
            waiting.remove(task)
            try:
                result = _conclude(task, outcome)
            except Exception as error:
                result = error
            yield task.index, result


def _next_round(backend: Backend, waiting: list[_Task]) -> Iterator[tuple[_Task, _Outcome]]:
    """Planning holds no lock. Those that keep losing take it first, so that nobody starves."""
    if hopeful := [task for task in waiting if task.races.lost < task.losses_before_lock]:
        return _round(backend, _one_for_each_file(hopeful), locked=False)
    tasks, outcomes = _one_for_each_file(waiting), dict[_Task, _Outcome]()
    try:
        with backend.exclusive([path for task in tasks for path in task.paths()]):
            outcomes.update(_round(backend, tasks, locked=True))
    except Exception as error:
        outcomes = dict.fromkeys(tasks, error) | outcomes
    return iter(outcomes.items())


def _round(
    backend: Backend, tasks: list[_Task], *, locked: bool
) -> Iterator[tuple[_Task, _Outcome]]:
    orders: dict[_Task, Order] = {}
    for task in tasks:
        try:
            task.order = order_for(task.job, task.draft_name, task.order)
            if replayed := first_result(task.order):
                yield task, Proposal(replayed)
            else:
                task.order = orders[task] = opened(task.order)
        except Exception as error:
            yield task, error

    try:
        loaded = load(backend, orders.values())
    except Exception as error:
        if len(orders) == 1:
            yield next(iter(orders)), error
        else:
            for task in orders:  # Alone, only the one that is at fault meets it again.
                yield from _round(backend, [task], locked=locked)
        return

    plans: dict[_Task, Plan] = {}
    for task, order in orders.items():
        try:
            task.last_try = proposal = _plan(task, order, loaded, locked=locked)
        except Exception as error:
            yield task, error
            continue
        if proposal.staging:
            plans[task] = proposal.staging.plan
        else:
            yield task, proposal

    for group in _groups(plans):
        # One call that is cancelled must not take the others with it.
        checkpoint = next(iter(group)).job.checkpoint if len(group) == 1 else lambda: None
        try:
            outcomes = backend.apply(list(group.values()), checkpoint)
        except Exception as fault:
            outcomes = [fault] * len(group)  # They may have landed, so none is tried again.
        for task, outcome in zip(group, outcomes, strict=True):
            yield task, outcome if isinstance(outcome, Exception) else _landed(task, outcome)


def _plan(task: _Task, order: Order, loaded: Loaded, *, locked: bool) -> Proposal:
    started, memory = time.monotonic(), task.job.memory
    snapshot = Snapshot(task.job.access, loaded, locked=locked)
    if memory and order.batch:
        memory.catch_up(snapshot, order.batch)
    proposal = snapshot.complete_for(lambda: plan(order, snapshot, memory))
    if proposal.staging:
        proposal.staging.pack()
        task.losses_before_lock = _losses_before_lock(time.monotonic() - started, order.batch)
    return proposal


def _losses_before_lock(planning: float, batch: Batch | None) -> float:
    """Decide how often to lose before taking the lock, which would hold up all others."""
    if planning > _SLOW_SECONDS:
        return math.inf if planning > LOCK_SECONDS / 4 else _LOSSES_WHEN_SLOW
    if not (batch and all(c.expected_version and not c.merge for c in batch.changes)):
        return 1  # It would not be refused, and so would only race again.
    return _LOSSES_BEFORE_LOCK


def _one_for_each_file(tasks: list[_Task]) -> list[_Task]:
    """Leave later changes to one file for a later round, since they would be planned in vain."""
    firsts: dict[object, _Task] = {}
    for task in tasks:
        request = task.job.request
        changes = request.changes if isinstance(request, Batch) else ()
        firsts.setdefault(changes[0].path if len(changes) == 1 else task, task)
    return list(firsts.values())


def _groups(plans: dict[_Task, Plan]) -> list[dict[_Task, Plan]]:
    """Put together the plans for one file each that share no path or key. The others go alone."""
    together: dict[_Task, Plan] = {}
    taken: set[str] = set()
    for task, each in plans.items() if len(plans) > 1 else ():
        names = [*each.written_paths(), *each.replays]
        is_simple = len(names) - len(each.replays) == len(each.effects) == 1
        if is_simple and not (each.unchanged or each.lands) and taken.isdisjoint(names):
            together[task] = each
            taken.update(names)
    alone = [{task: each} for task, each in plans.items() if task not in together]
    return [together, *alone] if together else alone


def _landed(task: _Task, number: int) -> Proposal:
    assert task.last_try
    if not task.last_try.result.nothing_landed:
        task.last_try.result.commit = number
    return task.last_try


def _conclude(task: _Task, outcome: _Outcome) -> Result:
    """Store what a final outcome leaves behind. Only then does its agent learn from it."""
    job, order = task.job, task.order
    if isinstance(outcome, Proposal):
        if job.memory and outcome.result.preview:
            wildcard.note_shown(job.memory, outcome.result.preview)
        if staging := outcome.staging:
            staging.cache_texts()
            if job.memory:
                job.memory.note_changes(staging.plan, staging.known_whole())
        return outcome.result
    if isinstance(outcome, GateError):
        # What is in the way may be this very request, landed by another process.
        if order and outcome.code != "outcome_unknown" and (replayed := first_result(order)):
            return replayed
        outcome = _refuse(task, outcome)
        if job.memory and (isinstance(outcome, Refusal) or not job.for_hook):
            job.memory.note_shown(outcome.shown)
            wildcard.note_shown(job.memory, outcome.fields)
    return outcome


def _refuse(task: _Task, error: GateError) -> GateError:
    job, order = task.job, task.order
    if job.preview_chars:
        return error
    if isinstance(error, Stuck) and job.actor.key in error.keys:
        again = " That commit is this call. Send it again later, with the same key."
        return GateError("outcome_unknown", error.message + again)
    if error.reason == "in_use" and order:
        error = in_use(order, task.last_try, error)
    elif error.code in ("busy", "outcome_unknown") or error.reason == "preview_changed":
        return error
    # After any other error a client's own tool goes ahead, and reports its own faults.
    if isinstance(error, Refusal) or not job.for_hook:
        _store_refusal(task, error)
    return error


def _store_refusal(task: _Task, error: GateError) -> None:
    """Store a refusal's audit row and draft. No error names a draft that was not stored."""
    job, actor = task.job, task.job.actor
    refusal = error if isinstance(error, Refusal) else None
    path = refusal.path if refusal else next(iter(task.paths()), job.access.roots[0])
    try:
        with job.access.backend.transaction() as sql:
            now = sql.now()
            if refusal and refusal.draft:
                drafts.add(sql, refusal.draft, now)
                drafts.supersede(sql, refusal.supersedes)
                if tags := wildcard.tags_in(error.fields):
                    shown_clashes.add(sql, refusal.draft.id, tags, now)
            what = (error.code, path, actor.sent, 0, error.fields.get("draft"))
            audit.add(sql, audit.Event(now, actor.agent, actor.tool, *what))
    except GateError as fault:
        if refusal and refusal.draft:
            fault.message += f" The write was also refused ({error.code}), and no draft is kept."
            raise
