"""Finds a new `$ref` whose path the other side's changes have broken."""

import re
from collections.abc import Sequence
from functools import cache

from .difference import Difference
from .outcome import Budget
from .units import HEAD, Parts, Split, Splitter

_POINTER = re.compile(r"""\$ref["']?: *+["']#/([\w$/~{}.-]{1,200}+)["']""")
_MOST = 50  # pointers of one side that are followed

_Node = tuple[Splitter, str]


def broken_pointers(splitter: Splitter, text: str, differences: Sequence[Difference]) -> set[str]:
    """Return the paths that a side refers to anew, and that lead elsewhere in `text`."""
    if "$ref" not in text:
        return set()
    budget = Budget()  # Following them repeats the merge's work, so it has a budget of its own.

    @cache
    def members(inner: Splitter, unit: str) -> dict[str, _Node]:
        way = inner([unit], budget)
        found: dict[str, _Node] = {}
        if isinstance(way, Parts):
            for part in zip(way.inner, way.versions[0], strict=True):
                found |= members(*part)
        elif isinstance(way, Split):
            units = [pair for pair in zip(*way.versions[0][::2], strict=True) if pair[1] != HEAD]
            for index, (own, key) in enumerate(units):
                found[str(index)] = way.splitter(key), own
            found |= {key: (way.splitter(key), own) for own, key in units if key}
        return found

    def follow(node: _Node, path: str) -> list[str]:
        """List the steps that exist. An index gives way to its item, since items shift."""
        key, _, rest = path.partition("/")
        if not (member := members(*node).get(key.replace("~1", "/"))):
            return []
        return [member[1] if key.isdigit() else key, *(follow(member, rest) if rest else ())]

    return {
        f"#/{path}"
        for difference in differences
        for path in sorted(set(_POINTER.findall(difference.added)))[:_MOST]
        if follow((splitter, text), path) != follow((splitter, difference.side), path)
    }
