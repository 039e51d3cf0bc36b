"""Describes the units of Java."""

from ..table import Language, Rule, Scope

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
            Scope.DECLARATIONS,
        ),
        **dict.fromkeys(["block", "constructor_body", "switch_block"], Scope.STATEMENTS),
        "enum_body": Scope.KEYS,
        "array_initializer": Scope.ITEMS,
        "formal_parameters": Scope.PARAMETERS,
    },
    units={
        **dict.fromkeys(
            [
                "method_declaration",
                "constructor_declaration",
                "annotation_type_element_declaration",
            ],
            Rule("function"),
        ),
        **dict.fromkeys(["class_declaration", "record_declaration"], Rule("class")),
        **dict.fromkeys(
            ["interface_declaration", "enum_declaration", "annotation_type_declaration"],
            Rule("type"),
        ),
        **dict.fromkeys(
            ["field_declaration", "constant_declaration", "local_variable_declaration"],
            Rule("variable", "declarator"),
        ),
        "import_declaration": Rule("import", "asterisk|scoped_identifier", ""),
        "enum_constant": Rule("member"),
        **dict.fromkeys(
            ["switch_block_statement_group", "switch_rule"], Rule("case", "switch_label/*")
        ),
        "formal_parameter": Rule("parameter", ""),
    },
    unbracketed={"enum_body_declarations": ";"},
    ends=("enum_body_declarations",),
)
