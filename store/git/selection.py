"""Picks some conversations' work out of the changed files."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..base.errors import GateError
from ..base.git import Repository
from ..base.names import Whose, conversation_of
from ..base.records import OUTSIDE, FileChange
from .private_copy import Files
from .shares import Entangled, Share, Wanted
from .steps import Owner
from .working_tree import ChangedFile

Json = dict[str, Any]
Show = Callable[[str], str]

_FILES_NAMED = 10


class Part(NamedTuple):
    """Holds the wanted owners' part of one file."""

    file: ChangedFile
    wanted: Wanted
    share: Share

    @property
    def moves(self) -> bool:
        return bool(self.file.mover and self.wanted(self.file.mover))

    def describe(self, show: Show) -> Json:
        file, share = self.file, self.share
        is_new = file.shares.committed is None
        others = (conversation_of(each.name) for each in file.owners if not self.wanted(each))
        fields: Json = {
            "path": show(file.path),
            "action": "delete" if share is None else "create" if is_new else "change",
            "shared_with": list(dict.fromkeys(others)),
            "separable": not isinstance(share, Entangled),
        }
        candidates = [name for each in filter(self.wanted, file.owners) for name in each.candidates]
        if candidates:
            fields["candidates"] = list(dict.fromkeys(map(conversation_of, candidates)))
        if self.moves and share is not None:
            fields |= {"action": "move", "moved_from": show(file.source)}
        return fields


class Selection:
    def __init__(self, files: Sequence[ChangedFile], whose: Whose) -> None:
        self.whose, self._files = whose, files
        self.parts: list[Part] = []
        for file in files:
            wanted: Wanted = (lambda _: True) if file.path in whose.whole else self._is_wanted
            if any(map(wanted, file.owners)):
                part = Part(file, wanted, file.shares.of(wanted))
                self.parts += [part] if part.moves or part.share != file.shares.committed else []
        self.entangled = [each for each in self.parts if isinstance(each.share, Entangled)]

    def changes(self) -> list[FileChange]:
        """Return the changes that can be separated."""
        return [change for _, change in self._changes()]

    def files(self, repository: Repository) -> Files:
        """Return what to write to a copy. A mode goes along where nobody else has a share."""
        files: Files = {}
        for part, change in self._changes():
            if change.old is not None:
                files.setdefault(repository.name_of(change.old_path), None)
            if change.new is not None:
                is_kept = change.old is not None and not part.moves
                is_shared = is_kept and not all(map(part.wanted, part.file.owners))
                executable = None if is_shared else os.access(part.file.path, os.X_OK)
                files[repository.name_of(change.path)] = change.new, executable
        return files

    def unsure(self) -> list[str]:
        """Return the paths with unsure changes that the caller has said nothing of."""
        whose = self.whose
        files = () if whose.unsure else self._files
        return [
            f.path
            for f in files
            if f.path not in whose.whole and any(map(self._may_be_wanted, f.owners))
        ]

    def check_sure(self, show: Show) -> None:
        if paths := list(map(show, self.unsure())):
            why = f"It is not sure whether {self.whose} made the changes in: {listed(paths)}."
            raise GateError("conflict", why, reason="unsure", files=paths)

    def check_separable(self, show: Show) -> None:
        """Refuse entangled work. The fields `by` and `whole` say what to add, for it to succeed."""
        if not self.entangled:
            return
        enough = self
        while enough.entangled:
            names, whole = enough.whose.names, enough.whose.whole
            for file, wanted, _ in enough.entangled:
                needed = [conversation_of(each.name) for each in file.shares.needed_by(wanted)]
                if OUTSIDE in needed:
                    whole += (file.path,)
                else:
                    names = tuple(dict.fromkeys([*names, *needed]))
            enough = Selection(self._files, Whose(names, self.whose.unsure, whole))
        files = [each.describe(show) for each in self.entangled]
        where = listed([f"{each['path']} ({', '.join(each['shared_with'])})" for each in files])
        raise GateError(
            "conflict",
            f"The changes by {self.whose} cannot be separated from uncommitted ones by others in: "
            f"{where}.",
            reason="inseparable",
            files=files,
            by=list(enough.whose.names[len(self.whose.names) :]),
            whole=list(map(show, enough.whose.whole[len(self.whose.whole) :])),
            unsure=bool(enough.unsure()),
        )

    def _is_wanted(self, owner: Owner) -> bool:
        is_included = self.whose.unsure == "include" and self._may_be_wanted(owner)
        return is_included or self.whose.covers(owner.name)

    def _may_be_wanted(self, owner: Owner) -> bool:
        return any(map(self.whose.covers, owner.candidates))

    def _changes(self) -> Iterator[tuple[Part, FileChange]]:
        for part in self.parts:
            if not isinstance(part.share, Entangled):
                file = part.file
                path = file.path if part.moves else file.source
                yield part, FileChange(file.source, path, file.shares.committed, part.share)


def listed(names: Sequence[str]) -> str:
    more = len(names) - _FILES_NAMED
    return ", ".join(names[:_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")
