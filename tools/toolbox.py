"""Lists the tools on offer, and calls any of them in the same way."""

import inspect
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from traceback import clear_frames, format_tb
from typing import Any, TypeVar, cast

from ..store.base.errors import GateError
from ..store.base.records import OUTSIDE
from ..store.workspace import Workspace
from . import browsing, claims, history, reading, waiting, writing
from .arguments import Arguments, parse, schema_of
from .errors import error_reply, name_look_alike
from .groups import Groups, Member
from .lanes import Lane
from .pacing import Pacer, Pause
from .tool import Caller, Reply, Tool

T = TypeVar("T")

CORE = (reading.READ_FILE, writing.WRITE_FILE, history.LIST_VERSIONS)
ALL = (
    *CORE,
    writing.EDIT_FILE,
    writing.APPEND_FILE,
    writing.RESOLVE_CONFLICT,
    reading.READ_FILES,
    writing.COMMIT_CHANGES,
    writing.DELETE_FILE,
    writing.MOVE_FILE,
    writing.REVERT_CHANGES,
    *browsing.TOOLS,
    waiting.WAIT_FOR_CHANGE,
    claims.CLAIM_FILES,
)

_READ_THREADS, _WRITE_THREADS = 16, 64
_SLOW_DISK_SECONDS, _BACK_OFF_SECONDS = 0.2, 5
"""A call that held up the event loop that long sends the next ones to threads for a while."""
_KEY_CHARS = 500
_log = logging.getLogger("casgate")

Started = Reply | Callable[[], Awaitable[Reply]]
"""This is a call's reply, or the way to go on with a call that has to wait."""


class Toolbox:
    def __init__(
        self,
        *,
        core: bool = False,
        read_only: bool = False,
        own_loop: bool = False,
        grouping: bool = False,
    ) -> None:
        """With an event loop of its own, small calls on local files may run right on it.

        `grouping` lets changes share their syncs, but a later read may then overtake one.
        """
        self._on_the_loop_from = 0.0 if own_loop else math.inf
        self._groups = Groups() if grouping else None
        self._known = {tool.name: tool for tool in (CORE if core else ALL)}
        self.offered = {
            name: tool
            for name, tool in self._known.items()
            if not read_only or tool.effect == "reads"
        }
        self.on_one_file = {name for name, tool in self.offered.items() if tool.one_file}
        # Apart, so that writers who wait for a lock stop no reader.
        self._reads, self._writes = Lane(_READ_THREADS), Lane(_WRITE_THREADS)
        self._pacer = Pacer()

    @cached_property
    def definitions(self) -> list[dict[str, Any]]:
        """Give the tool list, as MCP has it."""
        return [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": schema_of(tool.arguments),
                "annotations": {
                    "readOnlyHint": tool.effect == "reads",
                    "destructiveHint": tool.effect == "replaces",
                    "openWorldHint": False,
                },
            }
            for tool in self.offered.values()
        ]

    def instructions(self, folders: tuple[str, ...]) -> str:
        lines = [f"Files shared with other agents, in: {', '.join(folders)}."]
        if "write_file_if_version" not in self.offered:
            return f"{lines[0]} Access is read-only."
        lines.append(
            "read_file gives a version. Pass it to write_file_if_version as expected_version; a "
            "write returns the next one."
        )
        if "resolve_conflict" in self.offered:
            lines.append(
                "A conflict means that someone wrote first: nothing was written, and your text is "
                "kept as a draft. Check the diff, then land the draft with resolve_conflict. For "
                "a small change use edit_file or append_file, which cost less and rarely conflict."
            )
        else:
            lines.append(
                "A conflict means that someone wrote first, and nothing was written. Check the "
                "diff, then retry with merge=true, or read again and redo your change."
            )
        lines.append(
            "Writes take agent (your name), note (why) and idempotency_key (a UUID, so that a "
            "retry lands once)."
        )
        return "\n".join(lines)

    async def call(self, name: str, arguments: dict[str, Any], caller: Caller) -> Reply:
        """Every refusal and fault comes back as a reply. A cancelled write is whole or absent."""
        return await finish(self.start(name, arguments, caller))

    def start(self, name: str, arguments: dict[str, Any], caller: Caller) -> Started:
        """Take a call as far as it can go without waiting."""
        tool, started = self._known.get(name), time.perf_counter()
        racer = (caller.token, caller.conversation), str(arguments.get("path"))[:_KEY_CHARS]
        try:
            if tool is None:
                raise GateError(
                    "invalid_arguments",
                    f"There is no tool {name[:60]!r}. The tools are: {', '.join(self.offered)}.",
                )
            parsed = parse(tool.arguments, arguments)
            if not tool.one_file and inspect.iscoroutinefunction(tool.run):
                call = cast(Started, partial(tool.run, caller, parsed))
            elif tool is reading.READ_FILE and (pause := self._pacer.pause_before_read(*racer)):
                call = partial(self._after, pause, tool, caller, parsed)
            else:
                call = self._start_blocking(tool, caller, parsed)
        except Exception as error:
            call = self._refuse(error, tool)

        def end(reply: Reply) -> Reply:
            if tool and tool.effect != "reads":
                lost = tool is writing.WRITE_FILE and _lost_to_an_agent(reply)
                self._pacer.note_change(*racer, time.perf_counter() - started, lost=lost)
            return _with_warning(reply, caller)

        async def go_on() -> Reply:
            try:
                return end(await finish(call))
            except Exception as error:
                return end(self._refuse(error, tool))

        return end(call) if isinstance(call, Reply) else go_on

    async def _after(self, pause: Pause, tool: Tool, caller: Caller, arguments: Arguments) -> Reply:
        workspace = caller.workspace
        details = partial(workspace.size_and_time, vars(arguments)["path"])

        async def look() -> object:
            found = self._soonest(details, self._reads, workspace.parallel_calls, small=True)
            return await found() if callable(found) else found

        with suppress(GateError):  # The read will say what is wrong.
            await pause.wait(look)
        return await finish(self._start_blocking(tool, caller, arguments))

    async def _in_a_group(self, groups: Groups, member: Member, workspace: Workspace) -> Reply:
        width = workspace.parallel_calls

        async def land(members: list[Member]) -> None:
            try:
                work = partial(_land_and_answer, workspace, members)
                if later := self._soonest(work, self._writes, width, small=True):
                    await later()
            except Exception as error:
                _log_fault(error)  # Each of them goes on alone.

        await groups.join(member, land, width)
        return member.reply or await finish(
            self._soonest(member.answer, self._writes, width, small=True)
        )

    def _start_blocking(self, tool: Tool, caller: Caller, arguments: Arguments) -> Started:
        work = self._work(tool, caller, arguments, partial(tool.run, caller, arguments))
        lane = self._reads if tool.effect == "reads" else self._writes
        return self._soonest(work, lane, caller.workspace.parallel_calls, small=tool.one_file)

    def _work(
        self, tool: Tool, caller: Caller, arguments: Arguments, run: Callable[[], object]
    ) -> Callable[[], Reply]:
        # If only the notices are too much for the event loop, the change must not be made again.
        made: list[Reply] = []

        def work() -> Reply:
            if not made:
                made.append(self._run(run, tool, caller))
            if tool.effect == "reads" or made[0].is_error:
                return made[0]
            agent = getattr(arguments, "agent", None)
            return _with_notices(made[0], caller, agent, "revert_changes" in self.offered)

        return work

    def _soonest(
        self, work: Callable[[], T], lane: Lane, width: int, *, small: bool
    ) -> T | Callable[[], Awaitable[T]]:
        """Do small work right on the event loop if it can be, and else return the way to do it."""
        return partial(lane.run, work, width)

    def _run(self, run: Callable[[], object], tool: Tool, caller: Caller) -> Reply:
        try:
            return cast(Reply, run())
        except GateError as error:
            # Its frames hold whole files, and would stay until the next collection of cycles.
            clear_frames(error.__traceback__)
            name_look_alike(error, caller)
            return self._refuse(error, tool)

    def _refuse(self, error: Exception, tool: Tool | None) -> Reply:
        if not isinstance(error, GateError):
            kind = type(error).__name__
            _log_fault(error)
            error = GateError(
                "outcome_unknown" if tool and tool.effect != "reads" else "io_error",
                f"casgate met a fault of its own ({kind}); its log has more. Read the file to see "
                "its state.",
            )
        return error_reply(error, tool, self.offered)


async def finish(call: Started) -> Reply:
    return call if isinstance(call, Reply) else await call()


def _land_and_answer(workspace: Workspace, members: list[Member]) -> None:
    workspace.land_together([member.commit for member in members])
    for member in members:
        # An answer uses up notices, and one that would hold up the others is left to its own call.
        if member.waiting and member.commit.has_landed():
            member.reply = member.answer()


def _lost_to_an_agent(reply: Reply) -> bool:
    """A pause would be of no use to a writer from outside."""
    return reply.data.get("error") == "conflict" and reply.data.get("changed_by") != OUTSIDE


def _log_fault(error: Exception) -> None:
    """Log all but the message, which may quote a file."""
    frames = "".join(format_tb(error.__traceback__))
    _log.error("A call failed with %s:\n%s", type(error).__name__, frames)


def _with_notices(reply: Reply, caller: Caller, agent: str | None, can_recover: bool) -> Reply:
    """Add what is due. The change has landed, so no fault here may turn its reply into an error."""
    try:
        memory = caller.memory(agent)
        notices = caller.workspace.notices(memory, can_recover=can_recover, asked=caller.arrived)
    except Exception as error:
        if not isinstance(error, GateError):
            _log_fault(error)
        return reply
    if not notices:
        return reply
    text = "\n".join((reply.text, *(f"Notice: {notice}" for notice in notices)))
    return reply._replace(data=reply.data | {"notices": notices}, text=text)


def _with_warning(reply: Reply, caller: Caller) -> Reply:
    """Put a warning on the header's line, since all that follows may be a file's text."""
    if not (warnings := caller.workspace.warnings):
        return reply
    notice = warnings.pop(0)
    header, newline, rest = reply.text.partition("\n")
    text = f"{header} | {notice}{newline}{rest}"
    return reply._replace(data=reply.data | {"notice": notice}, text=text)
