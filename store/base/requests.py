"""Defines what a caller can ask of a commit, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .records import FileChange

Newline = Literal["lf", "crlf", "exact"]
Action = Literal["write", "edit", "append", "delete", "move", "restore", "mkdir"]


@dataclass(frozen=True, slots=True)
class Resolution:
    """Says what replaces one clash: a side's text, both in turn, or new `text` in their form."""

    take: Literal["yours", "current", "both"] | None = None
    text: str | None = None
    by_person: bool = False
    """A person chose it, who need not prove having seen the clash as an agent must."""


class Edit(NamedTuple):
    old_text: str
    new_text: str
    replace_all: bool = False
    near_line: int | None = None
    unit: str | None = None
    """The unit at this address is replaced, and `old_text` is empty."""


class Change(NamedTuple):
    """Describes one action on one path. For a move, `path` is the source."""

    action: Action
    path: str
    expected_version: str | None = None
    """It is empty where the change needs one, and its sender gave none."""
    content: str = ""
    edits: tuple[Edit, ...] = ()
    destination: str | None = None
    number: int | None = None
    merge: bool = False
    inline: bool = False
    encoding: str | None = None
    newline: Newline | None = None
    into: bool = False
    """The last path ended in a slash. A moved file keeps its name, and a text needs one."""
    recomputed: bool = False
    """A program made the text from the version given, even if it equals a refused one."""


class Dependency(NamedTuple):
    """Names a file that was only read, and must not have changed."""

    path: str
    version: str


class Batch(NamedTuple):
    """Holds changes that land together or not at all."""

    changes: tuple[Change, ...]
    depends_on: tuple[Dependency, ...] = ()
    shown: Mapping[str, int] = {}
    """A draft's refusal showed the others' changes to these paths, up to these numbers."""
    started: Mapping[str, int] = {}
    """A draft's whole writes that had no good version were most likely made from these numbers."""

    def paths(self) -> list[str]:
        named = [path for c in self.changes for path in (c.path, c.destination) if path]
        return list(dict.fromkeys(named + [each.path for each in self.depends_on]))


class Resolve(NamedTuple):
    """Asks to land a draft in the files as they are now."""

    draft: str
    resolutions: Mapping[str, Resolution] = {}
    seen: tuple[str, ...] = ()
    """Versions from whole reads of the current files stand for having seen their clashes."""
    discard: bool = False
    """Drop the draft instead, and change no file."""
    path: str | None = None
    """A text that was sent to a folder goes to this file."""
    edits: tuple[Edit, ...] = ()
    """These correct the draft's own text first."""


class Revert(NamedTuple):
    """Asks to undo one commit, or what one agent did, and keep everyone's later edits."""

    commit: int | None = None
    by: str | None = None
    since: str | None = None
    path: str | None = None
    resolutions: Mapping[str, Resolution] = {}
    recover: bool = False
    """Bring back what was overwritten unseen instead. The other fields then only pick files."""
    dismiss: bool = False
    """Recover nothing, and only record that the files are meant to be as they are."""
    base: int | None = None
    """Recover `path` as if a save was made from this number: that in `commit`, or the latest."""
    turns: int | None = None
    """Undo only this many of the latest turns of `by`, of those that an undo counts."""
    turn_ids: tuple[int, ...] = ()
    """Undo the turns of `by` that have these ids instead."""
    in_turn: bool = False
    """The conversation asks for it in its latest turn, which therefore does not count."""
    also_by: tuple[str, ...] = ()
    """These agents' changes are undone together with those of `by`."""
    also_commits: tuple[int, ...] = ()
    """These are undone together with `commit`."""
    among: tuple[int, ...] | None = None
    """Only the versions with these ids are undone."""
    skip_clashes: bool = False
    """A file with a clash that is not settled stays as it is, and the rest is undone."""
    part: tuple[int, ...] = ()
    """Undo the versions with these ids instead, as `TooMany` has named them."""
    more_parts: bool = False


class CopiedFile(NamedTuple):
    """Gives a path the bytes and the number that its file has in another workspace."""

    path: str
    replaces: int
    """The path must still be at this number."""
    number: int
    data: bytes | None
    """This is None if the file has been removed."""


class Copy(NamedTuple):
    """Lands files and empty folders from an import or an export. Its paths are real already."""

    files: tuple[CopiedFile, ...]
    folders: tuple[str, ...] = ()

    def paths(self) -> list[str]:
        return [*(each.path for each in self.files), *self.folders]


Request = Batch | Resolve | Revert | Copy


@dataclass(slots=True)
class Written:
    """Says what became of one path. Folders have no version."""

    path: str
    action: str
    version: str | None = None
    number: int | None = None
    merged: bool = False
    diff: str | None = None
    """It shows the others' changes after a merge, and the caller's own in a dry run or a revert."""
    replacements: list[int] | None = None
    moved_from: str | None = None
    partial: bool = False
    """The version allows no whole write."""
    shrank_from: int | None = None
    """This is the old size if a write left little of it, as a model's "rest unchanged" does."""
    syntax_error_line: int | None = None
    """The source code parsed before this change, and now fails at this line."""
    new_matches: int | None = None
    """A `replace_all` also changed this many matches that others had added since its version."""
    both_added: list[list[str]] | None = None
    """The titles of the other side's addition and the caller's, where both added at one place."""
    committed_in_git: bool = False
    """A revert takes out work that git has committed."""


class Left(NamedTuple):
    """Names a file that a revert or a recovery leaves alone."""

    path: str
    why: str


@dataclass(slots=True)
class Committed:
    """Holds a request's result. A dry run, and a revert with nothing to undo, have no commit."""

    files: list[Written]
    commit: int | None = None
    replayed: bool = False
    nothing_landed: bool = False
    changes: list[FileChange] = field(default_factory=list[FileChange])
    """A dry run gives each file's bytes, before and after."""
    preview: dict[str, Any] = field(default_factory=dict[str, Any])
    """A dry run of a draft gives the draft, and the fields of the conflict that it would meet."""
    token: str = ""
    """A dry run gives this signature of its plan, with which just that plan can be confirmed."""
    left: list[Left] = field(default_factory=list[Left])
    claims: list[dict[str, Any]] = field(default_factory=list[dict[str, Any]])
    """A dry run gives the claims that would stop it, with `path`, `holder`, `expires`, `note`."""
