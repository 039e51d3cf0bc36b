"""Finds the parts of a syntax tree that hold units."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from tree_sitter import Node

from ..outcome import Budget
from .source import Source
from .table import Scope

_OPENERS = ("{", "(", "[")
SPACE = b" \t\r\n\f\v"
COMMENTS = ("comment", "heredoc_body")
"""These end the types of comments. Ruby's here-documents too trail the line that they belong to."""


class Body(NamedTuple):
    """Locates the part of a node that holds units, such as what is between a class's braces."""

    type: str
    scope: Scope
    children: list[Node]
    header: int  # where the construct that owns it starts
    start: int
    end: int


def is_comment(node: Node) -> bool:
    return node.type.endswith(COMMENTS)


def file_body(source: Source) -> Body:
    return Body("", Scope.DECLARATIONS, source.root.children, 0, 0, len(source.data))


def bodies(source: Source, nodes: Sequence[Node], budget: Budget) -> Iterator[Body]:
    """Yield the outermost bodies in `nodes`, in order."""
    pending: list[tuple[Node, Node | None]] = [(node, None) for node in reversed(nodes)]
    while pending:
        node, parent = pending.pop()
        budget.spend(2)
        children = node.children
        if body := _body(source, node, parent):
            # What stands before the body, such as a switch's subject, is not searched.
            children = children[bisect_left(children, body.end, key=attrgetter("start_byte")) :]
            yield body
        pending += ((child, node) for child in reversed(children) if child.child_count)


def _body(source: Source, node: Node, parent: Node | None) -> Body | None:
    language = source.language
    scope = language.scopes.get(node.type)
    if parent:
        owner = parent.type
        if owner == "assignment" and source.data.startswith(b"__all__", parent.start_byte):
            owner = "__all__"
        scope = language.scopes.get(f"{owner} > {node.type}", scope)
    if scope is None:
        return None
    children: list[Node] = node.children
    types = [child.type for child in children]
    while any(kind in types for kind in language.flattened):
        children = [child for each in children for child in _opened(each, language.flattened)]
        types = [child.type for child in children]
    opener = next((at for at, kind in enumerate(types) if kind in _OPENERS), None)
    after = language.unbracketed.get(node.type)
    if opener is not None:
        start, end = children[opener].end_byte, children[-1].start_byte
        children = children[opener + 1 : -1]
    elif after and after in types:
        start, end = end_of(source, children[types.index(after)]), None
        children = children[types.index(after) + 1 :]
    elif after == "" and parent:
        (start, children), end = _with_comments_beside(node, parent, children), None
    else:
        return None
    if not set(types).isdisjoint(language.ends):
        stop = next((at for at, child in enumerate(children) if child.type in language.ends), None)
        children, end = children[:stop], end if stop is None else None
    # A comment on the opening line is about that line.
    while children and is_comment(children[0]) and _same_line(source, start, children[0]):
        start, children = end_of(source, children[0]), children[1:]
    if end is None:
        end = end_of(source, children[-1]) if children else start
    header = min((parent or node).start_byte, start)
    return Body(node.type, scope, children, header, start, max(start, end))


def _opened(node: Node, flattened: tuple[str, ...]) -> list[Node]:
    return node.children if node.type in flattened else [node]


def _with_comments_beside(node: Node, parent: Node, children: list[Node]) -> tuple[int, list[Node]]:
    """Return a bare block's start and children. The grammars put its outer comments beside it."""
    siblings = parent.children
    first = at = siblings.index(node)
    while first and is_comment(siblings[first - 1]):
        first -= 1
    later = [each for each in siblings[at + 1 :] if each.type != "end"]
    start = siblings[first - 1].end_byte if first else parent.start_byte
    return start, siblings[first:at] + children + (later if all(map(is_comment, later)) else [])


def end_of(source: Source, node: Node) -> int:
    """Return where a node ends, without the line ending that some include."""
    end = node.end_byte
    while end and source.data[end - 1] in SPACE:
        end -= 1
    return end


def _same_line(source: Source, offset: int, node: Node) -> bool:
    return source.data.find(b"\n", offset, node.start_byte) < 0
