"""The usual request, a well-formed tool call, taken apart and answered without the SDK.

The SDK spends more on a call than reading a file takes, and copies a large text several times.
Whatever is unusual in any way is left to it, so it alone words the protocol's errors.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from mcp.shared.inbound import InboundModernRoute, classify_inbound_request
from mcp_types import SERVER_INFO_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic_core import to_json

from ...store.release import RELEASE
from ...tools.tool import Reply

_MODERN_FIELDS = {
    "resultType": "complete",
    "_meta": {SERVER_INFO_META_KEY: {"name": "casgate", "version": RELEASE}},
}


class Call(NamedTuple):
    id: int | str
    name: str
    arguments: dict[str, Any]


def plain_call(message: Any, headers: Mapping[str, str]) -> Call | None:
    match message:
        case {
            "jsonrpc": "2.0",
            "id": int() | str() as identifier,
            "method": "tools/call",
            "params": {"name": str(name), "arguments": arguments, **rest},
        } if not isinstance(identifier, bool) and rest.keys() <= {"_meta"}:
            usual = (
                isinstance(arguments, dict)
                and headers.get("content-type", "").partition(";")[0] == "application/json"
                and "application/json" in headers.get("accept", "")
                and isinstance(rest.get("_meta", {}), dict)
                and (not is_modern(headers) or _has_sound_envelope(message, headers))
            )
            return Call(identifier, name, cast(dict[str, Any], arguments)) if usual else None
        case _:
            return None


def is_modern(headers: Mapping[str, str]) -> bool:
    version = headers.get("mcp-protocol-version")
    return version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS


def answer(identifier: Any, reply: Reply, *, modern: bool) -> bytes:
    content = [{"type": "text", "text": reply.text}]
    if reply.image:
        content.append({"type": "image", "mimeType": reply.image[0], "data": reply.image[1]})
    result = {"content": content, "structuredContent": reply.data, "isError": reply.is_error}
    fields = _MODERN_FIELDS if modern else {}
    return to_json({"jsonrpc": "2.0", "id": identifier, "result": {**result, **fields}})


def _has_sound_envelope(message: Any, headers: Mapping[str, str]) -> bool:
    route = classify_inbound_request(message, headers=headers)
    return (
        isinstance(route, InboundModernRoute)
        and isinstance(route.client_capabilities, dict)
        and isinstance(route.client_info, dict | None)
    )
