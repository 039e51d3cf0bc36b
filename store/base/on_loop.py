"""Lets a caller try a call on a thread that must not be held up, such as an event loop's.

Handing a small call to another thread and back costs about as much as the call. On the loop, the
store raises `WouldBlock` instead of waiting long for a lock or taking on a large text. That is
always before the commit point, so the same call can then be made again on a thread.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_MAX_COPY_BYTES = 2 * 1024 * 1024
_MAX_DIFF_BYTES = 64 * 1024
_MAX_WAIT_SECONDS = 0.02


class WouldBlock(Exception):
    """The call would hold up the event loop. It changed nothing, so repeat it on a thread."""


class _Thread(threading.local):
    on_loop = False
    answers: dict[object, Any] | None = None


_thread = _Thread()


def run(call: Callable[[], T], *, on_loop: bool) -> T:
    """Make the call, and note for its duration whether this thread is the event loop's."""
    was = _thread.on_loop, _thread.answers
    _thread.on_loop, _thread.answers = on_loop, {} if on_loop else None
    try:
        return call()
    finally:
        _thread.on_loop, _thread.answers = was


def once(question: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Ask only once in a call on the loop. It is brief, and all its requests came before it."""
    if (answers := _thread.answers) is None:
        return question(*arguments)
    if (key := (question, arguments)) not in answers:
        answers[key] = question(*arguments)
    return answers[key]


def ask_again() -> None:
    """Drop the answers that `once` has kept."""
    if _thread.answers:
        _thread.answers.clear()


def leave() -> None:
    """Raise `WouldBlock` if this thread runs the event loop."""
    if _thread.on_loop:
        raise WouldBlock


def check_size(size: int) -> None:
    """Raise `WouldBlock` if that many bytes are too much work for the event loop."""
    if size > _MAX_COPY_BYTES and _thread.on_loop:
        raise WouldBlock


def check_diff_size(size: int) -> None:
    """Raise `WouldBlock` if a diff or a merge of that many bytes is too much for the loop."""
    if size > _MAX_DIFF_BYTES and _thread.on_loop:
        raise WouldBlock


def patience(seconds: float) -> float:
    """Return how long this thread may wait, up to `seconds`.

    A caller whose wait was shortened raises `WouldBlock` when it runs out.
    """
    return min(seconds, _MAX_WAIT_SECONDS) if _thread.on_loop else seconds
