"""`casgate restore` brings back an older version of a file."""

import argparse

from ...store.base.requests import Batch, Change
from .committing import add_change_options, commit
from .common import add_common, opened, positive


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file, which may have been deleted")
    parser.add_argument("number", metavar="NUMBER", type=positive, help="from `casgate log`")
    add_change_options(parser)
    add_common(
        parser,
        "restore plan.md 7 --dry-run",
        "restore plan.md 7",
        more="The old text becomes a new version, so the text that it replaces stays in the\n"
        "history. To undo one change and keep the later ones, use `casgate revert`.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        workspace.history.past(path, args.number)  # A wrong number is a slip, not a refused write.
        version = workspace.history.current_version(path)
        change = Change("restore", path, version, number=args.number)
        signature = "restore", f"restore number {args.number}"
        return commit(args, workspace, Batch((change,)), signature)
