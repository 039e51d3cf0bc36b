"""Describes the units of C#."""

from typing import TYPE_CHECKING

from ..names import by_rule
from ..table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node

_USING = Rule("import", "name", "")


def _using(node: "Node", text: Text) -> Name | None:
    """A `global using` must stand above all others, so it is a plain statement."""
    return None if text(node).startswith("global") else by_rule(_USING, node, text)


C_SHARP = Language(
    "C#",
    "tree_sitter_c_sharp.language",
    scopes={
        **dict.fromkeys(["compilation_unit", "declaration_list"], Scope.DECLARATIONS),
        **dict.fromkeys(["block", "switch_body"], Scope.STATEMENTS),
        "enum_member_declaration_list": Scope.KEYS,
        "parameter_list": Scope.PARAMETERS,
    },
    units={
        **dict.fromkeys(
            ["method_declaration", "constructor_declaration", "local_function_statement"],
            Rule("function"),
        ),
        **dict.fromkeys(
            ["class_declaration", "record_declaration", "struct_declaration"], Rule("class")
        ),
        **dict.fromkeys(
            ["interface_declaration", "enum_declaration", "delegate_declaration"], Rule("type")
        ),
        "namespace_declaration": Rule("module"),
        **dict.fromkeys(["property_declaration", "event_declaration"], Rule("variable")),
        **dict.fromkeys(
            ["field_declaration", "event_field_declaration", "local_declaration_statement"],
            Rule("variable", "variable_declaration/variable_declarator"),
        ),
        "using_directive": _using,
        "enum_member_declaration": Rule("member"),
        "switch_section": Rule("case", "constant_pattern"),
        "parameter": Rule("parameter", ""),
    },
)
