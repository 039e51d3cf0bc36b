"""Reads and writes the messages of a plain `tools/call`, so that a transport can skip the SDK."""

from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, cast

from mcp.server import ServerRequestContext
from mcp_types import INTERNAL_ERROR, SERVER_INFO_META_KEY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec import DecodeError, json

from ..store.base.release import RELEASE
from ..tools.clients import Results
from ..tools.tool import Caller, Reply

NAME = "casgate"
_RESERVED = "io.modelcontextprotocol/"
_PARAMETERS = {"name", "arguments", "_meta"}
_MAX_DEPTH = 16
"""The SDK refuses a message that nests deeply, so it is left to say how deep."""
_NOT_JSON = {"code": INTERNAL_ERROR, "message": "Internal server error"}
"""The SDK's answer to a result that cannot be encoded."""

Context = ServerRequestContext[Any, Any]
CallerOf = Callable[[Mapping[str, Any]], Caller]
"""It gives one client's caller for a call's `_meta`."""


class Shortcut(Protocol):
    def accepted(self, context: Context, caller_of: CallerOf) -> AbstractContextManager[None]:
        """Surround a call that the SDK has accepted."""
        ...


class PlainCall(NamedTuple):
    request: int | str
    name: str
    arguments: dict[str, Any]
    meta: dict[str, Any]


class Example(NamedTuple):
    """Holds what the SDK has made of a call, which goes for the client's later ones too."""

    envelope: dict[str, Any]
    caller_of: CallerOf
    modern: bool

    @classmethod
    def of(cls, context: Context, caller_of: CallerOf) -> "Example":
        meta: dict[str, Any] = (context.params or {}).get("_meta") or {}
        return cls(envelope(meta), caller_of, context.protocol_version in MODERN_PROTOCOL_VERSIONS)

    def answer(self, call: PlainCall, reply: Reply, results: Results) -> bytes:
        """Encode a reply that is about to go out, and teach its agent what it shows."""
        result = tool_result(reply, results)
        if self.modern:
            result["_meta"] = {SERVER_INFO_META_KEY: {"name": NAME, "version": RELEASE}}
        else:
            del result["resultType"]
        message = {"jsonrpc": "2.0", "id": call.request}
        try:
            # For a large text, this takes half the time of the SDK's encoder.
            answer = json.encode(message | {"result": result})
        except (TypeError, ValueError):
            return json.encode(message | {"error": _NOT_JSON})
        reply.learn()
        return answer


def parsed(data: bytes | bytearray) -> dict[str, Any]:
    """Return a message's fields, or none if it is no JSON object. The SDK says what is wrong."""
    try:
        message = json.decode(data)
    except (DecodeError, ValueError, RecursionError):
        return {}
    return cast(dict[str, Any], message) if isinstance(message, dict) else {}


def plain_call(fields: dict[str, Any], tools: Container[str]) -> PlainCall | None:
    """Return the call in a message, if it is to one of the tools and has nothing unusual."""
    request, params = fields.get("id"), fields.get("params")
    if not (
        (len(fields), fields.get("jsonrpc"), fields.get("method")) == (4, "2.0", "tools/call")
        and type(request) in (int, str)
        and type(params) is dict
    ):
        return None
    named = cast(dict[str, Any], params)
    call = PlainCall(
        fields["id"], named.get("name", ""), named.get("arguments", 0), named.get("_meta", {})
    )
    is_plain = (
        type(call.name) is str
        and call.name in tools
        and named.keys() <= _PARAMETERS
        and type(call.arguments) is type(call.meta) is dict
        and type(call.meta.get("progressToken", 0)) in (int, str)
        and _is_shallow(named.values(), _MAX_DEPTH)
    )
    return call if is_plain else None


def _is_shallow(values: Iterable[Any], depth: int) -> bool:
    for value in values:
        if type(value) in (dict, list):
            inner: Iterable[Any] = value.values() if hasattr(value, "values") else value
            if not (depth and _is_shallow(inner, depth - 1)):
                return False
    return True


def envelope(meta: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of `_meta` that names the protocol and the client."""
    return {key: value for key, value in meta.items() if key.startswith(_RESERVED)}


def tool_result(reply: Reply, results: Results = "both") -> dict[str, Any]:
    """Return a reply as it goes on the wire, since the SDK would only dump a model to this."""
    content = [] if results == "structured" else [{"type": "text", "text": reply.text}]
    if reply.image:
        content.append({"type": "image", "mimeType": reply.image[0], "data": reply.image[1]})
    result = {"content": content, "isError": reply.is_error, "resultType": "complete"}
    return result if results == "text" else result | {"structuredContent": reply.data}
