"""Describes the units of JavaScript and TypeScript."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ..names import bound, by_rule, follow, test_call
from ..table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node

_FIELD_PARAMETER = re.compile(r"\b(?:(?:private|protected|public|readonly) +)+([\w$]+)")


def _script_assignment(node: "Node", text: Text) -> Name:
    target, is_function = text(follow(node, "left")[0]), "function" in follow(node, "right")[0].type
    declares = re.match(r"(module\.)?exports\.|\w+\.prototype\.", target)
    kind = "statement" if not declares else "function" if is_function else "variable"
    return Name(kind, target, (target,))


def _script_variable(node: "Node", text: Text) -> Name | None:
    """What is taken apart names the declaration, since the list of its parts may grow."""
    is_pattern = follow(node, "variable_declarator/object_pattern")
    name = by_rule(Rule("variable", "variable_declarator"), node, text)
    value = "".join(map(text, follow(node, "variable_declarator/value")))
    key = "{} = " + value.replace("'", '"')
    return name._replace(key=key, label=name.key) if name and is_pattern else name


def _script_method(node: "Node", text: Text) -> Name | None:
    """A constructor's parameter with a modifier such as `private` is a field too."""
    name = by_rule(Rule("function"), node, text)
    if not name or name.key != "constructor":
        return name
    fields = (_FIELD_PARAMETER.search(text(each)) for each in follow(node, "parameters/*"))
    return name._replace(defines=(*name.defines, *(found[1] for found in fields if found)))


def _script_import(node: "Node", text: Text) -> Name | None:
    """An import without names is run for its effect, so it is a plain statement."""
    name = by_rule(Rule("import", "import_clause", "source"), node, text)
    return name if name and name.defines else None


def _script_export(node: "Node", text: Text) -> Name:
    names = [
        name
        for each in follow(node, "export_clause|namespace_export/*")
        for name in bound(each, text)
    ]
    names += ["default"] * any(child.type in ("default", "=") for child in node.children)
    source = "".join(text(each)[1:-1] for each in follow(node, "source"))
    key = "export default" if names == ["default"] else f"export {source}".strip()
    return Name("export", key, tuple(f"export {name}" for name in names))


_ALTERNATIVES = ("literal_type", "object_type", "generic_type", "type_identifier")
_JSX_TAGS = ("jsx_opening_element", "jsx_self_closing_element")
JAVASCRIPT = Language(
    "JavaScript",
    "tree_sitter_javascript.language",
    scopes={
        **dict.fromkeys(
            ["program", "class_body", "interface_body", "object_type"], Scope.DECLARATIONS
        ),
        "type_alias_declaration > union_type": Scope.DECLARATIONS,
        "internal_module > statement_block": Scope.DECLARATIONS,
        "module > statement_block": Scope.DECLARATIONS,
        **dict.fromkeys(["statement_block", "switch_body"], Scope.STATEMENTS),
        **dict.fromkeys(["object", "named_imports", "export_clause", "enum_body"], Scope.KEYS),
        "variable_declarator > object_pattern": Scope.KEYS,
        "array": Scope.ITEMS,
        "formal_parameters": Scope.PARAMETERS,
        **dict.fromkeys(_JSX_TAGS, Scope.PARAMETERS),
    },
    units={
        **dict.fromkeys(
            [
                "function_declaration",
                "generator_function_declaration",
                "function_signature",
                "method_signature",
                "abstract_method_signature",
            ],
            Rule("function"),
        ),
        **dict.fromkeys(["class_declaration", "abstract_class_declaration"], Rule("class")),
        **dict.fromkeys(
            ["interface_declaration", "type_alias_declaration", "enum_declaration"], Rule("type")
        ),
        **dict.fromkeys(["internal_module", "module"], Rule("module")),
        **dict.fromkeys(["lexical_declaration", "variable_declaration"], _script_variable),
        **dict.fromkeys(
            ["field_definition", "public_field_definition", "property_signature"],
            Rule("variable", "name|property"),
        ),
        "method_definition": _script_method,
        "assignment_expression": _script_assignment,
        "import_statement": _script_import,
        "export_statement": _script_export,
        "call_expression": test_call(
            r"[fx]?(describe|it|test|context|suite|specify)\b",
            "function",
            "arguments/string|arguments/template_string",
            "arguments/arrow_function|arguments/function_expression",
        ),
        "jsx_attribute": Rule("parameter", "property_identifier"),
        "switch_case": Rule("case", "value"),
        "pair": Rule("key", "key"),
        "pair_pattern": Rule("key", "value"),
        **dict.fromkeys(
            [
                "import_specifier",
                "export_specifier",
                "shorthand_property_identifier",
                "shorthand_property_identifier_pattern",
                "object_assignment_pattern",
            ],
            Rule("key", ""),
        ),
        "property_identifier": Rule("member", ""),
        **dict.fromkeys(_ALTERNATIVES, Rule("member", "none", "")),
        "enum_assignment": Rule("member"),
        **dict.fromkeys(
            ["identifier", "assignment_pattern", "required_parameter", "optional_parameter"],
            Rule("parameter", ""),
        ),
    },
    wrappers={
        "export_statement": "declaration",
        "ambient_declaration": "*",
        "expression_statement": "call_expression|assignment_expression|internal_module",
    },
    unbracketed={"union_type": "", **dict.fromkeys(_JSX_TAGS, "<")},
    flattened=("union_type",),
    prefixes=("decorator",),
)
TYPESCRIPT = replace(
    JAVASCRIPT, name="TypeScript", grammar="tree_sitter_typescript.language_typescript"
)
TSX = replace(JAVASCRIPT, name="TSX", grammar="tree_sitter_typescript.language_tsx")
