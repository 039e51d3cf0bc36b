"""Holds the scopes and rules that several languages share."""

from ..table import Rule, Scope

DECLARATIONS, STATEMENTS, KEYS, ITEMS, PARAMETERS = Scope
FUNCTION, CLASS, TYPE, MODULE, FIELD, MEMBER, VARIABLE = map(
    Rule, ("function", "class", "type", "module", "field", "member", "variable")
)
WORD = Rule("key", "")  # a bare name in a list
PAIR = Rule("key", "key")
PARAMETER = Rule("parameter", "")
