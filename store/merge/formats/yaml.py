"""YAML splits into documents, and those by indentation into keys and list items.

PyYAML checks the result.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import yaml

from ..outcome import MAX_DEPTH, TOO_DEEP, Budget, GiveUp, once, prefer_changed
from ..units import (
    GUESS,
    HEAD,
    Parts,
    Split,
    Splitter,
    Units,
    Way,
    as_lines,
    cut,
    dotted,
    from_opening,
)
from . import brackets
from .records import as_list, as_mapping, as_records, with_keys

_LINE = re.compile(r"^( *+)([^\r\n]+)", re.MULTILINE)
_KEY = re.compile(r"""("[^"]*"|'[^']*'|[^\s"'\[{#|>?-][^#]*?|-\S[^#]*?) *+:(?:\s+|$)""")
_ITEM = re.compile(r"-(?: +|$)")
_OPENS_BLOCK = re.compile(r"(?:[&!]\S* *)*(?:#.*)?")
_EMPTY = re.compile(r"(?<=:) ++(?:\[\]|\{\})\Z")
_MARKER = re.compile(r"^(?:---|\.\.\.|%)", re.MULTILINE)
_BETWEEN = re.compile(r"((?:\A|(?<![\r\n]))[\r\n]*+^---[ \t]*(?:[\r\n]++|\Z))", re.MULTILINE)
_NAMING = ("namespace", "name")
_METADATA = re.compile(r"^metadata:.*(?:\n[ \r].*|\n$)*", re.MULTILINE)
_QUOTED = r"""(?<![^\s,\[{])(?:"(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+')"""


def _flow_value(item: str) -> object:
    """Return a scalar as its string, and any collection as a list, which has no name."""
    return [item] if item[:1] in "[{" or ": " in item else item.strip("\"'")


_FLOW = brackets.Syntax(
    re.compile(rf"{_QUOTED}|((?<!\S)#[^\r\n]*)", re.DOTALL),
    re.compile(r"""("[^"\n]*"|'[^'\n]*'|[\w./-]++):\s+"""),
    _flow_value,
)
_FLOW_FIELD = re.compile(r"[{,] *([^,{}]+)")
_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Line(NamedTuple):
    start: int  # The comments above it are included.
    indent: int
    text: str


def _lines(text: str) -> Iterator[_Line]:
    comments: list[re.Match[str]] = []
    for match in _LINE.finditer(text):
        margin, rest = match.groups()
        if rest[0] == "#":
            comments.append(match)
        elif content := rest.strip():
            # A deeper comment ends the unit above, and may be a line of its block scalar.
            start = match.start()
            while comments and len(comments[-1][1]) <= len(margin):
                start = comments.pop().start()
            comments.clear()
            yield _Line(start, len(margin), content)


def _cost(text: str) -> float:
    return 1.5 * text.count("\n") + len(text) / 50


@once
def _all_lines(text: str, budget: Budget) -> list[_Line]:
    budget.spend(_cost(text))
    return list(_lines(text))


def split(texts: Sequence[str], budget: Budget) -> Way:
    """Split a file into its documents, or its only document into keys or items."""
    if not any(_MARKER.search(text, 1) for text in texts if "---" in text[1:] or "\n..." in text):
        return _split_block(texts, budget)
    budget.spend(sum(map(len, texts)) / 20)
    versions = [_documents(text) for text in texts]
    if any(_MARKER.search(document) for units in versions for document in units.texts):
        return "lines"  # A marker has more on its line, or the file has directives.
    documents = Split(versions, _split_block, dotted, "\n---\n")
    if all(len(units.texts) == 1 for units in versions):
        return with_keys(documents, [[HEAD]] * len(versions))
    kinds = [[_kind_and_name(text, budget) for text in units.texts] for units in versions]
    if any(kinds[0]):
        return with_keys(documents, kinds)
    fields = [[_top_fields(text, budget) for text in units.texts] for units in versions]
    firsts = [[next((f"{GUESS}[{key}]" for key in top), None) for top in own] for own in fields]
    return as_records(documents, fields, budget) or with_keys(documents, firsts)


def _documents(text: str) -> Units:
    body = text.rstrip("\r\n")
    pieces = _BETWEEN.split(body)
    texts: list[str] = []
    gaps = [""]
    for document, gap in zip(pieces[::2], [*pieces[1::2], text[len(body) :]], strict=True):
        if document:
            texts.append(document)
            gaps.append("")
        gaps[-1] += gap
    return Units(texts, gaps, [None] * len(texts))


def _kind_and_name(document: str, budget: Budget) -> str | None:
    """Name a document as Kubernetes does."""
    kind = _top_fields(document, budget).get("kind")
    if not kind:
        return None
    metadata = _METADATA.search(document)
    opening, _, below = metadata[0].partition("\n") if metadata else ("", "", "")
    fields = _flow_fields(opening) or _top_fields(below, budget)
    return "[{}]".format("/".join(str(v) for v in (kind, *map(fields.get, _NAMING)) if v))


def _flow_fields(line: str) -> dict[str, object]:
    return dict(filter(None, map(_field, _FLOW_FIELD.findall(line))))


@once
def _top_fields(text: str, _budget: Budget) -> dict[str, object]:
    lines = list(_lines(text))
    top = (line.text for line in lines if line.indent == lines[0].indent)
    return dict(filter(None, map(_field, top)))


def _split_block(texts: Sequence[str], budget: Budget, nested: bool = False) -> Way:
    """Split a document or, if `nested`, what is below the first line of a key or an item."""
    inner = partial(_split_block, nested=True)
    budget.expect(0 if nested else sum(map(_cost, texts[:3])))
    versions = [_all_lines(text, budget) for text in texts]
    empty = _EMPTY.search(texts[0]) if nested and len(versions[0]) == 1 else None
    if (
        empty
        and texts[1:]
        and all(len(own) > 1 and _has_children(own[0].text) for own in versions[1:])
    ):
        # Both sides turned `key: []` into a block, which is no change that can clash.
        return Parts([[texts[0][: empty.start()]], *([text] for text in texts[1:])], [inner])
    if nested and not all(lines and _has_children(lines[0].text) for lines in versions if lines):
        return brackets.split(_FLOW, texts, budget)
    if nested and not all(versions):
        return "lines" if all(texts) else from_opening(texts, inner, budget)
    opening = versions[0][0].text if nested else ""
    versions = [lines[nested or (bool(lines) and lines[0].text == "---") :] for lines in versions]
    indents = [min(line.indent for line in lines) for lines in versions if lines]
    if len(set(indents)) != 1:
        kinds = {bool(_ITEM.match(lines[0].text)) for lines in versions if lines}
        movable = (
            len(indents) == len(texts) > 2
            and len(kinds) == 1
            and nested
            and not _ITEM.match(opening)
        )
        return _reindented(texts, indents, inner) if movable else "lines"
    tops = [[line for line in lines if line.indent == indents[0]] for lines in versions]
    is_list = {all(_ITEM.match(line.text) for line in lines) for lines in tops if lines}
    if is_list != {True}:
        tops = [[line for line in lines if not _ITEM.match(line.text)] for lines in tops]
    keys = [[None if is_list == {True} else _key(line.text) for line in own] for own in tops]
    if is_list != {True} and (len(is_list) > 1 or any(None in own for own in keys)):
        return "lines"  # This is a scalar or a flow collection over several lines.
    units = [
        cut(text, [line.start if line.start else _own_start(text, line) for line in lines], own)
        for text, lines, own in zip(texts, tops, keys, strict=True)
    ]
    block, name = Split(units, inner, dotted, head=as_lines), _key(opening) or ""
    if is_list != {True}:
        return as_mapping(block, name)
    values = [_values(tuple(lines), indents[0], budget) for lines in versions]
    return as_list(block, name, values, budget)


def _reindented(texts: Sequence[str], indents: list[int], inner: Splitter) -> Parts:
    """Give all that is below a key the indentation that a side has chosen for it."""
    target = prefer_changed(*indents[:3])

    def shifted(text: str, by: int) -> str:
        start = next(m.end() for m in _LINE.finditer(text) if m[2].strip()[:1] not in "#")
        below = _LINE.sub(lambda m: " " * max(len(m[1]) + by, 0) + m[2], text[start:])
        return text[:start] + below

    pairs = zip(texts, indents, strict=True)
    return Parts([[shifted(text, target - indent)] for text, indent in pairs], [inner])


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


def _field(line: str) -> tuple[str, object] | None:
    """Return a line's key, with its value if that is all on the line."""
    if not (key := _KEY.match(line[:1100])):
        return None
    value = _scalar(line[key.end() :])
    return key[1].strip("\"'"), value if value and value[0] not in "|>" else None


def _scalar(text: str) -> str:
    return text.partition(" #")[0].strip("\"' ")


@once
def _values(lines: Sequence[_Line], indent: int, budget: Budget) -> list[object]:
    """Return each item as its one-line fields, as a string, or as None if it is neither."""
    values: list[object] = []
    fields: dict[str, object] = {}
    column, field_of = None, budget.cached(_field)
    for _, depth, text in lines:
        if depth == indent and (item := _ITEM.match(text)):
            text, depth, column, fields = text[item.end() :], depth + item.end(), None, {}
            values.append(_scalar(text) if text[:1] not in "|>[{#" else None)
            if text.startswith("{"):
                values[-1] = _flow_fields(text) or None
        elif values and isinstance(values[-1], str):
            values[-1] = None
        column = depth if column is None and text else column
        if values and depth == column and (field := field_of(text)):
            fields[field[0]] = field[1]
            values[-1] = fields
    return values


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
            elif kind is yaml.DocumentStartEvent:
                anchors.clear()
            elif hasattr(event, "anchor"):
                if kind is yaml.AliasEvent and event.anchor not in anchors:
                    raise ValueError(f"the alias *{event.anchor} has no anchor before it")
                # An alias means the latest anchor of its name, so a second anchor changes it.
                if event.anchor and (kind is not yaml.AliasEvent or f"&{event.anchor}" in found):
                    found.update([f"&{event.anchor}"] * (event.anchor in anchors))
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
