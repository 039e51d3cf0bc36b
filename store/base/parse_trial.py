"""Tries a parse in another process, since tree-sitter cannot always be interrupted.

After a long ambiguous passage, such as thousands of unclosed tags, one step of the parser takes
quadratic time. It reports no progress meanwhile, and holds the interpreter's lock. Only a process
can be ended there. That process runs this file, which therefore imports nothing of casgate's.
"""

import atexit
import faulthandler
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from importlib import import_module
from itertools import count
from typing import Any, cast

UNTRIED_BYTES = 16 * 1024
"""The worst step in a text of this size is about as long as a trial allows."""

_STEP_SECONDS = 0.5
_RECOVERY_SECONDS = 1
_BYTES_PER_SECOND = 200_000
_CHUNK = 8192
_MOST_IDLE = 2
_REPORTS_PER_ANSWER = 32
_MOST_FOLLOWED = 2500
"""A parse waits for the end of its trial after this many reports, each of 100 steps."""
_STACK_BYTES = 64 * 1024 * 1024
"""This is enough to free the deepest state that a parser can reach in those steps."""
_UNDER_WAY, _PARSED, _GIVEN_UP = b".", b"y", b"n"
_TREES_KEPT = 3
"""A merge has a base and two sides."""

Edit = tuple[int, int, int, tuple[int, int], tuple[int, int], tuple[int, int]]
"""These are the arguments of tree-sitter's `Tree.edit`."""

_idle: "list[subprocess.Popen[bytes]]" = []
_stack_size = threading.Lock()


class Trial:
    """Runs a parse in another process, so that the same parse can safely follow it here.

    A parser reports its progress at the same steps each time. So a parse that passes no report
    until the trial has reached the next one does only work that is known to end. If it is cut
    short, its parser must be passed to `abandon`.
    """

    def __init__(
        self, grammar: str, data: bytes, like: "Trial | None" = None, edits: Sequence[Edit] = ()
    ) -> None:
        """`grammar` names a module and its function.

        If the parse will reuse the tree of the trial `like` with those edits, so does this one.
        """
        self._worker: subprocess.Popen[bytes] | None = None
        self._lead = math.inf  # the number of reports by which the trial is ahead
        self._key = ""
        if len(data) <= UNTRIED_BYTES:
            return
        self._lead, self._key = 0, os.urandom(16).hex()
        header = json.dumps([grammar, len(data), self._key, like and like._key, edits])
        try:
            self._worker = _worker()
            assert self._worker.stdin
            self._worker.stdin.write(f"{header}\n".encode() + data)
            self._worker.stdin.flush()
        except OSError:
            self.close()

    def may_go_on(self) -> bool:
        """Wait until the parse may run on. Call this before it starts, and at each report."""
        if not self._lead:
            self._lead = self._next_lead()
        if not self._lead:
            return False
        self._lead -= 1
        return True

    def passes(self) -> bool:
        """Wait for the end of the trial, and say whether it parsed the text."""
        while self._worker:
            self._lead = self._next_lead()
        return self._lead == math.inf

    def _next_lead(self) -> float:
        answer = b""
        if not (worker := self._worker):
            return 0
        assert worker.stdout
        with suppress(OSError):
            answer = worker.stdout.read(1)
        if answer == _UNDER_WAY:
            return _REPORTS_PER_ANSWER
        if answer and len(_idle) < _MOST_IDLE:
            self._worker = None
            _idle.append(worker)
        self.close()
        return math.inf if answer == _PARSED else 0

    def close(self) -> None:
        """End the trial, if it still runs."""
        if worker := self._worker:
            self._worker = None
            _end(worker)


def parses_in_time(grammar: str, data: bytes) -> bool:
    """Wait for the whole trial of a text, and say whether it is safe to parse here."""
    with closing(Trial(grammar, data)) as trial:
        return trial.passes()


def abandon(parser: Any) -> None:
    """Free the state of a parse that was cut short.

    tree-sitter recurses once for each open ambiguity there, which could overflow a usual stack.
    """
    thread = threading.Thread(target=parser.reset)
    with _stack_size:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)
    thread.join()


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


def _answer(answer: bytes) -> None:
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()


def _try(grammar: str, data: bytes, old_trees: list[Any], leads: bool) -> Any:
    """Return the text's tree, or None if that takes too long. If it `leads`, tell its progress."""
    from tree_sitter import Language, Parser

    module, _, function = grammar.partition(".")
    parser: Any = Parser(Language(cast(object, getattr(import_module(module), function)())))
    started = renewed = time.process_time()
    reports = count(1)

    def read(offset: int, _point: object) -> bytes:
        return data[offset : offset + _CHUNK]

    def is_spent(_offset: int, has_failed: bool) -> bool:
        nonlocal renewed
        if leads and (done := next(reports)) <= _MOST_FOLLOWED and not done % _REPORTS_PER_ANSWER:
            _answer(_UNDER_WAY)
        if (now := time.process_time()) > renewed + _STEP_SECONDS / 10:
            renewed = now
            _die_after(_STEP_SECONDS)
        allowed = _RECOVERY_SECONDS + (0 if has_failed else len(data) / _BYTES_PER_SECOND)
        return now > started + allowed

    _die_after(_STEP_SECONDS)
    try:
        return parser.parse(read, *old_trees, progress_callback=is_spent)
    except ValueError:
        return None
    finally:
        _die_after(0)


def _serve() -> None:
    trees: dict[str, Any] = {}
    while header := sys.stdin.buffer.readline():
        grammar, size, key, like, edits = json.loads(header)
        data, old = sys.stdin.buffer.read(size), [trees[like].copy()] if like in trees else []
        for start, old_end, new_end, *points in edits if old else ():
            old[0].edit(start, old_end, new_end, *map(tuple, points))
        # Without the tree that the other parse reuses, the two take different steps.
        is_same_parse = like is None or bool(old)
        tree = _try(grammar, data, old, leads=is_same_parse)
        _answer(_PARSED if tree else _GIVEN_UP)
        # The fourth text is the merged one. All trees are freed then, while no parse waits.
        is_last = bool(old) and len(trees) >= _TREES_KEPT
        if is_last or not old:
            trees.clear()
        if tree and is_same_parse and not is_last:
            trees[key] = tree
        del tree, old


if __name__ == "__main__":
    _serve()
