"""Follows each call of a client's own tool: check it, lease its files, and record what it did."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..access import Access
from ..agents.memory import Memory
from ..base.errors import GateError, Raced
from ..base.limits import MAX_CHANGES, MAX_FILE_BYTES
from ..base.names import Agent, author
from ..base.paths import overlap
from ..base.records import OUTSIDE, Actor, Entry
from ..base.requests import Change
from ..commit.refusals import Refusal
from ..merge import undone
from ..tables import leases, versions
from ..tables.leases import EXCLUSIVE, Kind, Lease
from ..text.encoding import as_text
from ..view import View, look
from . import from_git, outcome, shown
from .calls import Call
from .folders import Folders
from .rules import Notes, Rules
from .shell import read_command

LEASE_SECONDS = 3.0
"""A client that never writes holds others up this long. A commit waits longer than that."""

_WAIT_SECONDS = 10
_POLL_SECONDS = 0.003
_COMMAND_SECONDS = 600
_BACKGROUND_SECONDS = 2
"""A command counts as left in the background if its agent makes another call after this long."""
_MOST_AGENTS = 500
_MOST_PROGRAMS = 4


@dataclass(slots=True, eq=False)
class _Running:
    """Holds what is known of a call between its two hooks. Its paths are real, and served."""

    call: Call
    agent: str
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    started: float = field(default_factory=time.time)
    note: str | None = None
    overwrites: dict[str, str | None] = field(default_factory=dict[str, str | None])
    files: dict[str, Kind] = field(default_factory=dict[str, Kind])
    """It changes these files, each under this kind of lease."""
    names: dict[str, object] = field(default_factory=dict[str, object])
    """A command names these files, which had this size and time before it."""
    open_ended: bool = False
    position: str | None = None
    """The history had reached this when the call was let through."""
    checked: dict[str, int] = field(default_factory=dict[str, int])
    planned: dict[str, bytes] = field(default_factory=dict[str, bytes])
    leased: bool = False


@dataclass(slots=True)
class _Known:
    notes: Notes = field(default_factory=Notes)
    running: dict[str, _Running] = field(default_factory=dict[str, _Running])
    first_seen: dict[str, int] = field(default_factory=dict[str, int])
    """For a crowd, this has the first version of each file that any of its members met."""


class Guard:
    """Every method blocks, and is safe on any thread. A path that is not served is left alone.

    A `crowd` is several agents that their client does not tell apart.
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
        known, memory = self._known(agent), self._memory_of(agent)
        if not crowd:
            self._drop_earlier(known)
        running = self._describe(agent, call)
        if running.open_ended:
            self._folders.record_changes(memory)
        if running.files or running.open_ended:
            try:
                self._check_and_lease(running, memory, known, crowd)
            except Refusal as refusal:
                return refusal
        known.running[call.id] = running
        return None

    def prompted(self, agent: Agent) -> None:
        """Give up the agent's leases, since a person may take any time to answer."""
        for running in list(self._known(agent).running.values()):
            self._release(running)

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
            running = self._describe(agent, call)  # Another hook may have rewritten the call.
        made: list[Entry] = []
        on_time = running.leased and time.time() < running.started + LEASE_SECONDS
        try:
            if (running.files or running.open_ended) and (call.command is not None or not failed):
                made = self._record(running, memory, on_time, seconds)
        finally:
            self._release(running)
        if made:
            from_git.fill_in(self._backend, made)
            look(self._access, lambda v: self._take_note(v, memory, running, made, on_time, crowd))
        if output and running.names:
            self._note_output(memory, running, {each.path for each in made}, output)
        if crowd:
            self._note_first_sights(known, memory, [*running.names, *running.files])

    def read(
        self, agent: Agent, name: str, shown_as: str | list[str], line: int, *, crowd: bool = False
    ) -> None:
        """Note that an agent was shown a file's text from a line on, or a notebook's cells."""
        memory = self._memory_of(agent)
        for path in self._small(self._served([name])):
            if isinstance(shown_as, str):
                look(self._access, lambda v, p=path: shown.after_read(v, memory, p, shown_as, line))
            else:
                look(self._access, lambda v, p=path: shown.after_cells(v, memory, p, shown_as))
            if crowd:
                self._note_first_sights(self._known(agent), memory, [path])

    def refused_by_client(self, agent: Agent, call: Call) -> Refusal | None:
        """Keep a draft of a write that the client has found stale by itself."""
        running, memory = self._describe(agent, call), self._memory_of(agent)
        try:
            if running.files:
                look(self._access, lambda v: self._check(v, running, memory, self._known(agent)))
        except Refusal as refusal:
            return refusal
        return None

    def also_called(self, agent: Agent, name: str) -> None:
        """Note a name that an agent has given to one of casgate's own tools."""
        self._known(agent).notes.aliases.add(author(name))

    def finished(self, agent: Agent) -> None:
        """Release what is left of an agent's calls, such as one that a person has declined."""
        running = self._known(agent).running
        while running:
            self._release(running.popitem()[1])

    def close(self) -> None:
        for known in list(self._agents.values()):
            for running in list(known.running.values()):
                self._release(running)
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
            self._release(running)
        while len(known.running) > MAX_CHANGES:
            del known.running[next(iter(known.running))]

    def _describe(self, agent: Agent, call: Call) -> _Running:
        if call.command is not None:
            return self._describe_command(agent, call, call.command)
        changes: list[Change] = []
        files: dict[str, Kind] = {}
        for change in call.changes[:MAX_CHANGES]:
            ends = [change.path, *filter(None, [change.destination])]
            if len(real := self._served(ends)) == len(ends):
                destination = real[1] if change.destination else None
                changes.append(change._replace(path=real[0], destination=destination))
            files |= dict.fromkeys(real, "edit" if change.action == "edit" else "write")
        cell = None
        for path in self._served([call.cell.path] if call.cell else []):
            cell, files[path] = call.cell and call.cell._replace(path=path), "edit"
        return _Running(call._replace(changes=tuple(changes), cell=cell), agent.name, files=files)

    def _describe_command(self, agent: Agent, call: Call, text: str) -> _Running:
        command, running = read_command(text, call.folder), _Running(call, agent.name)
        for name, content in command.overwrites.items():
            running.overwrites |= dict.fromkeys(self._served([name]), content)
        running.files = dict.fromkeys(
            [*running.overwrites, *self._served(command.changes)], "write"
        )
        names = self._served(command.names)
        running.names = dict(zip(names, self._backend.details(names), strict=True))
        folder = self._backend.real_path(call.folder)
        nearby = bool(names) or any(overlap(folder, root) for root in self._access.roots)
        running.open_ended = command.open_ended and nearby
        # The command itself may hold a password, so the history gets only the programs' names.
        programs = [each for each in dict.fromkeys(command.programs) if each.isprintable()]
        running.note = f"shell: {', '.join(each[:30] for each in programs[:_MOST_PROGRAMS])}"
        return running

    def _served(self, names: Iterable[str]) -> list[str]:
        paths: list[str] = []
        for name in names:
            with suppress(GateError):
                paths.append(self._access.resolve(name))
        return [path for path in paths if "/.git/" not in path]

    def _small(self, paths: list[str], most: int = shown.MOST_BYTES) -> list[str]:
        sizes = zip(paths, self._backend.details(paths), strict=True)
        return [path for path, details in sizes if not details or details[0] <= most]

    def _check_and_lease(
        self, running: _Running, memory: Memory, known: _Known, crowd: bool
    ) -> None:
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            with self._backend.tables() as sql:
                rival = _rival(leases.live(sql), running)
            if rival is None:
                with suppress(Raced):
                    view = View(self._access)
                    self._check(view, running, memory, known)
                    if crowd:
                        self._check_crowd(view, running, known)
                    self._lease(view, running)
                    return
            if time.monotonic() > deadline:
                who = rival.agent if rival else "Another writer"
                raise Refusal("busy", f"{who} keeps changing the file.")
            time.sleep(_POLL_SECONDS)

    def _check(self, view: View, running: _Running, memory: Memory, known: _Known) -> None:
        call, paths = running.call, self._small(list(running.files), MAX_FILE_BYTES)
        view.load(paths, paths if call.command is not None else ())
        running.checked = {path: view.state(path).number for path in paths}
        rules = Rules(view, memory, known.notes)
        for change in call.changes:
            if change.path in running.checked:
                rules.add(change)
        for path in running.overwrites.keys() & running.checked.keys():
            rules.add_overwrite(path, running.overwrites[path])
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

    def _check_crowd(self, view: View, running: _Running, known: _Known) -> None:
        """One member's read may be another's, so a rewrite must keep what all of them have done."""
        whole = {c.path: c.content for c in running.call.changes if c.action == "write"}
        for path in running.checked:
            state = view.state(path)
            first = known.first_seen.setdefault(path, state.number)
            if path not in (whole := whole | running.overwrites) or first == state.number:
                continue
            old, now = (as_text(view.bytes_at(state, n)) or "" for n in (first, state.number))
            text = whole[path]
            if lost := (undone(path.rpartition("/")[2], old, now, text) if text else ["all of it"]):
                raise Refusal(
                    "stale_content",
                    f"This would undo changes to {view.access.show(path)} that another subagent "
                    f"may have made: {'; '.join(lost[:3])}. If you mean that, edit the passage.",
                )

    def _note_first_sights(self, known: _Known, memory: Memory, paths: Sequence[str]) -> None:
        for path in paths:
            if sight := memory.sight(path):
                known.first_seen.setdefault(path, sight.number)

    def _lease(self, view: View, running: _Running) -> None:
        """Take the leases, or raise `Raced` if the files are no longer those that were checked."""
        paths = list(running.checked)
        with self._backend.exclusive(paths), self._backend.transaction() as sql:
            heads = versions.heads(sql, paths)
            moved_on = any(head != view.state(path).head for path, (head, _) in heads.items())
            if moved_on or _rival(leases.live(sql), running):
                raise Raced
            running.position, running.started = sql.position(), sql.now()
            leases.add(sql, self._rows(running, running.started))
        running.leased = True

    def _rows(self, running: _Running, started: float | None) -> list[Lease]:
        """Return a call's leases. If a command's start is unknown, only its own files count."""
        now, rows = time.time(), [(*each, LEASE_SECONDS) for each in running.files.items()]
        if running.open_ended:
            places = self._access.roots if started else running.names
            rows += [(path, "run", _COMMAND_SECONDS) for path in places]
            rows += [(path, "name", _COMMAND_SECONDS) for path in running.names]
        who = (running.agent, running.call.tool, running.note, started or running.started)
        return [Lease(running.token, kind, path, *who, now + span) for path, kind, span in rows]

    def _release(self, running: _Running) -> None:
        if running.leased:
            running.leased = False
            with suppress(GateError), self._backend.transaction() as sql:
                leases.release(sql, running.token)

    def _record(
        self, running: _Running, memory: Memory, on_time: bool, seconds: float | None
    ) -> list[Entry]:
        """Look at the files while the leases say whose work this is. Return the new versions."""
        if not on_time and (running.files or not running.leased):
            # After a prompt, a person may have changed any file before the command started.
            started = running.started if running.leased else seconds and time.time() - seconds
            with self._backend.transaction() as sql:
                running.position = running.position or sql.position()
                leases.add(sql, self._rows(running, started))
            running.leased = True
        paths = self._small(list(running.files), MAX_FILE_BYTES)
        look(self._access, lambda v: v.load(paths, () if running.call.command is None else paths))
        if running.open_ended:
            self._folders.record_changes(memory)
        with self._backend.tables() as sql:
            since, bounds = sql.between(running.position, sql.position())
            found = versions.select(
                sql,
                f"{since} AND v.agent IN (?, ?) AND v.commit_id > 0 ORDER BY v.id",
                [*bounds, running.agent, OUTSIDE],
            )
        return [entry for entry in found if _may_be_from(entry, running)]

    def _take_note(
        self,
        view: View,
        memory: Memory,
        running: _Running,
        made: list[Entry],
        on_time: bool,
        crowd: bool,
    ) -> None:
        whole = {c.path for c in running.call.changes if c.action == "write"}
        whole |= running.overwrites.keys()
        checked = {path: number for path, number in running.checked.items() if path in whole}
        notice = outcome.taken_back(view, memory, made)
        if notice := notice or outcome.replaced_late(view, made, checked):
            memory.tell(notice)
        own = [entry for entry in made if entry.agent != OUTSIDE and not crowd]
        if not on_time:
            # A person may have saved the file meanwhile, and the agent has not seen that.
            own = [each for each in own if each.path in whole or _as_planned(view, running, each)]
        outcome.remember(view, memory, own, whole)

    def _note_output(self, memory: Memory, running: _Running, own: set[str], output: str) -> None:
        """Count the output as a read of the named files, unless others changed them meanwhile."""
        paths = self._small(list(running.names))
        now = zip(paths, self._backend.details(paths), strict=True)
        steady = [path for path, details in now if details == running.names[path] or path in own]
        look(self._access, lambda view: shown.after_command(view, memory, steady, output))


def _rival(live: Sequence[Lease], running: _Running) -> Lease | None:
    """Find another call's lease on one of the files. An agent's own commands may overlap."""
    for lease in live:
        in_the_way = lease.kind in EXCLUSIVE and lease.path in running.files
        if in_the_way and not (lease.agent == running.agent and lease.note):
            return lease
    return None


def _may_be_from(entry: Entry, running: _Running) -> bool:
    if not (running.open_ended or entry.path in running.files):
        return False
    if entry.agent == OUTSIDE:
        return running.agent in (entry.note or "")
    return entry.note == running.note


def _as_planned(view: View, running: _Running, entry: Entry) -> bool:
    if (planned := running.planned.get(entry.path)) is None:
        return True
    before = running.checked.get(entry.path, 0) < entry.number - 1  # That change is on record.
    return before or planned.split() == (view.text_of(entry) or b"").split()
