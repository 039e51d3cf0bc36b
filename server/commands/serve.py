"""`casgate serve`."""

import argparse
import gc
import sys
from contextlib import closing

from ...store.validate import check_agent
from ...store.workspace import Workspace
from .options import add_store_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="*", metavar="DIR", help="relative paths start in the first"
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
        "--tools",
        choices=("all", "core"),
        default="all",
        help="core is read_file, write_file_if_version and list_versions",
    )
    parser.add_argument(
        "--agent", metavar="NAME", help="for the history; default: the client's name"
    )
    add_store_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.agent is not None:
        check_agent(args.agent)
    workspace = Workspace.open(
        args.folders,
        args.store,
        name=args.workspace,
        read_only=args.read_only,
        excludes=args.exclude,
        holder=args.agent or "casgate serve",
    )
    with closing(workspace):
        for notice in workspace.backend.notices:
            print(f"casgate: {notice}", file=sys.stderr)
        # Importing the SDK makes many objects and no garbage, so collecting would only cost time.
        gc.disable()
        import anyio

        from ...tools.toolbox import Toolbox
        from ..app import build_server
        from ..stdio import serve_stdio

        gc.freeze()
        gc.enable()
        toolbox = Toolbox(core=args.tools == "core", read_only=args.read_only)
        anyio.run(serve_stdio, build_server(workspace, toolbox, args.agent))
    return 0
