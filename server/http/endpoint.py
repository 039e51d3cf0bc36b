"""MCP itself, on the SDK's stateless transport, for requests that have been let in."""

import inspect
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any, cast

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic_core import from_json
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from ...store import tokens
from ...store.ledger.tokens import Token
from ...store.workspace import Workspace
from ...tools.toolbox import Toolbox
from ..app import Context, build_server
from .bodies import MAX_BODY_BYTES, SMALL_BODY_BYTES
from .waits import Waits

_TOKEN = "casgate.token"
_LISTEN = "subscriptions/listen"


class Endpoint:
    """Answers are plain JSON, since clients cap an event at 1 MB. Only waits get a stream."""

    def __init__(self, workspace: Workspace, toolbox: Toolbox, waits: Waits) -> None:
        def identify(context: Context) -> tuple[Workspace, str]:
            token: Token = cast(Request, context.request).scope[_TOKEN]
            return tokens.reach(workspace, token), token.name

        server = build_server(workspace, toolbox, identify=identify)
        # Or the SDK lists all tools on each call, to look for arguments that go in headers.
        server.get_tool_input_schema = lambda _: None
        self._plain, self._streaming = (
            StreamableHTTPSessionManager(
                server, json_response=plain, stateless=True, max_request_body_size=MAX_BODY_BYTES
            )
            for plain in (True, False)
        )
        self._waits = waits
        self._waiting_tools = [
            name for name, tool in toolbox.offered.items() if inspect.iscoroutinefunction(tool.run)
        ]

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        async with self._plain.run(), self._streaming.run():
            yield

    async def serve(
        self, token: Token, digest: bytes, body: bytes, scope: Scope, receive: Receive, send: Send
    ) -> None:
        scope[_TOKEN] = token
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        if request := self._as_wait(body):
            await self._waits.serve(
                request, digest, lambda to: self._streaming.handle_request(scope, replay, to), send
            )
        else:
            await self._plain.handle_request(scope, replay, send)

    def _as_wait(self, body: bytes) -> dict[str, Any] | None:
        try:
            request: Any = from_json(body) if len(body) <= SMALL_BODY_BYTES else None
            method = request["method"]
            waits = method == _LISTEN or (
                method == "tools/call" and request["params"]["name"] in self._waiting_tools
            )
            return request if waits and "id" in request else None
        except (ValueError, TypeError, KeyError):
            return None  # The SDK says what is wrong with it.
