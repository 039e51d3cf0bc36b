"""Commits to local files, and recovers from a crash at any point of that.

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

import errno
import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

from ..base.digest import BLOCK
from ..base.errors import GateError, Raced
from ..base.paths import parent, temporary_beside
from ..base.records import Effect, Plan
from ..tables import commits, drafts
from ..tables.blobs import Blobs
from . import platform
from .database import Database
from .disk import Disk, stamp_of
from .displaced import Displaced
from .intent import Intent
from .lock import Lock
from .steps import Append, Remove, Step, missing_folders, stage, steps_for

_PASSING = (errno.EIO, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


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
        checked = {path: _stamp(path) for path, effect in effects.items() if effect.added}
        mixed = self._check(plan)
        intent = self._begin(plan, effects, checkpoint)
        try:
            try:
                stamps = self._change_files(intent.steps, effects, checked)
            except Exception as fault:
                commit = self._settle(intent, prefer_undo=True)
                if commit is None:
                    raise _Undone from fault
            else:
                commit = self._record(intent, {} if mixed else stamps)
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
                    for step in intent.steps:
                        if isinstance(step, Append):
                            step.added = (self._text_for(intent, step) or b"")[step.offset :]
                    self._settle(intent, prefer_undo=False)
                    self._try_to_clear_up()
        elif self._lock.has_note():
            self._try_to_clear_up()

    def _check(self, plan: Plan) -> bool:
        """Raise `Raced` unless the plan holds. Tell whether its appends follow outside ones."""
        with self._database.reading() as sql:
            commits.admit(sql, plan)
        changed = [e for e in plan.effects if not e.carried and not self._disk.holds(e.before)]
        if not all(
            plan.allow_outside_appends and e.added and os.path.isfile(e.before.path)
            for e in changed
        ):
            raise Raced
        if not all(map(self._disk.holds, plan.unchanged)):
            raise Raced
        for folder in plan.removed_folders:
            # Folders go after the commit point, too late to refuse.
            if not os.access(parent(folder), os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return bool(changed)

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
                    self._stage(step, effects[step.path])
            # Of several steps one may reach the disk alone, and then the rest must be findable.
            staged = [step.spare for step in steps if step.stages and len(steps) > 1]
            same = [path for path, e in effects.items() if e.digest and e.digest == e.before.digest]
            _sync([*map(parent, made + staged), *same])
            checkpoint()
            with self._database.writing() as sql:
                prepared = commits.prepare(sql, plan)
                reused = {None, *(e.text for e in plan.effects if isinstance(e.text, int))}
                new_blobs = [e.blob or 0 for e in prepared.entries if e.blob not in reused]
                for step in steps:
                    if isinstance(step, Remove):
                        row = (step.path, os.stat(step.path).st_mode & 0o777)
                        sql.run("INSERT OR REPLACE INTO deleted_modes VALUES (?,?)", row)
                new_drafts = [plan.merged_request.id] if plan.merged_request else []
                intent = Intent(steps, prepared, made, plan.removed_folders, new_blobs, new_drafts)
                intent.save(sql)
        except BaseException as fault:
            with suppress(GateError, OSError):
                self.recover()
            if isinstance(fault, (FileExistsError, FileNotFoundError)):
                raise Raced from None
            raise
        return intent

    def _stage(self, step: Step, effect: Effect) -> None:
        like, mode = effect.source or effect.before, None
        if like.kind != "file" and effect.action in ("revert", "restore"):
            with self._database.reading() as sql:
                found = sql.rows("SELECT mode FROM deleted_modes WHERE path = ?", [step.path])
            mode = found[0][0] if found else None
        stage(step, effect.data or b"", like.path if like.kind == "file" else None, mode)

    def _change_files(
        self, steps: list[Step], effects: dict[str, Effect], checked: dict[str, str | None]
    ) -> dict[str, str | None]:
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
            if step.before and stamp_of(step.before) == checked[step.path]
            if step.after and BLOCK < step.after.st_size == effects[step.path].size
        }

    def _settle(self, intent: Intent, *, prefer_undo: bool) -> int | None:
        """Finish a commit that was cut short and return it, or undo it."""
        done: list[Step] = []
        for index, step in enumerate(intent.steps):
            # An append starts once all before it is done, so until then new bytes are another's.
            if len(done) == index or not isinstance(step, Append):
                step.mend()
                done += [step] if step.is_done() else []
        rest = [step for step in intent.steps if step not in done]
        if done and not (prefer_undo and all(step.can_undo() for step in done)):
            self._stage_again(intent, rest)
            if all(step.can_do() for step in rest):
                done += takewhile(lambda step: _succeeds(step, step.do), rest)
            if len(done) == len(intent.steps):
                _sync(path for step in done for path in step.to_sync())
                return self._record(intent, {})
        stuck = [s.path for s in reversed(done) if not (s.can_undo() and _succeeds(s, s.undo))]
        _sync(path for step in done for path in step.to_sync())
        self._write_note(intent.steps, reversed(intent.made), displaced=True)
        with self._database.writing() as sql:
            for blob in intent.blobs:
                sql.run("DELETE FROM blobs WHERE id = ?", [blob])
            for draft in intent.drafts:
                drafts.remove(sql, draft)
            intent.drop(sql)
        if stuck and prefer_undo:
            raise GateError("io_error", f"{stuck[0]} could not be put back")
        return None

    def _stage_again(self, intent: Intent, steps: list[Step]) -> None:
        """Stage files from the history, where something such as `git clean` has taken them."""
        lost = [step for step in steps if step.stages and not os.path.lexists(step.spare)]
        for step in lost:
            if (text := self._text_for(intent, step)) is not None:
                # The intent on record must not know the name before it knows the inode.
                step.spare = temporary_beside(step.path)
                like = step.path if os.path.isfile(step.path) else None
                _succeeds(step, partial(stage, step, text, like))
        if lost:
            _sync(parent(step.path) for step in lost)
            with self._database.writing() as sql:
                intent.drop(sql)
                intent.save(sql)

    def _record(self, intent: Intent, stamps: dict[str, str | None]) -> int:
        self._write_note(intent.steps, intent.emptied, displaced=True)
        with self._database.writing() as sql:
            intent.drop(sql)
            return commits.record(sql, intent.prepared, stamps)

    def _text_for(self, intent: Intent, step: Step) -> bytes | None:
        entries = (e for e in intent.prepared.entries if e.path == step.path and e.digest)
        with self._database.reading() as sql:
            return self._texts.text_of(sql, next(entries, None))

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


def _succeeds(step: Step, action: Callable[[], None]) -> bool:
    """Try an action for recovery, which a lasting obstacle must not stop."""
    try:
        for path in filter(None, (step.path, step.spare)):
            os.makedirs(parent(path), exist_ok=True)
        action()
    except OSError as error:
        if error.errno in _PASSING:
            raise
        return False
    return True


def _stamp(path: str) -> str | None:
    try:
        return stamp_of(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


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
