"""Commits to local files. The caller holds the locks of their folders.

1. Check the files against the plan, and stage the new ones.
2. Save the intent, with the texts. Until now no file has changed.
3. Do the steps. If one meets an obstacle, take back those before it.
4. Carry over what was appended from outside, and sync. From here the commit only goes forward.
5. Record the versions and drop the intent. Then retire the displaced files.

Only 2 and 5 take the store's lock. An intent is dropped in just two cases: all of it is recorded,
or none of it is on the disk. Otherwise it stays for recovery, which goes on at 3. So 5 can be done
again, and the usual commit does not wait for its sync: the next commit's intent brings that.

Several commits can go through this side by side, and share its syncs. Each has an intent of its
own, so from 3 on none depends on another.
"""

import errno
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..base.chunks import chunks
from ..base.errors import GateError, Raced, outcome_unknown
from ..base.paths import parent
from ..base.records import Effect, Entry, Outcome, Plan
from ..db.sqlite.database import Database
from ..db.tables import audit, commits, drafts, versions
from ..db.tables.sql import Sql
from ..system import platform
from ..system.spot import explain
from . import execution, preparation
from . import intent as intents
from .disk import Content, Disk
from .displaced import Displaced
from .folders import Folders
from .intent import VERSIONS_PER_TURN, Intent, Scope
from .scratch import Scratch
from .steps import Append, Displacing, Remove, Replace, Step
from .tickets import Ticket, Tickets

_OBSTACLES = (Raced, OSError)
_RECORD_SECONDS = 30
"""Once its files have changed, a commit waits this long for the store's lock."""
_PAUSE_SECONDS = 0.01


class Reserved(Raced):
    """Another commit has reserved some of what this one needs."""

    def __init__(self, wanted: Scope) -> None:
        self.wanted = wanted


class TakenBack(Exception):
    """A commit met an obstacle, and none of it is on the disk."""

    def __init__(self, obstacle: Exception) -> None:
        self.obstacle = obstacle


@dataclass(slots=True)
class _Start:
    """Holds a commit that has no intent yet."""

    plan: Plan
    ticket: Ticket
    effects: dict[str, Effect]
    steps: list[Step]
    made: list[str]
    carried: list[Entry]
    packed: bytes | None
    """These two hold the versions of a large move, which are made ready without the lock."""

    def reaches_others(self) -> bool:
        """Tell whether it may touch what another commit does: a new folder, or a hard link."""
        return bool(self.made) or any(s.checked and s.checked.st_nlink > 1 for s in self.steps)


class Journal:
    def __init__(
        self,
        database: Database,
        disk: Disk,
        displaced: Displaced,
        scratch: Scratch,
        tickets: Tickets,
    ) -> None:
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
            try:
                begun = self._begin(plans, at, tickets, checkpoint)
            except (FileExistsError, FileNotFoundError):
                raise Raced from None
            outcomes: dict[int, Outcome] = {}
            for index, (intent, ticket) in enumerate(begun):
                try:
                    self._change_files(intent, at, ticket)
                except TakenBack as taken_back:
                    outcomes[index] = self._explain(taken_back.obstacle, intent, plans[index], at)
                except Exception as fault:
                    outcomes[index] = _outcome_unknown(fault, plans[index])
            changed = [index for index in range(len(plans)) if index not in outcomes]
            try:
                numbers = self._conclude([begun[index] for index in changed], at) if changed else []
                outcomes.update(zip(changed, numbers, strict=True))
            except Exception as fault:
                outcomes.update((index, _outcome_unknown(fault, plans[index])) for index in changed)
            return [outcomes[index] for index in range(len(plans))]

    def carry_out(self, intent: Intent, at: Folders, ticket: Ticket) -> None:
        """Do the steps that are left and record the commit, or raise `TakenBack`."""
        self._change_files(intent, at, ticket)
        self._conclude([(intent, ticket)], at)

    def give_up(self, intent: Intent, at: Folders, ticket: Ticket) -> None:
        """Drop an intent of which no step is done."""
        for folder in reversed(intent.made):
            with suppress(OSError):  # One that something outside has put a file in stays.
                at(folder).remove_folder()
        with self._database.writing(_RECORD_SECONDS) as sql:
            for blob in intent.blobs:
                sql.run("DELETE FROM blobs WHERE id = ?", [blob])
            for draft in intent.drafts:
                drafts.remove(sql, draft)
            intent.drop(sql)
        self.clear_up(intent.steps, at, ticket)

    def clear_up(self, steps: Sequence[Step], at: Folders, ticket: Ticket) -> None:
        """Get rid of the spare files. After a fault, the ticket's next holder does."""
        with suppress(GateError, *_OBSTACLES):
            for step in steps:
                if step.stages and not step.inode:
                    at(step.spare).remove()
                elif isinstance(step, Displacing):
                    known = step.left_in_spare()
                    self._displaced.retire(
                        at, step.spare, step.path, known, step.carried, step.untouched
                    )
                elif step.stages and not step.done:
                    self._displaced.retire(at, step.spare, step.path, Content(step.new, None))
            ticket.is_clear = True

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

    def _begin(
        self,
        plans: Sequence[Plan],
        at: Folders,
        tickets: Sequence[Ticket],
        checkpoint: Callable[[], None],
    ) -> list[tuple[Intent, Ticket]]:
        starts = [
            self._check(plan, at, ticket) for plan, ticket in zip(plans, tickets, strict=True)
        ]
        if not at.are_in_place() or (len(starts) > 1 and any(s.reaches_others() for s in starts)):
            raise Raced
        try:
            with preparation.StagedFiles() as staged:
                for start in starts:
                    self._stage(start, at, staged)
            checkpoint()
            return self._save(starts, at)
        except BaseException:
            # An intent may be there after all, and must then look abandoned, with its spares.
            with suppress(OSError, GateError):
                with self._database.reading() as sql:
                    owners = [each.scope.ticket for each in intents.pending(sql)]
                for start in starts:
                    if start.ticket.name not in owners:
                        for step in start.steps:
                            if step.stages:
                                at(step.spare).remove()
                        start.ticket.is_clear = True
            raise

    def _check(self, plan: Plan, at: Folders, ticket: Ticket) -> _Start:
        effects = {effect.before.path: effect for effect in plan.effects if not effect.carried}
        steps = preparation.steps_for(plan, effects, at)
        preparation.check(plan, effects, steps, self._disk, at)
        made = preparation.folders_to_make(steps, at)
        preparation.name_spares(plan, steps, self._scratch, at)
        carried = self._versions_of_large_move(plan)
        packed = intents.pack(carried) if carried else None
        return _Start(plan, ticket, effects, steps, made, carried, packed)

    def _stage(self, start: _Start, at: Folders, staged: preparation.StagedFiles) -> None:
        staging = [step for step in start.steps if step.stages]
        start.ticket.note_steps(start.steps)
        for step in staging:
            effect = start.effects[step.path]
            like, mode = effect.source or effect.before, None
            if like.kind != "file" and effect.action in ("revert", "restore", "recover"):
                with self._database.reading() as sql:
                    found = sql.rows("SELECT mode FROM deleted_modes WHERE path = ?", [step.path])
                mode = found[0][0] if found else None
            like_file = at(like.path) if like.kind == "file" else None
            staged.add(step, preparation.new_bytes(effect), at, like_file, mode)
        start.ticket.note_staged(start.steps)
        if len(start.steps) > 1:
            # Of several steps one may reach the disk alone, and then the rest must be findable.
            at.sync(parent(step.spare) for step in staging)
        for path, effect in start.effects.items():
            if effect.digest and effect.digest == effect.before.digest:
                platform.sync_file(at(path))

    def _save(self, starts: list[_Start], at: Folders) -> list[tuple[Intent, Ticket]]:
        devices = at.devices()
        with self._database.writing(flush=False) as sql:
            pending = intents.pending(sql)
            scopes = [_scope_of(start, pending) for start in starts]
            # Moving a folder further up needs none of our locks, and a new file has no head yet.
            if not at.are_in_place():
                raise Raced
            commits.admit(sql, [start.plan for start in starts if not start.carried])
            begun = [
                (_save_intent(sql, start, scope, at), start.ticket)
                for start, scope in zip(starts, scopes, strict=True)
            ]
        try:
            self._database.order_before(devices)
            if large_moves := [start.plan for start in starts if start.carried]:
                # Their paths are reserved by now, so this long check needs no lock.
                with self._database.reading() as sql:
                    commits.admit(sql, large_moves)
        except Exception:
            for intent, ticket in begun:
                self.give_up(intent, at, ticket)
            raise
        return begun

    def _versions_of_large_move(self, plan: Plan) -> list[Entry]:
        carried = [effect for effect in plan.effects if effect.carried]
        if len(carried) <= VERSIONS_PER_TURN:
            return []
        with self._database.reading() as sql:  # They have no new text, so this writes nothing.
            return commits.prepare(sql, Plan(plan.actor, carried, lands=plan.lands)).entries

    def _change_files(self, intent: Intent, at: Folders, ticket: Ticket) -> None:
        try:
            execution.do_steps(intent, at)
        except _OBSTACLES as obstacle:
            self._get_past(obstacle, intent, at, ticket)
        execution.finish(intent, at)

    def _get_past(self, obstacle: Exception, intent: Intent, at: Folders, ticket: Ticket) -> None:
        """Take the commit back if all of it can be, and otherwise go forward."""
        if execution.take_back(intent, at):
            with suppress(GateError, OSError):
                self.give_up(intent, at, ticket)
            raise TakenBack(obstacle)
        execution.do_steps(intent, at, past_outside_changes=True)

    def _conclude(self, changed: list[tuple[Intent, Ticket]], at: Folders) -> list[int]:
        at.sync(folder for intent, _ in changed for folder in execution.changed_folders(intent))
        platform.flush_drives(at.devices().values())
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


def _scope_of(start: _Start, pending: list[intents.Pending]) -> Scope:
    """Return what a commit reserves. Raise `Reserved` if another has some of what it needs."""
    plan = start.plan
    once = [*plan.replays, *([plan.lands.id] if plan.lands else [])]
    wanted = Scope(plan.needed_paths(), once)
    if any(other.scope.meets(wanted) for other in pending):
        raise Reserved(wanted)
    return Scope(plan.written_paths(), once, start.ticket.name)


def _save_intent(sql: Sql, start: _Start, scope: Scope, at: Folders) -> Intent:
    """Store an intent, with its texts and the modes of what it deletes."""
    plan = start.plan
    if start.carried:
        plan = replace(plan, effects=[effect for effect in plan.effects if not effect.carried])
    intent = Intent(start.steps, commits.prepare(sql, plan), start.made, devices=[*at.devices()])
    intent.modes, intent.carried = preparation.folder_modes(plan, at), start.carried
    reused = {None, *(e.text for e in plan.effects if isinstance(e.text, int))}
    intent.blobs = [e.blob or 0 for e in intent.prepared.entries if e.blob not in reused]
    intent.drafts = [plan.merged_request.id] if plan.merged_request else []
    for step in start.steps:
        if isinstance(step, Remove) and step.checked:
            row = (step.path, step.checked.st_mode & 0o777)
            sql.run("INSERT OR REPLACE INTO deleted_modes VALUES (?,?)", row)
    intent.save(sql, scope, start.packed)
    return intent


def _unrecorded(sql: Sql, entries: list[Entry]) -> list[Entry]:
    heads = versions.heads(sql, [entry.path for entry in entries])
    return [e for e in entries if e.path not in heads or heads[e.path][0].number < e.number]


def _outcome_unknown(fault: Exception, plan: Plan) -> GateError:
    cause = fault.strerror if isinstance(fault, OSError) else fault
    return outcome_unknown(f"A fault came after the commit point ({cause}).", plan.actor.key)
