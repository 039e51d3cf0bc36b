"""`casgate forget` removes a path's text from everywhere in the store."""

import argparse
import os
from typing import Any

from ...store.base.errors import GateError
from ...store.workspace import Workspace
from ..frame import emit
from ..terminal import confirm, counted, paint, progress_bars, safe_line
from .agents import named
from .common import add_common, agent_name, opened

_NAMED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    what = parser.add_mutually_exclusive_group(required=True).add_argument
    what("path", nargs="?", metavar="PATH", help="a file or a folder, which may have been deleted")
    what("--titles", type=agent_name, metavar="NAME", help="only this conversation's titles")
    add("--dry-run", action="store_true", help="say what would go, and remove nothing")
    add("-y", "--yes", action="store_true", help="do not ask first")
    add_common(
        parser,
        "forget notes/passwords.txt",
        "forget --titles k3f9x2",
        more="It covers every version, under earlier and later names too, and drafts, replays,\n"
        "free pages, the write-ahead log, and the private copies of `run` and `commit`.\n"
        "Who changed the file and when stays.\n"
        "The file itself is not touched, and its text is stored again when it is next\n"
        "read: clean or delete it first. It is safe while servers run.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        if args.titles:
            return _titles(args, workspace, named(workspace, args.titles, path))
        # A private copy has the ignored files too, of which the history may know nothing.
        if not workspace.git.is_copied(path):
            workspace.history.check_known(path)
        data = {"dry_run": args.dry_run} | workspace.upkeep.plan_forget(path)
        data |= _remove_copies(workspace, path, data["paths"], dry_run=True)
        if args.dry_run:
            return emit(args, data, lambda: _lines("This would remove", data))
        confirm(f"This removes {_describe(data)}, for good.", yes=args.yes, **data)
        with progress_bars() as progress:
            data |= workspace.upkeep.forget(path, progress)
        data |= _remove_copies(workspace, path, data["paths"], dry_run=False)
    return emit(args, data, lambda: _lines("Removed", data))


def _remove_copies(
    workspace: Workspace, path: str, names: list[str], *, dry_run: bool
) -> dict[str, Any]:
    """A copy goes whole, since its commands and its commits may have put the text anywhere."""
    places = [path, *(os.path.abspath(each).replace(os.sep, "/") for each in names)]
    removal = workspace.git.remove_copies(places, dry_run=dry_run)
    return {"copies": removal.removed, "copies_in_use": removal.in_use}


def _titles(args: argparse.Namespace, workspace: Workspace, name: str) -> int:
    if not (count := workspace.upkeep.forget_titles(name, dry_run=True)):
        raise GateError("not_found", f"No title of {name} is kept. See `casgate status`.")
    data = {"dry_run": args.dry_run, "titles": count}
    if not args.dry_run:
        confirm(f"This removes the titles of {name}, for good.", yes=args.yes, **data)
        workspace.upkeep.forget_titles(name, dry_run=False)
    verb = "This would remove" if args.dry_run else "Removed"
    return emit(args, data, lambda: [safe_line(f"{verb} the titles of {name}.")])


def _describe(data: dict[str, Any]) -> str:
    counts = f"{counted(data['versions'], 'version')} and {counted(data['drafts'], 'draft')}"
    titles = f", and the titles of {counted(data['titles'], 'conversation')}" * bool(data["titles"])
    copies = f", and {data['copies']} private {'copy' if data['copies'] == 1 else 'copies'}"
    also = titles + (copies if data["copies"] else "")
    return f"the text of {counts} of {_names(data['paths'] or [data['path']])}{also}"


def _lines(verb: str, data: dict[str, Any]) -> list[str]:
    cautions = {
        "still_exist": "These still exist, and what they hold now is stored as they are used",
        "same_bytes": "The history of these holds one of the same texts, and keeps it",
        "set_aside": "These damaged stores may hold the text; delete them by hand",
        "copies_in_use": "These private copies are in use, and may hold the text; run this again "
        "once their commands have ended",
    }
    return [safe_line(f"{verb} {_describe(data)}.")] + [
        paint(f"{caution}: {_names(data[field])}", "yellow")
        for field, caution in cautions.items()
        if data[field]
    ]


def _names(paths: list[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if paths[_NAMED:] else ""
    return ", ".join(paths[:_NAMED]) + more
