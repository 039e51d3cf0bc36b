"""Answers a plain `tools/call` over HTTP without the SDK's dispatch, which is slow.

It goes by example: once the SDK has accepted a call, the next one to the same tool with the same
envelope and protocol headers needs no second opinion. Each request's token is checked before this.
"""

from collections.abc import Generator
from contextlib import contextmanager
from typing import Any, cast

from pydantic_core import to_json
from starlette.requests import Request
from starlette.types import Scope

from ...tools.tool import Origin, ToolCall
from ..plain_calls import CallerOf, Context, Example, envelope, plain_call
from ..scheduler import Scheduler

_KIND = "casgate.kind"
_HEADERS_READ = (b"mcp-", b"accept", b"content-type", b"user-agent")
_MOST_EXAMPLES = 256
_LARGEST_KIND = 4096


class Direct:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        toolbox = scheduler.toolbox
        self._tools = toolbox.offered.keys() - toolbox.waiting
        self._examples: dict[bytes, Example] = {}

    async def answer(self, message: dict[str, Any], scope: Scope, origin: Origin) -> bytes | None:
        """Return the reply to a message, or None if the SDK must be given it."""
        if not (call := plain_call(message, self._tools)):
            return None
        headers = [
            b"%b: %b" % each for each in scope["headers"] if each[0].startswith(_HEADERS_READ)
        ]
        kind = b"\n".join([to_json([call.name, envelope(call.meta)]), *headers])
        if not (example := self._examples.get(kind)):
            scope[_KIND] = kind if len(kind) <= _LARGEST_KIND else None
            return None
        caller = example.caller_of(call.meta).coming_from(origin)
        reply = await self._scheduler.call(ToolCall(call.name, call.arguments, caller))
        return b"" if origin.has_hung_up() else example.answer(call, reply, caller.client.results)

    @contextmanager
    def accepted(self, context: Context, caller_of: CallerOf) -> Generator[None]:
        scope = cast(Request, context.request).scope
        if kind := scope.get(_KIND):
            if len(self._examples) >= _MOST_EXAMPLES:
                self._examples.clear()
            self._examples[kind] = Example.of(context, caller_of)
        yield
