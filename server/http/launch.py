"""Checks the options, opens the listening socket, and starts uvicorn with its workers."""

import argparse
import gc
import logging
import os
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from ipaddress import ip_address
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from ...store.base.errors import GateError
from ...store.workspace import Workspace, token_digest
from ..tuning import tune_process
from . import hosts, logs
from .protocol import BoundedProtocol

if TYPE_CHECKING:
    from .worker import Worker

_BACKLOG = 2048
_MIN_TOKEN_CHARS = 16
_SHUTDOWN_SECONDS = 25
# Longer than proxies keep an idle connection, or they would reuse one just as it closes.
_KEEP_ALIVE_SECONDS = 75
# Parsing a 64 MB call keeps a worker from answering its supervisor for a while.
_HUNG_WORKER_SECONDS = 60


def serve_http(args: argparse.Namespace, open_workspace: Callable[[], Workspace]) -> int:
    host, port = args.http
    names = frozenset(map(_host_name, args.allow_host))
    _check_certificate(args.tls_cert, args.tls_key)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        address, port = listener.getsockname()[:2]
        digest = _environment_token(exposed=bool(names) or not ip_address(address).is_loopback)
        _check_store(open_workspace, needs_token=digest is None)
        workers = args.workers or 1
        # prometheus-client reads this as it is imported, which is in the workers.
        os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
        if workers > 1:
            counts = stack.enter_context(TemporaryDirectory(prefix="casgate-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts
        # These reach the workers by pipe, and never on a command line.
        settings = names | {host.lower()}, digest, args.tools == "core", args.results
        config = uvicorn.Config(
            partial(_start_worker, open_workspace, *settings),
            factory=True,
            interface="asgi3",
            lifespan="on",
            loop="asyncio",
            http=BoundedProtocol,
            ws="none",
            workers=workers,
            backlog=_BACKLOG,
            log_config=logs.CONFIG,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ssl_certfile=args.tls_cert,
            ssl_keyfile=args.tls_key,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            timeout_worker_healthcheck=_HUNG_WORKER_SECONDS,
        )
        # Once it has shut down, uvicorn raises the signal again.
        signal.signal(signal.SIGTERM, _exit_cleanly)
        shown = f"[{host}]" if ":" in host else host
        url = f"http{'s' * bool(args.tls_cert)}://{shown}:{port}/mcp"
        print(f"casgate: serving {url}", file=sys.stderr, flush=True)
        if workers == 1:
            uvicorn.Server(config).run([listener])
            return 0
        supervisor = Multiprocess(config, [listener])
        supervisor.run()
        return int(any(each.exitcode == STARTUP_FAILURE for each in supervisor.processes))


def _exit_cleanly(*_: object) -> None:
    sys.exit(0)


def _start_worker(open_workspace: Callable[[], Workspace], *settings: Any) -> "Worker":
    gc.disable()  # Importing the SDK makes many objects and no garbage.
    from .worker import Worker

    tune_process()
    try:
        return Worker(open_workspace(), *settings)
    except GateError as error:
        logging.getLogger("casgate").error("%s", error.message)
        sys.exit(STARTUP_FAILURE)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise GateError("io_error", f"Cannot listen on {host}:{port}: {error.strerror}.") from error
    # Connections inherit this. asyncio would not set it on those of a socket that it was handed.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _host_name(given: str) -> str:
    name = hosts.name_in(given) or hosts.name_in(f"[{given}]")
    if name is None:
        raise GateError(
            "invalid_arguments",
            f"--allow-host takes one name or address, such as files.example.com, not {given!r}.",
        )
    return name


def _environment_token(*, exposed: bool) -> bytes | None:
    secret = os.environ.get("CASGATE_TOKEN", "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise GateError("invalid_arguments", "$CASGATE_TOKEN must be printable ASCII.")
    if exposed and 0 < len(secret) < _MIN_TOKEN_CHARS:
        raise GateError(
            "invalid_arguments",
            f"$CASGATE_TOKEN needs {_MIN_TOKEN_CHARS} characters or more on a server that other "
            "machines reach. `openssl rand -hex 32` makes one.",
        )
    return token_digest(secret.encode()) if secret else None


def _check_store(open_workspace: Callable[[], Workspace], *, needs_token: bool) -> None:
    with closing(open_workspace()) as workspace:
        usable = not needs_token or any(not t.revoked for t in workspace.tokens.every())
        for notice in workspace.warnings:
            print(f"casgate: {notice}", file=sys.stderr)
    if not usable:
        raise GateError(
            "not_allowed",
            "HTTP always needs a bearer token, and there is none. Run `casgate token create NAME` "
            "on the same store, or set $CASGATE_TOKEN to a long random string.",
        )


def _check_certificate(certificate: str | None, key: str | None) -> None:
    if certificate is None:
        if key is not None:
            raise GateError("invalid_arguments", "--tls-key needs --tls-cert.")
        return
    try:
        # The empty password keeps OpenSSL from asking the terminal for one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, "")
    except OSError as error:
        raise GateError(
            "invalid_arguments",
            "--tls-cert and --tls-key must be a PEM certificate and its unencrypted key: "
            f"{error.strerror}.",
        ) from error
