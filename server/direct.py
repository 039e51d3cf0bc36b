"""Answers a plain `tools/call` on stdio without the SDK's dispatch, which is slow.

It goes by example: once the SDK has accepted a call, the next one with the same envelope needs no
second opinion. Everything else goes to the SDK, and so does the rest of a call that has to wait.
"""

from typing import Any, NamedTuple

from mcp_types import CallToolRequestParams

from ..tools.tool import Caller, Reply
from ..tools.toolbox import Started, Toolbox
from .framing import Line
from .plain_calls import CallerOf, Context, Example, PlainCall, envelope, parsed, plain_call

_MAX_BYTES = 3 * 1024 * 1024
"""A larger call would move to a thread anyway, and be parsed twice."""


class _Unfinished(NamedTuple):
    call: PlainCall
    caller: Caller
    started: Started


class Direct:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._example: Example | None = None
        self._latest: object = None
        """This is the id of the request that went to the SDK last."""
        self._unfinished: _Unfinished | None = None

    def answer(self, line: Line) -> bytes | None:
        """Return the reply to a line, or None if the SDK must be given it."""
        message = parsed(line) if len(line) <= _MAX_BYTES else {}
        if message and "id" not in message:
            return None
        if not (self._example and (reply := self._call(message, self._example))):
            # No call may overtake this one, so all go the same way until the SDK has started it.
            self._example, self._latest = None, message.get("id")
            return None
        return reply

    def accepted(
        self, context: Context, params: CallToolRequestParams, caller_of: CallerOf
    ) -> tuple[Caller, Started] | None:
        if context.request_id == self._latest:
            self._example = Example.of(context, caller_of)
        unfinished, self._unfinished = self._unfinished, None
        if unfinished and unfinished.call[:3] == (
            context.request_id,
            params.name,
            params.arguments,
        ):
            return unfinished.caller, unfinished.started
        return None

    def _call(self, message: dict[str, Any], example: Example) -> bytes | None:
        call = plain_call(message, self._toolbox.on_one_file)
        if not call or envelope(call.meta) != example.envelope:
            return None
        caller = example.caller_of(call.meta)
        started = self._toolbox.start(call.name, call.arguments, caller)
        if isinstance(started, Reply) and (
            answer := example.answer(call, started, caller.client.results)
        ):
            return answer
        self._unfinished = _Unfinished(call, caller, started)
        return None
