"""`casgate resolve` lands a draft, or drops it."""

import argparse
import os

from ...store.base.errors import GateError
from ...store.base.requests import Resolve
from .committing import add_change_options, add_clash_options, commit, resolutions_of
from .common import add_common, opened


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("draft", nargs="?", metavar="DRAFT", help="from `casgate conflicts`")
    add_clash_options(parser, yours="take the draft's text", current="keep the file's text")
    parser.add_argument("--discard", action="store_true", help="drop the draft, and change no file")
    parser.add_argument("--path", metavar="FILE", help="for a text that was sent to a folder")
    add_change_options(parser)
    add_common(
        parser,
        "resolve d-k3f9x2ab --dry-run",
        "resolve d-k3f9x2ab --yours",
        "resolve d-k3f9x2ab --text 'line 3#k3f9x' 'port = 8080'",
        "resolve d-k3f9x2ab --discard",
        more="The draft is merged into the files as they are now, under its writer's name. If it\n"
        "clashes, nothing is written, and the clashes are shown.",
    )


def run(args: argparse.Namespace) -> int:
    resolutions, draft = resolutions_of(args, args.draft)
    if not draft:
        raise GateError("invalid_arguments", "Give a DRAFT from `casgate conflicts`.")
    if args.discard and resolutions:
        raise GateError("invalid_arguments", "--discard takes no side for a clash.")
    with opened(args, None) as (workspace, _):
        path = args.path and os.path.abspath(args.path)
        request = Resolve(draft, resolutions, discard=args.discard, path=path)
        nothing = "No file changes: the draft only gets dropped."
        if workspace.drafts.details(draft, 0)["state"] == "settled" and not args.discard:
            nothing = "Nothing to land: the files have had its changes."
        return commit(args, workspace, request, ("resolve", None), nothing=nothing)
