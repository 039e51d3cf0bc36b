"""`casgate assign` corrects who made changes."""

import argparse

from ...store.workspace import check_agent
from ..frame import emit
from ..terminal import safe_line
from .agents import named
from .common import add_common, agent_name, opened, positive

_MOST_LINES = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="a file or a folder")
    add("--to", type=agent_name, required=True, metavar="NAME", help="an agent, or `outside`")
    add("--commit", type=positive, metavar="N", help="this commit's changes, from `casgate log`")
    add("--dry-run", action="store_true", help="list the changes, and assign none")
    add_common(
        parser,
        "assign src --to claude-code/k3f9x2",
        "assign notes.md --to outside --commit 42",
        more="It assigns the unsure changes in PATH or, if there are none, each file's latest\n"
        "change. Your own work stands under `outside`. No file changes.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        to = (
            args.to
            if args.to == "outside"
            else named(workspace, args.to, workspace.git.top_of(path) or workspace.roots[0])
        )
        if to != "outside":
            check_agent(to)
        name, changes = workspace.assign(path, to, args.commit, dry_run=args.dry_run)
        assigned = [
            {
                "path": workspace.show(each.path),
                "number": each.number,
                "was": list(each.candidates or [each.agent]),
            }
            for each in changes
        ]

    def lines() -> list[str]:
        verb = "Would assign" if args.dry_run else "Assigned"
        listed = [
            f"  {workspace.show(each.path)}  number {each.number}, "
            f"was by {' or '.join(each.candidates or [each.agent])}"
            for each in changes[:_MOST_LINES]
        ]
        if len(changes) > _MOST_LINES:
            listed.append(f"  and {len(changes) - _MOST_LINES} more")
        return list(map(safe_line, [f"{verb} to {name}:", *listed]))

    return emit(args, {"agent": name, "assigned": assigned, "dry_run": args.dry_run}, lines)
