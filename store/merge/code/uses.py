"""Finds names that one side removed, and the other side uses anew."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ...text.diff import changed_lines
from ..outcome import Budget
from .bodies import bodies
from .members import Member, members
from .source import Source
from .table import Scope

_NOT_A_USE = re.compile(
    r"(?:#(?= )|//|^(?:import|from|use|using) )[^\n]*|/\*.*?(?:\*/|\Z)"
    r'''|""".*?"""|"[^"{\n]*"|\B'[^'{\n]*'\B''',
    re.DOTALL | re.MULTILINE,
)
_OWN_FIELD = re.compile(r"((?:self\.|this\.|\$this->|@)\w+)(?:: [^=\n]+)? *=(?!=)")
# These match a node's type with the field of its child.
_BINDS = re.compile(r"parameter|pattern|declarator|^(?:enhanced_)?(?:for|range)\w*\.(?:left|name)$")
_USES = (".type", ".value", ".right", ".body", "as_pattern.")
_WORD = re.compile(r"[\w$]+")


def lost_members(source: Source, old: Member, edited: str, budget: Budget) -> set[str]:
    """Return the fields, keys and methods that a unit defined, and that its `edited` text lacks."""
    if old.text == edited or old.kind not in ("function", "class", "type", "impl", "variable"):
        return set()
    budget.spend(len(old.text) / 20)
    words, lost = (_lost(pattern, old.text, edited) for pattern in (_WORD, _OWN_FIELD))
    if old.kind == "function":  # A method in Go is named with its type.
        return lost | words & {name.rpartition(".")[2] for name in old.defines}
    if not (edited and words):
        return set()
    inside = (members(source, body, budget) for body in bodies(source, old.nodes, budget))
    names = words & {name for own in inside for member in own for name in member.defines}
    return lost | {name.removeprefix("$") for name in names}


def _lost(pattern: re.Pattern[str], old: str, new: str) -> set[str]:
    """Return the matches, each within one line, that the `old` text has and the `new` lacks."""
    was, now = _changed_lines([old, new])
    found = {*pattern.findall(was)} - {*pattern.findall(now)}
    return found and found - {*pattern.findall(new)}


def _changed_lines(texts: Sequence[str]) -> list[str]:
    """Return each text without the lines that all of them start or end with."""
    blocks = [changed_lines(texts[0], text) for text in texts[1:] if text != texts[0]]
    start = min((block.old_start for block in blocks), default=0)
    tail = len(texts[0]) - max((block.old_end for block in blocks), default=0)
    return [text[start : len(text) - tail] for text in texts]


def bound_in_header(source: Source, old: Member, texts: Sequence[str], budget: Budget) -> set[str]:
    """Return the names that a unit binds outside its bodies, and that a side has more often."""
    budget.spend(sum(map(len, texts)) / 20)
    lines = [Counter(text.split("\n")) for text in _changed_lines(texts)]
    shared = lines[0] & lines[1] & lines[2]  # These add the same to every count.
    base, current, yours = (
        Counter(_WORD.findall("\n".join((own - shared).elements()))) for own in lines
    )
    words = {word for word in base if min(current[word], yours[word]) < base[word]}
    words = {word for word in words if max(current[word], yours[word]) > base[word]}
    if not words:
        return words
    inner = [b for b in bodies(source, old.nodes, budget) if b.scope is not Scope.PARAMETERS]
    skipped = {child.id for body in inner for child in body.children}
    found: set[str] = set()
    pending = [(node, False) for node in old.nodes]
    while pending:
        node, binds = pending.pop()
        budget.spend(3)
        if binds and (name := source.text(node)) in words:
            found.add(name)
        for at, child in enumerate(node.children):
            place = f"{node.type}.{node.field_name_for_child(at) or ''}"
            if child.id not in skipped:
                opens = binds or _BINDS.search(place)
                pending.append((child, bool(opens) and not place.endswith(_USES)))
    return found


def is_used_anew(name: str, side: int, texts: Sequence[str], budget: Budget) -> bool:
    """Tell whether a side's code uses a name more often than the base's does."""
    return any(own[side] > own[0] for own in list(_counts(name, side, texts, budget))[-1:])


def is_orphaned(name: str, side: int, texts: Sequence[str], budget: Budget) -> bool:
    """Tell whether a side's text no longer has a name that the other side's has more often."""
    found = _counts(name, 3 - side, texts, budget)
    return any(not counts[side] and counts[3 - side] > counts[0] for counts in found)


def _counts(name: str, user: int, texts: Sequence[str], budget: Budget) -> Iterator[list[int]]:
    """Count a name in each text, ever more strictly, unless the side `user` has no more of it."""
    word = re.split(r"::|\.(?=[A-Z])", name)[-1]
    budget.spend(20 + sum(map(len, texts)) / 1000)
    if texts[user].count(word) <= texts[0].count(word):
        return
    budget.spend(sum(map(len, texts)) / 30)
    code = [_NOT_A_USE.sub(" ", text) for text in texts]
    word = re.escape(word)
    anywhere = rf"{word}(?<![\w$]{word})(?![\w$])"
    # The word may live on in a comment, a string or an import, or as a member or a keyword.
    bare = rf"{anywhere}(?<!\.{word})(?!=[^=])"
    for pattern, versions in ((anywhere, texts), (anywhere, code), (bare, code)):
        yield [len(re.findall(pattern, text)) for text in versions]
