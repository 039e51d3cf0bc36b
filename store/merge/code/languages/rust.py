"""Describes the units of Rust."""

import re
from typing import TYPE_CHECKING

from ..names import follow
from ..table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node


def _rust_impl(node: "Node", text: Text) -> Name:
    """The functions of all of a type's own `impl` blocks share one set of names."""
    target = text(follow(node, "type")[0])
    label = target.partition("<")[0]
    if traits := follow(node, "trait"):
        trait = text(traits[0])
        short = re.sub(r"\w+::", "", trait)  # `fmt::Display` may also be written `Display`.
        return Name("impl", f"impl {trait} for {target}", (f"impl {short} for {target}",), label)
    names = (f"{label}::{text(each)}" for each in follow(node, "body/*/name"))
    return Name("impl", f"impl {target}", tuple(names), label)


RUST = Language(
    "Rust",
    "tree_sitter_rust.language",
    scopes={
        **dict.fromkeys(["source_file", "declaration_list"], Scope.DECLARATIONS),
        **dict.fromkeys(["block", "match_block"], Scope.STATEMENTS),
        **dict.fromkeys(
            ["use_list", "field_declaration_list", "enum_variant_list", "field_initializer_list"],
            Scope.KEYS,
        ),
        "array_expression": Scope.ITEMS,
        "parameters": Scope.PARAMETERS,
    },
    units={
        **dict.fromkeys(["function_item", "function_signature_item"], Rule("function")),
        **dict.fromkeys(
            [
                "struct_item",
                "enum_item",
                "union_item",
                "trait_item",
                "type_item",
                "associated_type",
            ],
            Rule("type"),
        ),
        **dict.fromkeys(["const_item", "static_item", "macro_definition"], Rule("variable")),
        "mod_item": Rule("module"),
        "impl_item": _rust_impl,
        "use_declaration": Rule("import", "argument", "argument/path|argument"),
        "extern_crate_declaration": Rule("import", ""),
        "let_declaration": Rule("variable", "pattern"),
        "match_arm": Rule("case", "", "pattern"),
        "enum_variant": Rule("member"),
        "field_declaration": Rule("key"),
        "field_initializer": Rule("key", "field"),
        "scoped_use_list": Rule("key", "list", "path"),
        **dict.fromkeys(
            ["identifier", "scoped_identifier", "use_as_clause", "shorthand_field_initializer"],
            Rule("key", ""),
        ),
        "parameter": Rule("parameter", ""),
    },
    prefixes=("attribute_item",),
)
