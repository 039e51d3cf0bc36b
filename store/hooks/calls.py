"""Describes a call of a client's own tool, in terms that do not depend on the client."""

import sys
from typing import NamedTuple

from ..base.requests import Change, Edit
from .patch import changes_in


class CellEdit(NamedTuple):
    """Replaces, inserts or deletes one cell of a notebook."""

    path: str
    cell: str
    mode: str
    source: str


class Call(NamedTuple):
    """Has `changes`, a `cell` or a `command`. Its paths are absolute, and it has no versions."""

    id: str
    """This is the same before and after the call."""
    tool: str
    changes: tuple[Change, ...] = ()
    cell: CellEdit | None = None
    command: str | None = None
    folder: str = ""
    """The command starts in this folder."""
    in_powershell: bool = False
    in_background: bool = False
    """The client leaves the command running."""
    may_start_elsewhere: bool = False
    """The model may have chosen another folder, which its client does not tell."""
    in_parallel: bool = False
    """The agent's other calls may run beside it, and its client reports the end of each."""

    def writing(self, path: str, text: str) -> "Call":
        return self._replace(changes=(Change("write", path, content=text),))

    def editing(self, path: str, *edits: Edit) -> "Call":
        if not edits[0].old_text:  # This is how an edit makes a file.
            return self.writing(path, edits[0].new_text)
        return self._replace(changes=(Change("edit", path, edits=edits),))

    def patching(self, patch: str, folder: str) -> "Call":
        return self._replace(changes=tuple(changes_in(patch, folder)))

    def running(
        self, command: str, folder: str, *, in_powershell: bool = sys.platform == "win32"
    ) -> "Call":
        return self._replace(command=command, folder=folder, in_powershell=in_powershell)
