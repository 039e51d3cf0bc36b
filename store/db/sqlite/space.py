"""Keeps enough room beside the store for `prune` and `forget` to work once the disk is full.

SQLite has to write its log before it can delete anything. So a small reserve file is held back, and
no large write may leave less room than moving it from the log into the database takes.
"""

import os
import shutil
from contextlib import suppress

RESERVE = ".reserve"
RESERVE_BYTES = 2 * 1024 * 1024
_LARGE_WRITE_BYTES = 256 * 1024
_CACHED_BYTES = 2 * 1024 * 1024
"""SQLite holds this much of a transaction in memory, and has logged the rest already."""


def free_bytes(store: str) -> int:
    return shutil.disk_usage(os.path.dirname(store)).free


def keep_reserve(store: str, leaving: int = RESERVE_BYTES) -> None:
    """Fill the reserve up, as far as that leaves this much of the disk free."""
    with suppress(OSError):
        fd = os.open(store + RESERVE, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with open(fd, "ab", buffering=0) as reserve:
            missing = min(RESERVE_BYTES - os.fstat(fd).st_size, free_bytes(store) - leaving)
            if missing > 0:
                # Zeros would take no room on a file system that compresses.
                reserve.write((os.urandom(RESERVE_BYTES // 16) * 16)[:missing])


def spend_reserve_if_full(store: str) -> bool:
    with suppress(OSError):
        if free_bytes(store) < RESERVE_BYTES:
            os.unlink(store + RESERVE)
            return True
    return False


def is_nearly_full(store: str) -> bool:
    return free_bytes(store) < 4 * RESERVE_BYTES


def has_room_to_commit(store: str, added: int) -> bool:
    """Tell whether a transaction that adds this many bytes can be logged and then moved over."""
    return added < _LARGE_WRITE_BYTES or free_bytes(store) > added + min(added, _CACHED_BYTES)


def stored_bytes(store: str) -> int:
    size = 0
    for ending in ("", "-wal"):
        with suppress(FileNotFoundError):
            size += os.stat(store + ending).st_size
    return size
