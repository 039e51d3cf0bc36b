"""Finds where a file binds a name, and which of its uses no binding reaches.

The rules fit all the grammars only roughly. They serve to compare versions of one file.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from ..outcome import Budget
from .source import Source

NAME = re.compile(rb"(?<![\w$])(?:'(?=\w+\b(?!'))|\$)?[A-Za-z_][\w$]*")

_NAMES = ("identifier", "constant", "name", "lifetime", "label", "_pattern")
# A place is a node's type with the field of its child.
_MEMBER = re.compile(
    r"\.(?:attribute|property|field|key)$|^(?:keyword_argument|named_argument|scoped_\w+"
    r"|qualified_\w+|member_\w+|method_invocation)\.name$"
)
_BINDS = re.compile(
    r"(?:declarat|definition|_item|_spec|parameter|resource|instanceof|named_expr|^class|^method\.)"
    r"\w*\.?(?:name|declarator|pattern|left)?$|^(?:enhanced_)?(?:for|range|let_)\w*\."
    r"(?:left|name|pattern)$|\.(?:alias|parameter)$|^(?:import_(?!from)\w+|import_from_statement"
    r"(?=\.name)|as_pattern_target|exception_variable|\w+_use_clause|\w*label\w*_statement)\."
    r"(?:name|label)?$"
)
_PASSES_ON = re.compile(
    r"(?:_pattern|^pattern|(?:expression|pattern|assignment)_list|^by_ref|^dotted_name)\.$"
    r"|^pair_pattern\.value$|assignment_pattern\.left$"
)
_ASSIGNS = re.compile(r"^assignment(?:_expression)?\.left$")
_FUNCTION = re.compile(
    r"(?:function|method|constructor|class|lambda)(?:_definition|_declaration|_item|_expression)?$"
    r"|^(?:func_literal|closure_expression|module)$"
)
_BLOCK = re.compile(
    r"(?:block|body|declaration_list|compound_statement|_arm|catch_clause|template_declaration"
    r"|^(?:struct|enum|impl|trait|type)_item|^(?:record|interface)_declaration"
    r"|^(?:enhanced_)?(?:for|if|try|while)\w*_(?:statement|expression))$"
)


class Bindings(NamedTuple):
    """Counts the faults that one name has in a file."""

    unbound: int  # its uses outside the reach of every binding
    rebound: int  # the functions and types that have it as a parameter, and bind it again


def bindings(source: Source, name: bytes, budget: Budget) -> Bindings:
    uses: list[int] = []
    parameters: set[Node] = set()
    others: set[Node] = set()
    for node in _occurrences(source, name, budget):
        if not (place := binding_place(source, node)):
            uses += [node.start_byte] * (not _MEMBER.search(_place(node)))
        else:
            (parameters if "parameter" in place else others).add(_reach(source, node, place))
    spans = [scope.byte_range for scope in parameters | others]
    budget.spend(len(uses) * len(spans) / 10)
    unbound = sum(not any(start <= at < end for start, end in spans) for at in uses)
    return Bindings(unbound, len(parameters & others))


def name_at(source: Source, start: int, end: int) -> Node | None:
    """Return the node of a word, unless that is a keyword or a part of a string or a comment."""
    node = source.root.named_descendant_for_byte_range(start, end)
    return node if node and node.byte_range == (start, end) and node.type.endswith(_NAMES) else None


def binding_place(source: Source, node: Node) -> str:
    """Return the place at which a name is bound, or nothing if it is only used there."""
    place = _place(node)
    if node.type == "label" or place.startswith(("foreach_statement.", "pair.")):
        return place if _opens_loop(source, node) else ""
    while node.parent and _PASSES_ON.search(place):
        place = _place(node := node.parent)
    assigns = source.language.assignment_binds and _ASSIGNS.match(place)
    return place if assigns or _BINDS.search(place) else ""


def _opens_loop(source: Source, node: Node) -> bool:
    """Tell whether a name is the label of a loop in Rust, or a variable of one in PHP."""
    around = (node.prev_sibling, node.next_sibling)
    if node.type == "label":
        return bool(around[1] and around[1].type == ":")
    return source.language.name == "PHP" and bool(around[1] is None or around[1].type != "as")


def _occurrences(source: Source, name: bytes, budget: Budget) -> Iterator[Node]:
    budget.spend(len(source.data) / 1000)
    for found in re.finditer(re.escape(name), source.data):
        budget.spend(15)
        if node := name_at(source, *found.span()):
            yield node


def _place(node: Node) -> str:
    if not (parent := node.parent):
        return ""
    cursor = parent.walk()
    cursor.goto_first_child_for_byte(node.start_byte)
    while cursor.node != node and cursor.goto_next_sibling():
        pass
    return f"{parent.type}.{cursor.field_name or ''}"


def _reach(source: Source, name: Node, place: str) -> Node:
    """Return the node within which a binding holds."""
    is_wide = source.language.assignment_binds or "label" in place
    node = name.parent or name
    # The name of a function or a type holds outside it.
    if place.endswith(".name") and "parameter" not in place and "for_" not in place:
        node = node.parent or node
    while parent := node.parent:
        if _FUNCTION.search(node.type):
            break
        if not is_wide and _BLOCK.search(node.type):
            is_own_body = parent.child_by_field_name("body") == node
            owns = _FUNCTION.search(parent.type) or parent.type == "record_declaration"
            return parent if is_own_body and owns else node
        node = parent
    return node
