"""Lists the lines and the words that one side added to a file or took out of it, wherever."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

from ..text.diff import changed_lines

_WORD = re.compile(r"[^\W_]+")
_LONG = 2000  # A longer line is compared by its members, as minified JSON needs.


def words(text: str) -> list[str]:
    """Return the words of a text, which stay the same when it is moved, nested or restyled."""
    return _WORD.findall(text.lower())


class Difference:
    """Compares a side's whole text with the base. What only moved is in neither direction."""

    def __init__(self, base: str, side: str, spend: Callable[[float], None]) -> None:
        self.base, self.side, self._spend = base, side, spend

    @property
    def removed(self) -> str:
        return self._lines[0]

    @property
    def added(self) -> str:
        return self._lines[1]

    def has_lost(self, word: str, times: int) -> bool:
        """Tell whether the side has a word at least that much less often than the base."""
        return self._words[word] <= -times

    def accounts_for(self, old: str, new: str) -> bool:
        """Tell whether the words that a change adds and removes did not just move."""
        change = Counter(words(new))
        change.subtract(words(old))
        return all(n * (self._words[word] - n) >= 0 for word, n in change.items())

    @cached_property
    def gained(self) -> set[str]:
        """The words that the side has more often than the base."""
        return {word for word, change in self._words.items() if change > 0}

    @cached_property
    def _lines(self) -> list[str]:
        self._spend(len(self.base) / 400)
        texts = (text.replace("},{", "},\n{") for text in (self.base, self.side))
        old, new = _unshared(*(text.split("\n") for text in without_shared_ends(*texts)))
        if any(len(line) > _LONG for line in old):
            old, new = _unshared(*map(_members, (old, new)))
        return ["\n".join(old), "\n".join(new)]

    @cached_property
    def _words(self) -> Counter[str]:
        self._spend((len(self.removed) + len(self.added)) / 40)
        counts = Counter(words(self.added))
        counts.subtract(Counter(words(self.removed)))
        return counts


def without_shared_ends(old: str, new: str) -> tuple[str, str]:
    """Drop the first and last lines that are the same, which is far quicker than counting them."""
    a, b, c, d = changed_lines(old, new)
    return old[a:b], new[c:d]


def _members(lines: Iterable[str]) -> list[str]:
    return "\n".join(lines).replace(',"', ',\n"').replace(', "', ',\n"').split("\n")


def _unshared(old: Iterable[str], new: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the lines of which each text has more than the other."""
    was, now = Counter(old), Counter(new)
    changed = sorted({line for line, _ in was.items() ^ now.items()})
    return (
        [line for line in changed for _ in range(was[line] - now[line])],
        [line for line in changed for _ in range(now[line] - was[line])],
    )
