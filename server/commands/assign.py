"""`casgate assign` corrects who made changes."""

import argparse
from typing import Any

from ...store.base.errors import GateError
from ...store.base.names import conversation_of, covers
from ...store.base.records import OUTSIDE
from ...store.workspace import Workspace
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
        to = _new_author(workspace, args.to, workspace.git.top_of(path) or workspace.roots[0])
        name, changes = workspace.assign(path, to, args.commit, dry_run=args.dry_run)
        assigned: list[dict[str, Any]] = [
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
            f"  {each['path']}  number {each['number']}, was by {' or '.join(each['was'])}"
            for each in assigned[:_MOST_LINES]
        ]
        if len(changes) > _MOST_LINES:
            listed.append(f"  and {len(changes) - _MOST_LINES} more")
        return list(map(safe_line, [f"{verb} to {name}:", *listed]))

    return emit(args, {"agent": name, "assigned": assigned, "dry_run": args.dry_run}, lines)


def _new_author(workspace: Workspace, typed: str, place: str) -> str:
    """Take only a name that is known, since a mistyped one would hide the work from its author."""
    name = typed if typed == OUTSIDE else named(workspace, typed, place)
    here = [OUTSIDE, *workspace.activity.names(place), *workspace.history.agents(place)]
    if not any(covers(name, each) for each in [*here, *workspace.history.agents(None)]):
        names = list(dict.fromkeys(map(conversation_of, here)))[:_MOST_LINES]
        message = f"No agent is called {typed}. Name one of these: {', '.join(names)}."
        raise GateError("not_found", message, agents=names)
    return name
