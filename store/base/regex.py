"""Regular expressions in RE2's syntax, matched in time that is linear in the text.

The engine is Rust's `regex`, which comes with pydantic and so has a wheel wherever that has one.
Its syntax differs from RE2's in small ways, which `translate` evens out.
"""

import re
from collections.abc import Callable

Test = Callable[[str | bytes], bool]
"""Tells whether a text, or its UTF-8, holds a match."""

_ESCAPE = r"\\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\0[0-7]{0,2} | \\[1-7][0-7]{1,2} | \\."
_MEMBER = rf"\[:\^?[a-z]+:\] | {_ESCAPE}"
_TOKEN = re.compile(
    rf"""\\Q(?P<quoted>.*?)(?:\\E|\Z)
      | \[(?P<negated>\^?+)(?P<members>\]?+(?:{_MEMBER}|[^]\\])*+)\]
      | \(\?(?P<flags>[a-zA-Z-]*[:)])
      | (?P<group>\((?:\?P?<\w+>)?)
      | (?P<repeat>[*+?]|\{{\d+,?\d*\}})
      | {_ESCAPE} | .""",
    re.VERBOSE | re.DOTALL,
)
_RANGE = re.compile(
    rf"(\[:\^?[a-z]+:\] | \\[dDsSwW] | \\[pP](?:\{{[^}}]*\}}|.))"
    rf" | ({_ESCAPE}|.) (?:-({_ESCAPE}|.))?",
    re.VERBOSE | re.DOTALL,
)
# In RE2 these know only ASCII. The last two stand for a line's ends, since matches stay in a line.
_DIFFERENT = {
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\s": r"[\t\n\f\r ]",
    r"\S": r"[^\t\n\f\r ]",
    r"\w": "[0-9A-Za-z_]",
    r"\W": "[^0-9A-Za-z_]",
    r"\b": r"(?-u:\b)",
    r"\B": r"(?-u:\B)",
    r"\C": ".",
    r"\A": "^",
    r"\z": "$",
}


def compile_test(source: str) -> Test:
    """Compile a translated pattern. Raises `ValueError`, with the cause in a few words."""
    # Most commands match no pattern, and start sooner without this.
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    schema = core_schema.str_schema(pattern=source, regex_engine="rust-regex")
    try:
        return SchemaValidator(schema, {"cache_strings": False}).isinstance_python
    except SchemaError as error:
        raise ValueError(str(error).rpartition(": ")[2].rstrip(".")) from None


def translate(pattern: str) -> str:
    """Spell an RE2 pattern for the engine. A malformed one stays so, or raises `ValueError`."""
    return _TOKEN.sub(_token, pattern)


def _token(token: re.Match[str]) -> str:
    if token["quoted"] is not None:
        return "".join(map(_literal, token["quoted"]))
    if token["members"] is not None:
        return f"[{token['negated']}{_RANGE.sub(_range, token['members'])}]"
    if token["flags"]:
        if set(token["flags"]) - set("imsU-:)"):
            raise ValueError("unknown flag")
        # Whoever compiles the pattern decides what a line is.
        flags = token["flags"][:-1].replace("m", "").rstrip("-") + token["flags"][-1]
        return "" if flags == ")" else "(?" + flags
    if token["group"]:
        return "(" if token["group"] == "(" else "(?:"
    return token[0] if token["repeat"] or token[0] in ".^$)|[\\" else _single(token[0])


def _range(found: re.Match[str]) -> str:
    return "-".join(_single(each) for each in found.groups() if each)


def _single(item: str) -> str:
    """Spell one character, one escape or one named class."""
    if len(item) == 1 or (item[0] == "\\" and not item[1].isalnum()):
        return _literal(item[-1])
    if item[0] == "\\" and re.fullmatch("0|[0-7]{2,3}", item[1:]):
        return _literal(chr(int(item[1:], 8)))
    if item.startswith((r"\p{^", r"\P{^")):
        return f"\\{item[1].swapcase()}{{{item[4:]}"
    return _DIFFERENT.get(item, item)


def _literal(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"
