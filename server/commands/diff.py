"""`casgate diff` shows what changed between two versions, or in a commit."""

import argparse
from collections.abc import Sequence
from typing import Any

from ...store.base.errors import GateError
from ...store.workspace import Query, Workspace
from ..frame import Line, emit
from ..terminal import paint, paint_diff, warn
from .agents import add_work_options, whose
from .common import DIFF_CHARS, add_common, add_path, opened, positive
from .patches import is_piped, patch_lines, version_patch


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_path(parser)
    add("old", nargs="?", type=positive, metavar="FROM", help="a number; default: the last change")
    add("new", nargs="?", type=positive, metavar="TO", help="a number; default: the file as it is")
    add("--commit", type=positive, metavar="N", help="what one commit changed")
    add_work_options(parser, "this agent's work that git has not committed")
    add("--encoding", help="of a file that is not UTF-8, such as windows-1252")
    add_common(
        parser,
        "diff                 # the latest commit in this folder",
        "diff plan.md         # the file's last change",
        "diff plan.md 3 7",
        "diff --commit 42",
        "diff --by reviewer > reviewer.patch",
        more="A pipe or a file gets an exact patch, which `git apply` takes.",
    )


def run(args: argparse.Namespace) -> int:
    if sum(map(bool, (args.commit, args.old, args.by))) > 1:
        raise GateError("invalid_arguments", "Give only one of numbers, --commit and --by.")
    with opened(args, args.path) as (workspace, path):
        if args.by:
            return _by_agent(workspace, path, args)
        data = _compare(workspace, path, args)

        def lines_of(file: dict[str, Any]) -> Sequence[Line]:
            if is_piped():
                return version_patch(workspace, file["path"], args.old, file["number"])
            return _lines(file)

        lines = (line for file in data["files"] for line in lines_of(file))
        return emit(args, data, lambda: list(lines) or _no_changes())


def _by_agent(workspace: Workspace, path: str, args: argparse.Namespace) -> int:
    git = workspace.git
    path = path if args.path else git.top_of(path) or path
    by = whose(workspace, args, path)
    changes, warnings = git.changes(path, by)
    if not args.json:
        for warning in warnings:
            warn(warning)
        return emit(args, {}, lambda: patch_lines(workspace, changes) or _no_changes())
    files = [workspace.history.describe(each, DIFF_CHARS, args.encoding) for each in changes]
    return emit(args, {"agent": str(by), "files": files, "warnings": warnings}, list)


def _no_changes() -> list[Line]:
    return [] if is_piped() else ["No changes."]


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
