"""`casgate undo` takes back a conversation's last turn, and keeps everyone's later work."""

import argparse
import os
import shlex
from typing import Any

from ...store.base.errors import GateError
from ...store.base.launcher import launcher
from ...store.base.names import check_one, conversation_of, is_part_of
from ...store.base.records import UNDO_TOOL
from ...store.base.requests import Committed, Revert
from ...store.workspace import Workspace
from ..terminal import counted, safe_line
from .agents import ME, add_skip_option, advising, asking, named, own_names
from .committing import add_change_options, add_clash_options, commit, resolutions_of
from .common import add_common, agent_name, opened, positive, store_words


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--by", type=agent_name, metavar="NAME", help="a conversation, or a part of its name")
    add("--turns", type=positive, default=1, metavar="N", help="how many (default: 1)")
    add_clash_options(parser, yours="undo over the later edit", current="keep the later edit")
    add_skip_option(parser)
    add_change_options(parser)
    add_common(
        parser,
        "undo",
        "undo --by k3f9 --turns 2 --dry-run",
        more="It covers subagents and shell commands. A second undo goes one turn further back.\n"
        "With no name, it takes the conversation whose shell runs it, or the only one\n"
        "that has a turn to undo here.",
    )


def run(args: argparse.Namespace) -> int:
    resolutions, word = resolutions_of(args, None)
    if word:
        raise GateError("invalid_arguments", f"{word[:40]!r} is not the name of a clash.")
    with opened(args, None) as (workspace, here):
        place = workspace.git.top_of(here) or here
        workspace.wait_for_scans(place)
        workspace.activity.look_at_recent_work(place)
        own = own_names(workspace)
        name = _meant(workspace, args, place, own)
        asks = name in asking(workspace)
        # A name that somebody chose may be in use in other projects too.
        path = None if is_part_of(name, name) else place
        request = Revert(
            by=name,
            path=path,
            resolutions=resolutions,
            turns=args.turns,
            in_turn=asks,
            skip_clashes=args.skip,
        )
        with advising(args):
            titles = workspace.activity.latest_turns(request)
        request = request._replace(turn_ids=tuple(titles))
        what = f"{counted(len(titles), 'turn')} of {name}"
        titled = f"{what}: {', '.join(titles.values())}"

        def closing(result: Committed, commits: list[int]) -> tuple[str, dict[str, str]]:
            if result.nothing_landed:
                return f"To go further back, pass --turns {args.turns + 1}.", {"by": name}
            if not commits:
                return f"This would undo {titled}.", {"by": name}
            redo = _redo(args, result, commits, here, in_agents_shell=bool(own))
            return f"Undid {titled}. To redo it: {redo}", {"by": name, "redo": redo}

        signature = UNDO_TOOL, f"undo {what}"  # Agents read the note, so it has no title.
        with advising(args):
            return commit(args, workspace, request, signature, closing=closing)


def _meant(workspace: Workspace, args: argparse.Namespace, place: str, own: list[str]) -> str:
    if args.by or own:
        name = named(workspace, args.by or ME, place)
        return conversation_of(check_one(name, workspace.history.agents(place)))
    titles = workspace.activity.turns_to_undo(place)
    if len(titles) == 1:
        return next(iter(titles))
    if not titles:
        why = "No conversation has a turn to undo here. Without hooks, use `casgate revert`."
        raise GateError("not_found", why)
    lines = (safe_line(f"--by {name}  {title or ''}") for name, title in titles.items())
    listing: dict[str, Any] = {} if args.json else {"command": "\n  ".join(lines)}
    why = f"{len(titles)} conversations have a turn to undo here. Name one of them:"
    raise GateError("invalid_arguments", why, agents=list(titles), **listing)


def _redo(
    args: argparse.Namespace,
    result: Committed,
    commits: list[int],
    here: str,
    *,
    in_agents_shell: bool,
) -> str:
    """`revert` reaches only the current folder by itself."""
    paths = [path for each in result.files for path in (each.path, each.moved_from) if path]
    top = os.path.commonpath([here, *paths])
    reach = [] if top == os.path.normpath(here) else ["--path", top]
    program = launcher() if in_agents_shell else ["casgate"]
    return shlex.join([*program, "revert", *map(str, commits), *reach, *store_words(args)])
