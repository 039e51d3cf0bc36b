"""Follows each call of a client's own tool: check it, lease its files, and record what it did."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ..access import Access
from ..base.errors import GateError, Raced
from ..base.limits import MAX_CHANGES, MAX_FILE_BYTES
from ..base.names import Agent, author
from ..base.records import RETURNED, Actor, VersionRow
from ..commit.refusals import Refusal
from ..db.tables import history
from ..db.tables.history import Period
from ..knowledge.memory import Memory, Record
from ..view import View, look
from . import (
    from_git,
    git_check,
    git_notices,
    guess_workdir,
    leasing,
    outcome,
    prompts,
    remarks,
    shown,
)
from .calls import Call
from .folders import Folders
from .rules import CallCheck, Notes
from .running import Running, describe, served, small
from .shared_identity import SharedIdentityGuard

_WAIT_SECONDS = 10
_POLL_SECONDS = 0.003
_BACKGROUND_SECONDS = 2
"""A command counts as left in the background if its agent makes another call after this long."""
_MOST_AGENTS = 500


@dataclass(slots=True)
class _Known:
    notes: Notes = field(default_factory=Notes)
    running: dict[str, Running] = field(default_factory=dict[str, Running])
    crowd: SharedIdentityGuard = field(default_factory=SharedIdentityGuard)
    logs: set[str] = field(default_factory=set[str])


class Guard:
    """Every method blocks, and is safe on any thread. A path that is not served is left alone.

    With `crowd`, the agent stands for several that their client does not tell apart.
    """

    def __init__(self, access: Access, memory_of: Callable[[Agent], Memory]) -> None:
        self._access = access
        self._backend = access.backend
        self._memory_of = memory_of
        self._agents: dict[str, _Known] = {}
        self._mutex = threading.Lock()
        self._folders = Folders(access)

    def before(self, agent: Agent, call: Call, *, crowd: bool = False) -> Refusal | None:
        """Return the call's refusal, or else lease its files."""
        self._folders.start()
        known, memory = self._known(agent), self._memory_of(agent)
        running = describe(self._access, agent, call)
        # Hooks that are installed for both the user and the project report a call twice.
        if not crowd and (same := known.running.pop(call.id, None)):
            leasing.release(self._backend, same)
        if call.in_parallel:
            running.siblings = frozenset(each.token for each in list(known.running.values()))
        elif not crowd:
            self._drop_earlier(known)
        if files := self._backend.working_copy:
            running.server = files.server_name()
        if running.folders:
            self._folders.record_changes(memory, patient=running.may_destroy())
        if call.may_start_elsewhere:
            guess_workdir.add_overwrites(self._access, memory, running)
            if running.missing and not running.names and self._folders.are_known():
                guess_workdir.add_names(self._access, running)
        old_logs = known.logs & running.overwrites.keys()
        for path in old_logs:
            # What its own program has printed meanwhile is nobody's work.
            memory.amend(path, lambda _: Record())
        try:
            git_check.check(self._access, memory, running, known.notes.aliases)
            if running.files or running.folders:
                self._check_and_lease(running, memory, known, crowd)
        except Refusal as refusal:
            return refusal
        if call.command is not None and running.files:
            self._folders.copy(list(running.files))
        remarks.before(View(self._access), memory, running)
        known.logs = (known.logs - running.files.keys()) | running.logs
        running.logs |= old_logs
        known.running[call.id] = running
        return None

    def prompted(self, agent: Agent) -> None:
        calls = self._known(agent).running
        for key, running in list(calls.items()):
            if running.prompted or not (running.files or running.folders):
                continue
            leasing.prompt(self._backend, running)

            def is_open(key: str = key, running: Running = running) -> bool:
                return calls.get(key) is running and (running.leased or not running.call.command)

            prompts.watch(self._access, running, is_open)
            if running.folders:
                self._folders.watch(is_open)

    def after(
        self,
        agent: Agent,
        call: Call,
        *,
        output: str = "",
        failed: bool = False,
        seconds: float | None = None,
        crowd: bool = False,
    ) -> None:
        """Record what a call did and showed. `seconds` is how long it ran, without any prompt."""
        known, memory = self._known(agent), self._memory_of(agent)
        if (running := known.running.pop(call.id, None)) is None:
            if call.command is not None:
                return
            # Another hook may have rewritten the call.
            running = describe(self._access, agent, call)
        is_held = running.leased and not running.prompted
        on_time = is_held and time.time() < running.started + leasing.LEASE_SECONDS
        made: list[VersionRow] = []
        if (running.files or running.folders) and (call.command is not None or not failed):
            made = self._follow(running, memory, on_time, seconds, crowd)
        else:
            leasing.release(self._backend, running)
        look(self._access, lambda v: remarks.after(v, memory, running, made, known.notes.doubts))
        if output and running.names:
            self._note_output(memory, running, {each.path for each in made}, output)
        git_notices.after_command(self._access, memory, running, failed=failed)
        if crowd:
            known.crowd.note_sights(memory, [*running.names, *running.files])

    def read(
        self, agent: Agent, name: str, shown_as: str | list[str], line: int, *, crowd: bool = False
    ) -> None:
        """Note that an agent was shown a file's text or a notebook's cells, from a number on."""
        self._folders.start()
        memory = self._memory_of(agent)
        for path in small(self._access, served(self._access, [name]), shown.MOST_BYTES):
            if isinstance(shown_as, str):
                look(self._access, lambda v, p=path: shown.after_read(v, memory, p, shown_as, line))
            else:
                look(
                    self._access, lambda v, p=path: shown.after_cells(v, memory, p, shown_as, line)
                )
            git_notices.of_run(self._access, memory, [path])
            if crowd:
                self._known(agent).crowd.note_sights(memory, [path])

    def refused_by_client(self, agent: Agent, call: Call) -> Refusal | None:
        """Keep a draft of a write that the client has found stale by itself."""
        running, memory = describe(self._access, agent, call), self._memory_of(agent)
        try:
            if running.files:
                look(self._access, lambda v: self._check(v, running, memory, self._known(agent)))
        except Refusal as refusal:
            return refusal
        return None

    def watch_git(self, agent: Agent) -> None:
        """Queue a notice if an agent's changes have gone into another's stash or commit."""
        memory = self._memory_of(agent)
        for notice in git_notices.taken_by_git(View(self._access), memory):
            memory.tell(notice)

    def also_called(self, agent: Agent, name: str) -> None:
        """Note a name that an agent has given to one of casgate's own tools."""
        self._known(agent).notes.aliases.add(author(name))

    def drop_command(self, agent: Agent, part: str) -> None:
        """Forget a command with this text in it, which its client will not run after all."""
        calls = self._known(agent).running
        for key, running in list(calls.items()):
            if part and part in (running.call.command or "") and calls.pop(key, None):
                leasing.release(self._backend, running)

    def finished(self, agent: Agent) -> None:
        """Release what is left of an agent's calls, such as one that a person has declined."""
        running = self._known(agent).running
        while running:
            leasing.release(self._backend, running.popitem()[1])

    def close(self) -> None:
        for known in list(self._agents.values()):
            while known.running:
                leasing.release(self._backend, known.running.popitem()[1])
        self._folders.close()

    def _known(self, agent: Agent) -> _Known:
        with self._mutex:
            known = self._agents.pop(agent.conversation, None) or _Known()
            self._agents[agent.conversation] = known
            if len(self._agents) > _MOST_AGENTS:
                del self._agents[next(iter(self._agents))]
            return known

    def _drop_earlier(self, known: _Known) -> None:
        """Some calls get no second hook. Only commands may run side by side with a later call."""
        for key, running in list(known.running.items()):
            if running.call.command is None:
                known.running.pop(key, None)
            elif time.time() < running.started + _BACKGROUND_SECONDS:
                continue
            leasing.release(self._backend, running)
        while len(known.running) > MAX_CHANGES:
            del known.running[next(iter(known.running))]

    def _check_and_lease(
        self, running: Running, memory: Memory, known: _Known, crowd: bool
    ) -> None:
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            with self._backend.tables() as sql:
                rival = leasing.rival(sql, running)
            if rival is None:
                with suppress(Raced):
                    view = View(self._access)
                    self._check(view, running, memory, known)
                    if crowd:
                        known.crowd.check(view, memory, running)
                    leasing.take(view, running)
                    return
            if time.monotonic() > deadline:
                who = rival.agent if rival else "Another writer"
                raise Refusal("busy", f"{who} keeps changing the file.")
            time.sleep(_POLL_SECONDS)

    def _check(self, view: View, running: Running, memory: Memory, known: _Known) -> None:
        call, paths = running.call, small(self._access, list(running.files), MAX_FILE_BYTES)
        looked_at = [path for path in paths if path not in running.private]
        view.load(looked_at, looked_at if call.command is not None else ())
        running.checked = {path: view.state(path).number for path in looked_at}
        rules = CallCheck(view, memory, known.notes)
        for change in call.changes:
            if change.path in running.checked:
                rules.add(change)
        for path in running.overwrites.keys() & running.checked.keys():
            rules.add_overwrite(path, running.overwrites[path])
        for path in running.may_overwrite:
            rules.add_possible_overwrite(path)
        if call.cell and call.cell.path in running.checked:
            rules.add_cell(call.cell)
        texts = [(c.content, *(text for e in c.edits for text in e[:2])) for c in call.changes]
        sent = len(call.command or "") + sum(len(text) for each in texts for text in each)
        try:
            running.planned = rules.check(Actor(running.agent, call.tool, sent=sent), paths)
        except Refusal:
            raise
        except GateError:
            pass  # The client's tool meets the same fault, and explains it in its own terms.

    def _follow(
        self, running: Running, memory: Memory, on_time: bool, seconds: float | None, crowd: bool
    ) -> list[VersionRow]:
        """Return a call's versions. Its leases stay for as long as a scan has yet to find some."""

        def finish() -> list[VersionRow]:
            leasing.release(self._backend, running)
            return self._conclude(running, memory, on_time, crowd)

        try:
            is_recorded = self._record(running, memory, on_time, seconds)
        except BaseException:
            leasing.release(self._backend, running)
            raise
        if is_recorded:
            return finish()
        made = self._conclude(running, memory, on_time, crowd)
        self._folders.once_scanned(finish)
        return made

    def _record(
        self, running: Running, memory: Memory, on_time: bool, seconds: float | None
    ) -> bool:
        """Look at the files while the leases say whose work this is. Say whether that was all."""
        if running.folders or not on_time:
            leasing.end(self._backend, running, seconds)
        paths = small(self._access, list(running.files.keys() - running.private), MAX_FILE_BYTES)
        look(self._access, lambda v: v.load(paths, () if running.call.command is None else paths))
        patient = running.may_destroy()
        is_all = not running.folders or self._folders.record_changes(memory, patient=patient)
        if running.prompted and running.call.command is not None:
            look(self._access, lambda view: prompts.claim(view, running, is_timed=bool(seconds)))
        return is_all

    def _conclude(
        self, running: Running, memory: Memory, on_time: bool, crowd: bool
    ) -> list[VersionRow]:
        """Take note of the call's versions since the last time, and return them."""
        with self._backend.tables() as sql:
            period = Period(running.position, sql.position())
            found = history.changes_by(sql, running.agent, period)
        running.position = period.end
        if made := [e for e in found if _may_be_from(e, running) and e.path not in running.logs]:
            from_git.fill_in(self._backend, made)
            look(
                self._access, lambda v: outcome.take_note(v, memory, running, made, on_time, crowd)
            )
        return made

    def _note_output(self, memory: Memory, running: Running, own: set[str], output: str) -> None:
        """Count the output as a read of the named files, unless others changed them meanwhile."""
        paths = small(self._access, list(running.names), shown.MOST_BYTES)
        now = zip(paths, self._backend.details(paths), strict=True)
        steady = [path for path, details in now if details == running.names[path] or path in own]
        look(self._access, lambda view: shown.after_command(view, memory, steady, output))


def _may_be_from(entry: VersionRow, running: Running) -> bool:
    if not (running.folders or entry.path in running.files):
        return False
    if entry.action == RETURNED:
        return running.kind != "run"
    if entry.candidates:
        return running.agent in entry.candidates
    return entry.note == running.note
