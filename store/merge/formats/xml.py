"""XML splits into attributes by name, and child elements by tag and id. expat checks the result."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple
from xml.parsers import expat

from ..outcome import Budget, once, prefer_changed
from ..units import GUESS, Parts, Split, Units, Way, as_lines, as_whole

_MARKUP = re.compile(
    r"<!--.*?-->|<\?.*?\?>|<!\[CDATA\[.*?\]\]>|<!DOCTYPE[^>]*>|</[^>]*>"
    r"""|<(?P<tag>[^\s/>]++)(?P<attributes>(?:"[^"]*"|'[^']*'|[^"'/>])*+)(?P<empty>/?)>""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s=]++)\s*=\s*("[^"]*"|'[^']*')""")
_COMMENT_AFTER = re.compile(r"[ \t]*<!--(?:(?!-->)[^\r\n])*-->(?=[ \t]*[\r\n])")
_NAMING = ("id", "artifactid", "name", "key", "include", "update", "ref", "loc")
_LARGEST = 500_000  # Splitting more characters than this may use up the budget.


class _Element(NamedTuple):
    start: re.Match[str]
    content_end: int
    end: int

    @property
    def content(self) -> str:
        return self.start.string[self.start.end() : self.content_end]


def split(texts: Sequence[str], budget: Budget) -> Way:
    """Split a document. One that is large, ill formed or declares entities is merged by lines."""
    if max(map(len, texts)) > _LARGEST:
        return "lines"
    try:
        for text in filter(None, texts):
            duplicate_keys(text, budget)
    except ValueError:
        return "lines"
    return _split_element(texts, budget)


@once
def _elements(text: str, budget: Budget) -> list[_Element]:
    """Return the outermost elements of well-formed text."""
    budget.spend(3 + text.count("<") * 0.6 + len(text) / 100)
    opened: list[re.Match[str]] = []
    found: list[_Element] = []
    for mark in _MARKUP.finditer(text):
        if mark["tag"] and not mark["empty"]:
            opened.append(mark)
        elif mark["tag"] and not opened:
            found.append(_Element(mark, mark.end(), mark.end()))
        elif mark[0].startswith("</") and opened and (start := opened.pop()) and not opened:
            found.append(_Element(start, mark.start(), mark.end()))
    return found


def _split_element(texts: Sequence[str], budget: Budget) -> Way:
    if not texts[0] and (created := _elements(max(texts), budget)):
        # Both sides created it, so they start from the empty element.
        start, end, _ = created[0]
        texts = [start.string[: start.end()] + start.string[end:], *texts[1:]]
    found = [element for text in texts for element in _elements(text, budget)]
    if len(found) != len(texts) or len({element.start["tag"] for element in found}) > 1:
        return "lines"
    tag, empty = found[0].start["tag"], [bool(element.start["empty"]) for element in found]

    def join(parts: list[str]) -> str:
        before, attributes, content, after = parts
        rest = "/>" if not content and prefer_changed(*empty[:3]) else f">{content}</{tag}>"
        return f"{before}<{tag}{attributes}{rest}{after}"

    versions = [
        [text[: each.start.start()], each.start["attributes"], each.content, text[each.end :]]
        for text, each in zip(texts, found, strict=True)
    ]
    first = found[0]
    spans = [(0, 0), first.start.span("attributes"), (first.start.end(), first.content_end), (0, 0)]
    inner = [as_lines, _split_attributes, _split_children, as_lines]
    return Parts(versions, inner, join=join, spans=spans)


def _split_attributes(texts: Sequence[str], _budget: Budget) -> Way:
    versions: list[Units] = []
    for text in texts:
        found = list(_ATTRIBUTE.finditer(text))
        versions.append(_units(text, [m.span() for m in found], [f"@{m[1]}" for m in found]))
    return Split(versions, as_whole, _label, " ", _stripped, by_lines=False)


def _split_children(texts: Sequence[str], budget: Budget) -> Way:
    versions: list[Units] = []
    found = [_elements(text, budget) for text in texts]
    for text, children in zip(texts, found, strict=True):
        spans: list[tuple[int, int]] = []
        keys: list[str | None] = []
        done = 0
        for child in children:
            above = text[done : child.start.start()]
            # Text among the elements, or a <key> that names the next one, fixes their places.
            if _has_text(above) or (child.start["tag"] == "key" and not child.start["attributes"]):
                return "lines"
            start = child.start.start() - len(above.lstrip())
            done = after.end() if (after := _COMMENT_AFTER.match(text, child.end)) else child.end
            spans.append((start, done))
            keys.append(_key(child, budget))
        if _has_text(rest := text[done:]):
            return "lines" if any("\n" in text for text in texts) else "whole"
        if rest.strip():
            spans.append((len(text) - len(rest.lstrip()), len(text.rstrip())))
            keys.append(None)
        versions.append(_units(text, spans, keys))
    repeated = {key for units in versions for key, n in Counter(units.keys).items() if n > 1}
    versions = [_by_first_attribute(units, repeated, budget) for units in versions]
    glue = next((units.gaps[0] for units in versions if units.texts), "")
    return Split(versions, _split_element, _label, glue, _stripped)


def _by_first_attribute(units: Units, repeated: set[str | None], budget: Budget) -> Units:
    """Tell the elements of a repeated tag apart by their first attribute, such as `lang`."""
    keys, names = list(units.keys), dict[str | None, str]()
    for at, key in enumerate(keys):
        found = _elements(units.texts[at], budget) if key in repeated else []
        if found and (own := dict(_ATTRIBUTE.findall(found[0].start["attributes"]))):
            first = next(iter(own))
            keys[at] = f"{GUESS}{key}[{own.get(names.setdefault(key, first), own[first])[1:-1]}]"
    return units._replace(keys=keys)


def _has_text(between: str) -> bool:
    return bool(between.strip()) and (
        "<![CDATA[" in between or bool(_MARKUP.sub("", between).strip())
    )


@once
def _key(element: _Element, budget: Budget) -> str:
    """Name an element by its tag, and by an attribute or a child that identifies it."""
    attributes = _ATTRIBUTE.findall(element.start["attributes"])
    fields = {name.rpartition(":")[2].lower(): value[1:-1] for name, value in attributes}
    if fields.keys().isdisjoint(_NAMING) and "<" in (content := element.content):
        children = _elements(content, budget)
        counts = Counter(child.start["tag"] for child in children)
        single = (child for child in children if counts[child.start["tag"]] == 1)
        fields = {c.start["tag"].lower(): c.content.strip() for c in single if "<" not in c.content}
    name = next((fields[field] for field in _NAMING if field in fields), None)
    return element.start["tag"] if name is None else f"{element.start['tag']}[{name}]"


def _units(text: str, spans: list[tuple[int, int]], keys: Sequence[str | None]) -> Units:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    return Units(pieces[1::2], pieces[::2], keys)


def _label(path: str, key: str) -> str:
    return f"{path}/{key}" if path else key


def _stripped(text: str, _like: str) -> str:
    return text.strip()


@once
def duplicate_keys(text: str, budget: Budget) -> Counter[str]:
    """Count repeated ids. Raise ValueError unless `text` is XML without declarations of its own."""
    budget.spend(text.count("<") * 0.6 + len(text) / 100)
    ids: list[str] = []

    def note(_tag: str, attributes: dict[str, str]) -> None:
        ids.extend(attributes[name] for name in ("id", "xml:id") if name in attributes)

    def refuse(_name: str, _system: str | None, _public: str | None, subset: bool) -> None:
        if subset:
            raise ValueError("it has declarations of its own")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.StartDoctypeDeclHandler = note, refuse
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from None
    return Counter(ids) - Counter(set(ids))
