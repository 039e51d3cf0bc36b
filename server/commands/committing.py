"""Holds what the commands that change files share: their options, and the commit."""

import argparse
from typing import Any, Literal

from ...store.base.errors import GateError
from ...store.base.requests import Committed, Request, Resolution
from ...store.workspace import Workspace, commit_fields
from ..frame import Line, emit
from ..terminal import paint, paint_diff
from .common import DIFF_CHARS, actor_of
from .patches import is_piped, patch_lines

_EVERY = "*"
_SIDES: tuple[Literal["yours", "current", "both"], ...] = ("yours", "current", "both")


def add_change_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the diff, and write nothing")
    parser.add_argument("--agent", metavar="NAME", help="for the history; default: your user name")
    parser.add_argument("--note", metavar="TEXT", help="why, for the history")


def add_clash_options(parser: argparse.ArgumentParser, *, yours: str, current: str) -> None:
    group = parser.add_argument_group(
        "clashes", "Each settles the CLASH with that printed name, or with no name all the others."
    )
    for side, help_ in zip(_SIDES, (yours, current, "keep both, the file's first"), strict=True):
        group.add_argument(
            f"--{side}", action="append", nargs="?", const=_EVERY, metavar="CLASH", help=help_
        )


def resolutions_of(
    args: argparse.Namespace, operand: str | None
) -> tuple[dict[str, Resolution], str | None]:
    """Return the sides that were chosen, and the operand, which may follow a bare `--yours`."""
    chosen: dict[str, Resolution] = {}
    for side in _SIDES:
        names: list[str] = getattr(args, side) or []
        for name in names:
            if name != _EVERY and "#" not in name and operand is None:
                operand, name = name, _EVERY
            if chosen.setdefault(name, Resolution(side, by_person=True)).take != side:
                what = "all clashes" if name == _EVERY else name
                raise GateError(
                    "invalid_arguments", f"Give {what} one of --yours, --current and --both."
                )
    return chosen, operand


def commit(
    args: argparse.Namespace,
    workspace: Workspace,
    request: Request,
    signature: tuple[str, str | None],
    *,
    nothing: str = "Nothing to change: the files are that way already.",
) -> int:
    """Make or preview a change. `signature` is the command's name and its default note."""
    actor = actor_of(args.agent, signature[0], args.note or signature[1])
    result = workspace.commit(request, actor, preview_chars=DIFF_CHARS if args.dry_run else None)
    if result.preview and not result.preview["mergeable"]:
        message = f"The draft cannot land as it is. {result.preview.get('why', '')}"
        raise GateError("conflict", message.rstrip(), **result.preview)
    data = commit_fields(result, workspace.show) | {"dry_run": args.dry_run}
    return emit(
        args, data, lambda: [nothing] if result.nothing_landed else _lines(workspace, result, data)
    )


def _lines(workspace: Workspace, result: Committed, data: dict[str, Any]) -> list[Line]:
    done = f"commit {data['commit']}" if data["commit"] else "Dry run: nothing was written."
    lines: list[Line] = [paint(done, "yellow")]
    for file in data["files"]:
        what = f"from {file['moved_from']} to " if "moved_from" in file else ""
        number = f", now number {file['number']}" if file["number"] else ""
        lines.append(paint(f"{file['action']} {what}{file['path']}{number}", "bold"))
        if file.get("committed_in_git"):
            lines.append(paint("This undoes work that git has committed.", "yellow"))
        if "diff" in file and not is_piped():
            lines.append(paint_diff(file["diff"]))
    return lines + (patch_lines(workspace, result.changes) if is_piped() else [])
