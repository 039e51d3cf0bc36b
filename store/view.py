"""Gives one request the files as they were at one moment, and their history."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from .access import Access
from .base.errors import GateError
from .base.paths import is_temporary, join
from .base.records import Child, Draft, State, VersionRow
from .base.requests import Batch
from .base.retry import retrying
from .base.signing import Receipt, Signer, number_in
from .db.tables import blobs, codec, drafts, versions

T = TypeVar("T")


class View:
    """Looks at each path once. A commit checks that all of them still hold, or plans again."""

    def __init__(self, access: Access, *, reading: bool = False) -> None:
        self.access = access
        self.backend = access.backend
        self._reading = reading
        self._states: dict[str, State] = {}
        self._last_base: tuple[VersionRow | None, bytes | None] = None, None
        self._drafts: dict[str, tuple[Draft, Batch] | None] = {}
        self._protected_names: dict[str, list[str]] = {}

    @property
    def signer(self) -> Signer:
        return Signer(self.backend.secret)

    def load(self, paths: Sequence[str], lazy: Collection[str] = ()) -> None:
        if new := [path for path in dict.fromkeys(paths) if path not in self._states]:
            self._states |= self.backend.snapshot(new, lazy=lazy, reading=self._reading)

    def state(self, path: str, *, lazy: bool = False) -> State:
        if path not in self._states:
            self.load([path], [path] if lazy else ())
        return self._states[path]

    def entry(self, state: State, number: int) -> VersionRow | None:
        if number == state.number:
            return state.head
        with self.backend.tables() as sql:
            return versions.at(sql, state.path, number)

    def text_of(self, entry: VersionRow | None) -> bytes | None:
        with self.backend.tables() as sql:
            return self.backend.blobs.text_of(sql, entry)

    def keep_text(self, state: State) -> None:
        """Give the history the text of a file that was loaded lazily, unless it is a secret."""
        if files := self.backend.working_copy:
            files.keep_text(state)

    def bytes_at(self, state: State, number: int) -> bytes | None:
        """Return a version's bytes: empty where there was no file, None where they are not kept."""
        if number and number == state.number:
            return state.read(0, state.size)
        entry = self.entry(state, number) if number else None
        if not number or (entry and not entry.digest):
            return b""
        # A stale change asks for its base several times, and a large one is in no cache.
        if self._last_base[0] != entry:
            self._last_base = entry, self.text_of(entry)
        return self._last_base[1]

    def version_at(self, state: State, number: int) -> VersionRow:
        """Find a version by its number, under an earlier name too. It may be a removal."""
        entry = self.entry(state, number)
        if entry is None and number < state.number:
            with self.backend.tables() as sql:
                older = versions.lineage(sql, state.path, state.number + 1)
                entry = next((each for each in older if each.number <= number), None)
        if entry is None or entry.number != number or not self.access.allows(entry.path):
            name = self.access.show(state.path)
            newest = f"Its newest is {state.number}." if state.number else "It has no history."
            raise GateError("not_found", f"{name} has no version number {number}. {newest}")
        return entry

    def past(self, state: State, number: int) -> tuple[VersionRow, bytes]:
        name, entry = self.access.show(state.path), self.version_at(state, number)
        if not entry.digest:
            raise GateError(
                "not_found", f"Number {number} of {name} is its removal. Take an earlier one."
            )
        data = state.read(0, state.size) if entry is state.head else self.text_of(entry)
        if data is None:
            raise GateError("not_found", f"The text of {name} at number {number} is not kept.")
        return entry, data

    def receipt(self, state: State, version: str) -> Receipt | None:
        """Return what a version says, or None if it is not one of this file's."""
        number = number_in(version)
        if not number:
            return None if number is None else Receipt(0, "whole")
        if entry := self.entry(state, number):
            return self.signer.check(version, state.path, entry.digest)
        with self.backend.tables() as sql:
            oldest = versions.oldest(sql, state.path)
        # A pruned one cannot be checked. Being stale, with no text to merge from, it does no harm.
        pruned = oldest and number < oldest.number and not oldest.other
        return Receipt(number, "whole") if pruned else None

    def version(self, state: State, like: Receipt | None = None) -> str:
        """Sign the current version, which allows what `like` allowed, or else is partial."""
        receipt = like._replace(number=state.number) if like else Receipt(state.number, "partial")
        return self.signer.version(state.path, state.digest, receipt)

    def draft(self, name: str) -> tuple[Draft, Batch] | None:
        if name not in self._drafts:
            with self.backend.tables() as sql:
                draft = drafts.get(sql, name)
            self._drafts[name] = draft and (draft, codec.unpack_batch(draft.body))
        return self._drafts[name]

    def check_unprotected(self, paths: Sequence[str]) -> None:
        if new := [path for path in paths if path not in self._protected_names]:
            self._protected_names |= self.access.protected_names(new)
        self.access.check_unprotected({path: self._protected_names[path] for path in paths})

    def may_have_drafts(self, path: str) -> bool:
        return True

    def bases(self, ids: Sequence[int]) -> Mapping[int, blobs.Base]:
        with self.backend.tables() as sql:
            return blobs.bases(sql, ids)

    def whereabouts(self, path: str, number: int) -> str | None:
        """Find where the file that a path held at a number is now, unless gone or out of reach."""
        with self.backend.tables() as sql:
            path, removal = versions.follow(sql, path, number)
        return path if removal is None and self.access.allows(path) else None

    def moved_to(self, path: str, number: int) -> str | None:
        now = self.whereabouts(path, number)
        return None if now == path else now

    def walk(self, folder: str, *, temporary: bool = False) -> Iterator[tuple[str, Child]]:
        """Yield everything below a folder, each folder before what is in it."""
        pending = [folder]
        while pending:
            for child in self.backend.children(above := pending.pop()):
                if not is_temporary(path := join(above, child.name)) or temporary:
                    yield path, child
                    if child.kind == "folder":
                        pending.append(path)

    def missing(self, state: State) -> GateError:
        """Return the error for a path that should be a file, and is not."""
        name, head = self.access.show(state.path), state.head
        if state.kind == "folder":
            return GateError("invalid_arguments", f"{name} is a folder. Name a file in it.")
        if head and (target := self.moved_to(state.path, head.number - 1)):
            shown = self.access.show(target)
            return GateError("not_found", f"{head.agent} moved {name} to {shown}.", moved_to=shown)
        if head:
            message = f"{name} does not exist. {head.agent} removed it in commit {head.commit}."
            return GateError("not_found", message, reason="removed")
        return missing_path(self.access, state.path)


def missing_path(access: Access, path: str) -> GateError:
    error = GateError("not_found", f"{access.show(path)} does not exist.", reason="missing")
    error.path = path
    return error


def look(access: Access, query: Callable[[View], T]) -> T:
    """Answer a question about the files, all at one moment."""
    return retrying(lambda: query(View(access, reading=True)))


def open_cursor(view: View, cursor: str) -> str:
    """Return the position in the history that a cursor stands for."""
    if values := view.signer.open_cursor("history", cursor):
        return values[0]
    raise GateError(
        "invalid_arguments", "`since` takes the `cursor` from an earlier listing of versions."
    )
