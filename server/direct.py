"""Answers a plain `tools/call` on stdio without the SDK's dispatch, which is slow.

It goes by example: once the SDK has accepted a call, the next one with the same envelope needs no
second opinion. Everything else goes to the SDK, and so does the rest of a call that has to wait.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from mcp.server import ServerRequestContext
from mcp_types import SERVER_INFO_META_KEY, CallToolRequestParams
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic_core import from_json, to_json

from ..store.base.release import RELEASE
from ..tools.clients import Results
from ..tools.tool import Caller, Reply
from ..tools.toolbox import Started, Toolbox

NAME = "casgate"
_MAX_BYTES = 3 * 1024 * 1024
"""A larger call would move to a thread anyway, and be parsed twice."""
_RESERVED = "io.modelcontextprotocol/"
_PARAMETERS = {"name", "arguments", "_meta"}

CallerOf = Callable[[Mapping[str, Any]], Caller]


class _Example(NamedTuple):
    envelope: dict[str, Any]
    caller_of: CallerOf
    modern: bool


class _Unfinished(NamedTuple):
    request: tuple[object, str, object]
    caller: Caller
    call: Started


class Direct:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._quick = {name for name, tool in toolbox.offered.items() if tool.one_file}
        self._example: _Example | None = None
        self._latest: object = None
        """This is the id of the request that went to the SDK last."""
        self._unfinished: _Unfinished | None = None

    def answer(self, line: bytearray) -> bytes | None:
        """Return the reply to a line, or None if the SDK must be given it."""
        message = _parsed(line)
        if message and "id" not in message:
            return None
        if not (self._example and (reply := self._call(message, self._example))):
            # No call may overtake this one, so all go the same way until the SDK has started it.
            self._example, self._latest = None, message.get("id")
            return None
        return reply

    def accepted(
        self,
        context: ServerRequestContext[Any, Any],
        params: CallToolRequestParams,
        caller_of: CallerOf,
    ) -> tuple[Caller, Started] | None:
        """Note that the SDK is starting a call. Return it, if it was started here already."""
        if context.request_id == self._latest:
            envelope = _envelope((context.params or {}).get("_meta") or {})
            modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
            self._example = _Example(envelope, caller_of, modern)
        unfinished, self._unfinished = self._unfinished, None
        if unfinished and unfinished.request == (context.request_id, params.name, params.arguments):
            return unfinished.caller, unfinished.call
        return None

    def _call(self, message: dict[str, Any], example: _Example) -> bytes | None:
        request, params = message.get("id"), _object(message.get("params"))
        name, arguments = params.get("name"), params.get("arguments")
        meta = params.get("_meta", {})
        if not (
            (len(message), message.get("jsonrpc"), message.get("method"))
            == (4, "2.0", "tools/call")
            and (type(request), type(name)) in ((int, str), (str, str))
            and name in self._quick
            and params.keys() <= _PARAMETERS
            and type(arguments) is type(meta) is dict
            and type(meta.get("progressToken", 0)) in (int, str)
            and _envelope(meta) == example.envelope
        ):
            return None
        caller = example.caller_of(meta)
        call = self._toolbox.start(name, _object(arguments), caller)
        if isinstance(call, Reply):
            result = tool_result(call, caller.client.results)
            if example.modern:
                result["_meta"] = {SERVER_INFO_META_KEY: {"name": NAME, "version": RELEASE}}
            else:
                del result["resultType"]
            try:
                return to_json({"jsonrpc": "2.0", "id": request, "result": result})
            except ValueError:
                pass  # The SDK has its own answer for a result that is not JSON.
        self._unfinished = _Unfinished((request, name, arguments), caller, call)
        return None


def tool_result(reply: Reply, results: Results = "both") -> dict[str, Any]:
    """Return a reply as it goes on the wire, since the SDK would only dump a model to this."""
    content = [] if results == "structured" else [{"type": "text", "text": reply.text}]
    if reply.image:
        content.append({"type": "image", "mimeType": reply.image[0], "data": reply.image[1]})
    result = {"content": content, "isError": reply.is_error, "resultType": "complete"}
    return result if results == "text" else result | {"structuredContent": reply.data}


def _parsed(line: bytearray) -> dict[str, Any]:
    try:
        return _object(from_json(line)) if len(line) <= _MAX_BYTES else {}
    except ValueError:
        return {}


def _object(value: object) -> dict[str, Any]:
    return cast(dict[str, Any], value) if isinstance(value, dict) else {}


def _envelope(meta: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of `_meta` that names the protocol and the client."""
    return {key: value for key, value in meta.items() if key.startswith(_RESERVED)}
