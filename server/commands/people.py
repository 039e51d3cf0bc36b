"""The frame of the commands for people: options, the workspace, JSON, errors and exit codes."""

import argparse
import getpass
import json
import os
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, contextmanager
from functools import wraps
from typing import Any, NoReturn

from ...store.access import Access
from ...store.base.errors import Code, GateError
from ...store.base.records import Actor
from ...store.local.backend import LocalBackend
from ...store.workspace import Workspace, is_postgres, store_named
from ..terminal import paint, paint_diff, safe_line, safe_text, warn
from .options import add_store_options

Run = Callable[[argparse.Namespace], int]

DIFF_CHARS = 200_000_000
"""No diff of two guarded files is cut at this."""

_HOLDER = "a casgate command"
_BROKEN_PIPE = 141
_LARGEST = 10**15
_EXIT_CODES: dict[Code, int] = {
    "invalid_arguments": 2,
    "conflict": 3,
    "claimed": 3,
    "not_found": 4,
    "busy": 5,
}
_CODES_HELP = (
    "exit codes: 0 done, 1 fault or damage, 2 bad arguments or not confirmed,\n"
    "3 refused for a conflict or a claim, 4 not found, 5 busy"
)


def add_common(parser: argparse.ArgumentParser, *examples: str, more: str = "") -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, errors included")
    add_store_options(parser)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    shown = "".join(f"\n  casgate {each}" for each in examples)
    parser.epilog = "\n\n".join(filter(None, (more, f"examples:{shown}", _CODES_HELP)))
    if "--json" in sys.argv:

        def refuse(message: str) -> NoReturn:
            sys.exit(_report(GateError("invalid_arguments", message), as_json=True))

        parser.error = refuse


def add_place(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="a file or a folder; default: the current folder"
    )


def positive(word: str) -> int:
    if not (word.isascii() and word.isdigit() and len(word) < 20 and 0 < int(word) < _LARGEST):
        raise argparse.ArgumentTypeError(f"{word[:40]!r} is not a whole number from 1")
    return int(word)


def agent_name(word: str) -> str:
    if not word or not word.isprintable():
        raise argparse.ArgumentTypeError(f"{word[:40]!r} is not an agent's name")
    return word


def command(run: Run) -> Run:
    @wraps(run)
    def guarded(args: argparse.Namespace) -> int:
        # A terminal in another encoding shows what it can of a name, instead of failing.
        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")
        try:
            try:
                code = run(args)
            except GateError as error:
                code = _report(error, as_json=args.json)
            sys.stdout.flush()
        except OSError as error:
            # Python would flush again as it exits, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                return _BROKEN_PIPE
            warn(str(error))
            return 1
        return code

    return guarded


@contextmanager
def opened(
    args: argparse.Namespace, name: str | None, *, anywhere: bool = True
) -> Generator[tuple[Workspace, str]]:
    """The workspace, and the real path for a name, which need not exist any more.

    A person may reach all of their own store. Names in the current folder are shown from there.
    """
    here = _current_folder()
    drive = os.path.splitdrive(os.path.join(here, os.path.expanduser(name or "")))[0] + os.sep
    with closing(workspace_on(args, [here, drive] if anywhere else [here])) as workspace:
        yield workspace, workspace.access.resolve("." if name is None else name, above=True)


def workspace_on(args: argparse.Namespace, folders: Sequence[str]) -> Workspace:
    """The folders need not exist. A PostgreSQL workspace has none on this machine."""
    store = store_named(args.store)
    if is_postgres(store) or args.workspace is not None:
        return Workspace.open((), store, name=args.workspace, holder=_HOLDER)
    # Only a server may replace a damaged store. A look at one must leave it as it is.
    backend = LocalBackend(store, _HOLDER, repair=False)
    roots = dict.fromkeys(backend.real_path(os.path.expanduser(each)) for each in folders)
    return Workspace(Access.of(backend, list(roots), False, ()))


def actor_of(agent: str | None, tool: str, note: str | None) -> Actor:
    if agent is None:
        try:
            agent = getpass.getuser()
        except (KeyError, OSError):
            agent = "person"
    # Bytes in an argument that are not UTF-8 cannot be stored.
    return Actor(agent, tool, note and note.encode(errors="replace").decode())


def emit(args: argparse.Namespace, data: dict[str, Any], lines: Callable[[], Sequence[str]]) -> int:
    if args.json:
        print(json.dumps(data, indent=2))
    elif text := "\n".join(lines()):
        print(text)
    return 0


def diff_lines(file: dict[str, Any]) -> list[str]:
    old = f"{file['from_path']} (number {file['from_number']})" if file["from_path"] else "nothing"
    new = f"{file['path']} (number {file['number']})"
    body = paint_diff(file["diff"]) if file["diff"] else file.get("reason", "The same text.")
    return [paint(f"--- {old}", "bold"), paint(f"+++ {new}", "bold"), body]


def _report(error: GateError, *, as_json: bool) -> int:
    if as_json:
        print(json.dumps({"error": error.code, "message": error.message} | error.fields, indent=2))
    else:
        warn(error.message)
        for clash in error.fields.get("clashes", ()):
            print(f"\nclash {safe_line(clash['clash'])}", file=sys.stderr)
            for side in ("current", "yours"):
                print(f"[{side}]\n{safe_text(clash[side]).rstrip()}", file=sys.stderr)
        if more := error.fields.get("more_clashes"):
            print(f"\nAnd {more} more, shown once these are settled.", file=sys.stderr)
    return _EXIT_CODES.get(error.code, 1)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.environ.get("PWD", os.sep)
