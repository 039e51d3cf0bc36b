"""Runs one worker process's ASGI application, with its routes and the order of its checks."""

import asyncio
import gc
import multiprocessing
import signal
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from types import FrameType

from starlette.types import Receive, Scope, Send

from ...store.base.errors import GateError
from ...store.workspace import Workspace
from ...tools.clients import Results
from ...tools.toolbox import Toolbox
from . import hosts, metrics
from .bearers import Bearers
from .bodies import Bodies
from .endpoint import Endpoint
from .metrics import CountingScheduler, Metrics
from .waits import Waits
from .wire import Refusal, respond

_HEALTH_SECONDS = 3
_METHODS = {"/mcp": ("POST",), "/metrics": ("GET", "HEAD"), "/healthz": ("GET", "HEAD")}


class Worker:
    def __init__(
        self,
        workspace: Workspace,
        names: frozenset[str],
        token_digest: bytes | None,
        core: bool,
        results: Results | None,
    ) -> None:
        """`names` are the hosts that it goes by, and `token_digest` is that of $CASGATE_TOKEN."""
        self._hosts = names
        self._workspace = workspace
        self._bearers = Bearers(workspace, token_digest)
        self._bodies = Bodies()
        self._metrics = Metrics()
        self._waits = Waits(self._bearers)
        # A token that only reads is offered only the tools that read.
        self._endpoints: dict[bool, Endpoint] = {}
        for read_only in {True, workspace.read_only}:
            toolbox = Toolbox(core=core, read_only=read_only)
            scheduler = CountingScheduler(toolbox, workspace.parallel_calls, self._metrics)
            self._endpoints[read_only] = Endpoint(workspace, scheduler, self._waits, results)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
            return
        try:
            await self._route(scope, receive, send)
        except Refusal as refusal:
            self._metrics.refused.labels(refusal.status).inc()
            await refusal.send(send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removesuffix("/")
        if path not in _METHODS:
            raise Refusal(404, "MCP is served at /mcp.")
        if path == "/healthz":
            # Load balancers send any Host, and the answer is no secret.
            _check_method(path, scope["method"])
            await self._report_health(send)
            return
        headers = _headers(scope)
        hosts.check(headers, scope["server"][0], self._hosts)
        token, digest = await self._bearers.admit(headers)
        _check_method(path, scope["method"])
        if path == "/metrics":
            text = await asyncio.to_thread(self._metrics.render)
            await respond(send, 200, text, metrics.MEDIA_TYPE)
            return
        read_only = token.read_only or self._workspace.read_only
        waited = asyncio.Event()
        asyncio.get_running_loop().call_soon(waited.set)
        async with self._bodies.take(headers, receive, read_only=read_only) as body:
            if waited.is_set():  # The token may have been revoked while the body was on its way.
                await self._bearers.admit(headers)
            await self._endpoints[read_only].serve(token, digest, body, scope, receive, send)

    async def _report_health(self, send: Send) -> None:
        try:
            await asyncio.wait_for(self._bearers.find(b"nobody's"), _HEALTH_SECONDS)
        except (TimeoutError, GateError):
            await respond(send, 503, b'{"status":"store unreachable"}')
        else:
            await respond(send, 200, b'{"status":"ok"}')

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        async with AsyncExitStack() as stack:
            stack.enter_context(closing(self._workspace))
            for endpoint in self._endpoints.values():
                await stack.enter_async_context(endpoint.running())
            _on_shutdown(self._waits.stop)
            _stop_with_parent()
            gc.freeze()
            gc.enable()
            await send({"type": "lifespan.startup.complete"})
            await receive()
        await send({"type": "lifespan.shutdown.complete"})


def _headers(scope: Scope) -> dict[str, str]:
    """A repeated header's values are joined, as HTTP says, so a second Host or token fails."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _check_method(path: str, method: str) -> None:
    if method not in _METHODS[path]:
        allowed = ", ".join(_METHODS[path])
        raise Refusal(405, f"{path} takes only {allowed}.", [(b"allow", allowed.encode())])


def _on_shutdown(callback: Callable[[], None]) -> None:
    """uvicorn tells an application only once all requests have ended, too late for idle ones."""
    loop = asyncio.get_running_loop()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(callback)
        if callable(uvicorns := earlier[signal.Signals(number)]):
            uvicorns(number, frame)

    for number in earlier:
        signal.signal(number, handle)


def _stop_with_parent() -> None:
    """A worker whose supervisor was killed must not keep the port."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            signal.raise_signal(signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()
