"""Splits the lists and mappings that are written in brackets, with commas and maybe comments.

While it is merged, each item has a comma of its own, since a comment may follow that comma.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from ..outcome import Budget, once, prefer_changed
from ..units import Parts, Split, Units, Way, as_lines, dotted
from .records import as_list, as_mapping, with_keys

_BRACKETS = re.compile(r"[\[\]{},]")
_BLANK_REST = re.compile(r"[ \t]*+(?![^\r\n])")


class Syntax(NamedTuple):
    literals: re.Pattern[str]
    """It matches a string, or a comment as its group 1."""
    key: re.Pattern[str]
    """It matches a key as its group 1, and what stands between the key and its value."""
    value: Callable[[str], object]
    """It decodes an item, or raises ValueError."""

    def without_comments(self, text: str) -> str:
        """Return the text with spaces for its comments, so that offsets stay."""
        return self.literals.sub(lambda m: " " * len(m[0]) if m[1] else m[0], text)

    def skeleton(self, text: str) -> str:
        """Return the text with spaces for its comments and letters for its strings."""
        return self.literals.sub(lambda m: (" " if m[1] else "x") * len(m[0]), text)


class _Container(NamedTuple):
    name: str
    bracket: str
    opening: str
    body: str
    closing: str
    trailing_comma: bool | None

    def spans(self, size: int) -> list[tuple[int, int]]:
        return list(pairwise((0, len(self.opening), size - len(self.closing), size)))


def split(syntax: Syntax, texts: Sequence[str], budget: Budget) -> Way:
    """Split a value in brackets, which may follow a key. Anything else is merged by lines."""
    found = [_container(syntax, text, budget) if text else None for text in texts]
    present = [each for each in found if each]
    if len(present) < sum(map(bool, texts)) or len({each.bracket for each in present}) != 1:
        return "lines"
    first = present[0]
    if not all(texts) and len({(each.opening, each.closing) for each in present}) > 1:
        return "whole"
    versions = [each or first._replace(body="", trailing_comma=None) for each in found]
    commas = [each.trailing_comma for each in versions if each.trailing_comma is not None]
    trailing_comma = prefer_changed(*commas[:3]) if len(commas) >= 3 else any(commas)

    def join(parts: list[str]) -> str:
        opening, body, closing = parts
        code = syntax.skeleton(body).rstrip()
        if code.endswith(",") and not trailing_comma:
            body = body[: len(code) - 1] + body[len(code) :]
        return opening + body + closing

    items = partial(_split_items, syntax, first.name, first.bracket)
    parts = [[each.opening, each.body, each.closing] for each in versions]
    return Parts(parts, [as_lines, items, as_lines], join=join, spans=first.spans(len(texts[0])))


@once
def _container(syntax: Syntax, text: str, budget: Budget) -> _Container | None:
    budget.spend(10 + len(text) / 10)
    code, skeleton = syntax.without_comments(text), syntax.skeleton(text)
    start = len(code) - len(code.lstrip())
    key = None if code[start : start + 1] in "[{" else syntax.key.match(code, start)
    start = key.end() if key else start
    end = len(skeleton.rstrip().removesuffix(",").rstrip()) - 1
    if skeleton[start : start + 1] + skeleton[end : end + 1] not in ("[]", "{}") or end <= start:
        return None
    first = _past_comment(text, code, start + 1)
    last = max(len(skeleton[:end].rstrip()), first)
    after = _past_comment(text, code, last) if last > first else last
    # Comments below the last item belong to none.
    closing = end - len(text[after:end].lstrip())
    has_comma = skeleton[last - 1] == "," if last > first else None
    body = text[first:last] + "," * (has_comma is False) + text[last:closing]
    if _commas(syntax.skeleton(body)) is None:
        return None
    name = key[1].strip("\"' ") if key else ""
    return _Container(name, text[start], text[:first], body, text[closing:], has_comma)


def _past_comment(text: str, code: str, at: int) -> int:
    """Skip a comment that is all the rest of the line."""
    rest = _BLANK_REST.match(code, at)
    comment = text[at : rest.end()] if rest else ""
    is_whole = "\n" not in comment and comment.count("/*") == comment.count("*/")
    return at + len(comment) if comment.strip() and is_whole else at


def _commas(skeleton: str) -> list[int] | None:
    """Return the offset after each outermost comma, or None if the brackets do not balance."""
    found: list[int] = []
    depth = 0
    for mark in _BRACKETS.finditer(skeleton):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        if depth < 0:
            return None
        if mark[0] == "," and not depth:
            found.append(mark.end())
    return None if depth else found


def _split_items(
    syntax: Syntax, name: str, bracket: str, bodies: Sequence[str], budget: Budget
) -> Way:
    versions, codes = zip(*(_items(syntax, body, budget) for body in bodies), strict=True)
    filled = [units for units in versions if units.texts]
    commented = any(own != units.texts for units, own in zip(versions, codes, strict=True))
    if commented and not all("\n" in gap for units in filled for gap in units.gaps):
        return "lines"  # A comment could swallow the item that is put after it.

    def tidy(text: str, like: str) -> str:
        text = text.strip()
        code, model = (syntax.skeleton(each).rstrip() for each in (text, like))
        if not code or code.endswith(",") or (model and not model.endswith(",")):
            return text
        return f"{text[: len(code)]},{text[len(code) :]}"

    glue = next((units.gaps[0] for units in filled if "\n" in units.gaps[0]), " ")
    items = Split(list(versions), partial(split, syntax), dotted, glue, tidy, by_lines=False)
    if bracket == "[":
        try:
            values = [[_value(syntax, code, budget) for code in own] for own in codes]
        except ValueError:
            return "lines"
        return as_list(items, name, values, budget)
    keys = [[key and key[1].strip("\"' ") for key in map(syntax.key.match, own)] for own in codes]
    if any(None in own for own in keys):
        return "lines"
    return as_mapping(with_keys(items, keys), name)


@once
def _value(syntax: Syntax, code: str, _budget: Budget) -> object:
    return syntax.value(code.removesuffix(",").rstrip())


@once
def _items(syntax: Syntax, body: str, budget: Budget) -> tuple[Units, list[str]]:
    """Return the items, and the text of each without its comments."""
    budget.spend(15 * body.count(","))
    code = syntax.without_comments(body)
    ends = [_past_comment(body, code, at) for at in _commas(syntax.skeleton(body)) or ()]
    if len(code.rstrip()) > (ends[-1] if ends else 0):
        ends.append(len(code.rstrip()))
    pieces = [body[start:end] for start, end in pairwise([0, *ends])]
    texts = [piece.lstrip() for piece in pieces]
    gaps = [*map(str.removesuffix, pieces, texts), body[ends[-1] if ends else 0 :]]
    codes = [code[start:end].strip() for start, end in pairwise([0, *ends])]
    return Units(texts, gaps, [None] * len(texts)), codes
