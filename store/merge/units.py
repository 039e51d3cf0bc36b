"""Defines what a format supplies to the merge: a way to split text into keyed units."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Literal, NamedTuple

from .outcome import Budget, MergeState, Place

HEAD = "\1"  # the key of what precedes the first record, and must stay first
GUESS = "\0"  # starts a key that is part of the content, so that an edit may change it
LEAD = "lead"  # the kind of a unit that belongs with the one below it
FOLLOWER = "follower"  # the kind of a unit that belongs with the one above it
DIVIDER = "divider"  # the kind of a unit that may head or end a group of those around it

ID_WORD = re.compile(r"\b(?:[A-Za-z]{1,12}[-_]?|#)\d+\b")

_SPELLING = re.compile(
    r"(?<=[^\W\d_])[-_.](?=[^\W\d_])"  # a joint between two words
    r"|(?<![\d.])0+(?=\d)"  # leading zeros
    r"|(?<=\d)(?:\.0){1,3}+(?![\w.])"  # a number's or a version's last zeros
    r"|`|\*\*(?=\w)|(?<=\w)\*\*"  # Markdown's marks
    r"|\[(?=[^\[\]]++\]\()|\]\([^()]*+\)| \{#[\w-]++\}"  # its links and anchors
    r"|(?<![\w.])\./|(?<=/\{)\w+"  # a path's start, and the name of its parameter
)


class Units(NamedTuple):
    """Holds a text as `gaps[0] + texts[0] + gaps[1] + ... + gaps[-1]`. Gaps hold only layout."""

    texts: list[str]
    gaps: list[str]
    keys: Sequence[str | None]

    def join(self, start: int, end: int) -> str:
        """Return the units from `start` to `end`, with the gaps between them."""
        pairs = zip(self.gaps[start:end], self.texts[start:end], strict=True)
        return "".join(list(chain.from_iterable(pairs))[1:])


def strip_blank_lines(text: str, _like: str) -> str:
    return text.strip("\r\n") if text.strip() else ""


@dataclass(frozen=True)
class Split:
    """Holds several versions of one text, all split in the same way."""

    versions: list[Units]
    inner: "Splitter"  # splits a unit that both sides changed
    label: Callable[[str, str], str]  # a unit's path, from its parent's path and its key
    glue: str = "\n"  # the gap to use where no version has one to copy
    tidy: Callable[[str, str], str] = strip_blank_lines  # fits a resolution to a unit like this
    head: "Splitter | None" = None  # splits the HEAD unit, if `inner` does not
    renames: bool = False  # whether a unit is still the same one under another key
    by_lines: bool = True  # whether lines may be merged where units cannot be told apart
    only_appends: bool = False  # whether the units may mean something by their position
    appends: bool = True  # whether both sides may append to units that cannot be told apart
    prose: bool = False  # whether those lines are merged as prose
    same_once: bool = False  # whether the same change on both sides counts once
    any_spelling: bool = False  # whether two new keys are one if only their spelling differs
    has_comments: bool = True  # whether a line that starts with `#` or the like is a comment
    builds_on: bool = False  # whether a new unit may depend on the one above it
    plain: Callable[[str], str] | None = None  # a unit without its layout, in which a side yields
    kind: Callable[[str], str] = lambda _text: ""
    """This tells a unit's kind. Two additions at one place must be of the same kinds."""
    joins: Callable[[str, Sequence[str]], bool] | None = None
    """Given a key and the two texts added under it, this tells whether their contents may merge."""
    same_record: Callable[[int, int, int], bool | None] | None = None
    """Given a side, a base index and that side's index, this tells whether both hold one record.

    None leaves it to the units' texts.
    """
    merger: "Callable[[Sequence[str], Split, Place, MergeState], str] | None" = None
    """This merges the versions, where the sequence merge needs further rules."""

    def splitter(self, key: str | None) -> "Splitter":
        return self.head if key == HEAD and self.head else self.inner


class Parts(NamedTuple):
    """Holds several versions of one text as the same fixed parts, any of which may be empty.

    A part may be in another form than it has in the file, which `join` then restores.
    """

    versions: list[list[str]]
    inner: Sequence["Splitter"]  # splits each part, if both sides changed it
    names: Sequence[str] = ()  # what each part adds to the path, if anything
    label: Callable[[str, str], str] = lambda path, name: f"{path} > {name}" if path else name
    join: Callable[[list[str]], str] = "".join
    glue: str | None = None  # goes between both sides' texts of one part
    spans: Sequence[tuple[int, int]] = ()  # where the first version has its parts, if `join` adds

    def located(self, text: str) -> Sequence[tuple[int, int]]:
        """Return the span of each part in the first version's `text`, unless they were recoded."""
        if self.spans or "".join(self.versions[0]) != text:
            return self.spans
        return list(pairwise(accumulate(map(len, self.versions[0]), initial=0)))

    def path(self, outer: str, index: int) -> str:
        return self.label(outer, self.names[index]) if self.names and self.names[index] else outer


Way = Split | Parts | Literal["lines", "prose", "whole"]
"""Says how to merge a text: by units, by parts, by lines, by lines of prose, or not at all."""

Splitter = Callable[[Sequence[str], Budget], Way]


def as_lines(_texts: Sequence[str], _budget: Budget) -> Literal["lines"]:
    return "lines"


def as_prose(_texts: Sequence[str], _budget: Budget) -> Literal["prose"]:
    return "prose"


def as_whole(_texts: Sequence[str], _budget: Budget) -> Literal["whole"]:
    return "whole"


def dotted(path: str, key: str) -> str:
    """`tasks` and `status` give `tasks.status`; `tasks` and `[id=T3]` give `tasks[id=T3]`."""
    return f"{path}.{key}" if path and not key.startswith("[") else path + key


def without_spaces(text: str) -> str:
    """Return `text` without any white space."""
    return "".join(text.split())


def respelled(key: str) -> str:
    """Spell `pool-size`, `**pool_size**` and `poolSize` alike, `T2` and `T02`, and so on."""
    return _SPELLING.sub("", key).lower()


def is_guess(key: str | None) -> bool:
    return key is None or key.startswith(GUESS)


def cut(text: str, starts: Sequence[int], keys: Sequence[str | None]) -> Units:
    """Cut `text` into units at `starts`, which are starts of lines. Blank lines become gaps."""
    lead = len(text) - len(text.lstrip("\r\n"))
    if lead < (starts[0] if starts else len(text)):
        starts, keys = [lead, *starts], [HEAD, *keys]
    pieces = [text[start:end] for start, end in pairwise([*starts, len(text)])]
    return from_pieces(text[:lead], pieces, keys)


def from_pieces(lead: str, pieces: list[str], keys: Sequence[str | None]) -> Units:
    """Build units from texts that still have their line endings."""
    texts = [piece.rstrip("\r\n") for piece in pieces]
    return Units(texts, [lead, *map(str.removeprefix, pieces, texts)], keys)


def identities(versions: Sequence[Units], content: Callable[[str], str] = str) -> list[list[str]]:
    """Name each unit by its key, or by its content if some version repeats that key."""
    useless: set[str | None] = {None}
    for units in versions:
        if len(set(units.keys)) < len(units.keys):
            useless.update(key for key, count in Counter(units.keys).items() if count > 1)
    return [
        [
            GUESS + GUESS + content(text) if key is None or key in useless else key
            for key, text in zip(units.keys, units.texts, strict=True)
        ]
        for units in versions
    ]
