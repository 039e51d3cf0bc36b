"""Brings the target's files up to the source's, where that loses nothing."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from ...access import Access
from ...backend import Backend
from ...base.errors import GateError
from ...base.paths import parent
from ...base.progress import Progress
from ...base.records import Actor, State, VersionRow
from ...base.requests import CopiedFile, Copy
from ...base.retry import retrying
from ...commit.pipeline import commit
from ...commit.request import Job
from ...db.tables import versions
from ...db.tables.tallies import TRANSFER
from .inventory import Inventory, Skip, batches

_ABOUT_ONE_PATH = ("not_allowed", "invalid_arguments", "too_large", "claimed", "conflict")


class _Left(Exception):
    """Says why a file stays as it is."""

    def __init__(self, reason: str, *, blocked: bool = True) -> None:
        self.why = Skip(reason, blocked)


class Landing:
    def __init__(self, source: Backend, target: Access, inventory: Inventory, agent: str) -> None:
        self._source, self._target = source, target
        self._inventory, self._actor = inventory, Actor(agent, TRANSFER)
        self._counts = Counter(copied=0, removed=0, unchanged=0)

    def run(self, progress: Progress) -> Counter[str]:
        """Count the files, and add those that stay as they are to the inventory's `skipped`."""
        inventory, done = self._inventory, 0
        heads = [rows[-1] for _, rows in sorted(inventory.histories.items())]
        # Removals go first, since a folder may have taken a file's name.
        for removals in (True, False):
            chosen = (head for head in heads if (head.digest is None) == removals)
            for batch in batches(chosen, lambda head: head.size):
                self._files(batch)
                progress("Copying files", done := done + len(batch), len(heads))
        filled = set(map(parent, [*inventory.folders, *(h.path for h in heads if h.digest)]))
        for folder in inventory.folders:
            if folder not in filled:
                self._or_skip(folder, partial(self._commit, Copy((), (inventory.targets[folder],))))
        return self._counts

    def _files(self, heads: list[VersionRow]) -> None:
        """Copy the files in one commit or, if one of them is refused, each on its own."""
        if len(heads) == 1:
            self._or_skip(heads[0].path, partial(self._copy, heads))
            return
        try:
            self._copy(heads)
        except GateError as error:
            # Two names that the target takes for one keep racing each other, and end as `busy`.
            if error.code not in (*_ABOUT_ONE_PATH, "busy"):
                raise
            for head in heads:
                self._files([head])

    def _or_skip(self, path: str, job: Callable[[], None]) -> None:
        try:
            job()
        except GateError as error:
            if error.code not in _ABOUT_ONE_PATH:
                raise
            self._inventory.skipped[path] = Skip(error.message.rstrip("."), blocked=True)

    def _commit(self, request: Copy) -> None:
        commit(Job(self._target, request, self._actor))

    def _copy(self, heads: list[VersionRow]) -> None:
        places = [self._inventory.targets[head.path] for head in heads]
        states = retrying(lambda: self._target.backend.snapshot(places, lazy=places))
        files: list[CopiedFile] = []
        counts = Counter[str]()
        for head, place in zip(heads, places, strict=True):
            state = states[place]
            try:
                if self._is_behind(state, head):
                    files.append(CopiedFile(place, state.number, head.number, self._bytes_of(head)))
            except _Left as left:
                self._inventory.skipped[head.path] = left.why
                continue
            if head.digest != state.digest:
                counts["copied" if head.digest else "removed"] += 1
            elif head.digest:
                counts["unchanged"] += 1
        if files:
            self._commit(Copy(tuple(files)))
        self._counts.update(counts)

    def _is_behind(self, state: State, head: VersionRow) -> bool:
        """Tell whether the target's file is an earlier version of the source's, or is new there."""
        if state.kind == "folder" and head.digest:
            raise _Left("a folder is in the way")
        earlier = self._inventory.histories[head.path][:-1]
        if (state.head is None and state.kind != "file") or any(
            (each.number, each.digest) == (state.number, state.digest) for each in earlier
        ):
            return True
        if state.digest == head.digest:
            return False
        with self._target.backend.tables() as sql:
            same = versions.at(sql, state.path, head.number)
        if same and same.digest == head.digest:
            raise _Left("changed since it was copied", blocked=False)
        raise _Left("the two differ, and neither comes from the other")

    def _bytes_of(self, head: VersionRow) -> bytes | None:
        if not head.digest:
            return None
        with self._source.tables() as sql:
            data = self._source.blobs.text_of(sql, head)
        if data is not None:
            return data
        state = retrying(lambda: self._source.snapshot([head.path]))[head.path]
        if state.digest != head.digest:
            raise _Left("it changed during the copy")
        return state.read(0, state.size)
