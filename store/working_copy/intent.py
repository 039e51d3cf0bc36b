"""Defines the durable record of a commit under way, whose steps can be done or taken back.

Its row also reserves its paths. Until the row goes, nothing else gives them a version.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

from ..base.chunks import chunks
from ..base.errors import Raced
from ..base.paths import parent, upwards
from ..base.records import VersionRow
from ..db.sqlite import intent_rows
from ..db.tables import codec
from ..db.tables.commits import Prepared
from ..db.tables.deltas import compress, decompress
from ..db.tables.sql import Sql
from ..system import platform
from .folders import Folders
from .steps import KINDS, Append, Step

T = TypeVar("T")
_NO_TICKET = "none"
_FROM_OUTSIDE = (Raced, FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError)
VERSIONS_PER_TURN = 2000
"""A move with more versions than this writes them in turns, so that others get the lock too."""


@dataclass
class Reservation:
    """Says what a commit keeps for itself."""

    paths: list[str]
    single_use_keys: list[str] = field(default_factory=list[str])
    """These are its idempotency keys, and the draft that it lands."""
    ticket: str = _NO_TICKET

    def first_of(self, paths: Iterable[str]) -> str | None:
        """Return the first of the paths that is at, above or below one of its own."""
        own, above = self._reach
        return next((p for p in paths if p in above or not own.isdisjoint(upwards(p))), None)

    def meets(self, other: "Reservation") -> bool:
        return bool(self.first_of(other.paths)) or not set(self.single_use_keys).isdisjoint(
            other.single_use_keys
        )

    def dumps(self) -> str:
        return json.dumps(
            {"paths": self.paths, "once": self.single_use_keys, "ticket": self.ticket}
        )

    @classmethod
    def loads(cls, text: str) -> Self:
        stored = json.loads(text)
        return cls(stored["paths"], stored.get("once", []), stored.get("ticket", _NO_TICKET))

    @cached_property
    def _reach(self) -> tuple[set[str], set[str]]:
        return set(self.paths), {folder for path in self.paths for folder in upwards(path)}


class _Text(NamedTuple):
    """Loads one field of an `VersionRow`, which is much quicker than all of them."""

    blob: int | None


class Pending(NamedTuple):
    id: int
    reservation: Reservation


@dataclass(slots=True)
class Intent:
    steps: list[Step]
    prepared: Prepared
    made: list[str] = field(default_factory=list[str])
    """These folders are made for its steps. The outermost comes first."""
    blobs: list[int] = field(default_factory=list[int])
    drafts: list[str] = field(default_factory=list[str])
    """These rows, and `blobs`, are dropped if it is taken back."""
    devices: list[int] = field(default_factory=list[int])
    """Its folders are on these file systems."""
    modes: dict[str, int] = field(default_factory=dict[str, int])
    """These new folders get the modes of the ones that they stand for."""

    id: int = field(default=0, init=False)
    carried: Sequence[VersionRow] = field(default=(), init=False)
    """These versions of a large move are not in `prepared`."""
    commit: int = field(default=0, init=False)
    """A large move has its number from the first of its turns on."""

    def save(self, sql: Sql, reservation: Reservation, carried: bytes | None) -> None:
        self.id = intent_rows.add(sql, codec.dumps(self), reservation.dumps(), carried)

    def update(self, sql: Sql) -> None:
        intent_rows.update(sql, self.id, codec.dumps(self), self.commit)

    def drop(self, sql: Sql) -> None:
        intent_rows.remove(sql, self.id)

    def do_steps(self, at: Folders, *, past_outside_changes: bool = False) -> None:
        """With `past_outside_changes`, such a change stays, as if it had come after the commit."""
        ignored = _FROM_OUTSIDE if past_outside_changes else ()
        left = [index for index, step in enumerate(self.steps) if not step.done]
        for folder in self.made if left else ():
            with suppress(*ignored):
                with suppress(FileExistsError):
                    at(folder).make_folder(self.modes.get(folder, 0o777) & 0o777 | 0o700)
                at.add(folder)
        for index in left:
            if isinstance(step := self.steps[index], Append) and index:
                self._sync_up_to(self.steps[index - 1], at)
            with suppress(*ignored):
                try:
                    step.do(at)
                except OSError as error:
                    error.add_note(step.path)
                    if not step.done and not isinstance(error, FileExistsError):
                        step.inspect(at)
                    raise

    def _sync_up_to(self, step: Step, at: Folders) -> None:
        """Recovery believes an append only after the steps before it, so those go first."""
        if not isinstance(step, Append):
            at.sync(self.changed_folders())
        elif step.done:
            step.finish(at)
        platform.order_writes(at.devices.values())

    def take_back(self, at: Folders, obstacle: Exception) -> bool:
        """Undo the steps that have begun, and tell whether that left none."""
        begun = [step for step in self.steps if step.has_begun()]
        if isinstance(obstacle, _FROM_OUTSIDE) and any(isinstance(s, Append) for s in begun):
            return False  # Cutting a file can cut another's bytes, so only a fault is worth that.
        if not all(step.can_undo(at) for step in begun):
            return False
        for step in reversed(begun):
            try:
                step.undo(at)
            except OSError:
                step.inspect(at)
                return False
        at.sync(folder for step in begun for folder in step.folders())
        platform.order_writes(at.devices.values())
        return True

    def finish(self, at: Folders) -> None:
        """Do what must wait until the commit can no longer be taken back."""
        for step in self.steps:
            if step.done:
                step.finish(at)
        for folder, mode in self.modes.items():
            with suppress(OSError), at(folder).opened() as fd:
                platform.set_mode(fd, mode)

    def changed_folders(self) -> list[str]:
        """Return the folders whose names must be synced."""
        changed = [folder for step in self.steps if step.done for folder in step.folders()]
        return [*map(parent, self.made), *changed]

    def paths(self) -> list[str]:
        sources = (s.spare for s in self.steps if s.spare and not (s.stages or s.displaces))
        return [*(step.path for step in self.steps), *sources]


def pending(sql: Sql) -> list[Pending]:
    """List the commits that are under way, or were left unfinished."""
    return [
        Pending(row, Reservation.loads(reservation)) for row, reservation in intent_rows.scopes(sql)
    ]


def in_the_way(sql: Sql, wanted: Reservation) -> Pending | None:
    return next((each for each in pending(sql) if each.reservation.meets(wanted)), None)


def load(sql: Sql, row: int, *, whole: bool = False) -> Intent | None:
    """Load an intent, if it is still there. Only a `whole` one has the versions of a large move."""
    if not (found := intent_rows.get(sql, row, whole=whole)):
        return None
    body, commit, carried = found
    intent = codec.loads(Intent, body)
    intent.id, intent.commit = row, commit or 0
    intent.steps = with_classes(intent.steps)
    intent.carried = list(_unpack(carried, VersionRow)) if carried else ()
    return intent


def texts(sql: Sql) -> set[int]:
    """Return the blobs that pending commits refer to, which may have no version yet."""
    intents = filter(None, (load(sql, row) for row, _ in pending(sql)))
    blobs = {entry.blob for each in intents for entry in each.prepared.entries}
    for carried in intent_rows.carried(sql):
        blobs.update(entry.blob for entry in _unpack(carried, _Text))
    return set(filter(None, blobs))


def with_classes(steps: list[Step]) -> list[Step]:
    """Give loaded steps the classes that they name."""
    names = [each.name for each in fields(Step) if each.init]
    return [KINDS[step.kind](**{name: getattr(step, name) for name in names}) for step in steps]


def pack(entries: Sequence[VersionRow]) -> bytes:
    return compress(b"\n".join(codec.dumps(e).encode() for e in chunks(entries, VERSIONS_PER_TURN)))


def _unpack(packed: bytes, kind: type[T]) -> Iterator[T]:
    for line in decompress(packed).split(b"\n"):
        yield from codec.loads(list[kind], line.decode())
