"""Speaks stateless MCP to the requests that have been let in."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, cast

from mcp.server.context import CallNext, HandlerResult
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import INTERNAL_ERROR
from pydantic_core import to_json
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from ...store.base.errors import GateError
from ...store.workspace import Token, Workspace
from ...tools.clients import Results
from ...tools.errors import error_reply
from ...tools.tool import Origin
from ..app import build_server
from ..plain_calls import Context, parsed, tool_result
from ..scheduler import Scheduler
from .bodies import MAX_BODY_BYTES
from .direct import Direct
from .waits import Waits
from .wire import ARRIVED, HAS_HUNG_UP, respond

_ORIGIN = "casgate.origin"


class Endpoint:
    """Answers are plain JSON, since clients cap an event at 1 MB. Only waits get a stream."""

    def __init__(
        self, workspace: Workspace, scheduler: Scheduler, waits: Waits, results: Results | None
    ) -> None:
        self._workspace = workspace
        self._direct = Direct(scheduler)
        server = build_server(
            workspace, scheduler, identify=_origin_of, results=results, direct=self._direct
        )
        # Or the SDK lists all tools on each call, to look for arguments that go in headers.
        server.get_tool_input_schema = _no_header_arguments
        server.middleware.append(_promise_no_session)
        self._plain, self._streaming = (
            StreamableHTTPSessionManager(
                server, json_response=plain, stateless=True, max_request_body_size=MAX_BODY_BYTES
            )
            for plain in (True, False)
        )
        self._waits = waits
        self._waiting_tools = scheduler.toolbox.waiting & scheduler.toolbox.offered.keys()

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        async with self._plain.run(), self._streaming.run():
            yield

    async def serve(
        self, token: Token, digest: bytes, body: bytes, scope: Scope, receive: Receive, send: Send
    ) -> None:
        message = parsed(body)
        reach = self._workspace.for_token(token)
        origin = scope[_ORIGIN] = Origin(reach, token.name, scope[ARRIVED], scope[HAS_HUNG_UP])
        if (answer := await self._direct.answer(message, scope, origin)) is not None:
            await respond(send, 200, answer)
            return
        waiting = self._waiting_request(message)
        del message  # It may hold a large file, of which the SDK makes its own copy.
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        if waiting:
            handle = partial(self._streaming.handle_request, scope, replay)
            await self._waits.serve(digest, handle, partial(_last_word, *waiting), send)
        else:
            await self._plain.handle_request(scope, replay, send)

    def _waiting_request(self, message: Any) -> tuple[Any, str] | None:
        """Return the id and the method of a request that may take long."""
        match message:
            case {"id": request, "method": "tools/call" as method, "params": {"name": str(name)}}:
                return (request, method) if name in self._waiting_tools else None
            case {"id": request, "method": "subscriptions/listen" as method}:
                return request, method
            case _:
                return None


def _origin_of(context: Context) -> Origin:
    return cast(Request, context.request).scope[_ORIGIN]


def _no_header_arguments(_: str) -> None:
    return None


async def _promise_no_session(ctx: Context, call_next: CallNext) -> HandlerResult:
    """The handshake era's `resources/subscribe` needs a session to notify, and there is none."""
    result = await call_next(ctx)
    if ctx.method == "initialize" and isinstance(result, dict):
        result["capabilities"].get("resources", {})["subscribe"] = False
    return result


def _last_word(request: Any, method: str, reason: GateError) -> bytes:
    reply = error_reply(reason, None, ())
    failure = {"error": {"code": INTERNAL_ERROR, "message": reply.text}}
    answer = {"result": tool_result(reply)} if method == "tools/call" else failure
    return to_json({"jsonrpc": "2.0", "id": request, **answer})
