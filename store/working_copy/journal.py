"""Commits to local files. The caller holds the locks of their folders.

1. Check the files against the plan, and stage the new ones (`_check`, `_stage`).
2. Save the intent, with the texts (`_save`). Until now no file has changed.
3. Do the steps, such as swapping a staged file in (`_change_files`). If one meets an obstacle, take
   back those before it. Then carry over what was appended from outside.
4. Sync the folders (`_conclude`). By now the commit only goes forward.
5. Record the versions and drop the intent (`_record`). Then retire the displaced files.

The methods stand in that order. Those after `clear_up` deal with faults and with large moves.

Only 2 and 5 take the store's lock. An intent is dropped in just two cases: all of it is recorded,
or none of it is on the disk. Otherwise it stays for recovery, which goes on at 3. So 5 can be done
again, and the usual commit does not wait for its sync: the next commit's intent brings that.

A group of commits goes through this side by side, and shares its syncs. One that fails drops out,
and each has an intent of its own, so none depends on another.
"""

import errno
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress

from ..base.chunks import chunks
from ..base.errors import GateError, Raced, outcome_unknown
from ..base.paths import parent
from ..base.records import Effect, Outcome, Plan, VersionRow
from ..db.sqlite import deleted_modes
from ..db.sqlite.database import Database
from ..db.tables import audit, blobs, commits, drafts, versions
from ..db.tables.sql import Sql
from ..system import platform
from ..system.path_at import explain
from . import intent as intents
from . import preparation
from .disk import Content, Disk
from .displaced import Displaced
from .folders import Folders, check_served
from .intent import VERSIONS_PER_TURN, Intent, Reservation
from .scratch import Scratch
from .steps import Append, Displacing, Remove, Replace, Step
from .tickets import Ticket, Tickets

_OBSTACLES = (Raced, OSError)
_RECORD_SECONDS = 30
"""Once its files have changed, a commit waits this long for the store's lock."""
_PAUSE_SECONDS = 0.01


class Reserved(Raced):
    """Another commit has reserved some of what this one needs."""

    def __init__(self, wanted: Reservation) -> None:
        self.wanted = wanted


class Alone(Raced):
    """A commit may touch what others in its group do, so it has to be applied after them."""


class TakenBack(Exception):
    """A commit met an obstacle, and none of it is on the disk."""

    def __init__(self, obstacle: Exception) -> None:
        self.obstacle = obstacle


@dataclass(slots=True)
class _Commit:
    """Holds one plan on its way through the journal."""

    plan: Plan
    ticket: Ticket
    effects: dict[str, Effect] = field(default_factory=dict[str, Effect])
    """These change a file, by its path, and not only the history."""
    steps: list[Step] = field(default_factory=list[Step])
    made: list[str] = field(default_factory=list[str])
    carried: list[VersionRow] = field(default_factory=list[VersionRow])
    packed: bytes | None = None
    """These two hold the versions of a large move, which are made ready without the lock."""
    outcome: Outcome | None = None


class Journal:
    def __init__(
        self,
        database: Database,
        disk: Disk,
        displaced: Displaced,
        scratch: Scratch,
        tickets: Tickets,
        served: Sequence[str],
    ) -> None:
        self._served = served
        self._database = database
        self._disk = disk
        self._displaced = displaced
        self._scratch = scratch
        self._tickets = tickets

    def commit(
        self, plans: Sequence[Plan], at: Folders, checkpoint: Callable[[], None]
    ) -> list[Outcome]:
        """Apply plans that have no path or key in common.

        What this raises, as at `checkpoint`, leaves no trace of any of them. Nor does an error
        among the outcomes leave one of its plan, unless it is `outcome_unknown`.
        """
        with self._tickets.issued(len(plans)) as tickets:
            group = list(map(_Commit, plans, tickets))
            begun: list[tuple[_Commit, Intent]] = []
            try:
                checked = _each(group, lambda commit: self._check(commit, at, len(group) > 1))
                if not at.are_in_place():
                    raise Raced
                with preparation.StagedFiles() as files:
                    staged = _each(checked, lambda commit: self._stage(commit, at, files))
                # A power cut must not leave the note of a whole file beside only a part of it.
                staged = _each(staged, lambda commit: commit.ticket.note_staged(commit.steps))
                checkpoint()
                begun = self._save(staged, at) if staged else []
            except (FileExistsError, FileNotFoundError):
                raise Raced from None
            finally:
                if len(begun) < len(group):
                    self._unstage(group, at)
            self._land(begun, at)
            return [commit.outcome or Raced() for commit in group]

    def _check(self, commit: _Commit, at: Folders, in_group: bool) -> None:
        """Turn a plan into steps, if the files are still as it found them."""
        plan = commit.plan
        check_served(plan.needed_paths(), self._served, at)
        effects = commit.effects = {e.before.path: e for e in plan.effects if not e.carried}
        steps = preparation.steps_for(plan, effects, at)
        preparation.check(plan, effects, steps, self._disk, at)
        commit.made = preparation.folders_to_make(steps, at)
        if in_group and (commit.made or plan.moved_folders or any(map(_has_other_name, steps))):
            raise Alone
        preparation.name_spares(plan, steps, self._scratch, at)
        commit.steps = steps
        if plan.moved_folders and (carried := self._versions_of_large_move(plan)):
            commit.carried, commit.packed = carried, intents.pack(carried)

    def _stage(self, commit: _Commit, at: Folders, files: preparation.StagedFiles) -> None:
        """Write the new files under spare names, which the ticket notes first."""
        staging = [step for step in commit.steps if step.stages]
        commit.ticket.note_steps(commit.steps)
        for step in staging:
            effect = commit.effects[step.path]
            like, mode = effect.source or effect.before, None
            if like.kind != "file" and effect.action in ("revert", "restore", "recover"):
                with self._database.reading() as sql:
                    mode = deleted_modes.get(sql, step.path)
            like_file = at(like.path) if like.kind == "file" else None
            files.add(step, preparation.new_bytes(effect), at, like_file, mode)
        if len(commit.steps) > 1:
            # Of several steps one may reach the disk alone, and then the rest must be findable.
            at.sync(parent(step.spare) for step in staging)
        for path, effect in commit.effects.items():
            if effect.digest and effect.digest == effect.before.digest:
                platform.sync_file(at(path))

    def _save(self, group: list[_Commit], at: Folders) -> list[tuple[_Commit, Intent]]:
        """Store the intents of the commits that the tables still admit, and sync them."""
        with self._database.writing(flush=False) as sql:
            if pending := intents.pending(sql):
                group = _each(group, lambda commit: _check_reservations(commit.plan, pending))
            # Moving a folder further up needs none of our locks, and a new file has no head yet.
            if not at.are_in_place():
                raise Raced
            large_moves = [commit.plan for commit in group if commit.carried]
            if not large_moves:
                group = list(compress(group, commits.admit(sql, [each.plan for each in group])))
            begun = [(commit, _save_intent(sql, commit, at)) for commit in group]
        try:
            self._database.order_before(at.devices)
            if large_moves:
                # Such a move is alone and has reserved its paths, so this long check takes no lock.
                with self._database.reading() as sql:
                    if not all(commits.admit(sql, large_moves)):
                        raise Raced
        except Exception:
            for commit, intent in begun:
                self.give_up(intent, at, commit.ticket)
            raise
        return begun

    def _land(self, begun: list[tuple[_Commit, Intent]], at: Folders) -> None:
        """Change the files, record the versions, and give each commit its outcome."""
        changed: list[tuple[_Commit, Intent]] = []
        for commit, intent in begun:
            try:
                self._change_files(intent, at, commit.ticket)
                changed.append((commit, intent))
            except TakenBack as taken_back:
                commit.outcome = self._explain(taken_back.obstacle, intent, commit.plan, at)
            except Exception as fault:
                commit.outcome = _outcome_unknown(fault, commit.plan)
        try:
            done = [(intent, commit.ticket) for commit, intent in changed]
            outcomes = self._conclude(done, at) if done else []
        except Exception as fault:
            outcomes = [_outcome_unknown(fault, commit.plan) for commit, _ in changed]
        for (commit, _), outcome in zip(changed, outcomes, strict=True):
            commit.outcome = outcome

    def _change_files(self, intent: Intent, at: Folders, ticket: Ticket) -> None:
        try:
            intent.do_steps(at)
        except _OBSTACLES as obstacle:
            self._get_past(obstacle, intent, at, ticket)
        intent.finish(at)

    def _conclude(self, changed: list[tuple[Intent, Ticket]], at: Folders) -> list[int]:
        at.sync(folder for intent, _ in changed for folder in intent.changed_folders())
        platform.flush_drives(at.devices.values())
        numbers = self._record([intent for intent, _ in changed])
        for intent, ticket in changed:
            self.clear_up(intent.steps, at, ticket)
        return numbers

    def _record(self, done: list[Intent]) -> list[int]:
        stamps: dict[str, str | None] = {}
        early = True
        for intent in done:
            if intent.carried:
                self._record_large_move(intent)
            for step in intent.steps:
                # The stamp spares the next append or page a hash of a large file.
                if isinstance(step, Append) and (after := step.sole_change()):
                    stamps[step.path] = self._disk.settled_stamp(after)
            # Lines that were carried over from outside must not be carried again.
            early &= self.may_answer_early(intent) and all(
                isinstance(step, Replace) and step.done and step.untouched for step in intent.steps
            )
        numbers: list[int] = []
        with self._database.writing(_RECORD_SECONDS, durable=not early, flush=False) as sql:
            for intent in done:
                intent.drop(sql)
                numbers.append(commits.record(sql, intent.prepared, stamps, intent.commit))
        return numbers

    def may_answer_early(self, intent: Intent) -> bool:
        """Tell whether recovery could record this commit as it was, whatever happened since.

        It must be the oldest under way, to get the same number. And it must be one swap, staged
        where nothing else removes files, so that a missing spare proves the swap.
        """
        return (
            intent.id == len(intent.steps) == 1
            and isinstance(intent.steps[0], Replace)
            and parent(intent.steps[0].spare) == self._scratch.folder
        )

    def clear_up(self, steps: Sequence[Step], at: Folders, ticket: Ticket) -> None:
        """Get rid of the spare files. After a fault, the ticket's next holder does."""
        with suppress(GateError, *_OBSTACLES):
            for step in steps:
                if step.stages and not (step.inode or step.done):
                    at(step.spare).remove()
                elif isinstance(step, Displacing):
                    known = step.left_in_spare()
                    self._displaced.retire(
                        at, step.spare, step.path, known, step.carried, step.untouched
                    )
                elif step.stages and not step.done:
                    self._displaced.retire(at, step.spare, step.path, Content(step.new, None))
            ticket.is_clear = True

    def carry_out(self, intent: Intent, at: Folders, ticket: Ticket) -> None:
        """Do the steps that are left and record the commit, or raise `TakenBack`."""
        self._change_files(intent, at, ticket)
        self._conclude([(intent, ticket)], at)

    def _get_past(self, obstacle: Exception, intent: Intent, at: Folders, ticket: Ticket) -> None:
        """Take the commit back if all of it can be, and otherwise go forward."""
        if intent.take_back(at, obstacle):
            with suppress(GateError, OSError):
                self.give_up(intent, at, ticket)
            raise TakenBack(obstacle)
        intent.do_steps(at, past_outside_changes=True)

    def give_up(self, intent: Intent, at: Folders, ticket: Ticket) -> None:
        """Drop an intent of which no step is done."""
        for folder in reversed(intent.made):
            with suppress(OSError):  # One that something outside has put a file in stays.
                at(folder).remove_folder()
        with self._database.writing(_RECORD_SECONDS) as sql:
            blobs.remove(sql, intent.blobs)
            for draft in intent.drafts:
                drafts.remove(sql, draft)
            intent.drop(sql)
        self.clear_up(intent.steps, at, ticket)

    def _unstage(self, group: list[_Commit], at: Folders) -> None:
        """Remove the staged files of the commits that have no intent.

        One may be there although saving it failed, and must then look abandoned, with its spares.
        """
        staged = [commit for commit in group if not commit.ticket.is_clear]
        with suppress(OSError, GateError):
            with self._database.reading() as sql:
                owners = (
                    [each.reservation.ticket for each in intents.pending(sql)] if staged else []
                )
            for commit in staged:
                if commit.ticket.name not in owners:
                    for step in commit.steps:
                        if step.stages:
                            at(step.spare).remove()
                    commit.ticket.is_clear = True

    def _explain(self, obstacle: Exception, intent: Intent, plan: Plan, at: Folders) -> Exception:
        if isinstance(obstacle, OSError) and obstacle.errno == errno.EXDEV:
            spared = (step for step in intent.steps if step.stages or step.displaces)
            pairs = {(parent(s.spare), preparation.home_of(s, plan, at)) for s in spared}
            if apart := [(place, folder) for place, folder in pairs if place != folder]:
                for pair in apart:
                    self._scratch.rule_out(*pair)
                return Raced()
        if isinstance(obstacle, FileExistsError | FileNotFoundError):
            return Raced()
        # An error of the system names the file only as it is called in its open folder.
        paths: list[str] = getattr(obstacle, "__notes__", plan.written_paths()[:1])
        return explain(obstacle, paths[-1]) if isinstance(obstacle, OSError) else obstacle

    def _versions_of_large_move(self, plan: Plan) -> list[VersionRow]:
        carried = [effect for effect in plan.effects if effect.carried]
        if len(carried) <= VERSIONS_PER_TURN:
            return []
        with self._database.reading() as sql:  # They have no new text, so this writes nothing.
            return commits.prepare(sql, Plan(plan.actor, carried, lands=plan.lands)).entries

    def _record_large_move(self, intent: Intent) -> None:
        resumed, event = bool(intent.commit), intent.prepared.event
        if not resumed:
            with self._database.writing(_RECORD_SECONDS, flush=False) as sql:
                intent.commit = audit.add(sql, event)
                intent.update(sql)
        for turn in chunks(intent.carried, VERSIONS_PER_TURN):
            entries = [entry._replace(commit=intent.commit, time=event.time) for entry in turn]
            with self._database.writing(_RECORD_SECONDS, durable=False) as sql:
                for entry in _unrecorded(sql, entries) if resumed else entries:
                    versions.add(sql, entry)
            time.sleep(_PAUSE_SECONDS)


def explained(fault: Exception, plan: Plan) -> Exception:
    """Give a fault of the system the name of a plan's file."""
    if isinstance(fault, OSError):
        return explain(fault, next(iter(plan.needed_paths()), ""))
    return fault


def _each(group: list[_Commit], step: Callable[[_Commit], None]) -> list[_Commit]:
    """Take each commit one step on, and return those that did not fail at it."""
    passed: list[_Commit] = []
    for commit in group:
        try:
            step(commit)
            passed.append(commit)
        except (FileExistsError, FileNotFoundError):
            commit.outcome = Raced()
        except (Raced, GateError, OSError) as fault:
            commit.outcome = explained(fault.with_traceback(None), commit.plan)
    return passed


def _has_other_name(step: Step) -> bool:
    return step.checked is not None and step.checked.st_nlink > 1


def _single_use_keys(plan: Plan) -> list[str]:
    return [*plan.replays, *([plan.lands.id] if plan.lands else [])]


def _check_reservations(plan: Plan, pending: list[intents.Pending]) -> None:
    wanted = Reservation(plan.needed_paths(), _single_use_keys(plan))
    if any(other.reservation.meets(wanted) for other in pending):
        raise Reserved(wanted)


def _save_intent(sql: Sql, commit: _Commit, at: Folders) -> Intent:
    """Store an intent, with its texts and the modes of what it deletes."""
    plan = commit.plan
    reservation = Reservation(plan.written_paths(), _single_use_keys(plan), commit.ticket.name)
    if commit.carried:
        plan = replace(plan, effects=list(commit.effects.values()))
    intent = Intent(commit.steps, commits.prepare(sql, plan), commit.made, devices=[*at.devices])
    intent.modes, intent.carried = preparation.folder_modes(plan, at), commit.carried
    reused = {None, *(e.text for e in plan.effects if isinstance(e.text, int))}
    intent.blobs = [e.blob or 0 for e in intent.prepared.entries if e.blob not in reused]
    intent.drafts = [plan.merged_request.id] if plan.merged_request else []
    for step in commit.steps:
        if isinstance(step, Remove) and step.checked:
            deleted_modes.put(sql, step.path, step.checked.st_mode & 0o777)
    intent.save(sql, reservation, commit.packed)
    return intent


def _unrecorded(sql: Sql, entries: list[VersionRow]) -> list[VersionRow]:
    heads = versions.heads(sql, [entry.path for entry in entries])
    return [e for e in entries if e.path not in heads or heads[e.path][0].number < e.number]


def _outcome_unknown(fault: Exception, plan: Plan) -> GateError:
    cause = fault.strerror if isinstance(fault, OSError) else fault
    return outcome_unknown(f"A fault came after the commit point ({cause}).", plan.actor.key)
