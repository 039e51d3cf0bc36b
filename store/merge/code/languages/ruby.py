"""Describes the units of Ruby."""

from typing import TYPE_CHECKING

from ..names import by_rule, follow, test_call
from ..table import Language, Name, Rule, Scope, Text

if TYPE_CHECKING:
    from tree_sitter import Node


_ruby_test = test_call(
    r"(describe|context|it|specify|test|should|scenario|feature)$", "method", "arguments/*", "block"
)


def _ruby_call(node: "Node", text: Text) -> Name | None:
    method = "".join(map(text, follow(node, "method")))
    words = [text(each).strip(":'\"") for each in follow(node, "arguments/*")]
    if method in ("require", "require_relative"):
        return Name("import", f"{method} {' '.join(words)}", ())
    if method in ("attr_reader", "attr_writer", "attr_accessor", "let", "let!") and words:
        return Name("variable", words[0], tuple(words))
    if method in ("alias_method", "define_method", "scope") and words:
        return Name("statement", f"{method} {words[0]}", (words[0],))
    if inner := follow(node, "arguments/method"):  # as in `private def helper`
        return by_rule(Rule("function"), inner[0], text)
    return _ruby_test(node, text)


def _ruby_pair(node: "Node", text: Text) -> Name:
    key = text(follow(node, "key")[0]).strip(":'\"")
    return Name("key", key, (key,))


RUBY = Language(
    "Ruby",
    "tree_sitter_ruby.language",
    scopes={
        "program": Scope.DECLARATIONS,
        **dict.fromkeys(
            [f"{owner} > body_statement" for owner in ("class", "module", "singleton_class")],
            Scope.DECLARATIONS,
        ),
        **dict.fromkeys(["body_statement", "then", "else"], Scope.STATEMENTS),
        "hash": Scope.KEYS,
        "array": Scope.ITEMS,
    },
    units={
        **dict.fromkeys(["method", "singleton_method", "alias"], Rule("function")),
        "class": Rule("class"),
        "module": Rule("module"),
        "singleton_class": Rule("class", "value"),
        "assignment": Rule("variable", "left"),
        "call": _ruby_call,
        "pair": _ruby_pair,
    },
    unbracketed={"body_statement": "", "then": "", "else": "else"},
    open_blocks=("if", "unless"),
)
