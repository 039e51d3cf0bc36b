"""Holds the options that commands share, and opens the workspace that those name."""

import argparse
import getpass
import os
from collections.abc import Generator, Sequence
from contextlib import closing, contextmanager

from ...store.base.records import Actor
from ...store.workspace import Workspace, is_postgres
from ..frame import EXIT_CODES_HELP

DIFF_CHARS = 200_000_000
"""No diff of two guarded files is longer than this, so none is cut."""

_LARGEST = 10**15


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, errors included")


def add_store_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        help="an SQLite file or a postgresql:// URL; default: $CASGATE_STORE, else "
        "~/.casgate/versions.db",
    )
    parser.add_argument(
        "--workspace", metavar="NAME", help="one of a PostgreSQL store's workspaces"
    )


def add_common(parser: argparse.ArgumentParser, *examples: str, more: str = "") -> None:
    """Add `--json` and the store's options, and end the help with `more` and the examples."""
    add_json_option(parser)
    add_store_options(parser)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    shown = "".join(f"\n  casgate {each}" for each in examples)
    parser.epilog = "\n\n".join(filter(None, (more, f"examples:{shown}", EXIT_CODES_HELP)))


def add_path(parser: argparse.ArgumentParser) -> None:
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


@contextmanager
def opened(
    args: argparse.Namespace, name: str | None, *, anywhere: bool = True
) -> Generator[tuple[Workspace, str]]:
    """Yield the workspace, and the real path for a name, which need not exist any more.

    A person may reach all of their own store. Names in the current folder are shown from there.
    """
    here = _current_folder()
    drive = os.path.splitdrive(os.path.join(here, os.path.expanduser(name or "")))[0] + os.sep
    with closing(open_workspace(args, [here, drive] if anywhere else [here])) as workspace:
        yield workspace, workspace.resolve("." if name is None else name, above=True)


def open_workspace(
    args: argparse.Namespace, folders: Sequence[str], *, create: bool = False
) -> Workspace:
    return Workspace.open_for_command(folders, args.store, name=args.workspace, create=create)


def actor_of(agent: str | None, tool: str, note: str | None) -> Actor:
    """Name who makes a change, which is the user unless `agent` says otherwise."""
    if agent is None:
        try:
            agent = getpass.getuser()
        except (KeyError, OSError):
            agent = "person"
    # Bytes in an argument that are not UTF-8 cannot be stored.
    return Actor(agent, tool, note and note.encode(errors="replace").decode())


def store_words(args: argparse.Namespace) -> list[str]:
    """Return the options with which a suggested command reaches the same store."""
    may_hold_password = args.store and is_postgres(args.store)
    options = {"--store": "URL" if may_hold_password else args.store, "--workspace": args.workspace}
    return [word for option, value in options.items() if value for word in (option, value)]


def as_operand(path: str) -> str:
    return "./" + path if path.startswith("-") else path


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.environ.get("PWD", os.sep)
