"""Turns what was typed after `--by` or `--agent` into names, and picks work by them."""

import argparse
import os
import shlex
from collections.abc import Generator, Sequence
from contextlib import contextmanager

from ...store.base.errors import GateError
from ...store.base.launcher import launcher
from ...store.base.names import Whose, conversation_of, covers, derive, the_one
from ...store.workspace import Workspace
from .common import agent_name

ME = "me"
_GEMINI = "gemini-cli-mcp-client"
_SESSION_VARIABLES = {
    "claude-code": "CLAUDE_CODE_SESSION_ID",
    "codex-mcp-client": "CODEX_SESSION_ID",
    "opencode": "CASGATE_OPENCODE_SESSION",
    "pi": "PI_SESSION_ID",
}


def named(workspace: Workspace, typed: str, place: str) -> str:
    """Return the name that is meant: by itself, by a part of it, or by `me`.

    Of several that have the part, the one at work in the place is meant, or else the one with
    uncommitted changes there.
    """
    history, git = workspace.history, workspace.git
    if typed == ME:
        if not (fitting := own_names(workspace)):
            raise GateError(
                "invalid_arguments",
                "`me` is the conversation whose shell runs the command, and this shell has no such "
                "id. Give a name that `casgate status` lists.",
            )
    elif any(covers(typed, name) for name in history.agents(None)):
        return typed
    else:
        names = [*map(conversation_of, history.agents(place)), *workspace.activity.names(place)]
        fitting = [name for name in names if typed in name]
    # One client's shell can start another, whose commands then inherit both ids.
    if typed == ME and len(fitting) > 1:
        here = set(map(conversation_of, history.agents(place)))
        fitting = [name for name in fitting if name in here] or fitting
    if len(set(fitting)) > 1 and git.top_of(place):
        busy = {conversation_of(o.name) for each in git.owners([place]).values() for o in each}
        fitting = [name for name in fitting if name in busy] or fitting
    return the_one(typed, fitting)


def own_names(workspace: Workspace) -> list[str]:
    """Return the conversations whose shell this may be."""
    sessions = ((client, os.environ.get(name)) for client, name in _SESSION_VARIABLES.items())
    names = [derive(client, session).name for client, session in sessions if session]
    if os.environ.get("GEMINI_CLI"):  # It gives no id, but its hooks know whose command is running.
        running = [e for e in workspace.activity.running_commands() if covers(_GEMINI, e[0])]
        names += dict([(name, note) for name, note in running if "casgate" in note] or running)
    return names


def asking(workspace: Workspace) -> list[str]:
    """Return the conversations that may have run this command themselves.

    One that a person types into a client has the conversation's id too, but fires no hook.
    """
    own = own_names(workspace)
    running = dict(workspace.activity.running_commands()) if own else {}
    return [name for name in own if name in running]


def all_named(workspace: Workspace, typed: Sequence[str], place: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(named(workspace, each, place) for each in typed))


def add_by_option(parser: argparse.ArgumentParser, verb: str, *, required: bool = False) -> None:
    parser.add_argument(
        "--by",
        type=agent_name,
        action="append",
        required=required,
        metavar="NAME",
        help=f"{verb}; a part of a name or `me` will do; may be repeated",
    )


def add_skip_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skip", action="store_true", help="leave each file that has a clash, and undo the rest"
    )


def add_work_options(parser: argparse.ArgumentParser, verb: str, *, required: bool = False) -> None:
    add_by_option(parser, verb, required=required)
    add = parser.add_argument
    add(
        "--unsure",
        choices=("include", "skip"),
        help="what to do with changes that may or may not be by that name",
    )
    add(
        "--whole",
        action="append",
        default=[],
        metavar="FILE",
        help="take this file as it stands, with everyone's changes; may be repeated",
    )


def whose(workspace: Workspace, args: argparse.Namespace, place: str) -> Whose:
    paths = tuple(map(workspace.resolve, args.whole))
    return Whose(all_named(workspace, args.by, place), args.unsure, paths)


@contextmanager
def advising(args: argparse.Namespace) -> Generator[None]:
    """Add to a refusal the whole command with which the user can go on."""
    try:
        yield
    except GateError as error:
        fields = error.fields
        if error.reason == "unsure":
            error.message += " Run it again with --unsure include, or with --unsure skip:"
            fields["command"] = _again(args, ["--unsure", "skip"])
        elif error.reason == "inseparable":
            more = [
                word for o in ("by", "whole") for each in fields[o] for word in _option(o, each)
            ]
            error.message += " To take those too:"
            fields["command"] = _again(args, more + ["--unsure", "skip"] * fields["unsure"])
        elif error.reason == "git_clash":
            error.message += " To take the folder's side at those lines, and merge the rest:"
            fields["command"] = _again(args, ["--yours"])
        elif fields.get("clashes") and "skip" in args:
            error.message += " Nothing was changed. To leave those files, and undo the rest:"
            fields["command"] = _again(args, ["--skip"])
        elif "turns" in fields:
            # Of an option that is given twice, the last counts.
            fields["command"] = f"{_again(args, [])} --turns {fields['turns']}"
        raise


def _option(name: str, value: str) -> list[str]:
    return [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]


def _again(args: argparse.Namespace, more: Sequence[str]) -> str:
    return shlex.join([*launcher(), args.words[0], *more, *args.words[1:]])
