"""Holds what the commands that change files share: their options, and the commit."""

import argparse
from typing import Any

from ...store.base.requests import Request
from ...store.workspace import Workspace, commit_fields
from ..frame import emit
from ..terminal import paint, paint_diff
from .common import DIFF_CHARS, actor_of


def add_change_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the diff, and write nothing")
    parser.add_argument("--agent", metavar="NAME", help="for the history; default: your user name")
    parser.add_argument("--note", metavar="TEXT", help="why, for the history")


def commit(
    args: argparse.Namespace, workspace: Workspace, request: Request, tool: str, default_note: str
) -> int:
    actor = actor_of(args.agent, tool, args.note or default_note)
    result = workspace.commit(request, actor, preview_chars=DIFF_CHARS if args.dry_run else None)
    data = commit_fields(result, workspace.show)
    return emit(args, data, lambda: _lines(data))


def _lines(data: dict[str, Any]) -> list[str]:
    if data["nothing_landed"]:
        return ["Nothing to change: the files are that way already."]
    done = f"commit {data['commit']}" if data["commit"] else "Dry run: nothing was written."
    lines = [paint(done, "yellow")]
    for file in data["files"]:
        moved = f" from {file['moved_from']}" if "moved_from" in file else ""
        number = f", now number {file['number']}" if file["number"] else ""
        lines.append(paint(f"{file['action']} {file['path']}{moved}{number}", "bold"))
        lines += [paint_diff(file["diff"])] if "diff" in file else []
    return lines
