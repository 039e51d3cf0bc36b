"""Tells whether a text has a change in it, and which of several texts it was made from."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from ..base.requests import Resolution
from ..text.diff import changed_lines, split_lines

if TYPE_CHECKING:
    from .outcome import Clash

_WORD = re.compile(r"\w+|\S")
_MARKERS = re.compile(r"^<{7}[ \r\n].*?^>{7}(?:[ \r\n]|\Z)", re.MULTILINE | re.DOTALL)


def has_change(name: str, before: str, after: str, text: str) -> bool:
    """Tell whether making the change from `before` to `after` in `text` would add nothing."""
    if after in (before, text) or text == before:
        return after in (before, text)
    from .engine import merge  # The history asks here often, and seldom gets this far.

    result = merge(name, before, text, after)
    if result.clashes and all(map(is_done, result.clashes)):
        kept = {clash.name: Resolution("current") for clash in result.clashes}
        result = merge(name, before, text, after, kept)
    return result.text == text


def is_done(clash: "Clash") -> bool:
    """Tell whether the current side of a clash has all that the other side would change."""
    if clash.same:
        return True
    base, current, yours = (
        Counter(line.rstrip().removesuffix(",") for line in split_lines(text) if line.strip())
        for text in (clash.base, clash.current, clash.yours)
    )
    added, removed = yours - base, base - yours
    return (
        bool(added or removed)
        and all(current[line] >= yours[line] for line in added)
        and all(current[line] <= yours[line] for line in removed)
    )


def distance(one: str, other: str) -> int:
    """Count the lines and the words that only one of two texts has."""
    a, b, c, d = changed_lines(one, other)
    left, right = (Counter(text.splitlines()) for text in (one[a:b], other[c:d]))
    lines = left - right, right - left
    old, new = (Counter(_WORD.findall("\n".join(each.elements()))) for each in lines)
    return sum(each.total() for each in (*lines, old - new, new - old))


def has_conflict_markers(text: str) -> bool:
    """Tell whether git has left an unresolved conflict in a text."""
    start = 0 if text.startswith("<" * 7) else text.find("\n" + "<" * 7) + 1
    return _MARKERS.match(text, start) is not None
