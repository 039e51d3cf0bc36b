"""Tries a parse in another process first, since tree-sitter cannot always be interrupted.

After a long ambiguous passage, such as thousands of unclosed tags, one step of the parser takes
quadratic time. It reports no progress meanwhile, and holds the interpreter's lock. Only a process
can be ended there. That process runs this file, which therefore imports nothing of casgate's.
"""

import atexit
import faulthandler
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from importlib import import_module
from typing import Any, cast

UNTRIED_BYTES = 16 * 1024
"""The worst step in a text of this size is about as long as a trial allows."""

_STEP_SECONDS = 0.5
_RECOVERY_SECONDS = 1
_BYTES_PER_SECOND = 200_000
_CHUNK = 8192
_MOST_IDLE = 2
_TREES_KEPT = 3
"""A merge has a base and two sides."""

Edit = tuple[int, int, int, tuple[int, int], tuple[int, int], tuple[int, int]]
"""These are the arguments of tree-sitter's `Tree.edit`."""

_idle: "list[subprocess.Popen[bytes]]" = []


def parses_in_time(
    grammar: str, data: bytes, like: bytes = b"", edits: Sequence[Edit] = ()
) -> bool:
    """Say whether a text is safe to parse here. `grammar` names a module and its function.

    If the parse will reuse the tree of the text `like` with those edits, so does the trial.
    """
    if len(data) <= UNTRIED_BYTES:
        return True
    worker, answer = None, b""
    try:
        worker = _worker()
        assert worker.stdin and worker.stdout
        header = json.dumps([grammar, len(data), _key(grammar, like), edits])
        worker.stdin.write(f"{header}\n".encode() + data)
        worker.stdin.flush()
        answer = worker.stdout.read(1)
    except OSError:
        pass
    finally:
        if worker and answer and len(_idle) < _MOST_IDLE:
            _idle.append(worker)
        elif worker:
            _end(worker)
    return answer == b"y"


def _key(grammar: str, data: bytes) -> str:
    return grammar + sha256(data).hexdigest()


def _worker() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (worker := _idle.pop()).poll() is not None:
            _end(worker)
        return worker
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _end(worker: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), worker:
        worker.kill()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)


def _die_after(seconds: float) -> None:
    """Have this process ended unless this is called again in time. Zero calls that off."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)  # This clock stands still under load.
    elif seconds:
        faulthandler.dump_traceback_later(4 * seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _try(grammar: str, data: bytes, *old_tree: Any) -> Any:
    """Return the text's tree, or None if that takes too long."""
    from tree_sitter import Language, Parser

    module, _, function = grammar.partition(".")
    parser: Any = Parser(Language(cast(object, getattr(import_module(module), function)())))
    started = renewed = time.process_time()

    def read(offset: int, _point: object) -> bytes:
        return data[offset : offset + _CHUNK]

    def is_spent(_offset: int, has_failed: bool) -> bool:
        nonlocal renewed
        if (now := time.process_time()) > renewed + _STEP_SECONDS / 10:
            renewed = now
            _die_after(_STEP_SECONDS)
        allowed = _RECOVERY_SECONDS + (0 if has_failed else len(data) / _BYTES_PER_SECOND)
        return now > started + allowed

    _die_after(_STEP_SECONDS)
    try:
        return parser.parse(read, *old_tree, progress_callback=is_spent)
    except ValueError:
        return None
    finally:
        _die_after(0)


def _serve() -> None:
    trees: dict[str, Any] = {}
    while header := sys.stdin.buffer.readline():
        grammar, size, like, edits = json.loads(header)
        data, old = sys.stdin.buffer.read(size), [trees[like].copy()] if like in trees else []
        for start, old_end, new_end, *points in edits if old else ():
            old[0].edit(start, old_end, new_end, *map(tuple, points))
        tree = _try(grammar, data, *old)
        sys.stdout.buffer.write(b"y" if tree else b"n")
        sys.stdout.buffer.flush()
        if not old or len(trees) >= _TREES_KEPT:
            trees.clear()
        if tree:
            trees[_key(grammar, data)] = tree


if __name__ == "__main__":
    _serve()
