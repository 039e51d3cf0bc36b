"""`casgate commit` makes a git commit of one agent's work, or lists the uncommitted work."""

import argparse
from typing import Any

from ...store.base.errors import GateError
from ..frame import emit
from ..terminal import counted, paint, safe_line, warn
from .common import add_common, agent_name, opened
from .patches import patch_lines


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", metavar="PATH", help="a file or a folder; default: the whole repository")
    add("--by", type=agent_name, metavar="AGENT", help="commit this agent's changes alone")
    add("-m", "--message", action="append", default=[], help="the commit's message")
    add("--dry-run", action="store_true", help="show the patch, and commit nothing")
    add_common(
        parser,
        "commit                                # who has uncommitted work",
        'commit --by reviewer -m "Fix the rounding"',
        more="The folder and whatever else is staged stay as they are, and your git hooks run.\n"
        "The commit is refused if the changes build on uncommitted ones by others.",
    )


def run(args: argparse.Namespace) -> int:
    if args.message and not args.by:
        raise GateError("invalid_arguments", "Say whose work to commit, with --by AGENT.")
    with opened(args, args.path) as (workspace, path):
        git = workspace.git
        path = path if args.path else git.top_of(path) or path
        if not args.by:
            agents = git.by_agent(path)
            return emit(args, {"agents": agents}, lambda: _listing(agents))
        data, changes = git.commit(path, args.by, "\n\n".join(args.message), dry_run=args.dry_run)
        for warning in () if args.json else data["warnings"]:
            warn(warning)
        return emit(
            args, data, lambda: [*_lines(data), *patch_lines(workspace, changes * args.dry_run)]
        )


def _listing(agents: list[dict[str, Any]]) -> list[str]:
    lines: list[str] = []
    for each in agents:
        lines.append(f"{paint(each['agent'], 'bold')}: {counted(len(each['files']), 'file')}")
        lines += map(_file_line, each["files"])
    if any(each["agent"] != "outside" for each in agents):
        lines.append(paint("To commit one agent's: casgate commit --by AGENT -m MESSAGE", "dim"))
    return lines or ["There is no uncommitted work."]


def _lines(data: dict[str, Any]) -> list[str]:
    where = f" on {data['branch']}" if data["branch"] else ""
    done = f"git commit {(data['commit'] or '')[:10]}{where}, by {data['agent']}"
    title = "Dry run: nothing was committed." if data["dry_run"] else done
    return [paint(title, "yellow"), *map(_file_line, data["files"])]


def _file_line(file: dict[str, Any]) -> str:
    moved = f" from {file['moved_from']}" if "moved_from" in file else ""
    line, others = safe_line(f"  {file['action']:<7}{file['path']}{moved}"), file["shared_with"]
    if not file["separable"]:
        return line + paint(f"  cannot be separated from the work of {', '.join(others)}", "red")
    return line + (paint(f"  also changed by {', '.join(others)}", "dim") if others else "")
