"""Picks some conversations' work out of the changed files."""

import os
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ..base.errors import GateError
from ..base.git import Repository
from ..base.names import Whose, conversation_of
from ..base.records import OUTSIDE, FileChange
from .branches import Taken
from .carrying import Entangled, Share, Text, bring
from .private_copy import Files
from .shares import Wanted
from .steps import Owner
from .working_tree import ChangedFile

Json = dict[str, Any]
Show = Callable[[str], str]

_FILES_NAMED = 10


def everyone(_: Owner) -> bool:
    return True


class Part(NamedTuple):
    """Holds the wanted owners' part of one file."""

    file: ChangedFile
    wanted: Wanted
    old: Text
    share: Share
    """This is `old` with their changes."""

    @property
    def moves(self) -> bool:
        return bool(self.file.mover and self.wanted(self.file.mover))

    @property
    def branches(self) -> list[str]:
        return list(dict.fromkeys(each.branch for each in self.file.committed.taken))

    @property
    def change(self) -> FileChange:
        assert not isinstance(self.share, Entangled)
        file = self.file
        return FileChange(
            file.source, file.path if self.moves else file.source, self.old, self.share
        )

    @property
    def is_empty(self) -> bool:
        return self.share == self.old and not (self.moves and self.old is not None)

    @property
    def needs_branch(self) -> bool:
        """Tell, after `on`, whether the change is not one for that branch."""
        return self.is_empty or isinstance(self.share, Entangled)

    def on(self, branch: str | None) -> "Part":
        """Leave out the work that went to other branches."""
        if isinstance(self.share, Entangled) or set(self.branches) <= {branch}:
            return self
        old = self.file.committed.text([branch])
        # What only takes work back concerns no branch but that work's.
        if branch not in self.branches and self.file.is_clean:
            return self._replace(old=None, share=None)
        return self._replace(old=old, share=bring(self.file.path, self.old, self.share, old))

    def describe(self, show: Show) -> Json:
        file, share = self.file, self.share
        others = (conversation_of(each.name) for each in file.owners if not self.wanted(each))
        fields: Json = {
            "path": show(file.path),
            "action": "delete" if share is None else "create" if self.old is None else "change",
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
    """Holds what a commit on a branch would take. The current branch has no name here."""

    def __init__(self, files: Sequence[ChangedFile], whose: Whose, branch: str | None) -> None:
        self.whose, self._files, self._branch = whose, files, branch
        self._pairs: list[tuple[Part, Part]] = []
        """Each part is here as a change to all that is committed, and as one for the branch."""
        for file in files:
            shares = file.shares
            if file.path in whose.whole:
                whole = Part(file, everyone, file.committed.text([branch]), shares.now)
                self._pairs.append((whole, whole))
            elif any(map(self._is_wanted, file.owners)):
                own = Part(file, self._is_wanted, shares.committed, shares.of(self._is_wanted))
                self._pairs.append((own, own.on(branch)))
        self.parts = [each for _, each in self._pairs if not each.is_empty]
        self.entangled = [each for each in self.parts if isinstance(each.share, Entangled)]

    def for_patch(self) -> list[Part]:
        """Return the parts, with those that only another branch can take."""
        return [own if each.needs_branch else each for own, each in self._pairs if not own.is_empty]

    def taken(self, repository: Repository) -> list[Taken]:
        """Return the changes, for a branch's record."""
        found: list[Taken] = []
        for part in self.parts:
            names = [conversation_of(each.name) for each in part.file.owners if part.wanted(each)]
            names = [each for each in dict.fromkeys(names) if each != OUTSIDE]
            source, path, old, new = part.change
            # A whole file brings other branches' work along, which must not count twice.
            middle = [part.file.shares.committed] * (part.file.path in self.whose.whole)
            ways = [(path, [old, *middle, new])]
            if source != path:
                ways = [(source, [old, None]), (path, [None, new])]
            for each, texts in ways:
                name = repository.name_of(each)
                found += (Taken(name, names, a, b) for a, b in pairwise(texts) if a != b)
        return found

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
            for file, wanted, *_ in enough.entangled:
                needed = [conversation_of(each.name) for each in file.shares.needed_by(wanted)]
                if OUTSIDE in needed or not isinstance(file.shares.of(wanted), Entangled):
                    whole += (file.path,)
                else:
                    names = tuple(dict.fromkeys([*names, *needed]))
            enough = Selection(self._files, Whose(names, self.whose.unsure, whole), self._branch)
        files = [each.describe(show) for each in self.entangled]
        where: list[str] = []
        for part, file in zip(self.entangled, files, strict=True):
            branches = [f"work on branch {b}" for b in part.branches if b != self._branch]
            where.append(f"{file['path']} ({', '.join(file['shared_with'] + branches)})")
        raise GateError(
            "conflict",
            f"The changes by {self.whose} cannot be separated from other changes in: "
            f"{listed(where)}.",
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


def changes_of(parts: Sequence[Part]) -> list[FileChange]:
    """Return the changes that can be separated."""
    return [each.change for each in parts if not isinstance(each.share, Entangled)]


def files_of(repository: Repository, parts: Sequence[Part], *, extends: bool = False) -> Files:
    """Return what to write to a copy. A mode goes along where nobody else has a share.

    A commit that `extends` a branch leaves executable what somebody has made so there.
    """
    files: Files = {}
    for part in parts:
        change = part.change
        if change.old is not None:
            files.setdefault(repository.name_of(change.old_path), None)
        if change.new is not None:
            is_kept = change.old is not None and not part.moves
            executable = os.access(part.file.path, os.X_OK)
            is_shared = not all(map(part.wanted, part.file.owners))
            stays = is_kept and (is_shared or (extends and not executable))
            files[repository.name_of(change.path)] = change.new, None if stays else executable
    return files


def listed(names: Sequence[str]) -> str:
    more = len(names) - _FILES_NAMED
    return ", ".join(names[:_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")
