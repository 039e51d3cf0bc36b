"""Describes the units of C and C++."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ..names import by_rule, follow, marker
from ..table import Language, Name, Rule, Text
from .common import CLASS, DECLARATIONS, ITEMS, KEYS, MEMBER, MODULE, PARAMETERS, STATEMENTS, TYPE

if TYPE_CHECKING:
    from tree_sitter import Node


def _type(node: "Node", text: Text) -> Name | None:
    """The members of a plain enum are names of the scope around it."""
    name = by_rule(Rule("type", "declarator|name"), node, text)
    if not name or re.match(r"enum\s+(class|struct)\b", text(node)):
        return name
    own = follow(node, "body/enumerator/name|type/body/enumerator/name")
    return name._replace(defines=(*name.defines, *map(text, own)))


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
            DECLARATIONS,
        ),
        "compound_statement > preproc_ifdef": STATEMENTS,
        "compound_statement > preproc_if": STATEMENTS,
        "compound_statement": STATEMENTS,
        "enumerator_list": KEYS,
        "initializer_list": ITEMS,
        "parameter_list": PARAMETERS,
    },
    units={
        "function_definition": Rule("function", "declarator"),
        **dict.fromkeys(["declaration", "field_declaration"], Rule("variable", "declarator|type")),
        **dict.fromkeys(["type_definition", "enum_specifier"], _type),
        **dict.fromkeys(["struct_specifier", "union_specifier", "alias_declaration"], TYPE),
        "class_specifier": CLASS,
        "namespace_definition": MODULE,
        **dict.fromkeys(["preproc_def", "preproc_function_def"], Rule("macro")),
        "preproc_include": Rule("import", "path"),
        **dict.fromkeys(["access_specifier", "preproc_call"], marker),
        "enumerator": MEMBER,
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
