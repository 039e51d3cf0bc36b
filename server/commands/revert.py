"""`casgate revert`."""

import argparse

from ...store.changes import Revert
from ...store.errors import GateError
from ...store.review import commit_fields
from .people import (
    DIFF_CHARS,
    actor_of,
    add_change_options,
    add_common,
    agent_name,
    command,
    commit_lines,
    emit,
    opened,
    positive,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("commit", nargs="?", type=positive, metavar="COMMIT", help="from `casgate log`")
    add("--by", type=agent_name, metavar="AGENT", help="undo all that this agent did")
    add("--since", metavar="CURSOR", help="only after a `cursor` from `casgate log --json`")
    add("--path", help="only in this file or folder; default: the current folder")
    add_change_options(parser)
    add_common(
        parser,
        "revert 42",
        "revert --by cleaner --path data --dry-run",
        more="The undo is one new commit. If a later edit is in its way, nothing is written,\n"
        "and the clashes are shown.",
    )


@command
def run(args: argparse.Namespace) -> int:
    if not args.commit and not args.by:
        raise GateError("invalid_arguments", "Give a COMMIT from `casgate log`, or --by AGENT.")
    # Commits are numbered across the store, so a mistyped one must not reach another folder.
    with opened(args, args.path, anywhere=args.path is not None) as (workspace, path):
        request = Revert(args.commit, args.by, args.since, args.path and path)
        what = f"commit {args.commit}" if args.commit else f"the changes by {args.by}"
        actor = actor_of(args.agent, "revert", args.note or f"undo {what}")
        result = workspace.commit(
            request, actor, preview_chars=DIFF_CHARS if args.dry_run else None
        )
        data = commit_fields(result, workspace.access.show)
    return emit(args, data, lambda: commit_lines(data))
