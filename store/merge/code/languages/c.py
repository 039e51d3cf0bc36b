"""Describes the units of C and C++."""

from dataclasses import replace

from ..names import marker
from ..table import Language, Rule
from .common import CLASS, DECLARATIONS, ITEMS, KEYS, MEMBER, MODULE, PARAMETERS, STATEMENTS, TYPE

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
        "type_definition": Rule("type", "declarator"),
        **dict.fromkeys(
            ["struct_specifier", "union_specifier", "enum_specifier", "alias_declaration"], TYPE
        ),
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
