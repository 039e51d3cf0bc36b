"""Prints changes as patches: exact ones for a pipe or a file, and safe ones for a terminal."""

import sys
from collections.abc import Callable, Iterable
from functools import partial

from ...store.base.errors import GateError
from ...store.base.records import FileChange
from ...store.workspace import Workspace
from ..frame import Line
from ..terminal import paint_diff, warn


def is_piped() -> bool:
    return not sys.stdout.isatty()


def patch_lines(workspace: Workspace, changes: Iterable[FileChange]) -> list[Line]:
    return [line for c in changes for line in _lines(partial(workspace.history.patch, c))]


def version_patch(workspace: Workspace, name: str, old: int | None, new: int) -> list[Line]:
    """Return the patch between two numbers. `old` defaults to the one before `new`."""
    history = workspace.history
    return _lines(lambda: history.patch(history.change(workspace.resolve(name), old, new)))


def _lines(make: Callable[[], bytes]) -> list[Line]:
    """A file that can have no patch is named on stderr, and the others are still printed."""
    try:
        patch = make()
    except GateError as error:
        if error.code not in ("not_found", "not_allowed"):
            raise
        warn(error.message)
        return []
    if is_piped() or not patch:
        return [patch]
    text, binary, _ = patch.decode(errors="replace").partition("\nGIT binary patch\n")
    return [paint_diff(text + "\n(binary)" * bool(binary))]
