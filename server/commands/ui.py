"""`casgate ui` serves the live web page."""

import argparse
import os
import shlex
import socket
import threading
from contextlib import closing, suppress

from ...store.base.errors import GateError
from ...store.workspace import DEFAULT_STORE, Workspace, check_agent, is_postgres, store_named
from ..terminal import warn
from .common import actor_of, add_store_options, open_workspace


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="*", metavar="DIR", help="default: the current folder")
    add("--port", type=int, default=0, help="on 127.0.0.1; default: any that is free")
    add("--open", action="store_true", help="open the link in your browser")
    add("--agent", metavar="NAME", help="who a change is by; default: your user name")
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
    if args.folders and is_postgres(store_named(args.store)):
        raise GateError("invalid_arguments", "A PostgreSQL store holds the files: name no folder.")
    if files := [each for each in args.folders if os.path.isfile(each)]:
        raise GateError("invalid_arguments", f"{files[0]} is a file. Name its folder.")
    with closing(_Opener(args)) as opener, _listen(args.port) as listener:
        opener.check()
        app = build_app(opener.open, actor, opener.install_command())
        guard = Guard(app, listener.getsockname()[1], _announce)
        print(f"Open {guard.link}\nThe link works once. Stop with Ctrl+C.", flush=True)
        if args.open:
            import webbrowser

            # A browser in the terminal would wait for the page, which is not served yet.
            threading.Thread(target=webbrowser.open, args=[guard.link], daemon=True).start()
        config = uvicorn.Config(
            guard, log_level="warning", lifespan="off", ws="none", proxy_headers=False
        )
        uvicorn.Server(config).run([listener])
    return 0


class _Opener:
    """Opens the workspace once a server has made the store, so the page can be started first."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._folders = [os.path.abspath(os.path.expanduser(e)) for e in args.folders or ["."]]
        self._workspace: Workspace | None = None
        self._mutex = threading.Lock()

    def check(self) -> None:
        """Refuse a mistyped folder or workspace, and a damaged store."""
        try:
            workspace = self.open()
        except GateError as error:
            if error.code != "not_found" or is_postgres(store_named(self._args.store)):
                raise
            if missing := [each for each in self._folders if not os.path.isdir(each)]:
                raise GateError("not_found", f"{missing[0]} is not a folder.") from None
            warn(error.message)
            return
        for root in workspace.roots:
            workspace.history.check_known(root)

    def open(self) -> Workspace:
        with self._mutex:
            try:
                self._workspace = self._workspace or open_workspace(self._args, self._folders)
            except GateError as error:
                error.fields["folders"] = self._folders
                raise
            return self._workspace

    def install_command(self) -> str:
        store = store_named(self._args.store)
        if is_postgres(store):
            words = ["--store", "URL"]  # The real one may hold a password.
        elif store == DEFAULT_STORE:
            words = self._folders
        else:
            words = [*self._folders, "--store", os.path.abspath(os.path.expanduser(store))]
        return shlex.join(["casgate", "install", "claude-code", *words])

    def close(self) -> None:
        if self._workspace:
            self._workspace.close()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise GateError("io_error", f"Port {port} cannot be used ({error}). Try another.") from None


def _announce(link: str) -> None:
    with suppress(OSError):  # Whoever read the first link may have closed the pipe.
        print(f"For another browser: {link}", flush=True)
