"""Describes the units of Go."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ..names import by_rule, follow, test_call
from ..table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node


def _go_method(node: "Node", text: Text) -> Name:
    receiver = "".join(map(text, follow(node, "receiver/parameter_declaration/type")))
    key = f"{receiver.strip('*').partition('[')[0]}.{text(follow(node, 'name')[0])}"
    return Name("function", key, (key,))


def _go_import(node: "Node", text: Text) -> Name:
    specs = follow(node, "import_spec|import_spec_list/import_spec|")
    paths = [" ".join(map(text, follow(spec, "name") + follow(spec, "path"))) for spec in specs]
    packages = (re.sub(r"[/.]v\d+$", "", path.split()[0].strip('"')) for path in paths if path)
    names = (package.rpartition("/")[2] for package in packages)
    key = "import" if follow(node, "import_spec_list") else paths[0]
    return Name("import", key, tuple(name for name in names if name not in "_."))


def _go_declaration(node: "Node", text: Text) -> Name | None:
    """A group in parentheses goes by its first name. A struct's fields and methods share names."""
    kind = "type" if node.type == "type_declaration" else "variable"
    name = by_rule(Rule(kind, "var_spec_list/*/name|*/name"), node, text)
    if not name:
        return None
    fields = (
        f"{text(follow(spec, 'name')[0])}.{text(field)}"
        for spec in follow(node, "type_spec")
        for field in follow(spec, "struct_type/field_declaration_list/field_declaration/name")
        if text(field) != "_"
    )
    return name._replace(key=name.key.partition(",")[0], defines=(*name.defines, *fields))


GO = Language(
    "Go",
    "tree_sitter_go.language",
    scopes={
        **dict.fromkeys(
            [
                "source_file",
                "import_spec_list",
                "const_declaration",
                "var_spec_list",
                "type_declaration",
                "field_declaration_list",
                "interface_type",
            ],
            Scope.DECLARATIONS,
        ),
        **dict.fromkeys(
            ["block", "expression_switch_statement", "type_switch_statement"], Scope.STATEMENTS
        ),
        "literal_value": Scope.KEYS,
        "parameter_list": Scope.PARAMETERS,
    },
    units={
        **dict.fromkeys(["function_declaration", "method_elem"], Rule("function")),
        "method_declaration": _go_method,
        **dict.fromkeys(["import_declaration", "import_spec"], _go_import),
        **dict.fromkeys(
            ["type_declaration", "const_declaration", "var_declaration"], _go_declaration
        ),
        **dict.fromkeys(["type_spec", "type_alias"], Rule("type")),
        "const_spec": Rule("member"),
        "var_spec": Rule("variable"),
        "short_var_declaration": Rule("variable", "left"),
        "field_declaration": Rule("variable", "name|type"),
        "call_expression": test_call(
            r"[tb]\.Run$", "function", "arguments/*", "arguments/func_literal"
        ),
        "expression_case": Rule("case", "value"),
        "keyed_element": Rule("key", "key"),
        "parameter_declaration": Rule("parameter"),
    },
    wrappers={"expression_statement": "call_expression"},
    flattened=("statement_list",),
)


def _go_test_row(node: "Node", text: Text) -> Name | None:
    first = follow(node, "literal_value/*")[:1]
    key, value = (follow(first[0], field) if first else [] for field in ("key", "value"))
    if not (key and value and text(key[0]).lower() == "name"):
        return None
    return Name("key", title := text(value[0]).strip('"'), (f"test {title}",))


GO_TESTS = replace(GO, units={**GO.units, "literal_element": _go_test_row})
