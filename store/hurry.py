"""Lets a caller try a call on a thread that must not be held up, such as an event loop's.

Handing a small call to another thread and back costs about as much as the call. In a hurry, the
store raises `NotQuick` instead of waiting long for a lock or taking on a large text. That is always
before the commit point, so the same call can then be made again at leisure.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_MOST_COPIED = 2 * 1024 * 1024
_MOST_COMPARED = 64 * 1024
_MOST_SECONDS = 0.02


class NotQuick(Exception):
    pass


class _Thread(threading.local):
    hurried = False


_thread = _Thread()


def run(call: Callable[[], T], *, hurried: bool) -> T:
    was, _thread.hurried = _thread.hurried, hurried
    try:
        return call()
    finally:
        _thread.hurried = was


def copying(size: int) -> None:
    """Ahead of reading, hashing or writing that many bytes."""
    if size > _MOST_COPIED and _thread.hurried:
        raise NotQuick


def comparing(size: int) -> None:
    """Ahead of a diff or a merge, which costs far more for each byte."""
    if size > _MOST_COMPARED and _thread.hurried:
        raise NotQuick


def patience(seconds: float) -> float:
    """How long to wait now. If that is less than `seconds` and runs out, raise `NotQuick`."""
    return min(seconds, _MOST_SECONDS) if _thread.hurried else seconds
