"""Describes the units of Java."""

from ..table import (
    CLASS,
    DECLARATIONS,
    FUNCTION,
    ITEMS,
    KEYS,
    MEMBER,
    PARAMETER,
    PARAMETERS,
    STATEMENTS,
    TYPE,
    Language,
    Rule,
)

JAVA = Language(
    "Java",
    "tree_sitter_java.language",
    scopes={
        **dict.fromkeys(
            [
                "program",
                "class_body",
                "interface_body",
                "annotation_type_body",
                "enum_body_declarations",
            ],
            DECLARATIONS,
        ),
        **dict.fromkeys(["block", "constructor_body", "switch_block"], STATEMENTS),
        "enum_body": KEYS,
        "array_initializer": ITEMS,
        "formal_parameters": PARAMETERS,
    },
    units={
        **dict.fromkeys(
            [
                "method_declaration",
                "constructor_declaration",
                "annotation_type_element_declaration",
            ],
            FUNCTION,
        ),
        **dict.fromkeys(["class_declaration", "record_declaration"], CLASS),
        **dict.fromkeys(
            ["interface_declaration", "enum_declaration", "annotation_type_declaration"], TYPE
        ),
        **dict.fromkeys(
            ["field_declaration", "constant_declaration", "local_variable_declaration"],
            Rule("variable", "declarator"),
        ),
        "import_declaration": Rule("import", "asterisk|scoped_identifier", ""),
        "enum_constant": MEMBER,
        **dict.fromkeys(
            ["switch_block_statement_group", "switch_rule"], Rule("case", "switch_label/*")
        ),
        "formal_parameter": PARAMETER,
    },
    unbracketed={"enum_body_declarations": ";"},
    ends=("enum_body_declarations",),
)
