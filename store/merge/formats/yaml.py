"""Block YAML splits by indentation, into keys and list items. PyYAML checks the result."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, cast

import yaml

from ..outcome import MAX_DEPTH, TOO_DEEP, Budget, GiveUp
from ..units import Split, as_lines, cut, dotted, record_keys

_LINE = re.compile(r"^( *+)([^\r\n]+)", re.MULTILINE)
_KEY = re.compile(r"""("[^"]*"|'[^']*'|[^\s"'\[{#|>?-][^#]*?|-\S[^#]*?) *+:(?:\s+|$)""")
_ITEM = re.compile(r"-(?: +|$)")
_OPENS_BLOCK = re.compile(r"(?:[&!]\S* *)*(?:#.*)?")
_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Line(NamedTuple):
    start: int  # The comments above it are included.
    indent: int
    text: str


def _lines(text: str) -> Iterator[_Line]:
    comments: list[re.Match[str]] = []
    for match in _LINE.finditer(text):
        if match[2].startswith("#"):
            comments.append(match)
        elif content := match[2].strip():
            # A deeper comment ends the unit above, and may be a line of its block scalar.
            start = match.start()
            while comments and len(comments[-1][1]) <= len(match[1]):
                start = comments.pop().start()
            comments.clear()
            yield _Line(start, len(match[1]), content)


def split(texts: Sequence[str], budget: Budget, nested: bool = False) -> Split | Literal["lines"]:
    """Split a document or, if `nested`, what is below the first line of a key or an item."""
    budget.spend(sum(1.5 * text.count("\n") + len(text) / 50 for text in texts))
    versions = [list(_lines(text)) for text in texts]
    if nested and not all(lines and _has_children(lines[0].text) for lines in versions):
        return "lines"
    versions = [lines[nested or (bool(lines) and lines[0].text == "---") :] for lines in versions]
    indents = {min(line.indent for line in lines) for lines in versions if lines}
    if len(indents) != 1:
        return "lines"
    indent = indents.pop()
    tops = [[line for line in lines if line.indent == indent] for lines in versions]
    is_list = {all(_ITEM.match(line.text) for line in lines) for lines in tops if lines}
    keys: Sequence[Sequence[str | None]]
    if is_list == {True}:
        keys = record_keys([_fields(lines, indent) for lines in versions], budget) or [
            [None] * len(lines) for lines in tops
        ]
    else:
        tops = [[line for line in lines if not _ITEM.match(line.text)] for lines in tops]
        keys = [[_key(line.text) for line in lines] for lines in tops]
        if len(is_list) > 1 or any(None in own for own in keys):
            # These are several documents, or a scalar or flow collection over several lines.
            return "lines"
    units = [
        cut(text, [line.start if line.start else _own_start(text, line) for line in lines], own)
        for text, lines, own in zip(texts, tops, keys, strict=True)
    ]
    return Split(units, partial(split, nested=True), dotted, head=as_lines)


def _own_start(text: str, line: _Line) -> int:
    """Comments that open the file are about the file, and not about its first key."""
    return next(m.start() for m in _LINE.finditer(text) if m[2].strip() == line.text)


def _key(line: str) -> str | None:
    return found[1].strip("\"'") if (found := _KEY.match(line[:1100])) else None


def _has_children(line: str) -> bool:
    """Return whether the lines below are keys or items, and not the rest of a scalar."""
    item = _ITEM.match(line)
    line = line[item.end() :] if item else line
    key = _KEY.match(line[:1100])
    value = line[key.end() :] if key else line
    return bool(_OPENS_BLOCK.fullmatch(value) or (item and key and value[0] not in "|>[{"))


def _fields(lines: list[_Line], indent: int) -> list[dict[str, object]]:
    """Return the one-line fields of each item."""
    records: list[dict[str, object]] = []
    column = None
    for _, depth, text in lines:
        if depth == indent and (item := _ITEM.match(text)):
            records.append({})
            text, depth, column = text[item.end() :], depth + item.end(), None
        column = depth if column is None and text else column
        if records and depth == column and (key := _KEY.match(text[:1100])):
            value = text[key.end() :].partition(" #")[0].strip("\"' ")
            if value and value[0] not in "|>":
                records[-1][key[1].strip("\"'")] = value
    return records


def duplicate_keys(text: str, budget: Budget) -> Counter[str]:
    """Count repeated keys. Raise ValueError unless `text` is YAML.

    This reads events, since composing nodes recurses in C without a bound.
    """
    budget.spend(len(text) / 3)
    found: Counter[str] = Counter()
    anchors: set[str] = set()
    nodes: list[list[str | None] | None] = [None]  # An open mapping has its keys and values here.
    try:
        for event in cast(Any, yaml).parse(text, _LOADER):
            kind = cast(object, type(event))
            if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                keys = [key for key in (nodes.pop() or [])[::2] if key not in (None, "<<")]
                if len(set(keys)) < len(keys):
                    found.update(map(str, (Counter(keys) - Counter(set(keys))).elements()))
            elif hasattr(event, "anchor"):
                if kind is yaml.AliasEvent and event.anchor not in anchors:
                    raise ValueError(f"the alias *{event.anchor} has no anchor before it")
                anchors.add(event.anchor)
                if (parent := nodes[-1]) is not None:
                    parent.append(getattr(event, "value", None))
                if kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                    nodes.append([] if kind is yaml.MappingStartEvent else None)
                    if len(nodes) > MAX_DEPTH + 1:
                        raise GiveUp("too_deep", TOO_DEEP)
    except yaml.YAMLError as error:
        raise ValueError(
            " ".join(str(error).replace('in "<unicode string>",', "at").split())
        ) from error
    return found
