"""Finds what has changed from outside in a whole folder."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from ..errors import Raced
from ..ledger import versions
from . import disk

if TYPE_CHECKING:
    from .backend import LocalBackend

_BATCH = 100


def refresh(backend: "LocalBackend", folder: str, wanted: Callable[[str], bool]) -> None:
    with backend.tables() as sql:
        heads = versions.heads_in(sql, folder)
    stale = [path for path, (_, stamp) in heads.items() if wanted(path) and _moved_on(path, stamp)]
    for start in range(0, len(stale), _BATCH):
        with suppress(Raced):
            backend.snapshot(stale[start : start + _BATCH], reading=True)


def _moved_on(path: str, stamp: str | None) -> bool:
    try:
        return disk.stamp_of(os.lstat(path)) != stamp
    except OSError:
        return True
