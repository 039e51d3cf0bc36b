"""Calls the tools of a server, through the MCP SDK's client."""

import logging
import os
import sys
import threading
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, cast

import anyio
import httpx2
from anyio import to_thread
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

from ..store.base.release import RELEASE
from ..tools.clients import PYTHON_CLIENT
from .errors import Error, NotAllowed, TooLarge, Unreachable
from .types import CONVERSATION, DEFAULT_AGENT, Call

_ANSWER_SECONDS = 120.0
"""An answer may take this long, beyond any wait that the call asks for."""
_CONNECT_SECONDS = 10.0
_log = logging.getLogger("casgate.client")


@asynccontextmanager
async def connect_stdio(options: list[str], store: str) -> AsyncGenerator[Call]:
    server = StdioServerParameters(
        command=sys.executable,
        # -P keeps the modules of the working folder, which agents may write, out of the server.
        args=["-P", "-m", "casgate.server", "serve", *options],
        # The store's URL may hold a password, which a command line would show to everyone.
        env=os.environ | {"CASGATE_STORE": store},
    )
    stderr = _Stderr()
    try:
        with stderr.pipe:
            async with _client(stdio_client(server, stderr.pipe)) as client:
                stderr.forward()
                yield partial(_call, client, CONVERSATION.get())
    except Exception as fault:
        reason = await to_thread.run_sync(stderr.last_line) or _reason(fault)
        raise Unreachable(f"casgate did not start: {reason.removeprefix('casgate: ')}") from None


@asynccontextmanager
async def connect_http(url: str, token: str) -> AsyncGenerator[Call]:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise NotAllowed("Pass a `token` or set $CASGATE_TOKEN. `casgate token` makes one.")
    http = httpx2.AsyncClient(
        headers={"Authorization": f"Bearer {token}"},
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        # Calls that wait hold a connection each, and must not keep out the one that they wait for.
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"response": [_check_status]},
    )
    streams = streamable_http_client(
        url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
    )
    try:
        async with http, _client(streams) as client:
            yield partial(_call, client, CONVERSATION.get())
    except Exception as fault:
        raise _error(fault) from None


def _client(streams: Any) -> Client:
    return Client(
        streams,
        client_info=Implementation(name=DEFAULT_AGENT, title=PYTHON_CLIENT, version=RELEASE),
        read_timeout_seconds=_ANSWER_SECONDS,
        validate_tool_results=False,
        cache=None,
    )


async def _call(
    client: Client, conversation: str, tool: str, arguments: dict[str, Any]
) -> dict[str, Any]:
    wait = arguments.get("timeout") or arguments.get("wait")
    seconds = _ANSWER_SECONDS + (wait if isinstance(wait, (int, float)) and wait > 0 else 0)
    try:
        result = await client.session.call_tool(
            tool, arguments, seconds, meta=cast(Any, {"sessionId": conversation})
        )
    except (MCPError, anyio.ClosedResourceError, anyio.BrokenResourceError) as fault:
        raise _error(fault) from None
    if not isinstance(result.structured_content, dict):
        raise Unreachable("The server's answer has no structured content. Is it casgate?")
    return cast(dict[str, Any], cast(Any, result).structured_content)


class _Status(httpx2.RequestError):
    """The SDK hides a status behind one phrase, but passes this kind on as the cause."""

    def __init__(self, error: Error) -> None:
        super().__init__(error.message)
        self.error = error


async def _check_status(response: httpx2.Response) -> None:
    status = f"The server answered {response.status_code} {response.reason_phrase}"
    if response.status_code == 401:
        raise _Status(NotAllowed(f"{status}: it does not accept this token."))
    if response.status_code in (403, 421):
        raise _Status(NotAllowed(f"{status}: it does not accept this host name or origin."))
    if response.status_code == 413:
        raise _Status(TooLarge(f"{status}: the call is larger than it takes."))
    if response.status_code in (404, 405):
        raise _Status(Unreachable(f"{status}. casgate's URL ends in /mcp."))
    if response.status_code >= 500:
        raise _Status(Unreachable(f"{status}."))


def _error(fault: BaseException) -> Error:
    cause = _cause(fault)
    if isinstance(cause, _Status):
        return cause.error
    return Unreachable(f"No answer from the server: {_reason(cause)}")


def _reason(fault: BaseException) -> str:
    cause = _cause(fault)
    return str(cause) or type(cause).__name__


def _cause(fault: BaseException) -> BaseException:
    """Unwrap the exception that the SDK's task groups and errors hold."""
    if isinstance(fault, BaseExceptionGroup):
        return _cause(cast(BaseExceptionGroup[BaseException], fault).exceptions[0])
    return fault.__cause__ if isinstance(fault, MCPError) and fault.__cause__ else fault


class _Stderr:
    """Reads a server's standard error, for the log or for the reason why it did not start."""

    def __init__(self) -> None:
        source, sink = os.pipe()
        self.pipe = open(sink, "w")  # noqa: SIM115
        self._early: list[str] = []
        self._forwarding = False
        self._reader = threading.Thread(target=self._read, args=(source,), daemon=True)
        self._reader.start()

    def forward(self) -> None:
        self._forwarding = True
        for line in self._early:
            _log.warning("%s", line)

    def last_line(self) -> str:
        self._reader.join(2)
        return self._early[-1] if self._early else ""

    def _read(self, source: int) -> None:
        with open(source, errors="replace") as lines:
            for line in filter(None, map(str.rstrip, lines)):
                if self._forwarding:
                    _log.warning("%s", line)
                else:
                    self._early.append(line)
