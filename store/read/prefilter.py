"""Finds the plain text that every match of a regular expression holds.

Looking for that first is several times as fast as RE2 on the files that lack it, which are most.
"""

import re
from collections.abc import Callable

_TOKEN = re.compile(
    r"""(?P<unclear>\\Q|\(\?(?![:P<]))
      | (?P<repeat>[*+?]|\{\d+,?\d*\})
      | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]+ | \\[a-zA-Z0-9]
      | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]\\])*+\]
      | [.^$()|]
      | \\?(?P<literal>.)""",
    re.VERBOSE | re.DOTALL,
)
_BYTES_TRIED = 8
# Composing accents can make any other character, and these three from their Greek and other twins.
_AS_SAVED = re.compile(r"[^;K`\x80-\U0010ffff]+")


def required_text(pattern: str) -> list[str]:
    """Return the texts that a valid RE2 pattern requires, leaving out any that are in doubt."""
    runs, depth = [""], 0
    for token in _TOKEN.finditer(pattern):
        if token["unclear"] or token[0] == "[" or (token[0] == "|" and not depth):
            return []
        if token["literal"] and not depth:
            runs[-1] += token["literal"]
            continue
        depth += (token[0] == "(") - (token[0] == ")")
        if token["repeat"]:
            runs[-1] = runs[-1][:-1]
        runs.append("")
    return [run for run in runs if run]


def sieve(pattern: str) -> Callable[[bytes], bool] | None:
    """Return a test of whether UTF-8 text may hold a match, before its accents are composed."""
    runs = [part.encode() for run in required_text(pattern) for part in _AS_SAVED.findall(run)]
    if not runs:
        return None
    longest = max(runs, key=len)
    # One byte is found or missed at the speed of memory, and these are the likeliest to be missed.
    rare = [byte for byte in dict.fromkeys(b"".join(runs)) if byte not in b" etaoinsrlcdhu"]
    del rare[_BYTES_TRIED:]

    def may_match(data: bytes) -> bool:
        return all(map(data.__contains__, rare)) and longest in data

    return may_match
