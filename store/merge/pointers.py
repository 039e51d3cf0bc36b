"""Finds a new `$ref` whose path the other side's changes have broken."""

import re
from collections.abc import Sequence
from functools import cache

from .difference import Difference
from .outcome import Budget
from .units import Parts, Split, Splitter

_POINTER = re.compile(r"""\$ref["']?: *+["']#/([\w$/~{}.-]{1,200}+)["']""")
_MOST = 50  # pointers of one side that are followed

_Node = tuple[Splitter, str]


def broken_pointers(splitter: Splitter, text: str, differences: Sequence[Difference]) -> set[str]:
    """Return the paths that a side refers to anew and has, and that the merged `text` lacks."""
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
            for key, own in zip(way.versions[0].keys, way.versions[0].texts, strict=True):
                found[key or ""] = way.splitter(key), own
        return found

    def has(node: _Node, path: str) -> bool:
        key, _, rest = path.partition("/")
        member = members(*node).get(key.replace("~1", "/"))
        return member is not None and (not rest or has(member, rest))

    return {
        f"#/{path}"
        for difference in differences
        for path in sorted(set(_POINTER.findall(difference.added)))[:_MOST]
        if not has((splitter, text), path) and has((splitter, difference.side), path)
    }
