"""Defines what a format supplies to the merge: a way to split text into keyed units."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Literal, NamedTuple, cast

from .outcome import Budget

HEAD = "\1"  # the key of what precedes the first record, and must stay first
GUESS = "\0"  # starts a key that is part of the content, so that an edit may change it
STATEMENT = "statement"  # the kind of a unit whose place among its siblings has a meaning

ID_WORD = re.compile(r"\b(?:[A-Za-z]{1,12}[-_]?|#)\d+\b")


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
    positional: bool = False  # whether the units have no names, and may go by their places
    by_lines: bool = True  # whether a clash may be cut at lines, and not only between units
    prose: bool = False  # whether those lines are records
    same_once: bool = False  # whether the same change on both sides counts once
    plain: Callable[[str], str] = str
    """Returns a unit without its spelling. A side that only respells a unit yields."""
    kind: Callable[[str], str] = lambda _text: ""
    """Two additions at one place must be of one kind, and not statements."""
    renames: Callable[[str], bool] = lambda _key: False
    """Tells whether a key is a mere title, so that a unit's lines may pass to another."""
    joins: Callable[[str], bool] = lambda _key: False
    """Tells whether a key names a collection, which both sides may create."""
    is_import: Callable[[str], bool] = lambda _text: False
    form: Callable[[str], object] = lambda _text: None
    """An edit that changes a statement's form, as an `else` does, makes it another statement."""
    fit: Callable[[str, str, str], str] = lambda _above, gap, _below: gap
    """Gives a gap the comma or the line ending that the units around it need."""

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


Way = Split | Parts | Literal["lines", "prose", "block", "whole"]
"""Says how to merge a text: by units, by parts, by lines, by lines that are records, or not at all.

The clash of a `block` covers its changed lines, and that of a `whole` all of it.
"""

Splitter = Callable[[Sequence[str], Budget], Way]


def as_lines(_texts: Sequence[str], _budget: Budget) -> Literal["lines"]:
    return "lines"


def as_prose(_texts: Sequence[str], _budget: Budget) -> Literal["prose"]:
    return "prose"


def as_block(_texts: Sequence[str], _budget: Budget) -> Literal["block"]:
    return "block"


def as_whole(_texts: Sequence[str], _budget: Budget) -> Literal["whole"]:
    return "whole"


def dotted(path: str, key: str) -> str:
    """`tasks` and `status` give `tasks.status`; `tasks` and `[id=T3]` give `tasks[id=T3]`."""
    return f"{path}.{key}" if path and not key.startswith("[") else path + key


def without_spaces(text: str) -> str:
    """Return `text` without any white space."""
    return "".join(text.split())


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


def from_opening(texts: Sequence[str], splitter: Splitter, budget: Budget) -> Way:
    """Split a container that one version lacks, as if it had the others' opening lines alone."""
    present = splitter([text for text in texts if text], budget)
    if not isinstance(present, Split):
        return "whole"
    openings = {units.texts[0] if HEAD in units.keys else "" for units in present.versions}
    if len(openings) == 1 and (opening := openings.pop()):
        return Parts([[text or opening] for text in texts], [splitter])
    return "whole"


def identities(versions: Sequence[Units], content: Callable[[str], str] = str) -> list[list[str]]:
    """Name each unit by its key, or by its content if some version repeats that key."""
    useless: set[str | None] = {None}
    for units in versions:
        if len(set(units.keys)) < len(units.keys):
            useless.update(key for key, count in Counter(units.keys).items() if count > 1)
    return [
        cast(list[str], units.keys)
        if isinstance(units.keys, list) and useless.isdisjoint(units.keys)
        else [
            GUESS + GUESS + content(text) if key is None or key in useless else key
            for key, text in zip(units.keys, units.texts, strict=True)
        ]
        for units in versions
    ]
