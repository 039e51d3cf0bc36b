"""`casgate diff` shows what changed between two versions, or in a commit."""

import argparse
from typing import Any

from ...store.base.errors import GateError
from ...store.workspace import Query, Workspace
from ..frame import emit
from ..terminal import paint, paint_diff
from .common import DIFF_CHARS, add_common, add_path, opened, positive


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_path(parser)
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


def run(args: argparse.Namespace) -> int:
    if args.commit and args.old:
        raise GateError("invalid_arguments", "Give numbers or --commit, not both.")
    with opened(args, args.path) as (workspace, path):
        data = _compare(workspace, path, args)
    return emit(
        args,
        data,
        lambda: [line for file in data["files"] for line in _lines(file)] or ["No changes."],
    )


def _compare(workspace: Workspace, path: str, args: argparse.Namespace) -> dict[str, Any]:
    history, commit = workspace.history, args.commit
    if (history.has_versions(path) or args.old) and not commit:
        file = history.compare(path, args.old, args.new, DIFF_CHARS, args.encoding)
        return file | {"files": [file]}
    if not commit:
        latest = history.log(path, Query(1, flags=False)).versions
        if not latest:
            return {"commit": None, "files": []}
        commit = latest[0].entry.commit
    files = history.commit_diffs(commit, DIFF_CHARS, path if args.path else None)
    return {"commit": commit, "files": files}


def _lines(file: dict[str, Any]) -> list[str]:
    old = f"{file['from_path']} (number {file['from_number']})" if file["from_path"] else "nothing"
    new = f"{file['path']} (number {file['number']})"
    body = paint_diff(file["diff"]) if file["diff"] else file.get("reason", "The same text.")
    return [paint(f"--- {old}", "bold"), paint(f"+++ {new}", "bold"), body]
