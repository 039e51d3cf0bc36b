"""`casgate run` runs a command on HEAD and one conversation's work alone."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from ...store.base.errors import GateError
from ...store.base.names import covers
from ..terminal import warn
from .agents import ME, add_work_options, advising, whose
from .common import add_store_options, opened

_NOT_RUNNABLE, _NOT_FOUND, _SIGNALLED = 126, 127, 128


def configure(parser: argparse.ArgumentParser) -> None:
    add_work_options(parser, "whose work to run", required=True)
    add_store_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = (
        "It runs in a private copy, which has the files that git ignores too. Its output and its\n"
        "exit code are passed on, and what it writes stays in the copy.\n\n"
        "examples:\n  casgate run --by me -- npm test\n"
        "  casgate run --by reviewer -- sh -c 'make && make check'"
    )


def run(args: argparse.Namespace) -> int:
    if not (words := args.command[args.command[:1] == ["--"] :]):
        raise GateError("invalid_arguments", "Give a command to run, after `--`.")
    with opened(args, None) as (workspace, path), advising(args):
        git = workspace.git
        by = whose(workspace, args, git.top_of(path) or path)
        # A run of HEAD alone that passes must not hide a slip of the finger.
        known = workspace.history.agents(None) if ME not in args.by else by.names
        for name in by.names:
            if not any(covers(name, each) for each in known):
                raise GateError("not_found", f"No agent is named {name}. See `casgate commit`.")
        with git.alone(path, by) as (copy, written, warnings):
            for warning in warnings:
                warn(warning)
            os.makedirs(folder := copy.mirror.moved(path), exist_ok=True)
            env = copy.environment() | {"PWD": folder}
            is_watched = bool(written) and _mark_unread(written)
            status = _wait_for([*map(copy.mirror.moved, words)], folder, env, copy.lock)
            if is_watched and status not in (_NOT_RUNNABLE, _NOT_FOUND) and _are_unread(written):
                warn(
                    f"The command opened none of the files that {by} changed. If it should have, "
                    "it ran a stale build, or code that is installed outside the project."
                )
    return status


def _wait_for(words: list[str], folder: str, env: dict[str, str], lock: int) -> int:
    """Return a command's status as a shell would."""
    if sys.platform == "win32":  # Only a search finds `npm.cmd`.
        words[0] = shutil.which(words[0], path=env.get("PATH")) or words[0]
    try:
        child = subprocess.Popen(
            words, cwd=folder, env=env, pass_fds=() if sys.platform == "win32" else (lock,)
        )
    except OSError as error:
        warn(f"Cannot run {words[0]}: {error.strerror}.")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    # A terminal sends Ctrl-C to the command by itself.
    handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda _number, _frame: child.terminate()),
    }
    status = child.wait()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return status if status >= 0 else _SIGNALLED - status


def _mark_unread(paths: Sequence[str]) -> bool:
    """Zero the files' times of access. Tell whether the volume then notes that one is read."""

    def zero(path: str) -> None:
        os.utime(path, ns=(0, os.stat(path).st_mtime_ns))

    zero(paths[0])
    with open(paths[0], "rb") as probe:
        probe.read(1)
    is_noted = not _are_unread(paths[:1])
    for path in paths:
        zero(path)
    return is_noted


def _are_unread(paths: Sequence[str]) -> bool:
    with suppress(OSError):
        return not any(os.stat(path).st_atime_ns for path in paths)
    return False
