"""`casgate serve` serves folders to MCP clients, on stdio or HTTP."""

import argparse
import sys
from contextlib import closing
from functools import partial

from ...store.base.errors import GateError
from ...store.workspace import Workspace, check_agent, is_postgres, store_named
from ..frame import exit_code, importing
from ..project import idle_server, project_folder
from ..terminal import warn
from ..tuning import defer_models
from .common import add_store_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="*",
        metavar="DIR",
        help="default: the current folder. Relative paths start in the first",
    )
    parser.add_argument("--read-only", action="store_true", help="offer no tool that changes files")
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="GLOB",
        help="hide what matches, as in .gitignore; may be repeated",
    )
    parser.add_argument(
        "--writable",
        action="append",
        default=[],
        metavar="GLOB",
        help="let agents change protected settings or start-up files that match; may be repeated",
    )
    parser.add_argument(
        "--tools",
        choices=("all", "core"),
        default="all",
        help="core is read_file, write_file_if_version and list_versions",
    )
    parser.add_argument(
        "--results",
        choices=("text", "structured", "both"),
        help="the form of results; default: the one that a known client uses, else both",
    )
    parser.add_argument(
        "--agent", metavar="NAME", help="for the history; default: the client's name"
    )
    add_store_options(parser)
    http = parser.add_argument_group(
        "HTTP", "Always needs a bearer token, from $CASGATE_TOKEN or `casgate token create`."
    )
    http.add_argument(
        "--http",
        type=_address,
        metavar="[HOST:]PORT",
        help="serve Streamable HTTP at /mcp, not stdio; default host: 127.0.0.1",
    )
    http.add_argument("--workers", type=_count, metavar="N", help="processes; default: 1")
    http.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name under which clients reach this server; may be repeated",
    )
    http.add_argument("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate")
    http.add_argument("--tls-key", metavar="FILE", help="its key, if that is a file of its own")


def run(args: argparse.Namespace) -> int:
    if args.agent is not None:
        check_agent(args.agent)
    open_workspace = partial(
        Workspace.open,
        store=args.store,
        name=args.workspace,
        read_only=args.read_only,
        excludes=args.exclude,
        writable=args.writable,
        wait_seconds=60 if args.http else 20,  # A client gives up on stdio after about 30.
        holder=args.agent or "casgate serve",
    )
    if args.http:
        if args.agent is not None:
            raise GateError(
                "invalid_arguments", "Over HTTP the token names the agent, so leave out --agent."
            )
        from ..http.launch import serve_http

        return serve_http(args, partial(open_workspace, args.folders))
    if args.workers or args.allow_host or args.tls_cert or args.tls_key:
        raise GateError("invalid_arguments", "--workers, --allow-host and --tls-* need --http.")
    defer_models()
    if args.folders or is_postgres(store_named(args.store)):
        workspace = open_workspace(args.folders)
    else:
        try:
            workspace = open_workspace([project_folder()])
        except GateError as error:
            # One entry serves every project, so its client must be able to start anywhere.
            if not sys.stdin.isatty():
                _idle(error.message)
                return exit_code(error)
            raise
    with closing(workspace):
        for warning in workspace.warnings:
            warn(warning)
        with importing():
            import anyio

            from ...tools.toolbox import Toolbox
            from ..app import build_server
            from ..direct import Direct
            from ..hooks.endpoint import Endpoint
            from ..naming import Namer
            from ..scheduler import Scheduler
            from ..stdio import serve_stdio

        toolbox = Toolbox(core=args.tools == "core", read_only=args.read_only)
        scheduler = Scheduler(toolbox, workspace.parallel_calls, hold_loop=True)
        with closing(Endpoint(workspace, Namer(args.agent))) as hooks:
            direct = Direct(scheduler, hooks)
            server = build_server(workspace, scheduler, hooks, results=args.results, direct=direct)
            anyio.run(serve_stdio, server, direct)
    return 0


def _idle(reason: str) -> None:
    import anyio

    from ..stdio import serve_stdio

    warn(reason)
    anyio.run(serve_stdio, idle_server(reason))


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port (8080) or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 256")
    return int(text)
