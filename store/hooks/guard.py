"""Follows each call of a client's own tool: check it, lease its files, and record what it did."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ..access import Access
from ..base.errors import GateError, Raced
from ..base.limits import MAX_CHANGES, MAX_FILE_BYTES
from ..base.names import Agent, author
from ..base.records import Actor, VersionRow
from ..commit.refusals import Refusal
from ..history.turns import undone_notices
from ..knowledge import notices
from ..knowledge.branch import branch_notices, note_own_switch
from ..knowledge.memory import MAX_FILES_WATCHED, Lessons, Memory, Record
from ..view import View, look
from . import git_check, git_notices, leasing, outcome, prompts, resuming, shown
from .calls import Call
from .folders import Folders
from .rules import CallCheck
from .running import Running, describe, guess_names, guess_overwrites, served, small
from .shared_identity import SharedIdentityGuard

_WAIT_SECONDS = 10
_POLL_SECONDS = 0.003
_BACKGROUND_SECONDS = 2
"""A command counts as left in the background if its agent makes another call after this long."""


@dataclass(slots=True)
class AgentState:
    """Holds what lasts from one of an agent's events to the next, beside its memory."""

    saved: resuming.Saved
    calls: dict[str, Running] = field(default_factory=dict[str, Running])
    offers: dict[str, str | None] = field(default_factory=dict[str, str | None])
    """By path, a refused write has the version that allows a text which takes its diff in."""
    aliases: set[str] = field(default_factory=set[str])
    """It has given casgate's own tools these names, so their claims are its own."""
    logs: set[str] = field(default_factory=set[str])
    crowd: SharedIdentityGuard = field(default_factory=SharedIdentityGuard)


class Guard:
    """Serves one event of one agent. Its methods block, and leave alone what is not served.

    The agent learns nothing from the event until its `lessons` are learnt. With `crowd`, it
    stands for several agents that their client does not tell apart.
    """

    def __init__(
        self,
        access: Access,
        folders: Folders,
        agent: Agent,
        state: AgentState,
        memory_of: Callable[[Lessons | None], Memory],
        *,
        crowd: bool,
    ) -> None:
        self.agent, self.lessons = agent, Lessons()
        self._access, self._backend, self._folders = access, access.backend, folders
        self._state, self._calls, self._crowd = state, state.calls, crowd
        self._memory = memory_of(self.lessons)
        self._lasting = memory_of(None)
        """This is for what happens once the event has been answered."""

    def before(self, call: Call) -> Refusal | None:
        """Return the call's refusal, or else lease its files."""
        self._folders.start()
        access, memory, state = self._access, self._memory, self._state
        running = describe(access, self.agent, call)
        # Hooks that are installed for both the user and the project report a call twice.
        if not self._crowd and (same := self._calls.pop(call.id, None)):
            leasing.release(self._backend, same)
        if call.in_parallel:
            running.siblings = frozenset(each.token for each in list(self._calls.values()))
        elif not self._crowd:
            self._drop_earlier()
        if running.folders:
            self._scan(running)
        if call.may_start_elsewhere:
            guess_overwrites(access, memory, running)
            if running.missing and not running.names and self._folders.are_known():
                guess_names(access, running)
        old_logs = state.logs & running.overwrites.keys()
        for path in old_logs:
            # What its own program has printed meanwhile is nobody's work.
            memory.amend(path, lambda _: Record())
        try:
            git_check.check(access, memory, running, state.aliases)
            if running.files or running.folders:
                self._check_and_lease(running)
        except Refusal as refusal:
            return refusal
        if running.may_change():
            leasing.note_command(self._backend, running)
        if call.command is not None and running.files:
            self._folders.copy(list(running.files))
        if running.runs_git():
            # What git has done before this command is another's doing, so it is still to be told.
            view = View(access)
            for notice in (*branch_notices(view, memory), *git_notices.taken_by_git(view, memory)):
                memory.tell(notice)
        state.logs = (state.logs - running.files.keys()) | running.logs
        running.logs |= old_logs
        self._calls[call.id] = running
        return None

    def prompted(self) -> None:
        for running in list(self._calls.values()):
            if not running.prompted and (running.files or running.folders):
                leasing.prompt(self._backend, running)
                prompts.watch(self._access, self._folders, running, self._calls)

    def after(
        self, call: Call, *, output: str = "", failed: bool = False, seconds: float | None = None
    ) -> None:
        """Record what a call did and showed. `seconds` is how long it ran, without any prompt."""
        access, memory = self._access, self._memory
        if (running := self._calls.pop(call.id, None)) is None:
            if call.command is not None:
                return
            running = describe(access, self.agent, call)  # Another hook may have rewritten it.
        is_held = running.leased and not running.prompted
        running.on_time = is_held and time.time() < running.started + leasing.LEASE_SECONDS
        made: list[VersionRow] = []
        if (running.files or running.folders) and (call.command is not None or not failed):
            if running.folders or not running.on_time:
                leasing.end(self._backend, running, seconds)
            made = self._follow(running, is_timed=bool(seconds))
        else:
            leasing.release(self._backend, running)
        if running.runs_git():
            note_own_switch(View(access), memory)
            list(git_notices.taken_by_git(View(access), memory))  # The agent has done this itself.
        if output and running.names:
            shown.after_command(access, memory, running, {each.path for each in made}, output)
        git_notices.after_command(access, memory, running, failed=failed)
        if self._crowd:
            self._state.crowd.note_sights(memory, [*running.names, *running.files])

    def read(self, name: str, shown_as: str | list[str], first: int) -> None:
        """Note that the agent was shown a file's lines or a notebook's cells, from a number on."""
        self._folders.start()
        access, memory = self._access, self._memory
        for path in small(access, served(access, [name]), shown.MOST_BYTES):
            look(access, lambda view, p=path: shown.after_read(view, memory, p, shown_as, first))
            git_notices.of_run(access, memory, [path])
            if self._crowd:
                self._state.crowd.note_sights(memory, [path])

    def refused_by_client(self, call: Call) -> Refusal | None:
        """Keep a draft of a write that the client has found stale by itself."""
        running = describe(self._access, self.agent, call)
        try:
            look(self._access, lambda view: self._check(view, running))
        except Refusal as refusal:
            return refusal
        return None

    def notices(self) -> list[str]:
        """Say what has happened to the agent's files. This comes after each of its calls."""
        memory = self._memory
        for notice in git_notices.taken_by_git(View(self._access), memory):
            memory.tell(notice)
        memory.once_delivered(
            lambda: resuming.save(self._backend, self.agent, self._lasting, self._state.saved)
        )
        return look(
            self._access, lambda v: notices.collect(v, memory, can_recover=True, asked=math.inf)
        )

    def undone_turns(self) -> list[str]:
        """Say what has been undone of the agent's turns. This comes with its next prompt."""
        for notice in undone_notices(View(self._access), self.agent.name):
            self._memory.tell(notice)
        return self._memory.take_queued()

    def also_called(self, name: str) -> None:
        """Note the name, if any, that the agent gives to one of casgate's own tools."""
        if name:
            self._state.aliases.add(author(name))

    def drop_command(self, part: str) -> None:
        """Forget a command with this text in it, which its client will not run after all."""
        for key, running in list(self._calls.items()):
            if part and part in (running.call.command or "") and self._calls.pop(key, None):
                leasing.release(self._backend, running)

    def finished(self) -> None:
        """Let go of the calls that got no second hook, being declined or interrupted."""
        while self._calls:
            self._let_go(self._calls.popitem()[1])

    def _drop_earlier(self) -> None:
        """Some calls get no second hook. Only commands may run side by side with a later call."""
        for key, running in list(self._calls.items()):
            if running.call.command is None:
                self._calls.pop(key, None)
            elif time.time() < running.started + _BACKGROUND_SECONDS:
                continue
            self._let_go(running)
        while len(self._calls) > MAX_CHANGES:
            del self._calls[next(iter(self._calls))]

    def _let_go(self, running: Running) -> None:
        """Only while a command has its leases do its changes get their author and earlier texts."""
        if running.leased and running.call.command is not None:
            with suppress(GateError):
                self._follow(running, is_timed=False)
        else:
            leasing.release(self._backend, running)

    def _check_and_lease(self, running: Running) -> None:
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            with self._backend.tables() as sql:
                rival = leasing.rival(sql, running)
            if rival is None:
                with suppress(Raced):
                    self._check(view := View(self._access), running)
                    if self._crowd:
                        self._state.crowd.check(view, self._memory, running)
                    leasing.take(view, running)
                    return
            if time.monotonic() > deadline:
                who = rival.agent if rival else "Another writer"
                raise Refusal("busy", f"{who} keeps changing the file.")
            time.sleep(_POLL_SECONDS)

    def _check(self, view: View, running: Running) -> None:
        call, paths = running.call, small(self._access, list(running.files), MAX_FILE_BYTES)
        looked_at = [path for path in paths if path not in running.private]
        view.load(looked_at, looked_at if call.command is not None else ())
        running.checked = {path: view.state(path).number for path in looked_at}
        rules = CallCheck(view, self._memory, self._state.offers, self._state.aliases)
        rules.add_call(running)
        texts = [(c.content, *(text for e in c.edits for text in e[:2])) for c in call.changes]
        sent = len(call.command or "") + sum(len(text) for each in texts for text in each)
        try:
            running.planned = rules.check(Actor(running.agent, call.tool, sent=sent), paths)
        except Refusal:
            raise
        except GateError:
            return  # The client's tool meets the same fault, and explains it in its own terms.
        running.replaced = {path: view.state(path).data for path in running.planned}

    def _scan(self, running: Running) -> bool:
        """Make versions of all changes and return True, or else of those to the agent's files."""
        if self._folders.scan(patient=running.may_destroy()):
            return True
        for path in self._memory.recent(MAX_FILES_WATCHED):
            with suppress(GateError):
                look(self._access, lambda view, path=path: view.state(path, lazy=True))
        return False

    def _follow(self, running: Running, *, is_timed: bool) -> list[VersionRow]:
        """Return a call's versions. Its leases stay for as long as a scan has yet to find some."""
        access, is_command, is_all = self._access, running.call.command is not None, True

        def finish_later() -> None:
            leasing.release(self._backend, running)
            outcome.conclude(access, self._lasting, running, crowd=self._crowd)

        try:
            paths = small(access, list(running.files.keys() - running.private), MAX_FILE_BYTES)
            look(access, lambda view: view.load(paths, paths if is_command else ()))
            is_all = not running.folders or self._scan(running)
            if running.prompted and running.ended and is_command:
                look(access, lambda view: prompts.claim(view, running, is_timed=is_timed))
            if is_all:
                leasing.release(self._backend, running)
            return outcome.conclude(access, self._memory, running, crowd=self._crowd)
        finally:
            if is_all:
                leasing.release(self._backend, running)
            else:
                self._folders.once_scanned(finish_later)
