"""`casgate revert` undoes a commit or an agent's changes, and keeps later edits."""

import argparse

from ...store.base.errors import GateError
from ...store.base.requests import Resolution, Revert
from .committing import add_change_options, commit
from .common import add_common, agent_name, opened, positive


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("commit", nargs="?", type=positive, metavar="COMMIT", help="from `casgate log`")
    add("--by", type=agent_name, metavar="AGENT", help="undo all that this agent did")
    add("--since", metavar="CURSOR", help="only after a `cursor` from `casgate log --json`")
    add("--path", help="only in this file or folder; default: the current folder")
    for side, help_ in (("yours", "undo over the later edit"), ("current", "keep the later edit")):
        add(f"--{side}", action="append", default=[], metavar="CLASH", help=f"{help_}; repeatable")
    add_change_options(parser)
    add_common(
        parser,
        "revert 42",
        "revert --by cleaner --path data --dry-run",
        more="The undo is one new commit. If a later edit is in its way, nothing is written,\n"
        "and the clashes are shown. Run it again with --yours or --current for each.",
    )


def run(args: argparse.Namespace) -> int:
    if not args.commit and not args.by:
        raise GateError("invalid_arguments", "Give a COMMIT from `casgate log`, or --by AGENT.")
    if both := set(args.yours) & set(args.current):
        raise GateError("invalid_arguments", f"Give {min(both)} one of --yours and --current.")
    taken = {clash: Resolution("yours") for clash in args.yours}
    taken |= {clash: Resolution("current") for clash in args.current}
    # Commits are numbered across the store, so a mistyped one must not reach another folder.
    with opened(args, args.path, anywhere=args.path is not None) as (workspace, path):
        request = Revert(args.commit, args.by, args.since, args.path and path, taken)
        what = f"commit {args.commit}" if args.commit else f"the changes by {args.by}"
        return commit(args, workspace, request, "revert", f"undo {what}")
