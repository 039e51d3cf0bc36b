"""Sets fields in JSON that may have comments and trailing commas, and changes no other character.

Comments and trailing commas are blanked in a copy of the same length. The standard decoder reads
that copy, and its offsets hold for the original.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# An unclosed string or comment matches to the end of the text, which keeps the scan linear.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|/\*(?!.*?\*/).*|(?P<blank>//[^\r\n]*|/\*.*?\*/)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[{{\[]\s*+,|(?P<blank>,)(?=\s*+[}}\]])", re.DOTALL)
_SEPARATORS = re.compile(r"[\s:,]*")
_INDENT = re.compile(r"[ \t]*")
_FIRST_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def load(text: str) -> Any:
    """Parse the text, or raise ValueError with the line and column of what is not JSON."""
    plain = _blank(_TRAILING_COMMA, _blank(_COMMENT, text))
    return json.loads(plain) if plain.strip() else {}


def put(text: str, path: Sequence[str], fields: Mapping[str, Any], newline: str) -> str:
    """Set `fields` in the object at `path`, which is made if it is missing."""
    if not _blank(_COMMENT, text).strip():
        text += ("" if not text or text.endswith("\n") else newline) + "{}" + newline
    for key, value in fields.items():
        text = _put_value(text, [*path, key], value, newline)
    return text


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(
        lambda found: re.sub(r"[^\r\n]", " ", found[0]) if found["blank"] else found[0], text
    )


def _put_value(text: str, path: Sequence[str], value: Any, newline: str) -> str:
    bare = _blank(_COMMENT, text)
    plain = _blank(_TRAILING_COMMA, bare)
    step = found[0] if (found := _FIRST_INDENT.search(plain)) else "  "
    start, end = len(plain) - len(plain.lstrip()), len(plain.rstrip())
    for depth, key in enumerate(path):
        members = _members(plain, start)
        # Clients take the last of two equal keys.
        member = next((member for member in reversed(members) if member.key == key), None)
        if member is None:
            outer = _indent_at(plain, start)
            inner = _indent_at(plain, members[-1].start) if members else outer + step
            added = _render(path[depth:], value, newline + inner, step)
            # The new member goes after any comment that follows the last one.
            at = len(text[: end - 1].rstrip())
            closing = "" if "\n" in text[at:end] else newline + outer
            last = members[-1].end if members else at
            trailing = "," if "," in bare[last:end] else ""
            comma = "," if members and not trailing else ""
            return f"{text[:last]}{comma}{text[last:at]}{added}{trailing}{closing}{text[at:]}"
        start, end = member.value_start, member.end
    if json.loads(plain[start:end]) == value:
        return text
    return text[:start] + json.dumps(value, ensure_ascii=False) + text[end:]


def _members(plain: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    at = _skip(_SEPARATORS, plain, opening + 1)
    while plain[at] != "}":
        key, key_end = _DECODER.raw_decode(plain, at)
        value_start = _skip(_SEPARATORS, plain, key_end)
        _, end = _DECODER.raw_decode(plain, value_start)
        members.append(_Member(key, at, value_start, end))
        at = _skip(_SEPARATORS, plain, end)
    return members


def _render(path: Sequence[str], value: Any, margin: str, step: str) -> str:
    """Write one member on a new line, with `value` nested under the keys of `path`."""
    if len(path) > 1:
        body = "{" + _render(path[1:], value, margin + step, step) + margin + "}"
    else:
        body = json.dumps(value, ensure_ascii=False)
    return f"{margin}{json.dumps(path[0], ensure_ascii=False)}: {body}"


def _indent_at(plain: str, offset: int) -> str:
    line_start = plain.rfind("\n", 0, offset) + 1
    return plain[line_start : _skip(_INDENT, plain, line_start)]


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at
