"""Finds the names that a node of a syntax tree defines."""

import re
from functools import cache
from typing import TYPE_CHECKING

from .table import Language, Name, Namer, Rule, Text

if TYPE_CHECKING:
    from tree_sitter import Node

_NAME_FIELDS = ("alias", "declarator", "name", "list", "left", "pattern")
_GROUPS = ("_list", "_pattern", "_declarator", "_clause", "_imports", "_import", "_element")
_WORDS = {"identifier", "field_identifier", "property_identifier", "type_identifier"}
_NO_NAMES = {"_", "self", "*"}
_QUOTES = "\"'`"


def follow(node: "Node", path: str) -> "list[Node]":
    """Return the nodes at the end of a `Rule`'s path, by its first alternative that has any."""
    for first, *steps in _choices(path):
        nodes = _children(node, first) if first else [node]
        for step in steps:
            nodes = [child for each in nodes for child in _children(each, step)]
        if nodes:
            return nodes
    return []


@cache
def _choices(path: str) -> list[list[str]]:
    return [choice.split("/") for choice in path.split("|")]


def _children(node: "Node", step: str) -> "list[Node]":
    found = node.children_by_field_name(step) or [
        child for child in node.named_children if step in (child.type, "*")
    ]
    if len(found) == 1 and found[0].is_named and not found[0].is_extra:
        return found
    return [child for child in found if child.is_named and not child.is_extra]


def bound(node: "Node", text: Text) -> list[str]:
    """Return the names in a declarator, a pattern or a list of imports."""
    kind = node.type
    if kind in _WORDS:
        return [text(node)]
    if kind == "self" and node.parent and node.parent.parent:  # as in `use io::{self, Read}`
        return [name for path in follow(node.parent.parent, "path") for name in bound(path, text)]
    if node.child_count and kind != "qualified_identifier":
        for field in _NAME_FIELDS:
            if child := node.child_by_field_name(field):
                return bound(child, text)
        if kind.endswith(_GROUPS):
            return [name for child in _children(node, "*") for name in bound(child, text)]
    return [" ".join(text(node).split()).strip(_QUOTES)]


def unwrapped(node: "Node", language: Language) -> "Node":
    """Return the declaration inside an `export`, a template or the like."""
    while (path := language.wrappers.get(node.type)) and (inner := follow(node, path)):
        node = inner[-1]
    return node


def name_of(node: "Node", language: Language, text: Text) -> Name | None:
    """Return what the language's table calls a node, or None if it is a plain statement."""
    inner = unwrapped(node, language)
    if not (rule := language.units.get(inner.type)):
        return None
    name = by_rule(rule, inner, text) if isinstance(rule, Rule) else rule(inner, text)
    if name and inner is not node and node.type == "export_statement":
        is_default = any(child.type == "default" for child in node.children)
        exported = ("default",) if is_default else name.defines
        return name._replace(defines=(*name.defines, *(f"export {each}" for each in exported)))
    return name


def by_rule(rule: Rule, node: "Node", text: Text) -> Name | None:
    names: list[str] = []
    for each in follow(node, rule.defines):
        names += bound(each, text)
    key = ", ".join(names)
    if rule.key is not None:
        key = " ".join(text(each).strip(_QUOTES) for each in follow(node, rule.key)) or key
    if not _NO_NAMES.isdisjoint(names):
        names = [name for name in names if name not in _NO_NAMES]
    return Name(rule.kind, key, tuple(names)) if key else None


def test_call(callees: str, callee: str, title: str, body: str) -> Namer:
    """Return a namer for calls such as `it("adds", ...)`, given the paths to their parts."""
    pattern = re.compile(callees)

    def name(node: "Node", text: Text) -> Name | None:
        called, titles = follow(node, callee), follow(node, title)
        if not (called and titles and pattern.match(text(called[0])) and follow(node, body)):
            return None
        label = text(titles[0]).strip(_QUOTES)
        return Name("test", f"test {label}", (f"test {label}",), label)

    return name
