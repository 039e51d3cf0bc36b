"""Holds what is known of a call between its two hooks, starting with the files that it concerns."""

import os
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ..access import Access
from ..base.errors import GateError
from ..base.limits import MAX_CHANGES
from ..base.names import Agent
from ..base.paths import overlap
from ..base.requests import Change
from ..db.sqlite import scanning
from ..db.tables.leases import Kind
from ..knowledge.memory import MAX_FILES_WATCHED, Memory
from .calls import Call
from .shell import Step, read_command

_MOST_WORDS = 4
_MOST_GUESSED = 8


@dataclass(slots=True, eq=False)
class Running:
    """Its paths are real ones, and all of them are served."""

    call: Call
    agent: str
    server: str | None = None
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    started: float = field(default_factory=time.time)
    note: str | None = None
    overwrites: dict[str, str | None] = field(default_factory=dict[str, str | None])
    files: dict[str, Kind] = field(default_factory=dict[str, Kind])
    """It changes these files, each under this kind of lease."""
    names: dict[str, object] = field(default_factory=dict[str, object])
    """A command names these files, which had this size and time before it."""
    folders: tuple[str, ...] = ()
    """A command may change any file in these."""
    kind: Kind = "run"
    """It has this kind of lease on them."""
    target_folders: list[str] = field(default_factory=list[str])
    """A command removes or moves these."""
    private: set[str] = field(default_factory=set[str])
    """These of its `files` are left to the scans, which keep no ignored or private text."""
    scope: list[str] = field(default_factory=list[str])
    """A command's programs were all given these folders to work on."""
    missing: list[str] = field(default_factory=list[str])
    """A command names these relative paths, which lead to no file from its folder."""
    may_overwrite: list[str] = field(default_factory=list[str])
    """A command overwrites one of these files instead, if it starts in another folder."""
    logs: set[str] = field(default_factory=set[str])
    """A program in the background prints to these files, so they go on changing afterwards."""
    programs: list[str] = field(default_factory=list[str])
    steps: list[Step] = field(default_factory=list[Step])
    wiped: dict[str, set[str]] = field(default_factory=dict[str, set[str]])
    """A command is expected to wipe these owners' uncommitted work in these files."""
    runs_scripts: bool = False
    position: str | None = None
    """The history had reached this when the call was let through."""
    checked: dict[str, int] = field(default_factory=dict[str, int])
    planned: dict[str, bytes] = field(default_factory=dict[str, bytes])
    replaced: dict[str, bytes | None] = field(default_factory=dict[str, bytes | None])
    """The `planned` bytes are to take the place of these."""
    siblings: frozenset[str] = frozenset()
    """These are the tokens of its agent's calls that run beside it."""
    leased: bool = False
    prompted: bool = False
    ended: float | None = None
    on_time: bool = False
    """It ended within its lease."""

    def runs_git(self) -> bool:
        return bool(self.folders) and not {"git", "gh"}.isdisjoint(self.programs)

    def may_change(self) -> bool:
        """Say whether it is a command that does more than look."""
        writes = bool(self.folders or self.files) or not {"chmod", "mkdir"}.isdisjoint(
            self.programs
        )
        return writes and self.call.command is not None

    def may_destroy(self) -> bool:
        """Say whether it runs a program that is known to wipe out files which it does not name."""
        return bool(self.target_folders) or not {"git", "rm", "find"}.isdisjoint(self.programs)

    def whole_texts(self) -> dict[str, str | None]:
        """Map each file that the call replaces whole to its new text, where that is known."""
        writes = {each.path: each.content for each in self.call.changes if each.action == "write"}
        return writes | self.overwrites


def describe(access: Access, agent: Agent, call: Call) -> Running:
    working_copy = access.backend.working_copy
    running = Running(call, agent.name, working_copy.server_name() if working_copy else None)
    if call.command is None:
        _describe_file_tool(access, running)
    else:
        _describe_command(access, running, call.command)
    return running


def _describe_file_tool(access: Access, running: Running) -> None:
    call, files, changes = running.call, running.files, list[Change]()
    for change in call.changes[:MAX_CHANGES]:
        ends = [change.path, *filter(None, [change.destination])]
        if len(real := served(access, ends)) == len(ends):
            destination = real[1] if change.destination else None
            changes.append(change._replace(path=real[0], destination=destination))
        files |= dict.fromkeys(real, "edit" if change.action == "edit" else "write")
    cell = None
    for path in served(access, [call.cell.path] if call.cell else []):
        cell, files[path] = call.cell and call.cell._replace(path=path), "edit"
    running.call = call._replace(changes=tuple(changes), cell=cell)


def _describe_command(access: Access, running: Running, text: str) -> None:
    call = running.call
    command = read_command(text, call.folder, in_powershell=call.in_powershell)
    edits = (
        each._replace(path=path) for each in command.edits for path in served(access, [each.path])
    )
    running.call = call._replace(changes=tuple(edits))
    for name, content in command.overwrites.items():
        running.overwrites |= dict.fromkeys(served(access, [name]), content)
    running.files = dict.fromkeys([*running.overwrites, *served(access, command.changes)], "write")
    names = served(access, command.names)
    running.names = dict(zip(names, access.backend.details(names), strict=True))
    folder = access.backend.real_path(call.folder)
    nearby = bool(names) or any(overlap(folder, root) for root in access.roots)
    open_ended = command.open_ended or (call.may_start_elsewhere and bool(running.files))
    running.folders = access.roots if open_ended and nearby else ()
    running.runs_scripts, running.programs = command.runs_scripts, command.programs
    running.missing, running.steps = command.missing, command.steps
    running.scope = served(access, command.scope)
    running.target_folders = served(access, command.folders)
    if running.folders and (files := access.backend.working_copy):
        # A pattern may have matched them, which is not to name them.
        changed = filter(os.path.exists, running.files.keys() - running.overwrites.keys())
        running.private = files.private_among(changed, access.serves)
    if command.brings:
        running.kind = "mixed" if command.does_more else "bring"
    if command.runs_scripts and (command.in_background or call.in_background):
        printed_to = (name for name in command.outputs if command.overwrites[name] is None)
        running.logs = set(served(access, printed_to))
    running.note = command.note()


def guess_overwrites(access: Access, memory: Memory, running: Running) -> None:
    """Unless the agent has seen the file in the usual folder, it may mean one that it has seen."""
    folder = access.backend.real_path(running.call.folder) + "/"
    endings = tuple(
        "/" + path.removeprefix(folder)
        for path in running.overwrites
        if not memory.sight(path) and path not in (running.call.command or "")
    )
    seen = memory.recent(MAX_FILES_WATCHED) if endings else ()
    running.may_overwrite = [path for path in seen if path.endswith(endings)][:_MOST_GUESSED]


def guess_names(access: Access, running: Running) -> None:
    """Count the files as named whose paths end that way. The output will show which were read."""
    found: list[str] = []
    endings = ["/" + word for word in running.missing[-_MOST_WORDS:]]
    for root in access.roots:
        with access.backend.tables() as sql:
            found += scanning.paths_ending_in(sql, root, endings, _MOST_GUESSED)
    names = served(access, found)
    running.names |= zip(names, access.backend.details(names), strict=True)


def served(access: Access, names: Iterable[str]) -> list[str]:
    paths: list[str] = []
    for name in names:
        with suppress(GateError):
            paths.append(access.resolve(name))
    return [path for path in paths if "/.git/" not in path]


def small(access: Access, paths: list[str], most: int) -> list[str]:
    """Leave out the files that have more than `most` bytes."""
    sizes = zip(paths, access.backend.details(paths), strict=True)
    return [path for path, details in sizes if not details or details[0] <= most]
