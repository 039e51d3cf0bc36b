"""Counts the keywords that stand where the code around them does not allow them."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from ..outcome import Budget
from .bindings import FUNCTION
from .source import Source

_LOOPS = (b"for", b"foreach", b"while", b"do", b"loop", b"switch", b"select")
DEPENDS_ON = {
    b"await": (b"async",),
    b"yield": (b"function",),
    b"this": (b"static",),
    b"$this": (b"static",),
    b"break": _LOOPS,
    b"continue": _LOOPS,
}
"""This maps each keyword to the words that start the code which allows or forbids it."""

_LOOP = re.compile(r"(?:for|foreach|while|loop|switch|select)_|do_statement")


def misplaced(source: Source, keyword: bytes, budget: Budget) -> int:
    count = 0
    for found in re.finditer(rb"%b\b" % re.escape(keyword), source.data):
        budget.spend(40)
        node = source.root.descendant_for_byte_range(*found.span())
        if node and node.byte_range == found.span():
            count += not _is_allowed(source, keyword, [*_up_to_function(node)])
    return count


def _up_to_function(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)
        if FUNCTION.search(node.type):
            return


def _is_allowed(source: Source, keyword: bytes, around: list[Node]) -> bool:
    if DEPENDS_ON[keyword] is _LOOPS:
        return any(_LOOP.search(node.type) for node in around)
    if not (around and around[-1].parent):
        return True
    parts = (each for each in around[-1].children if not each.child_count or "modifi" in each.type)
    words = {word for part in parts for word in source.text(part).split()}
    if keyword.endswith(b"this"):
        return "static" not in words
    return ("async" if keyword == b"await" else "*") in words
