"""Finishes the commits that were cut short, or takes them back.

One that allows neither for now is stuck. It stays, blocks only its own paths, and is tried again.
"""

import errno
import os
import time
from collections.abc import Iterable
from contextlib import suppress

from cachetools import TTLCache

from ..base.caches import LockedCache
from ..base.errors import GateError, Raced, Stuck
from ..base.limits import LOCK_SECONDS
from ..base.paths import join, parent, temporary_in, upwards, within
from ..base.times import iso_time
from ..db.sqlite import lock
from ..db.sqlite.database import Database
from ..db.tables import versions
from ..db.tables.blobs import Blobs
from ..system.path_at import PathAt
from . import folders, preparation
from . import intent as intents
from .disk import mark_of
from .folders import Folders
from .intent import Intent, Pending, Reservation
from .journal import Journal, TakenBack
from .steps import Append, Step
from .tickets import Ticket, Tickets

_RETRY_SECONDS = 1.0
_PAUSE_SECONDS = 0.002
_MOST_LANDMARKS = 20


class Recovery:
    def __init__(
        self, database: Database, journal: Journal, tickets: Tickets, texts: Blobs
    ) -> None:
        self._database = database
        self._journal = journal
        self._tickets = tickets
        self._texts = texts
        self._resting = LockedCache[str, bool](TTLCache(1000, _RETRY_SECONDS, time.monotonic))
        """The commits with these tickets were found stuck a moment ago."""

    def settle_all(self) -> None:
        """Settle the abandoned commits that can be, and wait for nobody."""
        for each in self._pending():
            if not self._resting.get(each.reservation.ticket):
                with suppress(GateError, Raced):
                    self._settle(each, each.reservation.paths, 0)

    def wait_for(self, wanted: Reservation) -> None:
        """Return once no commit has reserved any of this. Raise `Stuck` if a stuck one has."""
        deadline = time.monotonic() + LOCK_SECONDS
        while other := next(
            (each for each in self._pending() if each.reservation.meets(wanted)), None
        ):
            if not self._settle(other, wanted.paths, LOCK_SECONDS):
                if time.monotonic() >= deadline:
                    raise lock.busy("a commit that is changing these paths", LOCK_SECONDS)
                time.sleep(_PAUSE_SECONDS)

    def stuck(self) -> list[str]:
        """Try each abandoned commit again, and describe those that are still stuck."""
        found: list[str] = []
        for each in self._pending():
            try:
                self._settle(each, each.reservation.paths, LOCK_SECONDS)
            except Stuck as stuck:
                others = each.reservation.paths[1:]
                found.append(stuck.message + f" It also blocks {', '.join(others)}." * bool(others))
        return found

    def clear_up(self) -> None:
        """Remove the spare files that dead servers left without an intent."""
        with self._database.reading() as sql:
            sql.check_format()
        for name in self._tickets.names():
            with suppress(OSError), self._tickets.seized(name) as ticket:
                if ticket and all(each.reservation.ticket != name for each in self._pending()):
                    at = Folders()
                    steps = [s for s in ticket.noted_steps() if s.stages or s.displaces]
                    left = [step for step in steps if at(step.spare).stat()]
                    for step in left:
                        # A power cut can lose the note of the staged file, and keep the swap.
                        if step.displaces and (step.inode or step.was_checked(at(step.spare))):
                            step.inspect(at)
                    self._journal.clear_up(left, at, ticket)

    def _pending(self) -> list[Pending]:
        with self._database.reading() as sql:
            return intents.pending(sql)

    def _settle(self, pending: Pending, asked: Iterable[str], seconds: float) -> bool:
        """Return False if the commit is in the hands of its server, or of another recovery."""
        try:
            with self._tickets.seized(pending.reservation.ticket) as ticket:
                if ticket:
                    self._recover(pending, ticket, seconds)
                return bool(ticket)
        except (OSError, GateError) as fault:
            if isinstance(fault, Raced) or (isinstance(fault, GateError) and fault.code == "busy"):
                raise
            self._resting.put(pending.reservation.ticket, True)
            raise self._stuck(pending, asked, fault) from fault

    def _recover(self, pending: Pending, ticket: Ticket, seconds: float) -> None:
        with self._database.reading() as sql:
            sql.check_format()
            intent = intents.load(sql, pending.id, whole=True)
        if not intent:
            return
        with folders.locked(pending.reservation.paths, seconds, _renamed_folders(intent)) as at:
            # Its server is alive if the ticket was deleted under it, and has finished by now.
            if pending not in self._pending():
                return
            self._inspect(intent, at)
            if intent.steps and not any(step.has_begun() for step in intent.steps):
                self._journal.give_up(intent, at, ticket)
                return
            self._stage_again(intent, at, ticket)
            self._renumber(intent)
            with suppress(TakenBack):
                self._journal.carry_out(intent, at, ticket)
            if pending in self._pending():
                self._journal.give_up(intent, at, ticket)  # This raises what kept it there.

    def _inspect(self, intent: Intent, at: Folders) -> None:
        earlier_are_done = True
        for step in intent.steps:
            if isinstance(step, Append):
                step.added = (self._text_for(intent, step) or b"")[step.offset :]
            # An append starts once all before it is done, so until then new bytes are another's.
            if earlier_are_done or not isinstance(step, Append):
                step.inspect(at)
            earlier_are_done = earlier_are_done and (step.done or _was_changed(step, at))
        if earlier_are_done and self._journal.may_answer_early(intent):
            # A power cut took its record, and something outside has replaced the file since.
            (swap,) = intent.steps
            swap.done = swap.done or not at(swap.spare).stat()

    def _stage_again(self, intent: Intent, at: Folders, ticket: Ticket) -> None:
        """Stage files from the history, where something such as `git clean -x` has taken them."""
        lost = [s for s in intent.steps if s.stages and not s.done and not at(s.spare).stat()]
        for step in lost:
            if (text := self._text_for(intent, step)) is None:
                continue
            # The intent on record must not know the name before it knows the inode.
            place = parent(step.spare)
            step.spare = temporary_in(place if at(place).is_folder() else at.above(step.path))
            step.inode = 0
            ticket.note_steps(intent.steps)
            like = at(step.path) if step.displaces and at(step.path).stat() else None
            with preparation.StagedFiles() as staged:
                staged.add(step, text, at, like)
        if lost:
            at.sync(parent(step.spare) for step in lost)
            with self._database.writing() as sql:
                intent.update(sql)
        ticket.note_steps(intent.steps)

    def _renumber(self, intent: Intent) -> None:
        """Take later numbers if an import has used these, or the commit could never be recorded."""
        entries = intent.prepared.entries
        with self._database.reading() as sql:
            heads = versions.heads(sql, [entry.path for entry in entries])
        last = {path: head.number for path, (head, _) in heads.items()}
        for index, entry in enumerate(entries):
            if entry.number:
                last[entry.path] = max(entry.number, last.get(entry.path, 0) + 1)
                entries[index] = entry._replace(number=last[entry.path])

    def _text_for(self, intent: Intent, step: Step) -> bytes | None:
        entries = (e for e in intent.prepared.entries if e.path == step.path and e.digest)
        with self._database.reading() as sql:
            return self._texts.text_of(sql, next(entries, None))

    def _stuck(self, pending: Pending, asked: Iterable[str], fault: OSError | GateError) -> Stuck:
        with self._database.reading() as sql:
            intent = intents.load(sql, pending.id)
        event = intent and intent.prepared.event
        whose = f" by {event.agent} from {iso_time(event.time)}" if event else ""
        cause = fault.message if isinstance(fault, GateError) else f"{fault.strerror}."
        # The caller may not be allowed to know the commit's other paths.
        path = pending.reservation.first_of(asked) or "This call"
        return Stuck(
            f"{path} is blocked by an unfinished commit{whose}, which cannot go on: {cause} It "
            "goes on by itself once that is put right. Other files are not affected.",
            pending.reservation.single_use_keys,
        )


def _was_changed(step: Step, at: Folders) -> bool:
    """Tell whether a step may have been passed over for a change from outside."""
    found = at(step.path).stat()
    return bool(step.marks) and (mark_of(found) not in step.marks if found else step.displaces)


def _renamed_folders(intent: Intent) -> dict[str, str]:
    """Find the commit's folders that have been renamed since. Raise if their disk is away."""
    removed = {step.path for step in intent.steps if step.kind == "RemoveFolder"}
    gone: set[str] = set()
    for folder in set(map(parent, intent.paths())):
        gone.update([each for each in upwards(folder) if not PathAt(each).stat()][-1:])
    renamed: dict[str, str] = {}
    for folder in gone.difference(intent.made, removed):
        if intent.devices and os.stat(parent(folder)).st_dev not in intent.devices:
            raise OSError(errno.ENODEV, f"The disk with {folder} is not mounted")
        landmarks = [
            (path[len(folder) + 1 :], step.marks)
            for step in intent.steps
            for path in (step.path, step.spare)
            if within(path, folder)
        ][:_MOST_LANDMARKS]
        for name in os.listdir(parent(folder)):
            other = join(parent(folder), name)
            for inner, marks in landmarks:
                with suppress(OSError):
                    if mark_of(os.lstat(join(other, inner))) in marks and not os.path.islink(other):
                        renamed[folder] = other
    return renamed
