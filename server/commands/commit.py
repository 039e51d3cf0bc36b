"""`casgate commit` makes a git commit of one agent's work, or lists the uncommitted work."""

import argparse
from typing import Any

from ...store.base.errors import GateError
from ..frame import emit
from ..terminal import counted, paint, safe_line, warn
from .agents import add_work_options, advising, whose
from .common import add_common, opened
from .patches import patch_lines


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", metavar="PATH", help="a file or a folder; default: the whole repository")
    add_work_options(parser, "commit this agent's changes alone")
    add("-m", "--message", action="append", default=[], help="the commit's message")
    add("--branch", help="make or extend this branch, and leave the current one as it is")
    add("--yours", action="store_true", help="where that branch clashes, take the folder's lines")
    add("--dry-run", action="store_true", help="show the patch, and commit nothing")
    add("--confirm", metavar="TOKEN", help="commit only what the dry run with this token showed")
    add_common(
        parser,
        "commit                                # who has uncommitted work",
        'commit --by reviewer -m "Fix the rounding"',
        'commit --by me --branch fix-rounding -m "Fix the rounding"',
        more="The folder and whatever else is staged stay as they are, and your git hooks run.\n"
        "The commit is refused if the changes build on uncommitted ones by others.",
    )


def run(args: argparse.Namespace) -> int:
    if not args.by and (args.message or args.branch or args.confirm or args.whole):
        raise GateError("invalid_arguments", "Say whose work to commit, with --by NAME.")
    with opened(args, args.path) as (workspace, path), advising(args):
        git = workspace.git
        path = path if args.path else git.top_of(path) or path
        if not args.by:
            listing = git.listing(path)
            return emit(args, listing, lambda: _listing(listing))
        by = whose(workspace, args, path)
        if args.dry_run:
            data, changes = git.preview(path, by, branch=args.branch, yours=args.yours)
        else:
            message = "\n\n".join(args.message)
            data, changes = git.commit(
                path, by, message, branch=args.branch, yours=args.yours, confirm=args.confirm
            )
        for warning in () if args.json else data["warnings"]:
            warn(warning)
        return emit(
            args, data, lambda: [*_lines(data), *patch_lines(workspace, changes * args.dry_run)]
        )


def _listing(listing: dict[str, Any]) -> list[str]:
    lines: list[str] = []
    for each in listing["agents"]:
        lines.append(f"{paint(each['agent'], 'bold')}: {counted(len(each['files']), 'file')}")
        lines += map(_file_line, each["files"])
    if any(each["agent"] != "outside" for each in listing["agents"]):
        lines.append(paint("To commit one agent's: casgate commit --by NAME -m MESSAGE", "dim"))
    return (
        (lines or ["There is no uncommitted work."])
        + [
            safe_line(
                f"{e['agent']} has {counted(len(e['files']), 'file')} committed on {e['branch']}."
            )
            for e in listing["committed"]
        ]
        + [paint("Once a branch is merged: casgate pull", "dim")] * bool(listing["committed"])
    )


def _lines(data: dict[str, Any]) -> list[str]:
    where = f" on {data['branch']}" if data["branch"] else ""
    if data["dry_run"]:
        title = f"Dry run: nothing was committed. To commit just this{where}, add --confirm "
        title += data["token"]
    else:
        title = f"git commit {data['commit'][:10]}{where}, by {data['agent']}"
    return [paint(title, "yellow"), *map(_file_line, data["files"])]


def _file_line(file: dict[str, Any]) -> str:
    moved = f" from {file['moved_from']}" if "moved_from" in file else ""
    line, others = safe_line(f"  {file['action']:<7}{file['path']}{moved}"), file["shared_with"]
    if "candidates" in file:
        line += paint(f"  unsure: {' or '.join(file['candidates'])}", "dim")
    if "only_for" in file:
        line += paint(safe_line(f"  only for --branch {' or '.join(file['only_for'])}"), "dim")
    if not file["separable"]:
        return line + paint(f"  cannot be separated from the work of {', '.join(others)}", "red")
    return line + (paint(f"  also changed by {', '.join(others)}", "dim") if others else "")
