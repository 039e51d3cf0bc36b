"""Describes the units of PHP."""

import re
from typing import TYPE_CHECKING

from ..names import by_rule, follow
from ..table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node


def _php_item(node: "Node", text: Text) -> Name | None:
    is_pair = any(child.type == "=>" for child in node.children)
    key = text(node.children[0]).strip("'\"")
    return Name("key", key, (key,)) if is_pair else None


def _php_method(node: "Node", text: Text) -> Name | None:
    """A constructor's promoted parameters are properties too."""
    name = by_rule(Rule("function"), node, text)
    promoted = follow(node, "parameters/property_promotion_parameter/name")
    return name and name._replace(defines=(*name.defines, *map(text, promoted)))


def _php_define(node: "Node", text: Text) -> Name | None:
    if [*map(text, follow(node, "function"))] != ["define"]:
        return None
    key = "".join(map(text, follow(node, "arguments/*")[:1])).strip("'\"")
    return Name("statement", key, (key,))


def _php_use(node: "Node", text: Text) -> Name:
    clauses = follow(node, "namespace_use_clause|body/namespace_use_clause")
    names = (re.split(r"[\\\s]", text(clause))[-1] for clause in clauses)
    return Name("import", text(node), tuple(names))


def _php_namespace(node: "Node", text: Text) -> Name | None:
    return by_rule(Rule("module"), node, text) if follow(node, "body") else None


PHP = Language(
    "PHP",
    "tree_sitter_php.language_php",
    scopes={
        **dict.fromkeys(
            ["program", "declaration_list", "enum_declaration_list"], Scope.DECLARATIONS
        ),
        "namespace_definition > compound_statement": Scope.DECLARATIONS,
        **dict.fromkeys(["compound_statement", "switch_block"], Scope.STATEMENTS),
        "array_creation_expression": Scope.KEYS,
        "formal_parameters": Scope.PARAMETERS,
    },
    units={
        "function_definition": Rule("function"),
        "method_declaration": _php_method,
        "class_declaration": Rule("class"),
        **dict.fromkeys(
            ["interface_declaration", "trait_declaration", "enum_declaration"], Rule("type")
        ),
        "namespace_definition": _php_namespace,
        "namespace_use_declaration": _php_use,
        "use_declaration": Rule("variable", "name|qualified_name"),
        "const_declaration": Rule("variable", "const_element/name"),
        "property_declaration": Rule("variable", "property_element/name"),
        "assignment_expression": Rule("statement", "left/variable_name|left", "left"),
        "function_call_expression": _php_define,
        "enum_case": Rule("member"),
        "case_statement": Rule("case", "value"),
        "array_element_initializer": _php_item,
        **dict.fromkeys(["simple_parameter", "property_promotion_parameter"], Rule("parameter")),
    },
    wrappers={"expression_statement": "assignment_expression|function_call_expression"},
)
