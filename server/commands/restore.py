"""`casgate restore`."""

import argparse

from ...store.base.requests import Batch, Change
from ...store.base.signing import NEW
from ...store.view import View
from .committing import add_change_options, commit
from .people import add_common, command, opened, positive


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


@command
def run(args: argparse.Namespace) -> int:
    def current_version(view: View) -> str:
        state = view.state(path, lazy=True)
        view.past(state, args.number)  # A wrong number is a slip, and no refused write.
        return view.version(state) if state.kind == "file" else NEW

    with opened(args, args.path) as (workspace, path):
        change = Change("restore", path, workspace.look(current_version), number=args.number)
        return commit(args, workspace, Batch((change,)), "restore", f"restore number {args.number}")
