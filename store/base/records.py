"""Defines the values that pass between the rules and a backend."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .paths import is_secret
from .secret_files import HEADER_BYTES

UNDO_TOOL = "undo"
"""An undo of whole turns goes by this tool name, whoever asks for it."""

UNDO_PART = "undo part"
"""In an undo of several commits, all but the last go by this name, since it may be interrupted."""

OUTSIDE = "outside"
"""This agent stands for editors, shells, git and whatever else bypasses casgate."""

GIT = "git"
"""This agent stands for what a pull merges into changed files."""

SEEN = "seen"
"""This action marks a first sighting, which is a version but no change."""

FOUND = "found"
"""This action marks a change to a file that had no version yet, so that it cannot be undone."""

DISPLACED = "displaced"
REINSTATED = "reinstated"
"""These actions mark outside bytes that missed the file, and the file's own text after them."""

RETURNED = "return"
"""This action marks a text that git has brought back, as from a stash. It has its first author."""

RECOVER = "recover"
"""This action brings back work that was overwritten, or decides against it."""

Kind = Literal["file", "folder", "absent"]
Outcome = int | Exception
"""A plan ends in the number of its commit, or in `Raced` or an error."""


class VersionRow(NamedTuple):
    """Holds one row of the history. A folder's rows have a path that ends in `/`, and number 0."""

    id: int
    path: str
    number: int
    commit: int
    time: float
    agent: str
    action: str
    note: str | None
    size: int
    digest: bytes | None
    """It is None where the file is gone."""
    blob: int | None
    """It is None where the text is not kept."""
    other: str | None
    """After a move, this is where the file went if it is gone, else where it came from."""
    candidates: tuple[str, ...] = ()
    """Where its author is unsure, one of these made it, and `agent` is `outside`."""


@dataclass(slots=True)
class State:
    """Describes a path at one moment. For a guarded file, `head` is the version of these bytes."""

    path: str
    kind: Kind
    head: VersionRow | None = None
    size: int = 0
    digest: bytes | None = None
    data: bytes | None = None
    """It is None if the file is large and was asked for lazily, or is past the limit."""
    fetch: Callable[[int, int], bytes] | None = None
    """Reads a range where `data` is missing. Raises `Raced` once the file has changed."""
    writable: bool = True
    stamp: str | None = None
    """The backend uses this to tell cheaply that the bytes have not changed."""
    recent_stamp: str | None = None
    """This is there even if the file is so new that a change might have left it the same."""

    @property
    def number(self) -> int:
        return self.head.number if self.head else 0

    @property
    def blob(self) -> int | None:
        return self.head.blob if self.head else None

    def is_secret(self) -> bool:
        return is_secret(self.path, self.read(0, HEADER_BYTES))

    def read(self, start: int, length: int) -> bytes:
        if self.data is None and self.fetch:
            return self.fetch(start, length)
        return (self.data or b"")[start : start + length]


class FileChange(NamedTuple):
    """Holds one file's bytes before and after a change. None means that there is no file."""

    old_path: str
    path: str
    old: bytes | None
    new: bytes | None


class Child(NamedTuple):
    """Describes one name in a folder. Links are not followed."""

    name: str
    kind: Literal["file", "folder", "link", "other"]


class Packed(NamedTuple):
    """Holds text for the `blobs` table: all of it, or the middle that differs from blob `base`."""

    base: int | None
    keep_start: int
    keep_end: int
    data: bytes
    depth: int = 0
    work: int = 0
    appends: int = 0


@dataclass(slots=True)
class Effect:
    """Says what a commit makes of one path."""

    before: State
    action: str
    number: int
    size: int = 0
    digest: bytes | None = None
    """It is None where the file goes."""
    data: bytes | None = None
    """The new bytes are here, unless `added` says it all or the file moves with its folder."""
    added: bytes | None = None
    source: State | None = None
    """This file moves here."""
    other: str | None = None
    carried: bool = False
    """It moves with its folder, so only the history needs to hear of it."""
    text: int | Packed | None = None
    """The history keeps a blob that holds these bytes already, a new one, or nothing."""
    departure: tuple[str, str | None] | None = None
    """If another file takes the path, the old one's last version has this action and `other`."""


@dataclass(frozen=True, slots=True)
class Actor:
    """Says who asks for a commit, and what the request cost them."""

    agent: str
    tool: str = "commit"
    note: str | None = None
    key: str | None = None
    sent: int = 0
    """The request had this many characters."""


@dataclass(slots=True)
class Draft:
    """Keeps a request that was refused for concurrency, or that landed merged with others' work."""

    id: str
    agent: str
    error: str
    note: str | None
    size: int
    paths: list[str]
    """It names all of these paths. The stale ones come first."""
    body: bytes
    time: float = 0.0
    landed: int | None = None
    key: str | None = None
    """A later commit with this idempotency key is the same work, done since."""


class Replay(NamedTuple):
    """Says what to answer when a request comes again with its key."""

    fingerprint: bytes
    result: str


@dataclass(slots=True)
class Plan:
    """Describes one commit. It applies only while all that it was planned from still holds."""

    actor: Actor
    effects: list[Effect] = field(default_factory=list[Effect])
    unchanged: list[State] = field(default_factory=list[State])
    """These files were only read."""
    made_folders: list[str] = field(default_factory=list[str])
    made_from: dict[str, str] = field(default_factory=dict[str, str])
    """Each of these made folders takes the place of another, whose files move one by one."""
    moved_folders: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])
    removed_folders: list[str] = field(default_factory=list[str])
    """The deepest come first."""
    merged: bool = False
    replays: dict[str, Replay] = field(default_factory=dict[str, Replay])
    """Its keys are the request's idempotency key, and that of a draft that it lands."""
    undoes: list[VersionRow] = field(default_factory=list[VersionRow])
    merged_request: Draft | None = None
    """The request itself is kept, because a version in the result refers to it."""
    lands: Draft | None = None
    supersedes: list[str] = field(default_factory=list[str])
    """The writer of these drafts has now written a reconciled text."""
    allow_outside_appends: bool = False
    """Its appends may land although something outside is appending too."""

    def written_paths(self) -> list[str]:
        moved = [path for pair in self.moved_folders for path in pair]
        files = [effect.before.path for effect in self.effects if not effect.carried]
        return [*files, *moved, *self.made_folders, *self.removed_folders]

    def needed_paths(self) -> list[str]:
        """Return the paths that it writes, and then those that it only read."""
        return self.written_paths() + [state.path for state in self.unchanged]

    def states(self) -> list[State]:
        return [effect.before for effect in self.effects] + self.unchanged
