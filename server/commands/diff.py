"""`casgate diff`."""

import argparse
from typing import Any

from ...store.base.errors import GateError
from ...store.history import details
from ...store.history.log import Query, list_history, version_before
from ...store.text.encoding import form_of
from ...store.view import View
from .people import DIFF_CHARS, add_common, add_place, command, diff_lines, emit, opened, positive


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_place(parser)
    add("old", nargs="?", type=positive, metavar="FROM", help="a number; default: the last change")
    add("new", nargs="?", type=positive, metavar="TO", help="a number; default: the file as it is")
    add("--commit", type=positive, metavar="N", help="what one commit changed")
    add("--encoding", help="of a file that is not UTF-8, such as windows-1252")
    add_common(
        parser,
        "diff                 # the latest commit in this folder",
        "diff plan.md         # the file's last change",
        "diff plan.md 3 7",
        "diff --commit 42",
    )


@command
def run(args: argparse.Namespace) -> int:
    if args.commit and args.old:
        raise GateError("invalid_arguments", "Give numbers or --commit, not both.")
    form_of(b"", args.encoding)
    with opened(args, args.path) as (workspace, path):
        data = workspace.look(lambda view: _compare(view, path, args))
    return emit(
        args,
        data,
        lambda: [line for file in data["files"] for line in diff_lines(file)] or ["No changes."],
    )


def _compare(view: View, path: str, args: argparse.Namespace) -> dict[str, Any]:
    state, commit = view.state(path, lazy=True), args.commit
    if not commit and (args.old or (state.head and state.kind != "folder")):
        new = details.version_at(view, path, args.new)
        old = details.version_at(view, path, args.old) if args.old else version_before(view, new)
        file = details.compare(view, old, new, DIFF_CHARS, args.encoding)
        return file | {"files": [file]}
    if not commit:
        latest = list_history(view, path, Query(1, flags=False)).versions
        if not latest:
            return {"commit": None, "files": []}
        commit = latest[0].entry.commit
    files = details.commit_diffs(view, commit, DIFF_CHARS, path if args.path else None)
    return {"commit": commit, "files": files}
