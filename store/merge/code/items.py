"""Finds the names that a list repeats, whatever it lists: bases, arguments or alternatives."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

from tree_sitter import Node

from ..entries import has_name
from ..outcome import Budget
from .bodies import Body, is_comment
from .names import follow
from .source import Source

_BRANCHES = {
    "catch_clause": "catch_formal_parameter/catch_type/*|catch_declaration/type|type/*"
    "|parameters/parameter_declaration/type",
    "except_clause": "value",
    "rescue": "exceptions/*",
    "when": "pattern",
}
_OPERATORS = ("|", "&")
_SETS = ("=", ":", "=>", "default_type")
_ROWS = ("initializer_list", "initializer_expression")
_NO_PAIR = re.compile(r"arrow|lambda|slice")
_LONGEST = 200  # A longer item is no name.


def repeated_items(
    source: Source, nodes: Sequence[Node], inner: Sequence[Body], budget: Budget
) -> Iterator[str]:
    """Yield each name that a list in `nodes` has twice. Their `inner` bodies are not searched."""
    skipped = {child.id for body in inner for child in body.children}
    pending = list(nodes)
    while pending:
        node = pending.pop()
        children = node.children
        budget.spend(1 + len(children))
        if items := _items(node, children):
            names = Counter(_name(source, item) for item in items if item)
            yield from (name for name, count in names.items() if count > 1 and has_name(name))
        yield from _repeated_branches(source, children)
        if _operator(node):
            children = [each for item in items for each in item]
        pending += [child for child in children if child.child_count and child.id not in skipped]


def _repeated_branches(source: Source, children: list[Node]) -> list[str]:
    """Return the exceptions and values that several branches of one statement are for."""
    branches = [child for child in children if child.type in _BRANCHES]
    if len(branches) < 2:
        return []
    subjects = (each for branch in branches for each in follow(branch, _BRANCHES[branch.type]))
    names = Counter(source.text(each).partition(" as ")[0] for each in subjects)
    return [name for name, count in names.items() if count > 1]


def _operator(node: Node) -> str | None:
    """Return the sign that joins a union or a set of flags."""
    return next((child.type for child in node.children[:2] if child.type in _OPERATORS), None)


def _items(node: Node, children: list[Node]) -> list[list[Node]]:
    """Return the nodes of each item, or nothing unless `node` is a list."""
    if sign := _operator(node):
        # The grammars nest such a list to the left.
        items: list[list[Node]] = []
        pending = [node]
        while pending:
            if (each := pending.pop()).type == node.type and _operator(each) == sign:
                pending += (child for child in each.named_children if not is_comment(child))
            else:
                items.append([each])
        return items
    separator = "+" if node.type == "trait_bounds" else ","
    if separator not in map(attrgetter("type"), children):
        return []
    items = [[]]
    for child in children:
        if child.type == separator:
            items.append([])
        elif child.is_named and not is_comment(child) and child.type != "access_specifier":
            items[-1].append(child)
    return items


def _name(source: Source, item: list[Node]) -> str:
    """Return what an item sets, or the string that starts a row, or else all its text."""
    start, end = item[0].start_byte, item[-1].end_byte
    parts = item[0].children if len(item) == 1 else []
    is_pair = len(parts) > 1 and (parts[1].type in _SETS or item[0].type == "field_initializer")
    if is_pair and not _NO_PAIR.search(item[0].type):
        end = parts[0].end_byte
    elif len(parts) > 3 and item[0].type in _ROWS and "string" in parts[1].type:
        start, end = parts[1].byte_range
    return " ".join(source.between(start, end).split()) if end - start <= _LONGEST else ""
