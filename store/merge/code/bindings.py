"""Finds where a file binds a name, and which bindings reach each of its uses.

The rules fit all the grammars only roughly. They serve to compare versions of one file.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from ..outcome import Budget
from .source import Source

NAME = re.compile(rb"(?<![\w$])(?:'(?=\w++(?!'))|\$)?[A-Za-z_][\w$]*")
FUNCTION = re.compile(
    r"(?:function|method|constructor|lambda)(?:_definition|_declaration|_item|_expression)?$"
    r"|^(?:func_literal|closure_expression)$"
)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_NAMES = ("identifier", "constant", "name", "lifetime", "label", "_pattern")
# These match a place, which is a node's type with the field of its child.
_BINDS = _any_of(
    r"(?:declarat|definition|_item|_spec\b|parameter)\w*\.(?:name|declarator|pattern|left)?$",
    r"^(?:class|module|method|resource|catch_clause|enumerator|import_\w+)\.name$",
    r"^(?:function|instanceof|named)_expression\.name$",
    r"^(?:enhanced_for|for|range|let|receive)\w*\.(?:left|name|pattern)$",
    r"^(?:import_clause|as_pattern_target|exception_variable|case_pattern|\w+_use_clause)\.$",
    r"label\w*_statement\.(?:label)?$",
    r"^field_pattern\.name$",
    r"\.(?:alias|parameter)$",
)
_PASSES_ON = _any_of(
    r"(?:(?<!case)_pattern|(?:expression|pattern|assignment)_list|^by_ref|^dotted_name|^tuple)\.$",
    r"^(?:pointer|reference|array)_declarator\.(?:declarator)?$",
    r"^pair_pattern\.value$",
    r"assignment_pattern\.left$",
)
_ASSIGNS = _any_of(r"^assignment(?:_expression)?\.left$")
_MEMBER = _any_of(
    r"\.(?:attribute|property|field|key)$",
    r"^(?:keyword_argument|named_argument|(?:scoped|qualified|member)_\w+)\.name$",
)
# These match the types of the nodes within which a binding holds.
_TYPE = _any_of(
    r"^(?:class|record|interface)(?:_definition|_declaration|_body)?$",
    r"^(?:struct|enum|impl|trait|type)_item$",
    r"^module$|declaration_list$",
)
_IN_SIGNATURE = _any_of(r"parameter", r"(?:pattern|declarator)$")
_CLOSURE = _any_of(r"^do_block$", r"_comprehension$", r"^generator_expression$")
_BLOCK = _any_of(
    r"(?:block|body|compound_statement|_arm|_case|catch_clause|template_declaration)$",
    r"^(?:enhanced_)?(?:for|if|try|while)\w*_(?:statement|expression)$",
)


class Bindings(NamedTuple):
    """Counts how one name is used in a file. No count should rise by merging alone."""

    unbound: int  # its uses outside the reach of every binding
    local: int  # its uses that a local variable or a parameter reaches
    rebound: int  # the functions and types that have it as a parameter, and bind it again


def bindings(source: Source, name: bytes, budget: Budget) -> Bindings:
    uses: list[int] = []
    parameters: set[Node] = set()
    others: set[Node] = set()
    for node in _occurrences(source, name, budget):
        if place := binding_place(source, node):
            (parameters if "parameter" in place else others).add(reach(source, node, place))
        elif not _is_member(node):
            uses.append(node.start_byte)
    scopes = parameters | others
    local = {scope for scope in scopes if scope.parent and not _TYPE.search(scope.type)}
    return Bindings(
        unbound=len(uses) - _count_within(scopes, uses),
        local=_count_within(local, uses),
        rebound=len(parameters & others),
    )


def name_at(source: Source, start: int, end: int) -> Node | None:
    """Return the node of a word, unless that is a keyword or a part of a string or a comment."""
    node = source.root.named_descendant_for_byte_range(start, end)
    return node if node and node.byte_range == (start, end) and node.type.endswith(_NAMES) else None


def binding_place(source: Source, node: Node) -> str:
    """Return the place at which a name is bound, or nothing if it is only used there."""
    place = _place(node)
    if node.type == "label":  # In Rust, a colon follows the one that names a loop.
        return "label" if source.data.startswith(b":", node.end_byte) else ""
    if place == "method_declaration.name" and node.type == "field_identifier":
        return ""  # A method in Go is no name of the file.
    if place in ("foreach_statement.", "pair.") and source.language.name == "PHP":
        return "" if node.next_sibling and node.next_sibling.type == "as" else place
    while node.parent and _PASSES_ON.search(place):
        place = _place(node := node.parent)
    assigns = source.language.assignment_binds and _ASSIGNS.match(place)
    return place if assigns or _BINDS.search(place) else ""


def _occurrences(source: Source, name: bytes, budget: Budget) -> Iterator[Node]:
    budget.spend(len(source.data) / 1000)
    for found in re.finditer(rb"%b(?![\w$])" % re.escape(name), source.data):
        budget.spend(15)
        if node := name_at(source, *found.span()):
            yield node


def _count_within(scopes: set[Node], offsets: list[int]) -> int:
    """Count the sorted offsets that lie in any of the scopes."""
    count = done = 0
    for start, end in sorted(scope.byte_range for scope in scopes):
        first, last = (bisect_left(offsets, at, done) for at in (start, end))
        count, done = count + last - first, last
    return count


def _is_member(node: Node) -> bool:
    """Tell whether a name belongs to something else, as in `a.name` or `f(name=1)`."""
    before = node.prev_sibling
    return bool((before and before.type in (".", "&.")) or _MEMBER.search(_place(node)))


def _place(node: Node) -> str:
    if not (parent := node.parent):
        return ""
    cursor = parent.walk()
    cursor.goto_first_child_for_byte(node.start_byte)
    while cursor.node != node and cursor.goto_next_sibling():
        pass
    return f"{parent.type}.{cursor.field_name or ''}"


def reach(source: Source, name: Node, place: str) -> Node:
    """Return the node within which a binding holds."""
    node = name.parent or name
    if "parameter" in place:
        return _owner_of_parameter(node)
    is_var = node.parent and node.parent.children[0].type == "var" and place.startswith("variable_")
    ignores_blocks = source.language.assignment_binds or "label" in place or is_var
    if place.endswith(".name") and _is_definition(node):
        node = node.parent or node  # The name of a function or a type holds outside it.
    while parent := node.parent:
        is_block = not ignores_blocks and _BLOCK.search(node.type)
        if is_block or _is_definition(node) or _CLOSURE.search(node.type):
            break
        node = parent
    # A body shares its scope with the parameters above it.
    is_body = parent and parent.child_by_field_name("body") == node
    return parent if parent and is_body and _is_definition(parent) else node


def _owner_of_parameter(node: Node) -> Node:
    while node.parent and _IN_SIGNATURE.search(node.type):
        node = node.parent
    return node


def _is_definition(node: Node) -> bool:
    return bool(FUNCTION.search(node.type) or _TYPE.search(node.type))
