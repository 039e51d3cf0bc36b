"""Tells a change of format from a change of code."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from ...text.diff import trim
from ..outcome import Budget
from .source import Source

_FORMAT = str.maketrans("", "", " \t\r\n'\",;()")
_LITERALS = ("string", "string_literal", "regex", "heredoc_body", "heredoc", "nowdoc")
_TUPLES = ("subscript", "type_parameter", "tuple_pattern", "tuple_type", "token_tree")
_CLOSERS = (")", "]", "}", ">")


class Span(NamedTuple):
    """Locates a stretch of one source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.between(self.start, self.end)


class Token(NamedTuple):
    """Holds a word of the code, or, without a text, the start or end of a node."""

    type: str
    text: str = ""
    start: int = 0
    end: int = 0
    parent: int = 0  # the id of the node that it is a child of


def plain(text: str) -> str:
    """Return `text` without any character that a formatter might add or remove."""
    return text.translate(_FORMAT)


def same_code(first: Span, second: Span, budget: Budget) -> bool:
    """Tell whether two spans have the same tree, words and comments."""
    old, new = first.text, second.text
    a, b, c, d = trim(old, new)
    if plain(old[a:b]) != plain(new[c:d]):
        return False
    one, other = ([token[:2] for token in tokens(span, budget)] for span in (first, second))
    return one == other


def tokens(span: Span, budget: Budget) -> list[Token]:
    """Return what a span says, without what a formatter may change."""
    source = span.source
    top = source.root.descendant_for_byte_range(span.start, span.end) or source.root
    while top.parent and top.start_byte >= span.start and top.end_byte <= span.end:
        top = top.parent
    found = list(_walk(span, top, None, budget))
    # A comma before a closing bracket on a later line is only a matter of style.
    return [
        token
        for at, token in enumerate(found)
        if not (token.type == "," and _is_trailing(source, found, at))
    ]


def _is_trailing(source: Source, found: list[Token], at: int) -> bool:
    rest = source.data[found[at].end : found[at].end + 200]
    closes = rest.lstrip()[:1].decode("latin-1") in _CLOSERS
    return closes and rest[:1] in b"\r\n" and found[at - 1].type not in (",", "[")


def _walk(span: Span, node: Node, parent: Node | None, budget: Budget) -> Iterator[Token]:
    source, kind = span.source, node.type
    language = source.language
    budget.spend(3)
    if not node.child_count or kind.endswith(("comment", *_LITERALS)):
        start, end = max(node.start_byte, span.start), min(node.end_byte, span.end)
        text = source.between(start, end)
        if kind.endswith("comment"):
            text = " ".join(text.split())
        elif language.either_quote and kind == "string":
            text = _in_double_quotes(text)
        elif kind == "," and parent and _makes_a_tuple(node, parent):
            kind = "comma of a tuple"
        places = kind, f"{parent and parent.type} > {kind}"
        if language.optional.isdisjoint(places) and (node.is_named or text.strip()):
            yield Token(kind, text, start, end, parent.id if parent else 0)
        return
    children = node.children
    is_inside = parent is not None and span.start <= node.start_byte and node.end_byte <= span.end
    if language.either_quote and kind == "parenthesized_expression" and not _needs(source, node):
        children, is_inside = children[1:-1], False
    if is_inside:
        yield Token(kind, source.indent(node.start_byte) * (language.indented and kind == "block"))
    done = children[0].start_byte if len(children) < node.child_count else node.start_byte
    for child in children:
        if child.end_byte > span.start and child.start_byte < span.end:
            gap = source.data[max(done, span.start) : child.start_byte]
            # A space between two JSX elements on one line is shown on the page.
            if hidden := gap if kind == "jsx_element" and b"\n" not in gap else gap.strip():
                yield Token("hidden", hidden.decode("latin-1"))
            yield from _walk(span, child, node, budget)
        done = child.end_byte
    if len(children) == node.child_count and (
        hidden := source.data[max(done, span.start) : min(node.end_byte, span.end)].strip()
    ):
        yield Token("hidden", hidden.decode("latin-1"))
    if is_inside:
        yield Token("end")


def _needs(source: Source, group: Node) -> bool:
    """Tell whether parentheses mean more than the tree shows, as in `(a?.b).c` or `("use asm")`."""
    parent = group.parent
    if not parent or parent.start_byte != group.start_byte:
        return False
    if parent.type == "expression_statement":
        return source.text(group)[1:].startswith(("'use ", '"use '))
    return parent.type.startswith(("member_", "call_", "subscript_")) and "?." in source.text(group)


def _makes_a_tuple(comma: Node, parent: Node) -> bool:
    """Tell whether a comma is like that of `x[a,]`, which is another thing than `x[a]`."""
    if parent.type not in _TUPLES or parent.children[-2:-1] != [comma]:
        return False
    return sum(child.type == "," for child in parent.children) == 1


def _in_double_quotes(text: str) -> str:
    """Requote a string, unless an escape or an interpolation makes its quotes matter."""
    inside = text.lstrip("bfruBFRU").strip("'")
    return text if any(mark in inside for mark in "'\"\\#") else text.replace("'", '"')
