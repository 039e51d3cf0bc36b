"""Finds names that one side removed, and the other side uses anew."""

import re
from collections.abc import Sequence

from ..outcome import Budget
from .members import Member, bodies, members
from .source import Source

_NOT_A_USE = re.compile(
    r"(?:#(?= )|//|^(?:import|from|use|using) )[^\n]*|/\*.*?(?:\*/|\Z)"
    r'''|""".*?"""|"[^"{\n]*"|\B'[^'{\n]*'\B''',
    re.DOTALL | re.MULTILINE,
)
_OWN_FIELD = re.compile(r"((?:self\.|this\.|\$this->|@)\w+)(?:: [^=\n]+)? *=(?!=)")
_WORD = re.compile(r"[\w$]+")


def lost_members(source: Source, old: Member, edited: str, budget: Budget) -> set[str]:
    """Return the fields and methods that a unit defined, and that its `edited` text lacks."""
    if old.kind not in ("function", "class", "type", "impl") or not edited:
        return set()
    text = source.between(old.start, old.end)
    if text == edited:
        return set()
    budget.spend(len(text) / 20)
    lost = {*_OWN_FIELD.findall(text)} - {*_OWN_FIELD.findall(edited)}
    if old.kind != "function" and (words := {*_WORD.findall(text)} - {*_WORD.findall(edited)}):
        inside = (members(source, body, budget) for body in bodies(source, old.nodes, budget))
        lost |= words & {name for own in inside for member in own for name in member.defines}
    return lost


def is_orphaned(name: str, side: int, texts: Sequence[str], budget: Budget) -> bool:
    """Tell whether a side's text no longer has a name that the other side's has more often."""
    word = re.split(r"::|\.(?=[A-Z])", name)[-1]
    budget.spend(20 + sum(map(len, texts)) / 1000)
    if texts[3 - side].count(word) <= texts[0].count(word):
        return False
    budget.spend(sum(map(len, texts)) / 30)
    code = [_NOT_A_USE.sub(" ", text) for text in texts]
    anywhere = rf"{re.escape(word)}(?<![\w$]{re.escape(word)})(?![\w$])"
    # The same word may live on in a comment, a string or an import, or as a member or a keyword.
    bare = rf"{anywhere}(?<!\.{re.escape(word)})(?!=[^=])"
    for pattern, versions in ((anywhere, texts), (anywhere, code), (bare, code)):
        counts = [len(re.findall(pattern, text)) for text in versions]
        if not counts[side] and counts[3 - side] > counts[0]:
            return True
    return False
