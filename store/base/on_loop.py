"""Lets a caller try a call on a thread that must not be held up, such as an event loop's.

Handing a small call to another thread and back costs about as much as the call. On the loop, the
store raises `WouldBlock` instead of waiting long for a lock or taking on a large text. That is
always before the commit point, so the same call can then be made again on a thread.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_MOST_COPIED = 2 * 1024 * 1024
_MOST_COMPARED = 64 * 1024
_MOST_SECONDS = 0.02


class WouldBlock(Exception):
    pass


class _Thread(threading.local):
    on_loop = False


_thread = _Thread()


def run(call: Callable[[], T], *, on_loop: bool) -> T:
    was, _thread.on_loop = _thread.on_loop, on_loop
    try:
        return call()
    finally:
        _thread.on_loop = was


def check_size(size: int) -> None:
    """Raise `WouldBlock` if that many bytes are too much work for the event loop."""
    if size > _MOST_COPIED and _thread.on_loop:
        raise WouldBlock


def check_diff_size(size: int) -> None:
    """Raise `WouldBlock` if a diff or a merge of that many bytes is too much for the loop."""
    if size > _MOST_COMPARED and _thread.on_loop:
        raise WouldBlock


def patience(seconds: float) -> float:
    """How long to wait now. If that is less than `seconds` and runs out, raise `WouldBlock`."""
    return min(seconds, _MOST_SECONDS) if _thread.on_loop else seconds
