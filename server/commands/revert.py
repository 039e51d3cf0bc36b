"""`casgate revert` undoes a commit or an agent's changes, and keeps later edits."""

import argparse
from typing import Literal

from ...store.base.errors import GateError
from ...store.base.requests import Resolution, Revert
from .committing import add_change_options, commit
from .common import add_common, agent_name, opened, positive

_TAKES: dict[Literal["yours", "current", "both"], str] = {
    "yours": "undo over the later edit",
    "current": "keep the later edit",
    "both": "keep the later edit, then the undone text",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("commit", nargs="?", type=positive, metavar="COMMIT", help="from `casgate log`")
    add("--by", type=agent_name, metavar="AGENT", help="undo all that this agent did")
    add("--since", metavar="CURSOR", help="only after a `cursor` from `casgate log --json`")
    add("--path", help="only in this file or folder; default: the current folder")
    for side, help_ in _TAKES.items():
        add(f"--{side}", action="append", default=[], metavar="CLASH", help=f"{help_}; repeatable")
    add_change_options(parser)
    add_common(
        parser,
        "revert 42",
        "revert --by cleaner --path data --dry-run",
        more="The undo is one new commit. If a later edit is in its way, nothing is written,\n"
        "and the clashes are shown. Run it again with --yours, --current or --both for each.\n"
        "The clash '*' stands for all that were shown and are not named otherwise.",
    )


def run(args: argparse.Namespace) -> int:
    if not args.commit and not args.by:
        raise GateError("invalid_arguments", "Give a COMMIT from `casgate log`, or --by AGENT.")
    taken: dict[str, Resolution] = {}
    for side in _TAKES:
        for clash in getattr(args, side):
            if taken.setdefault(clash, Resolution(side)).take != side:
                raise GateError(
                    "invalid_arguments", f"Give {clash} one of --yours, --current and --both."
                )
    # Commits are numbered across the store, so a mistyped one must not reach another folder.
    with opened(args, args.path, anywhere=args.path is not None) as (workspace, path):
        request = Revert(args.commit, args.by, args.since, args.path and path, taken)
        what = f"commit {args.commit}" if args.commit else f"the changes by {args.by}"
        return commit(args, workspace, request, "revert", f"undo {what}")
