"""`casgate revert` undoes commits or an agent's changes, and keeps later edits."""

import argparse
import shlex

from ...store.base.errors import GateError
from ...store.base.requests import Revert
from ..terminal import warn
from .agents import add_by_option, add_skip_option, advising, all_named
from .committing import add_change_options, add_clash_options, commit, resolutions_of
from .common import add_common, opened, positive


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("commits", nargs="*", type=positive, metavar="COMMIT", help="from `casgate log`")
    add_by_option(parser, "undo all that this agent did")
    add("--uncommitted", action="store_true", help="only the changes that git's HEAD lacks")
    add("--since", metavar="CURSOR", help="only after a `cursor` from `casgate log --json`")
    add("--path", help="only in this file or folder; default: the current folder")
    add_clash_options(parser, yours="undo over the later edit", current="keep the later edit")
    add_skip_option(parser)
    add_change_options(parser)
    add_common(
        parser,
        "revert 42",
        "revert --by me --uncommitted",
        "revert --by cleaner --path data --dry-run",
        more="The undo is one new commit, or several for more than 500 files. If a later edit\n"
        "is in its way, nothing is written, and the clashes are shown; --skip then undoes\n"
        "the other files. To bring back what a stale save overwrote, and keep the rest of\n"
        "that save, use `casgate recover` instead.",
    )


def run(args: argparse.Namespace) -> int:
    resolutions, word = resolutions_of(args, None)
    try:
        numbers: list[int] = [positive(word), *args.commits] if word else args.commits
    except argparse.ArgumentTypeError as error:
        raise GateError("invalid_arguments", f"{error}, nor the name of a clash.") from None
    if not numbers and not args.by:
        raise GateError("invalid_arguments", "Give a COMMIT from `casgate log`, or --by AGENT.")
    # Commits are numbered across the store, so a mistyped one must not reach another folder.
    with opened(args, args.path, anywhere=args.path is not None) as (workspace, path):
        names = all_named(workspace, args.by or (), path)
        among = workspace.git.uncommitted_versions(path) if args.uncommitted else None
        request = Revert(
            numbers[0] if numbers else None,
            names[0] if names else None,
            args.since,
            args.path and path,
            resolutions,
            also_by=names[1:],
            also_commits=tuple(numbers[1:]),
            among=among,
            skip_clashes=args.skip,
        )
        listed = ", ".join(map(str, numbers or names))
        what = f"commit {listed}" if numbers else f"the changes by {listed}"
        top = None if numbers or args.path else workspace.git.top_of(path)
        if top and top != path and not args.json:
            warn(f"This covers only the current folder. For all, add --path {shlex.quote(top)}")
        with advising(args):
            return commit(args, workspace, request, ("revert", f"undo {what}"))
