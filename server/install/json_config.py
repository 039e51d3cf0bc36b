"""Edits JSON that may have comments and trailing commas, and changes no other character.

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
_SPACE = re.compile(r"\s*")
_FIRST_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)
_DECODER = json.JSONDecoder()

Key = str | int
"""This is the name of a member of an object, or the index of an item of an array."""


class _Member(NamedTuple):
    key: Key
    start: int
    value_start: int
    end: int


def load(text: str) -> Any:
    """Parse the text, or raise ValueError with the line and column of what is not JSON."""
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def put(text: str, path: Sequence[str], fields: Mapping[str, Any], newline: str) -> str:
    """Set `fields` in the object at `path`, which is made if it is missing."""
    if not _blank(_COMMENT, text).strip():
        text += ("" if not text or text.endswith("\n") else newline) + "{}" + newline
    for key, value in fields.items():
        text = _put_value(text, [*path, key], value, newline)
    return text


def append(text: str, path: Sequence[str], item: Any, newline: str) -> str:
    """Add an item to the array at `path`, which is made if it is missing."""
    text = put(text, (), {}, newline)
    found = _walk(_plain(text), path)
    if len(found) <= len(path):
        return _add(text, found[-1], path[len(found) - 1 :], [item], newline, spread=True)
    return _add(text, found[-1], (), item, newline, spread=True)


def remove(text: str, path: Sequence[Key]) -> str:
    """Take out the member or item at `path`, with its comma. The comments around it stay."""
    bare, plain = _blank(_COMMENT, text), _plain(text)
    *_, holder, member = _walk(plain, path)
    before, after = text[: member.start], text[member.end :]
    if bare[following := _skip(_SPACE, bare, member.end)] == ",":
        after = text[member.end : following] + text[following + 1 :]
    elif bare[preceding := len(bare[: member.start].rstrip()) - 1] == ",":
        before = text[:preceding] + text[preceding + 1 : member.start]
    if len(before.rstrip()) == holder.value_start + 1 and after.lstrip()[0] in "]}":
        return before.rstrip() + after.lstrip()
    # A line break has to stay after a comment.
    follows_comment = not bare.startswith(before.rstrip()[-1], len(before.rstrip()) - 1)
    if after[0] in "\r\n" or (after[0] in "]}" and not follows_comment):
        return before.rstrip() + after
    return before + after.lstrip(" ")


def _plain(text: str) -> str:
    return _blank(_TRAILING_COMMA, _blank(_COMMENT, text))


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(
        lambda found: re.sub(r"[^\r\n]", " ", found[0]) if found["blank"] else found[0], text
    )


def _put_value(text: str, path: Sequence[str], value: Any, newline: str) -> str:
    plain = _plain(text)
    found = _walk(plain, path)
    if len(found) <= len(path):
        return _add(text, found[-1], path[len(found) - 1 :], value, newline, spread=False)
    _, _, start, end = found[-1]
    if json.loads(plain[start:end]) == value:
        return text
    return text[:start] + json.dumps(value, ensure_ascii=False) + text[end:]


def _walk(plain: str, path: Sequence[Key]) -> list[_Member]:
    """Return the whole document, and then the members along `path` as far as they exist."""
    start = len(plain) - len(plain.lstrip())
    found = [_Member("", start, start, len(plain.rstrip()))]
    for key in path:
        # Clients take the last of two equal keys.
        members = reversed(_members(plain, found[-1].value_start))
        if (member := next((each for each in members if each.key == key), None)) is None:
            break
        found.append(member)
    return found


def _add(
    text: str, holder: _Member, keys: Sequence[str], value: Any, newline: str, *, spread: bool
) -> str:
    """Put `value` last in an object or array, under the keys. `spread` gives it several lines."""
    bare, plain = _blank(_COMMENT, text), _plain(text)
    step = found[0] if (found := _FIRST_INDENT.search(plain)) else "  "
    members, end = _members(plain, holder.value_start), holder.end
    outer = _indent_at(plain, holder.value_start)
    margin = newline + (_indent_at(plain, members[-1].start) if members else outer + step)
    body = json.dumps(value, ensure_ascii=False, indent=step if spread else None)
    added = margin + _render(keys, body, step).replace("\n", margin)
    # The new member goes after any comment that follows the last one.
    at = len(text[: end - 1].rstrip())
    closing = "" if "\n" in text[at:end] or (members and spread) else newline + outer
    last = members[-1].end if members else at
    trailing = "," if "," in bare[last:end] else ""
    comma = "," if members and not trailing else ""
    return f"{text[:last]}{comma}{text[last:at]}{added}{trailing}{closing}{text[at:]}"


def _members(plain: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    at = _skip(_SEPARATORS, plain, opening + 1)
    while plain[at] not in "]}":
        key, value_start = len(members), at
        if plain[opening] == "{":
            key, key_end = _DECODER.raw_decode(plain, at)
            value_start = _skip(_SEPARATORS, plain, key_end)
        _, end = _DECODER.raw_decode(plain, value_start)
        members.append(_Member(key, at, value_start, end))
        at = _skip(_SEPARATORS, plain, end)
    return members


def _render(keys: Sequence[str], body: str, step: str) -> str:
    """Nest a value's text under the keys."""
    if len(keys) > 1:
        inner = ("\n" + _render(keys[1:], body, step)).replace("\n", "\n" + step)
        body = f"{{{inner}\n}}"
    return f"{json.dumps(keys[0], ensure_ascii=False)}: {body}" if keys else body


def _indent_at(plain: str, offset: int) -> str:
    line_start = plain.rfind("\n", 0, offset) + 1
    return plain[line_start : _skip(_INDENT, plain, line_start)]


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at
