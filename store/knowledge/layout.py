"""Tells a formatter's changes from those to what a text says."""

import re

_LAYOUT = "\"',;()\\ \t\r\n"
_WORD = re.compile(rf"\w+|[^{re.escape(_LAYOUT)}]")
_WITHOUT_LAYOUT = str.maketrans("", "", _LAYOUT)


def same_words(one: str, other: str) -> bool:
    """Say whether two texts differ only in spaces, quotes, commas, semicolons and parentheses."""
    is_alike = one.translate(_WITHOUT_LAYOUT) == other.translate(_WITHOUT_LAYOUT)
    return is_alike and _WORD.findall(one) == _WORD.findall(other)


def reformatted(passage: str, text: str) -> str | None:
    """Return a passage as a text now lays it out, if its words stand there exactly once."""
    wanted, bare = passage.translate(_WITHOUT_LAYOUT), text.translate(_WITHOUT_LAYOUT)
    if not wanted or bare.count(wanted) != 1:
        return None
    places = [at for at, char in enumerate(text) if char not in _LAYOUT]
    first = bare.index(wanted)
    return text[places[first] : places[first + len(wanted) - 1] + 1]
