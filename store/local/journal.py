"""The commit path on local files, and recovery from a crash at any point of it.

1. Check the tables and the bytes on the disk against the plan.
2. Note the temporary names in the lock file. Make folders, stage the new files and sync them.
3. Commit the intent, with the texts. Until now no file has changed.
4. Swap the files in and sync their folders. If what came out is not what was checked, something
   outside wrote in between: swap back, and plan again. Then append, and sync.
5. Commit the versions, and drop the intent. The write is now acknowledged.
6. Retire the displaced files, and clear the note.

Everything here runs under the store's lock. Whoever takes it next finishes an intent if some of it
was done and nothing outside stands in the way of the rest, and else undoes it.
"""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from ..digest import BLOCK
from ..errors import GateError, Raced
from ..ledger import commits, drafts
from ..ledger.blobs import Blobs
from ..paths import parent
from ..records import Effect, Packed, Plan
from . import platform
from .database import Database
from .disk import Disk
from .displaced import Displaced
from .intent import Intent
from .lock import Lock
from .steps import Append, Step, missing_folders, stage, steps_for


class Journal:
    def __init__(
        self, database: Database, lock: Lock, disk: Disk, displaced: Displaced, texts: Blobs
    ) -> None:
        self._database = database
        self._lock = lock
        self._disk = disk
        self._displaced = displaced
        self._texts = texts

    def commit(self, plan: Plan, checkpoint: Callable[[], None]) -> int:
        """Cancellation at `checkpoint`, and every fault but `outcome_unknown`, leave no trace."""
        effects = {effect.before.path: effect for effect in plan.effects}
        unsure = self._check(plan)
        intent = self._begin(plan, effects, checkpoint)
        try:
            try:
                stamps = self._change_files(intent.steps, effects)
            except Exception as fault:
                commit = self._settle(intent, prefer_undo=True)
                if commit is None:
                    raise _Undone from fault
            else:
                commit = self._record(intent, {} if unsure else stamps)
        except _Undone as undone:
            self._try_to_clear_up()
            fault = undone.__cause__
            assert fault
            gone = isinstance(fault, (FileExistsError, FileNotFoundError))
            raise (Raced() if gone else fault) from None
        except Exception as fault:
            raise _outcome_unknown(fault, plan) from fault
        self._try_to_clear_up()
        return commit

    def recover(self) -> None:
        """Finish or undo whatever a holder of the lock left behind."""
        with self._database.reading() as sql:
            pending = Intent.pending(sql)
        if pending:
            with self._lock.folders_of(path for intent in pending for path in intent.paths()):
                # Its maker is alive if the lock file was deleted under it, and has finished now.
                with self._database.reading() as sql:
                    pending = Intent.pending(sql)
                for intent in pending:
                    self._load_appends(intent)
                    self._settle(intent, prefer_undo=False)
                    self._try_to_clear_up()
        elif self._lock.has_note():
            self._try_to_clear_up()

    def _check(self, plan: Plan) -> bool:
        """Raise `Raced` unless the plan holds. True if it appends to bytes that it did not see."""
        with self._database.reading() as sql:
            commits.admit(sql, plan)
        unsure = False
        for effect in plan.effects:
            if not effect.carried and not self._disk.holds(effect.before):
                if not (plan.blind and effect.added and os.path.isfile(effect.before.path)):
                    raise Raced
                unsure = True
        if not all(map(self._disk.holds, plan.unchanged)):
            raise Raced
        return unsure

    def _begin(
        self, plan: Plan, effects: dict[str, Effect], checkpoint: Callable[[], None]
    ) -> Intent:
        steps = steps_for(plan)
        made = list(
            dict.fromkeys(folder for step in steps for folder in missing_folders(step.path))
        )
        self._write_note([step for step in steps if step.stages], reversed(made), displaced=False)
        try:
            for folder in made:
                os.mkdir(folder)
            for step in steps:
                if step.stages:
                    stage(step, effects[step.path])
            # Of several steps one may reach the disk alone, and then the rest must be findable.
            staged = [step.spare for step in steps if step.stages and len(steps) > 1]
            same = [path for path, e in effects.items() if e.digest and e.digest == e.before.digest]
            _sync([*map(parent, made + staged), *same])
            checkpoint()
            with self._database.writing() as sql:
                prepared = commits.prepare(sql, plan)
                new_blobs = [
                    entry.blob
                    for effect, entry in zip(plan.effects, prepared.entries, strict=False)
                    if entry.blob and isinstance(effect.text, Packed)
                ]
                new_drafts = [plan.own_copy.id] if plan.own_copy else []
                intent = Intent(steps, prepared, made, plan.removed_folders, new_blobs, new_drafts)
                intent.save(sql)
        except BaseException as fault:
            with suppress(GateError, OSError):
                self.recover()
            if isinstance(fault, (FileExistsError, FileNotFoundError)):
                raise Raced from None
            raise
        return intent

    def _change_files(self, steps: list[Step], effects: dict[str, Effect]) -> dict[str, str | None]:
        """Returns the stamps that spare the next append or page a hash of a large file."""
        appends = [step for step in steps if isinstance(step, Append)]
        swaps = steps[: len(steps) - len(appends)]
        _do(swaps)
        for step in swaps:
            expected = effects[step.path].before.data if step.displaces else None
            if expected is not None and not self._displaced.is_untouched(step.spare, expected):
                raise Raced
        _do(appends)
        return {
            step.path: self._disk.settled_stamp(step.after)
            for step in appends
            if step.after and BLOCK < step.after.st_size == effects[step.path].size
        }

    def _settle(self, intent: Intent, *, prefer_undo: bool) -> int | None:
        """Finish a commit that was cut short and return it, or undo it."""
        for step in intent.steps:
            step.mend()
        done = [step for step in intent.steps if step.is_done()]
        rest = [step for step in intent.steps if step not in done]
        undo = not done or (prefer_undo and all(step.can_undo() for step in done))
        if not undo and all(step.can_do() for step in rest):
            _sync(path for step in done for path in step.to_sync())
            _do(rest)
            return self._record(intent, {})
        for step in reversed(done):
            if step.can_undo():
                step.undo()
        _sync(path for step in done for path in step.to_sync())
        self._write_note(intent.steps, reversed(intent.made), displaced=True)
        with self._database.writing() as sql:
            for blob in intent.blobs:
                sql.run("DELETE FROM blobs WHERE id = ?", [blob])
            for draft in intent.drafts:
                drafts.remove(sql, draft)
            intent.drop(sql)
        return None

    def _record(self, intent: Intent, stamps: dict[str, str | None]) -> int:
        self._write_note(intent.steps, intent.emptied, displaced=True)
        with self._database.writing() as sql:
            intent.drop(sql)
            return commits.record(sql, intent.prepared, stamps)

    def _load_appends(self, intent: Intent) -> None:
        entries = {entry.path: entry for entry in intent.prepared.entries}
        with self._database.reading() as sql:
            for step in intent.steps:
                if isinstance(step, Append):
                    text = self._texts.text_of(sql, entries[step.path]) or b""
                    step.added = text[step.offset :]

    def _write_note(
        self, steps: Sequence[Step], folders: Iterable[str], *, displaced: bool
    ) -> None:
        """Say what to clear up. A file that may have been `displaced` is looked into first."""
        files = [
            (step.spare, step.path, [each.hex() for each in (step.old, step.new) if each])
            for step in steps
            if step.stages or step.displaces
        ]
        note = {"files": files, "folders": list(folders), "displaced": displaced}
        self._lock.write_note(json.dumps(note).encode())

    def _try_to_clear_up(self) -> None:
        """On a fault the note stays for the lock's next holder; the outcome is decided already."""
        with suppress(GateError, OSError):
            try:
                note: Any = json.loads(self._lock.read_note())
            except ValueError:
                note = {"files": (), "folders": ()}
            for file, path, digests in note["files"]:
                if note["displaced"]:
                    self._displaced.retire(file, path, [bytes.fromhex(each) for each in digests])
                else:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        os.unlink(file)
            for folder in note["folders"]:
                # One that something outside has put a file in stays.
                if os.path.isdir(folder) and not os.listdir(folder):
                    os.rmdir(folder)
                    platform.sync_path(parent(folder))
            self._lock.write_note(b"")


class _Undone(Exception):
    """A commit failed, and was taken back in full."""


def _do(steps: Sequence[Step]) -> None:
    for step in steps:
        step.do()
    _sync(path for step in steps for path in step.to_sync())


def _sync(paths: Iterable[str]) -> None:
    for path in dict.fromkeys(paths):
        with suppress(FileNotFoundError):
            platform.sync_path(path)


def _outcome_unknown(fault: Exception, plan: Plan) -> GateError:
    how = (
        "Send the same call again with the same `idempotency_key`: it lands at most once."
        if plan.actor.key
        else "Read the file again to see; it is wholly old or wholly new."
    )
    return GateError("outcome_unknown", f"A fault came after the commit point ({fault}). {how}")
