"""Finds a count that both sides raised alike, each for an addition of its own.

In code the same change counts once, but two more items need a length that is two more.
"""

import re
from collections.abc import Sequence

from .outcome import Budget

_COUNT = re.compile(r"(?<![\w.-])\d{1,3}(?![\w.-])")
_SIZE = re.compile(r"len\(|length|count", re.IGNORECASE)
_LONGEST = 200  # A longer line is not read.


def raised_twice(texts: Sequence[str], budget: Budget) -> str | None:
    """Return a line in which both sides raised a count, if each has new lines of its own."""
    budget.spend(len(texts[0]) / 200)
    base, current, yours = lines = [text.splitlines() for text in texts]
    if min(len(current), len(yours)) <= len(base):
        return None
    old, first, second = map(set, lines)
    if not (first - second - old and second - first - old):
        return None
    shared = first & second - old
    for line in sorted(old - first - second) if shared else ():
        budget.spend(3)
        for count in _COUNT.finditer(line) if len(line) <= _LONGEST else ():
            for step in range(1, 10 if _SIZE.search(line) else 2):
                raised = f"{line[: count.start()]}{int(count[0]) + step}{line[count.end() :]}"
                if raised in shared:
                    return raised.strip()
    return None
