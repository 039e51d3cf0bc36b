"""Shortens a merged Python file to what has yet to be compiled."""

import re
from collections.abc import Iterator

from ..outcome import Budget
from .bodies import bodies, file_body
from .members import Member, members
from .source import Source

_FUTURE = re.compile(r"__future__[^(\n]*(?:\([^)]*)?")
_REBINDS = re.compile(r"[\r\n;:][ \t\f]*+(?:global|nonlocal)\b")


def abridged(merged: Source, sides: list[Source], budget: Budget) -> str:
    """Put `pass` for the definitions that a side has too.

    If the sides and the shorter text compile, so does the whole.
    """
    futures = {tuple(_FUTURE.findall(source.whole)) for source in (merged, *sides)}
    if merged.root.has_error or len(futures) > 1:
        return merged.whole
    parts: list[str] = []
    done = 0
    for member in sorted(_known(merged, sides, budget), key=lambda member: member.start):
        parts.append(merged.between(done, member.nodes[0].start_byte))
        done = member.end
    text = "pass".join([*parts, merged.between(done, len(merged.data))])
    # A `global` statement may not follow a definition or a use of its name.
    return merged.whole if _REBINDS.search(f"\n{text}") else text


def _known(merged: Source, sides: list[Source], budget: Budget) -> Iterator[Member]:
    """Yield the functions and classes that a side has at the same depth, outside any function."""
    sources = merged, *sides
    levels = [[file_body(source)] for source in sources]
    while levels[0]:
        own, *others = found = [
            [m for body in level for m in members(source, body, budget) if _is_definition(m)]
            for source, level in zip(sources, levels, strict=True)
        ]
        known = {member.text for side in others for member in side}
        yield from (member for member in own if member.text in known)
        changed = {m.name for m in own if m.kind == "class" and m.text not in known}
        nodes = ([m.nodes[0] for m in each if m.name in changed] for each in found)
        levels = [
            [body for body in bodies(source, classes, budget) if body.type == "block"]
            for source, classes in zip(sources, nodes, strict=True)
        ]


def _is_definition(member: Member) -> bool:
    return member.kind in ("function", "class") and not member.text.endswith("\\")
