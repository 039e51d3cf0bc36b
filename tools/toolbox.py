"""Lists the tools on offer, and calls any of them in the same way."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from traceback import clear_frames, format_tb
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..store.base.errors import GateError
from ..store.base.requests import Committed
from ..store.workspace import Lessons
from . import browsing, claims, history, reading, waiting, writing
from .arguments import parse, schema_of
from .errors import error_reply, name_look_alike
from .tool import Caller, Cancelled, Offload, Reply, Tool, ToolCall

if TYPE_CHECKING:
    from ..store.workspace import Job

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

_LARGEST_IN_GROUP = 256 * 1024
"""To copy, compare or merge more bytes than this would hold up the rest of a group."""
_log = logging.getLogger("casgate")


class _Member(NamedTuple):
    """One call of a group."""

    caller: Caller
    tool: Tool
    agent: str | None
    job: "Job"
    file_read: str | None
    """The name of its file, unless it only appends."""


class Toolbox:
    """Every refusal and fault comes back as a reply. The methods are safe on any thread."""

    def __init__(self, *, core: bool = False, read_only: bool = False) -> None:
        self._known = {tool.name: tool for tool in (CORE if core else ALL)}
        self.offered = {
            name: tool
            for name, tool in self._known.items()
            if not read_only or tool.effect == "reads"
        }
        tools = self._known.values()
        self.changing = {tool.name for tool in tools if tool.effect != "reads"}
        self.waiting = {tool.name for tool in tools if inspect.iscoroutinefunction(tool.run)}
        """The tools to call through `wait`."""
        self.grouping = {tool.name for tool in tools if tool.job}
        """The tools that may go through `call_together`."""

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

    def call(self, call: ToolCall) -> Reply:
        """Run a call to its end, on this thread."""
        caller, tool = _caller_of(call), self._known.get(call.name)
        try:
            if tool is None:
                name, tools = call.name[:60], ", ".join(self.offered)
                message = f"There is no tool {name!r}. The tools are: {tools}."
                raise GateError("invalid_arguments", message)
            arguments = parse(tool.arguments, call.arguments)
        except Exception as error:
            return self._refusal(error, tool, caller)
        run = partial(cast(Callable[..., Reply], tool.run), caller, arguments)
        return self._answer(run, tool, caller, vars(arguments).get("agent"))

    async def wait(self, call: ToolCall, offload: Offload) -> Reply:
        """Run a call of a tool that may wait for others."""
        caller, tool = _caller_of(call), self._known[call.name]
        run = cast(Callable[..., Awaitable[Reply]], tool.run)
        try:
            return _final(await run(caller, parse(tool.arguments, call.arguments), offload), caller)
        except Exception as error:
            return self._refusal(error, tool, caller)

    def call_together(self, calls: Sequence[ToolCall]) -> Iterator[tuple[int, Callable[[], Reply]]]:
        """Land changes to one file each as a group, which shares its locks and syncs.

        Yield each call's index as soon as the group is done with it, and the function that gives
        its reply. That may block, for its notices or because the change is left to run alone.
        """
        members = self._small_changes(calls)
        for index, call in enumerate(calls):
            if index not in members:
                yield index, partial(self.call, call)
        indexes, jobs = list(members), [member.job for member in members.values()]
        try:
            for position, result in calls[0].caller.workspace.commit_all(jobs):
                yield indexes[position], self._answering(members.pop(indexes[position]), result)
        except Exception as fault:
            for index, member in members.items():
                yield index, self._answering(member, fault)

    def _answering(self, member: _Member, result: Committed | Exception) -> Callable[[], Reply]:
        caller, tool, agent, job, _ = member
        run = partial(writing.job_reply, caller, job, result)
        return partial(self._answer, run, tool, caller, agent)

    def _small_changes(self, calls: Sequence[ToolCall]) -> dict[int, _Member]:
        """Return the calls that are fit for a group. Alone, the others will say what is wrong."""
        members: dict[int, _Member] = {}
        for index, call in enumerate(calls):
            with suppress(Exception):
                member = _member(call, self._known[call.name])
                if member.job.actor.sent <= _LARGEST_IN_GROUP:
                    members[index] = member
        paths = [member.file_read for member in members.values() if member.file_read]
        try:
            sizes = calls[0].caller.workspace.sizes(paths) if paths else []
        except Exception:
            return {}
        large = {path for path, size in zip(paths, sizes, strict=True) if size > _LARGEST_IN_GROUP}
        return {index: each for index, each in members.items() if each.file_read not in large}

    def _answer(
        self, run: Callable[[], Reply], tool: Tool, caller: Caller, agent: str | None
    ) -> Reply:
        try:
            try:
                reply = run()
            except GateError as error:
                # Its frames hold whole files, and would stay until the next collection of cycles.
                clear_frames(error.__traceback__)
                name_look_alike(error, caller)
                raise
        except Exception as error:
            return self._refusal(error, tool, caller)
        if tool.effect != "reads" and not reply.is_error:
            reply = _with_notices(reply, caller, agent, "revert_changes" in self.offered)
        return _final(reply, caller)

    def _refusal(self, error: Exception, tool: Tool | None, caller: Caller) -> Reply:
        if isinstance(error, Cancelled):
            return error_reply(GateError("busy", "The call was cancelled."), tool, self.offered)
        if isinstance(error, GateError):
            try:
                return _final(error_reply(error, tool, self.offered), caller)
            except Exception as fault:
                error = fault
        _log_fault(error)
        error = GateError(
            "outcome_unknown" if tool and tool.effect != "reads" else "io_error",
            f"casgate met a fault of its own ({type(error).__name__}); its log has more. Read the "
            "file to see its state.",
        )
        # This reply shows nothing of what the call has noted, so it teaches nothing.
        return _with_warning(error_reply(error, tool, self.offered), caller)


def _caller_of(call: ToolCall) -> Caller:
    return call.caller._replace(lessons=Lessons(), checkpoint=call.checkpoint)


def _member(call: ToolCall, tool: Tool) -> _Member:
    assert tool.job
    caller, arguments = _caller_of(call), parse(tool.arguments, call.arguments)
    given = vars(arguments)
    file_read = None if tool is writing.APPEND_FILE else given["path"]
    return _Member(caller, tool, given["agent"], tool.job(caller, arguments), file_read)


def _final(reply: Reply, caller: Caller) -> Reply:
    assert caller.lessons
    return _with_warning(reply, caller)._replace(learn=caller.lessons.learn)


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
    try:
        notice = caller.workspace.warnings.pop(0)
    except IndexError:
        return reply
    header, newline, rest = reply.text.partition("\n")
    text = f"{header} | {notice}{newline}{rest}"
    return reply._replace(data=reply.data | {"notice": notice}, text=text)
