"""Recognises an added text in a later one that has wrapped, quoted, ticked or moved it."""

import re
from collections.abc import Sequence
from functools import cached_property

from ..text.diff import split_lines
from .outcome import Budget

_WORD = re.compile(r"[^\W_]+")
_MARKS = re.compile(r"^[ \t]*(?:[-*+]|\d{1,9}[.)])[ \t]+(?:\[.\] )?", re.MULTILINE)
_FIELD = re.compile(r"""\s*(?:[-*+] +)?["'*]*[^\W\d][^\d:=\[\n]{0,40}[:=]\s*\S+(?: \S+){0,2}\s*""")


def is_field(text: str) -> bool:
    """A field belongs to its record, so it is not kept just because another record has it."""
    return len(text) < 200 and _FIELD.fullmatch(text) is not None


class Wording:
    """Holds the words of the texts before a change and later on, without their layout."""

    def __init__(
        self, texts: Sequence[str], budget: Budget, whole: "Wording | None" = None
    ) -> None:
        """`whole` has the whole file, if these texts are one unit of it."""
        self._texts, self._budget, self._whole = (texts[0], texts[-1]), budget, whole

    def narrowed(self, texts: Sequence[str]) -> "Wording":
        return Wording(texts, self._budget, self._whole or self)

    def keeps(self, added: str) -> bool:
        """Tell whether the later text has most of the new lines of `added`, word for word."""
        whole = None if is_field(added) else self._whole
        return self._has(added) or (whole is not None and whole._has(added))

    def has_all(self, line: str) -> bool:
        """Tell whether the later text has a line's words, in an order that the old text had not."""
        before, later = self._words
        self._budget.spend(3 + (len(before) + len(later)) / 2000)
        return (words := _words_of(line)) in later and words not in before

    def _has(self, added: str) -> bool:
        before, later = self._words
        lines = split_lines(added)
        self._budget.spend(len(lines) * (3 + (len(before) + len(later)) / 2000))
        if self.has_all(added):
            return True
        new = [words for words in map(_words_of, lines) if words.strip() and words not in before]
        kept = [words for words in new if words in later]
        return bool(new) and new[0] in later and 2 * sum(map(len, kept)) > sum(map(len, new))

    @cached_property
    def _words(self) -> list[str]:
        self._budget.spend(sum(map(len, self._texts)) / 40)
        return list(map(_words_of, self._texts))


def _words_of(text: str) -> str:
    return f" {' '.join(_WORD.findall(_MARKS.sub('', text)))} "
