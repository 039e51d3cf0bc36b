"""`casgate ui` serves the live web page."""

import argparse
import os
import socket
from contextlib import closing, suppress

from ...store.base.errors import GateError
from ...store.workspace import check_agent, is_postgres, store_named
from .common import actor_of, add_store_options, open_workspace


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="*", metavar="DIR", help="default: the current folder")
    add("--port", type=int, default=0, help="on 127.0.0.1; default: any that is free")
    add("--open", action="store_true", help="open the link in your browser")
    add("--agent", metavar="NAME", help="who an undo is by; default: your user name")
    add_store_options(parser)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = (
        "Each link that it prints works once, for one browser.\n\n"
        "examples:\n  casgate ui --open\n  casgate ui ~/notes ~/code --port 8765"
    )


def run(args: argparse.Namespace) -> int:
    import uvicorn

    from ..ui.app import build_app
    from ..ui.guard import Guard

    actor = actor_of(args.agent, "ui", None)
    check_agent(actor.agent)
    local = not is_postgres(store_named(args.store))
    if args.folders and not local:
        raise GateError("invalid_arguments", "A PostgreSQL store holds the files: name no folder.")
    if files := [each for each in args.folders if os.path.isfile(each)]:
        raise GateError("invalid_arguments", f"{files[0]} is a file. Name its folder.")
    with (
        closing(open_workspace(args, args.folders or ["."], create=local)) as workspace,
        _listen(args.port) as listener,
    ):
        for root in workspace.roots:
            workspace.history.check_known(root)
        guard = Guard(build_app(workspace, actor), listener.getsockname()[1], _announce)
        print(f"Open {guard.link}\nThe link works once. Stop with Ctrl+C.", flush=True)
        if args.open:
            import threading
            import webbrowser

            # A browser in the terminal would wait for the page, which is not served yet.
            threading.Thread(target=webbrowser.open, args=[guard.link], daemon=True).start()
        config = uvicorn.Config(
            guard, log_level="warning", lifespan="off", ws="none", proxy_headers=False
        )
        uvicorn.Server(config).run([listener])
    return 0


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise GateError("io_error", f"Port {port} cannot be used ({error}). Try another.") from None


def _announce(link: str) -> None:
    with suppress(OSError):  # Whoever read the first link may have closed the pipe.
        print(f"For another browser: {link}", flush=True)
