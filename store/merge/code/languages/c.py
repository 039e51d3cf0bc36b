"""Describes the units of C and C++."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ..names import by_rule, follow
from ..table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTION, _VARIABLE = Rule("function", "declarator"), Rule("variable", "declarator|type")


def _type(node: "Node", text: Text) -> Name | None:
    """The members of a plain enum are names of the scope around it."""
    name = by_rule(Rule("type", "declarator|name"), node, text)
    if not name or re.match(r"enum\s+(class|struct)\b", text(node)):
        return name
    own = follow(node, "body/enumerator/name|type/body/enumerator/name")
    tags = follow(node, "type/name") if follow(node, "type/body") else []
    return name._replace(defines=tuple(dict.fromkeys([*name.defines, *map(text, own + tags)])))


def _function(node: "Node", text: Text) -> Name | None:
    """A macro such as `TEST(Suite, Case) { ... }` is named by its arguments."""
    name = by_rule(_FUNCTION, node, text)
    if name and name.key.isupper() and len(name.key) > 3 and not follow(node, "type"):
        key = "".join(text(follow(node, "declarator")[0]).split())
        return Name("test", key, (key,))
    return name


C = Language(
    "C",
    "tree_sitter_c.language",
    scopes={
        **dict.fromkeys(
            [
                "translation_unit",
                "declaration_list",
                "field_declaration_list",
                "preproc_ifdef",
                "preproc_if",
            ],
            Scope.DECLARATIONS,
        ),
        "compound_statement > preproc_ifdef": Scope.STATEMENTS,
        "compound_statement > preproc_if": Scope.STATEMENTS,
        "compound_statement": Scope.STATEMENTS,
        "enumerator_list": Scope.KEYS,
        "initializer_list": Scope.ITEMS,
        "parameter_list": Scope.PARAMETERS,
    },
    units={
        "function_definition": _function,
        "declaration": _VARIABLE,
        "field_declaration": _VARIABLE,
        **dict.fromkeys(["type_definition", "enum_specifier"], _type),
        **dict.fromkeys(["struct_specifier", "union_specifier", "alias_declaration"], Rule("type")),
        "class_specifier": Rule("class"),
        "namespace_definition": Rule("module"),
        **dict.fromkeys(["preproc_def", "preproc_function_def"], Rule("macro")),
        "preproc_include": Rule("import", "path"),
        "enumerator": Rule("member"),
        "case_statement": Rule("case", "value"),
        **dict.fromkeys(
            ["parameter_declaration", "optional_parameter_declaration"],
            Rule("parameter", "declarator"),
        ),
    },
    wrappers={"template_declaration": "*"},
    unbracketed={"preproc_ifdef": "identifier", "preproc_if": "\n"},
    open_blocks=("preproc_ifdef", "preproc_if"),
    ends=("#endif", "preproc_else", "preproc_elif", "preproc_elifdef"),
)
CPP = replace(C, name="C++", grammar="tree_sitter_cpp.language")
