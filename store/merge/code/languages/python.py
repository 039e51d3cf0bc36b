"""Describes the units of Python."""

import re
from typing import TYPE_CHECKING

from ..names import by_rule, follow
from ..table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node


def _python_assignment(node: "Node", text: Text) -> Name | None:
    target = follow(node, "left")[0]
    key, value = text(target).replace("'", '"'), "".join(map(text, follow(node, "right")))
    updates = key in value and re.search(rf"(?<![\w.'\"]){re.escape(key)}\b(?!=[^=])", value)
    if updates or target.type in ("attribute", "subscript"):
        return Name("statement", key, (key,))
    is_member = value[:1].isdigit() and _in_enum(node, text)
    kind = "member" if is_member else "field" if follow(node, "type") else "variable"
    name = by_rule(Rule(kind, "left"), node, text)
    chained = follow(node, "assignment/left") if "=" in value else []
    return name._replace(defines=(*name.defines, *map(text, chained))) if name and chained else name


def _in_enum(assignment: "Node", text: Text) -> bool:
    block = assignment.parent and assignment.parent.parent
    bases = follow(block.parent, "superclasses") if block and block.parent else []
    return any(re.search(r"(Enum|Flag|Choices)\b", text(each)) for each in bases)


def _python_import(node: "Node", text: Text) -> Name | None:
    """What a `*` imports depends on the order, so that import is a plain statement."""
    rule = Rule("import", "name", "module_name")
    return None if follow(node, "wildcard_import") else by_rule(rule, node, text)


PYTHON = Language(
    "Python",
    "tree_sitter_python.language",
    scopes={
        "module": Scope.DECLARATIONS,
        "class_definition > block": Scope.DECLARATIONS,
        "block": Scope.STATEMENTS,
        "import_from_statement": Scope.KEYS,
        "dictionary": Scope.KEYS,
        "set": Scope.KEYS,
        "__all__ > list": Scope.KEYS,
        "__all__ > tuple": Scope.KEYS,
        "list": Scope.ITEMS,
        "tuple": Scope.ITEMS,
        "parameters": Scope.PARAMETERS,
    },
    units={
        "function_definition": Rule("function"),
        "class_definition": Rule("class"),
        "type_alias_statement": Rule("type", "left"),
        "assignment": _python_assignment,
        "import_statement": Rule("import", "name", ""),
        "import_from_statement": _python_import,
        "pass_statement": Rule("placeholder", ""),
        "ellipsis": Rule("placeholder", ""),
        "case_clause": Rule("case", "case_pattern"),
        "pair": Rule("key", "key"),
        **dict.fromkeys(["dotted_name", "aliased_import", "identifier", "string"], Rule("key", "")),
        **dict.fromkeys(["default_parameter", "typed_default_parameter"], Rule("parameter", "")),
        "typed_parameter": Rule("parameter", "identifier"),
    },
    wrappers={"decorated_definition": "definition", "expression_statement": "assignment|ellipsis"},
    unbracketed={"block": "", "import_from_statement": "import"},
    open_blocks=("if_statement", "try_statement", "with_statement"),
    indented=True,
)
