"""Sees through a formatter that has wrapped or quoted lines anew."""

import re
from bisect import bisect_left
from itertools import accumulate

from ..text.diff import Block, changed_blocks, split_lines

_TOKEN = re.compile(r"\w+|,(?!\s*[)\]}])|[^\w\s,]")
_MARGIN = re.compile(r"[ \t]*(?:(?:>|//+|#(?!#))[ \t]+)?")
_WORD = re.compile(r"(\S+)")
_STRUCTURE = re.compile(r"^[ \t]*(?:\r?$|[-*+>|#`]|\d+[.)] )", re.MULTILINE)


def without_rewrapping(before: str, after: str, now: str) -> str:
    """Return `now` with the lines that `after` changed wrapped as they were in `after`."""
    old, lines, new = map(split_lines, (before, after, now))
    changes = changed_blocks(old, lines)
    ends = [change.new_end for change in changes]
    for a, b, c, d in reversed(changed_blocks(lines, new)):
        near = bisect_left(ends, a)
        touches = near < len(changes) and changes[near].new_start <= b
        if touches and _only_rewraps(lines[a:b], new[c:d]):
            new[c:d] = lines[a:b]
    return "".join(new)


def _only_rewraps(old: list[str], new: list[str]) -> bool:
    """Tell whether the words are the same, and so is the margin wherever both start a line."""
    (was, old_margins), (now, new_margins) = _words_and_margins(old), _words_and_margins(new)
    shared = old_margins.keys() & new_margins.keys()
    return bool(was) and was == now and all(old_margins[at] == new_margins[at] for at in shared)


def _words_and_margins(lines: list[str]) -> tuple[list[str], dict[int, str]]:
    margins = [next(_MARGIN.finditer(line))[0] for line in lines]
    rests = [
        line[len(margin) :].replace("'", '"') for line, margin in zip(lines, margins, strict=True)
    ]
    tokens = list(_TOKEN.finditer("".join(rests)))
    offsets = [token.start() for token in tokens]
    starts = (bisect_left(offsets, at) for at in accumulate(map(len, rests), initial=0))
    return [token[0] for token in tokens], dict(zip(starts, margins, strict=False))


def wrapped_like(model: str, text: str) -> str:
    """Return prose with the line breaks of `model`, in the passages where it has other words."""
    old, new = split_lines(model), split_lines(text)
    for a, b, c, d in reversed(changed_blocks(old, new)):
        passage = "".join(new[c:d])
        wrapped = _with_words_of(passage, "".join(old[a:b]))
        if _STRUCTURE.findall(wrapped) == _STRUCTURE.findall(passage):
            new[c:d] = [wrapped]
    return "".join(new)


def _with_words_of(text: str, model: str) -> str:
    """Put the words of `text` into the spaces of `model`."""
    old, new = _WORD.split(model), _WORD.split(text)
    size, new_size = len(old) // 2, len(new) // 2
    i = j = 0
    for a, b, _, d in [
        *changed_blocks(old[1::2], new[1::2]),
        Block(size, size, new_size, new_size),
    ]:
        # The space above each word that stays, and above the first that changes, is the model's.
        for step in range(a - i + 1):
            if 0 < j + step < new_size and 0 < i + step < size:
                new[2 * (j + step)] = old[2 * (i + step)]
        i, j = b, d
    return "".join(new)
