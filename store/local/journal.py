"""Commits to local files. The caller holds the locks of their folders.

1. Check the files against the plan, and stage the new ones.
2. Save the intent, with the texts. Until now no file has changed.
3. Do the steps. If one meets an obstacle, take back those before it.
4. Carry over what was appended from outside, and sync. From here the commit only goes forward.
5. Record the versions and drop the intent. Then retire the displaced files.

Only 2 and 5 take the store's lock. An intent is dropped in just two cases: all of it is recorded,
or none of it is on the disk. Otherwise it stays for recovery, which goes on at 3. So 5 can be done
again, and the usual commit does not wait for its sync: the next commit's intent brings that.
"""

import errno
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ..base import on_loop
from ..base.chunks import chunks
from ..base.digest import BLOCK
from ..base.errors import GateError, Raced
from ..base.paths import parent
from ..base.records import Effect, Entry, Plan
from ..tables import audit, codec, commits, drafts, versions
from ..tables.sql import Sql
from . import intent as intents
from . import platform, preparation
from .database import Database
from .disk import Content, Disk, explain, stamp_of
from .displaced import Displaced
from .folders import Folders
from .intent import VERSIONS_PER_TURN, Intent, Scope
from .scratch import Scratch
from .steps import Append, Displacing, Remove, Replace, Step
from .tickets import Ticket, Tickets

_OBSTACLES = (Raced, OSError, on_loop.WouldBlock)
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

    def commit(self, plan: Plan, at: Folders, checkpoint: Callable[[], None]) -> int:
        """Cancellation at `checkpoint`, and every fault but `outcome_unknown`, leave no trace."""
        with self._tickets.issued() as ticket:
            try:
                intent = self._begin(plan, at, ticket, checkpoint)
            except (FileExistsError, FileNotFoundError):
                raise Raced from None
            try:
                return self.carry_out(intent, at, ticket)
            except TakenBack as taken_back:
                raise self._explain(taken_back.obstacle, intent, plan, at) from None
            except Exception as fault:
                raise _outcome_unknown(fault, plan) from fault

    def carry_out(self, intent: Intent, at: Folders, ticket: Ticket) -> int:
        """Do the steps that are left and record the commit, or raise `TakenBack`."""
        obstacle = None
        try:
            _do_steps(intent, at)
        except _OBSTACLES as error:
            obstacle = error
        return on_loop.run(lambda: self._conclude(intent, at, ticket, obstacle), on_loop=False)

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
        self, plan: Plan, at: Folders, ticket: Ticket, checkpoint: Callable[[], None]
    ) -> Intent:
        effects = {effect.before.path: effect for effect in plan.effects if not effect.carried}
        steps = preparation.steps_for(plan, effects, at)
        preparation.check(plan, effects, steps, self._disk, at)
        made = preparation.folders_to_make(steps, at)
        preparation.name_spares(plan, steps, self._scratch, at)
        try:
            self._stage(steps, effects, at, ticket)
            checkpoint()
            return self._save(plan, steps, made, at, ticket)
        except BaseException:
            # The intent may be there after all, and must then look abandoned, with its spares.
            with suppress(OSError, GateError):
                with self._database.reading() as sql:
                    owners = [each.scope.ticket for each in intents.pending(sql)]
                if ticket.name not in owners:
                    for step in steps:
                        if step.stages:
                            at(step.spare).remove()
                    ticket.is_clear = True
            raise

    def _stage(
        self, steps: list[Step], effects: Mapping[str, Effect], at: Folders, ticket: Ticket
    ) -> None:
        staging = [step for step in steps if step.stages]
        if staging:
            ticket.write_note(codec.dumps(staging))
        for step in staging:
            effect = effects[step.path]
            like, mode = effect.source or effect.before, None
            if like.kind != "file" and effect.action in ("revert", "restore", "recover"):
                with self._database.reading() as sql:
                    found = sql.rows("SELECT mode FROM deleted_modes WHERE path = ?", [step.path])
                mode = found[0][0] if found else None
            like_file = at(like.path) if like.kind == "file" else None
            preparation.stage(step, preparation.new_bytes(effect), at, like_file, mode)
        ticket.write_note(codec.dumps(steps))
        # Of several steps one may reach the disk alone, and then the rest must be findable.
        at.sync(parent(step.spare) for step in staging if len(steps) > 1)
        for path, effect in effects.items():
            if effect.digest and effect.digest == effect.before.digest:
                platform.sync_file(at(path))

    def _save(
        self, plan: Plan, steps: list[Step], made: list[str], at: Folders, ticket: Ticket
    ) -> Intent:
        once = [*plan.replays, *([plan.lands.id] if plan.lands else [])]
        scope = Scope(plan.written_paths(), once, ticket.name)
        wanted = Scope(scope.paths + [state.path for state in plan.unchanged], once)
        rest, carried = self._split_large_move(plan)
        packed = intents.pack(carried) if carried else None
        devices, modes = at.devices(), preparation.folder_modes(plan, at)
        with self._database.writing(flush=False) as sql:
            if intents.in_the_way(sql, wanted):
                raise Reserved(wanted)
            # Moving a folder further up needs none of our locks, and a new file has no head yet.
            if not at.are_in_place():
                raise Raced
            if not carried:
                commits.admit(sql, plan)
            intent = Intent(steps, commits.prepare(sql, rest), made, devices=list(devices))
            intent.modes = modes
            reused = {None, *(e.text for e in rest.effects if isinstance(e.text, int))}
            intent.blobs = [e.blob or 0 for e in intent.prepared.entries if e.blob not in reused]
            intent.drafts = [plan.merged_request.id] if plan.merged_request else []
            for step in steps:
                if isinstance(step, Remove) and step.checked:
                    row = (step.path, step.checked.st_mode & 0o777)
                    sql.run("INSERT OR REPLACE INTO deleted_modes VALUES (?,?)", row)
            intent.save(sql, scope, packed)
        intent.carried = carried
        try:
            self._database.order_before(devices)
            if carried:
                # Its paths are reserved by now, so this long check needs no lock.
                with self._database.reading() as sql:
                    commits.admit(sql, plan)
        except Exception:
            on_loop.run(lambda: self.give_up(intent, at, ticket), on_loop=False)
            raise
        return intent

    def _split_large_move(self, plan: Plan) -> tuple[Plan, list[Entry]]:
        """Return the plan without the files of a large move, and the versions for those."""
        carried = [effect for effect in plan.effects if effect.carried]
        if len(carried) <= VERSIONS_PER_TURN:
            return plan, []
        with self._database.reading() as sql:  # They have no new text, so this writes nothing.
            entries = commits.prepare(sql, Plan(plan.actor, carried, lands=plan.lands)).entries
        return replace(plan, effects=[e for e in plan.effects if not e.carried]), entries

    def _conclude(
        self, intent: Intent, at: Folders, ticket: Ticket, obstacle: Exception | None
    ) -> int:
        if obstacle is not None:
            if _take_back(intent, at):
                with suppress(GateError, OSError):
                    self.give_up(intent, at, ticket)
                raise TakenBack(obstacle)
            _do_steps(intent, at, past_outside_changes=True)
        done = [step for step in intent.steps if step.done]
        for step in done:
            step.finish(at)
        for folder, mode in intent.modes.items():
            with suppress(OSError), at(folder).opened() as fd:
                platform.set_mode(fd, mode)
        at.sync([*map(parent, intent.made), *(each for step in done for each in step.folders())])
        platform.flush_drives(at.devices().values())
        commit = self._record(intent)
        self.clear_up(intent.steps, at, ticket)
        return commit

    def _record(self, intent: Intent) -> int:
        if intent.carried:
            self._record_large_move(intent)
        stamps = {
            step.path: self._disk.settled_stamp(step.after)
            for step in intent.steps
            if isinstance(step, Append) and step.checked and step.before and step.after
            # The stamp spares the next append or page a hash of a large file.
            if stamp_of(step.before) == stamp_of(step.checked)
            if BLOCK < step.after.st_size == step.new_size
        }
        # Lines that were carried over from outside must not be carried again.
        early = self.may_answer_early(intent) and all(
            isinstance(step, Replace) and step.done and step.untouched for step in intent.steps
        )
        with self._database.writing(_RECORD_SECONDS, durable=not early, flush=False) as sql:
            intent.drop(sql)
            return commits.record(sql, intent.prepared, stamps, intent.commit)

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
        paths: list[str] = getattr(obstacle, "__notes__", [])
        return explain(obstacle, paths[-1]) if paths and isinstance(obstacle, OSError) else obstacle


def _do_steps(intent: Intent, at: Folders, *, past_outside_changes: bool = False) -> None:
    """With `past_outside_changes`, such a change stays, as if it had come after the commit."""
    passed = (Raced, FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError)
    ignored = passed if past_outside_changes else ()
    left = [step for step in intent.steps if not step.done]
    for folder in intent.made if left else ():
        with suppress(*ignored):
            with suppress(FileExistsError):
                at(folder).make_folder(intent.modes.get(folder, 0o777) & 0o777 | 0o700)
            at.add(folder)
    renamed = [each for step in intent.steps for each in step.folders()]
    for step in left:
        if renamed and isinstance(step, Append):
            # Recovery believes an append only after the steps before it, so those go first.
            at.sync([*map(parent, intent.made), *renamed])
            platform.order_writes(at.devices().values())
            renamed = []
        with suppress(*ignored):
            try:
                step.do(at)
            except (OSError, on_loop.WouldBlock) as error:
                if isinstance(error, OSError):
                    error.add_note(step.path)
                if not step.done and not isinstance(error, FileExistsError):
                    step.inspect(at)
                raise


def _take_back(intent: Intent, at: Folders) -> bool:
    """Undo the steps that have begun, and tell whether that left none."""
    begun = [step for step in intent.steps if step.has_begun()]
    if not all(step.can_undo(at) for step in begun):
        return False
    for step in reversed(begun):
        try:
            step.undo(at)
        except OSError:
            step.inspect(at)
            return False
    at.sync(folder for step in begun for folder in step.folders())
    platform.order_writes(at.devices().values())
    return True


def _unrecorded(sql: Sql, entries: list[Entry]) -> list[Entry]:
    heads = versions.heads(sql, [entry.path for entry in entries])
    return [e for e in entries if e.path not in heads or heads[e.path][0].number < e.number]


def _outcome_unknown(fault: Exception, plan: Plan) -> GateError:
    how = (
        "Send the same call again with the same `idempotency_key`: it lands at most once."
        if plan.actor.key
        else "Read the file again to see; it is wholly old or wholly new."
    )
    cause = fault.strerror if isinstance(fault, OSError) else fault
    return GateError("outcome_unknown", f"A fault came after the commit point ({cause}). {how}")
