"""Tells a formatter's changes from those to what a text says.

`same_words` is lenient, for an edit that must match anyway. `is_layout` is strict, for a change
that may be dropped.
"""

import re

from .. import merge
from ..text.diff import changed_blocks, line_ending, split_lines

_LAYOUT = "\"',;()\\ \t\r\n"
_WORD = re.compile(rf"\w+|[^{re.escape(_LAYOUT)}]")
_WITHOUT_LAYOUT = str.maketrans("", "", _LAYOUT)
# The alternatives without a group are a semicolon or a comma that is a matter of style.
_TOKEN = re.compile(r"""(["'])([^\n]*?)\1|;(?=[ \t\r]*\n)|,(?=[ \t\r]*\n\s*[\])}])|(\w+|\S)""")


def same_words(one: str, other: str) -> bool:
    """Say whether two texts differ only in spaces, quotes, commas, semicolons and parentheses."""
    return _same_letters(one, other) and _WORD.findall(one) == _WORD.findall(other)


def reformatted(passage: str, text: str) -> str | None:
    """Return a passage as a text now lays it out, if its words stand there exactly once."""
    wanted, letters = bare(passage), bare(text)
    if not wanted or letters.count(wanted) != 1:
        return None
    places = [at for at, char in enumerate(text) if char not in _LAYOUT]
    first = letters.index(wanted)
    return text[places[first] : places[first + len(wanted) - 1] + 1]


def is_layout(path: str, old_lines: list[str], new_lines: list[str]) -> bool:
    """Tell whether some lines have changed only as a formatter would change them."""
    sides = old_lines, new_lines
    if not all(side and "\0" not in side[0] and side[0] for side in sides):
        return False
    old, new = texts = ["".join(side) for side in sides]
    # Parentheses that come or go without a change of wrapping may well carry meaning.
    wrapped = len(old_lines) != len(new_lines)
    if not _same_letters(old, new) or line_ending(old) != line_ending(new):
        return False
    one, other = (_tokens(text, "()" if wrapped else "") for text in texts)
    language = merge.language_of(path)
    before, after = (indents(side)[: 1 if wrapped else None] for side in sides)
    return one == other and (before == after or bool(language and not language.indented))


def is_formatted(path: str, old: str, new: str) -> bool:
    """Tell whether `new` is what a formatter could have made of the source code `old`."""
    if not _same_letters(old, new):
        return False
    before, after = split_lines(old), split_lines(new)
    changes = ((before[a:b], after[c:d]) for a, b, c, d in changed_blocks(before, after))
    return all(
        "".join(one + other).isspace() or is_layout(path, one, other) for one, other in changes
    )


def bare(text: str) -> str:
    """Return a text without any character that a formatter might add or remove."""
    return text.translate(_WITHOUT_LAYOUT)


def _same_letters(one: str, other: str) -> bool:
    """This is quick, and tells most changes from those of layout."""
    return bare(one) == bare(other)


def indents(lines: list[str]) -> list[int]:
    return [len(line) - len(line.lstrip()) for line in lines if line.strip()]


def _tokens(text: str, ignored: str) -> list[tuple[str, str]]:
    found = _TOKEN.findall(text)
    return [(string, word) for quote, string, word in found if quote or word not in ignored]
