"""Runs any command in the same frame, which turns errors into text or JSON and an exit code."""

import argparse
import gc
import json
import os
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from typing import Any

from ..store.base.errors import Code, GateError
from .terminal import safe_line, safe_text, warn

Line = str | bytes
"""Text is printed as a line, and bytes are written exactly as they are."""

EXIT_CODES_HELP = (
    "exit codes: 0 done, 1 fault or damage, 2 bad arguments or not confirmed,\n"
    "3 refused for a conflict or a claim, 4 not found, 5 busy"
)
_EXIT_CODES: dict[Code, int] = {
    "invalid_arguments": 2,
    "conflict": 3,
    "claimed": 3,
    "suspect_write": 3,
    "not_found": 4,
    "busy": 5,
}
_INTERRUPTED = 130
_BROKEN_PIPE = 141


@contextmanager
def importing() -> Generator[None]:
    """Imports make many objects and no garbage, so spare the collector those, now and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def run_command(run: Callable[[], int], *, as_json: bool) -> int:
    # A terminal in another encoding shows what it can of a name, instead of failing.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    try:
        try:
            code = run()
        except GateError as error:
            code = report(error, as_json=as_json)
        except BrokenPipeError:
            raise
        except OSError as error:
            code = report(GateError("io_error", str(error)), as_json=as_json)
        sys.stdout.flush()
    except OSError as error:
        # Python would flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        warn(str(error))
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return code


def emit(
    args: argparse.Namespace, data: dict[str, Any], lines: Callable[[], Iterable[Line]]
) -> int:
    """Print a command's result, as JSON or as the lines, and return the exit code for success."""
    for line in [json.dumps(data, indent=2)] if args.json else lines():
        if isinstance(line, str):
            print(line)
            continue
        sys.stdout.flush()
        # One write to a pipe may take only a part.
        rest = memoryview(line)
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
    return 0


def report(error: GateError, *, as_json: bool) -> int:
    """Print an error, and return its exit code."""
    if as_json:
        print(json.dumps(error.as_json(), indent=2))
    else:
        first, *rest = error.message.split("\n") if error.code == "io_error" else [error.message]
        warn(first)
        for line in rest:  # A program such as a git hook has said this.
            print("  " + safe_line(line), file=sys.stderr)
        if command := error.fields.get("command"):
            print("  " + safe_text(command), file=sys.stderr)
        if error.reason == "no_name":
            print("Run it again with --path FILE, to name the file.", file=sys.stderr)
        for clash in error.fields.get("clashes", ()):
            print(f"\nclash {safe_line(clash['clash'])}", file=sys.stderr)
            for side in ("current", "yours"):
                print(f"[{side}]\n{safe_text(clash[side]).rstrip()}", file=sys.stderr)
        if more := error.fields.get("more_clashes"):
            print(f"\nAnd {more} more, shown once these are settled.", file=sys.stderr)
        if error.fields.get("clashes"):
            choices = (c for each in error.fields["clashes"] for c in each.get("choices", ()))
            options = ["--" + c.replace("text", "text CLASH TEXT") for c in dict.fromkeys(choices)]
            print(f"\nRun it again with one of: {', '.join(options)}", file=sys.stderr)
    return exit_code(error)


def exit_code(error: GateError) -> int:
    return _EXIT_CODES.get(error.code, 1)
