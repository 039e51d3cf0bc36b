"""Tunes a process that does nothing but serve."""

import ctypes
import gc
import sys

from pydantic import BaseModel

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_MEGABYTE = 1 << 20


def defer_models() -> None:
    """Have the models that are defined from now on built at their first use.

    Importing any part of the SDK defines all of its hundreds, and a conversation needs few.
    """
    BaseModel.model_config["defer_build"] = True


def tune_process() -> None:
    # A thread that holds the store's lock gives up the GIL at each of some hundred system calls.
    # At the usual 5 ms, a merge on another thread would stretch that to half a second.
    # Windows counts in whole milliseconds, and threads spin if that comes to none.
    sys.setswitchinterval(0.001 if sys.platform == "win32" else 0.0002)
    # Calls and merges make many objects and hardly any cycles, so most collections find nothing.
    gc.set_threshold(20_000)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Buffers for usual files are reused without page faults, those for large ones go back to
        # the system, and no thread keeps a heap of its own.
        mallopt(_MMAP_THRESHOLD, 4 * _MEGABYTE)
        mallopt(_TRIM_THRESHOLD, 24 * _MEGABYTE)
        mallopt(_ARENA_MAX, 1)
