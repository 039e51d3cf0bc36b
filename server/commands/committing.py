"""Holds what the commands that change files share: their options, and the commit."""

import argparse
import sys
from collections.abc import Callable
from typing import Any, Literal

from ...store.base.errors import GateError
from ...store.base.requests import Committed, Request, Resolution, Resolve
from ...store.workspace import Workspace, commit_fields
from ..frame import Line, emit
from ..terminal import confirm, local_time, paint, paint_diff, safe_line, warn
from .agents import ME, asking, named
from .common import actor_of
from .parts import InParts
from .patches import is_piped, patch_lines

_EVERY = "*"
_SIDES: tuple[Literal["yours", "current", "both"], ...] = ("yours", "current", "both")


def add_change_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dry-run", action="store_true", help="show the diff and a token, and write nothing")
    add("--confirm", metavar="TOKEN", help="do only what that dry run showed")
    add("-i", "--interactive", action="store_true", help="show the diff, and ask")
    parser.add_argument("--agent", metavar="NAME", help="for the history; default: whoever runs it")
    parser.add_argument("--note", metavar="TEXT", help="why, for the history")


def add_clash_options(parser: argparse.ArgumentParser, *, yours: str, current: str) -> None:
    group = parser.add_argument_group(
        "clashes", "Each settles the CLASH with that printed name, or with no name all the others."
    )
    for side, help_ in zip(_SIDES, (yours, current, "keep both, the file's first"), strict=True):
        group.add_argument(
            f"--{side}", action="append", nargs="?", const=_EVERY, metavar="CLASH", help=help_
        )
    group.add_argument(
        "--text",
        action="append",
        nargs=2,
        metavar=("CLASH", "TEXT"),
        help="put your own text there; - reads it from stdin",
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
    for name, text in args.text or ():
        if name in chosen:
            raise GateError("invalid_arguments", f"Give {name} either a side or one text.")
        chosen[name] = Resolution(text=sys.stdin.read() if text == "-" else text, by_person=True)
    return chosen, operand


def commit(
    args: argparse.Namespace,
    workspace: Workspace,
    request: Request,
    signature: tuple[str, str | None],
    *,
    nothing: str = "Nothing to change: the files are that way already.",
    closing: Callable[[Committed, list[int]], tuple[str, dict[str, str]]] | None = None,
) -> int:
    """Make or preview a change. `signature` is the command's name and its default note.

    `closing` gives a last line for a result and its commits, and the same as fields.
    """
    # Any other name may be a new one, and so is not taken for a part of an old one.
    agent = named(workspace, ME, workspace.roots[0]) if args.agent == ME else args.agent
    if agent is None and len(askers := asking(workspace)) == 1:
        agent = askers[0]
    actor = actor_of(agent, signature[0], args.note or signature[1])
    run = InParts(workspace, request, actor)

    def preview() -> Committed:
        result = run.preview()
        if result.preview and not result.preview["mergeable"]:
            message = f"The draft cannot land as it is. {result.preview.get('why', '')}"
            raise GateError("conflict", message.rstrip(), **result.preview)
        return result

    def fields(result: Committed) -> dict[str, Any]:
        several = {"commits": run.commits} if len(run.commits) > 1 else {}
        return commit_fields(result, workspace.show) | several | {"dry_run": bool(result.token)}

    def acts(result: Committed) -> bool:
        """A draft of which nothing lands is dropped, which is a change too."""
        return isinstance(request, Resolve) or not result.nothing_landed

    def show(result: Committed) -> int:
        data, hint = fields(result), []
        if result.token and acts(result) and not args.interactive:
            hint = [paint(f"To do exactly this, run it with --confirm {result.token}", "dim")]
        if closing:
            line, more = closing(result, run.commits)
            data, hint = data | more, [safe_line(line), *hint]
        patches = patch_lines(workspace, result.changes) if is_piped() and not args.json else []
        return emit(args, data, lambda: [*_lines(data, nothing), *hint, *patches])

    if args.dry_run:
        return show(preview())
    if args.interactive and (args.json or not sys.stdin.isatty()):
        raise GateError("invalid_arguments", "-i needs a terminal. Use --dry-run and --confirm.")
    while True:
        token = args.confirm
        if args.interactive:
            show(shown := preview())
            if not acts(shown):
                return 0
            sys.stdout.flush()
            confirm("This is what it would do.", yes=False)
            token = shown.token
        try:
            return show(run.commit(token))
        except GateError as error:
            if error.reason != "preview_changed":
                raise
            if args.interactive:
                warn(error.message)
                continue
            error.message += " Nothing was changed, and the new preview has a new token."
            if args.json:
                error.fields["preview"] = fields(preview())
            else:
                show(preview())
            raise


def _lines(data: dict[str, Any], nothing: str) -> list[Line]:
    left = [paint(f"left {each['path']}: {each['why']}", "yellow") for each in data.get("left", ())]
    if data["nothing_landed"]:
        return [*left, "Nothing is changed." if left else nothing]
    done = f"commit {data['commit']}" if data["commit"] else "Dry run: nothing was written."
    if "commits" in data:
        done = "commits " + ", ".join(map(str, data["commits"]))
    lines: list[Line] = [paint(done, "yellow")]
    for file in data["files"]:
        what = f"from {file['moved_from']} to " if "moved_from" in file else ""
        number = f", now number {file['number']}" if file["number"] else ""
        lines.append(paint(f"{file['action']} {what}{file['path']}{number}", "bold"))
        if file.get("committed_in_git"):
            lines.append(paint("This undoes work that git has committed.", "yellow"))
        if "diff" in file and not is_piped():
            lines.append(paint_diff(file["diff"]))
    lines += left
    for claim in data.get("claims", ()):
        until = local_time(claim["expires"])
        said = f"{claim['path']} is claimed by {claim['holder']} until {until}, which stops this."
        lines.append(paint(f"{said} `casgate release` frees it.", "yellow"))
    return lines
