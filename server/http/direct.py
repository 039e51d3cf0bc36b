"""Answers a plain `tools/call` over HTTP without the SDK's dispatch, which is slow.

It goes by example: once the SDK has accepted a call, the next one to the same tool with the same
envelope and protocol headers needs no second opinion. Each request's token is checked before this.
"""

from typing import Any, cast

from mcp_types import CallToolRequestParams
from pydantic_core import to_json
from starlette.requests import Request
from starlette.types import Scope

from ...tools.tool import Caller, Origin
from ...tools.toolbox import Started, Toolbox
from ..plain_calls import CallerOf, Context, Example, envelope, plain_call

_KIND, _MADE = "casgate.kind", "casgate.made"
_HEADERS_READ = (b"mcp-", b"accept", b"content-type", b"user-agent")
_MOST_EXAMPLES = 256
_LARGEST_KIND = 4096


class Direct:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._examples: dict[bytes, Example] = {}

    async def answer(self, message: dict[str, Any], scope: Scope, origin: Origin) -> bytes | None:
        """Return the reply to a message, or None if the SDK must be given it."""
        if not (call := plain_call(message, self._toolbox.on_one_file)):
            return None
        headers = [
            b"%b: %b" % each for each in scope["headers"] if each[0].startswith(_HEADERS_READ)
        ]
        kind = b"\n".join([to_json([call.name, envelope(call.meta)]), *headers])
        if not (example := self._examples.get(kind)):
            scope[_KIND] = kind if len(kind) <= _LARGEST_KIND else None
            return None
        caller = example.caller_of(call.meta).coming_from(origin)
        reply = await self._toolbox.call(call.name, call.arguments, caller)
        scope[_MADE] = caller, reply
        return example.answer(call, reply, caller.client.results)

    def accepted(
        self, context: Context, params: CallToolRequestParams, caller_of: CallerOf
    ) -> tuple[Caller, Started] | None:
        scope = cast(Request, context.request).scope
        if kind := scope.get(_KIND):
            if len(self._examples) >= _MOST_EXAMPLES:
                self._examples.clear()
            self._examples[kind] = Example.of(context, caller_of)
        return scope.get(_MADE)
