"""Types what the methods return. The fields have the names that the tools give them."""

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

Content = TypeVar("Content", str, bytes)
# A version is nearly always there and is passed straight on, so None would only burden callers.
_Version = Annotated[str, BeforeValidator(lambda value: value or "")]


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class File(_Result, Generic[Content]):
    """Holds all of a file, at one version."""

    path: str
    content: Content
    version: _Version = ""
    """It is empty for a file over 64 MB, which cannot be written."""
    number: int | None = None
    encoding: str | None = None


class Page(File[str]):
    complete: bool
    cursor: str | None = None
    lines: tuple[int, int] | None = None
    total_lines: int | None = None


class Unit(_Result):
    unit: str
    """This is its address."""
    lines: tuple[int, int]
    kind: str | None = None
    """Only a notebook's cell has this and what follows."""
    source: str | None = None
    outputs: list[str] = []


class Outline(_Result):
    path: str
    version: str
    number: int
    outline: list[Unit]


class Difference(_Result):
    path: str
    changed: bool
    version: str
    number: int
    diff: str | None = None
    """It is None where either side is not text, or is not kept."""
    complete: bool
    changed_by: str | None = None
    deleted: bool = False


class _Changed(_Result):
    commit: int | None = None
    merged: bool = False
    replayed: bool = False
    notices: tuple[str, ...] = ()
    """These say what has happened to the files that this client has read or written."""


class Written(_Changed):
    """Says what a change did to one path."""

    path: str
    version: _Version = ""
    """It is empty for a folder and in a dry run."""
    number: int | None = None
    action: str | None = None
    """It is left out in a commit of many files."""
    moved_from: str | None = None
    partial: bool = False
    """The version allows no whole write. It is left out in a commit of many files."""
    shrank_from_bytes: int | None = None
    syntax_error_line: int | None = None
    new_matches: int | None = None
    both_added: list[tuple[str, str]] = []
    """Their addition and yours, for each place at which a merge put two side by side."""
    committed_in_git: bool = False
    """A revert takes out work that git has committed."""
    replacements: tuple[int, ...] = ()
    diff: str | None = None
    """It shows the others' changes after a merge, and this change in a dry run or a revert."""


class Clash(_Result):
    clash: str
    """A resolution gives this name."""
    base: str
    current: str
    yours: str
    same: bool = False
    added: bool = False
    cut: bool = False
    cause: str | None = None


class DraftChange(_Result):
    action: str
    path: str
    content: str
    complete: bool


class Left(_Result):
    """Names a file that a revert or a recovery leaves alone."""

    path: str
    why: str


class Committed(_Changed):
    """Says what a change did to any number of paths."""

    files: list[Written] = []
    more_files: int = 0
    """It changed this many more than fit in a result. `history` lists them."""
    nothing_landed: bool = False
    left: list[Left] = []
    token: str | None = None
    """A dry run gives this. As `confirm`, it allows only the change that was shown."""
    mergeable: bool | None = None
    """This and what follows come from the dry run of a draft."""
    clashes: list[Clash] = []
    more_clashes: int = 0
    changes: list[DraftChange] = []


class Attempt(_Result):
    outcome: Literal["written", "unchanged", "conflict", "claimed"]
    seconds: float
    """This is the time from its read to its outcome."""
    under_claim: bool
    lost_to: str | None = None


class Updated(File[str]):
    """Holds the text that the function gave, its version, and what it took to get there."""

    changed: bool
    commit: int | None = None
    attempts: list[Attempt]


class Loss(_Result):
    agent: str
    number: int
    commit: int


class Version(_Result):
    path: str
    version: str | None = None
    number: int | None = None
    commit: int | None = None
    time: datetime
    agent: str
    action: str
    note: str | None = None
    size: int | None = None
    moved_from: str | None = None
    moved_to: str | None = None
    undid: list[Loss] = []
    diff: str | None = None
    candidates: list[str] = []


class Draft(_Result):
    draft: str
    path: str
    agent: str
    time: datetime
    error: str
    size: int
    note: str | None = None


class History(_Result):
    versions: list[Version]
    conflicts: list[Draft]
    cursor: str
    """Pass it as `since` to get only what changes from now on."""
    before: int | None = None
    """Pass it as `before` to get the older versions."""
    more_conflicts: bool = False
    partial: str | None = None
    """It says why changes from outside may be missing."""


class Sighting(_Result):
    """Says what a wait saw: a `diff` for a file, and `paths` and `versions` for a folder."""

    path: str
    changed: bool
    since: str = Field(validation_alias=AliasChoices("since", "cursor", "version"))
    """Pass it to the next wait, so that no change is missed."""
    diff: str | None = None
    changed_by: str | None = None
    deleted: bool = False
    moved_to: str | None = None
    paths: list[str] = []
    versions: list[Version] = []
    more: str | None = None
    """It says how to get the changes that did not fit."""


class Entry(_Result):
    path: str
    type: str
    """It is file, folder, link or other."""
    size: int | None = None
    time: datetime
    target: str | None = None


class LiveClaim(_Result):
    path: str
    holder: str
    expires: datetime
    note: str | None = None


class Listing(_Result):
    entries: list[Entry]
    folders: list[str]
    """These are the served folders."""
    claims: list[LiveClaim]
    more_claims: int = 0
    unreadable: list[str] = []
    cursor: str | None = None
    """Pass it to go on, if `limit` cut the result short."""


class Match(_Result):
    path: str
    line: int
    text: str
    version: _Version = ""
    """It allows edits. It is empty if the file changed during the search."""
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


class Skipped(_Result):
    path: str
    reason: str


class Found(_Result):
    matches: list[Match]
    skipped: list[Skipped]
    more_skipped: int = 0
    cursor: str | None = None
    """Pass it to go on, if `limit` cut the result short."""
