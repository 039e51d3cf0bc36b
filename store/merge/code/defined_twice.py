"""Finds the names, values and routes that both sides brought in, each with a unit of its own."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, product

from .changes import SIDES
from .merged import WORD, Collision, Merged

_SPELLING = re.compile(
    r"""^[\[ru](?=["'])|["'`]\]?|(?<=,) """  # quotes and spaces
    r"|^r#|^module\.(?=exports)|\bcrate::"  # prefixes that change nothing
    r"|(?<=[<, ])[A-Z](?=[,>])"  # the names of type parameters
)
# A decorator with one of these gives its unit a second name, or a place that only one can have.
_IDENTITY = re.compile(
    r"""\b(?:name|rename|alias) ?= ?["'][^"'\n]+|\w+\.register\([\w.]+\)"""
    r"|\w*(?:Order|Member|Key)\(\d+\)|#\[default\]"
)
_DERIVED = re.compile(r"#\[derive\(([^)]*)")
_NUMBER = re.compile(r"(?:=|^#define \w+)\s*(-?\d\w*(?: *<< *\d+)?)[;,]?$")
_LAST_NUMBER = re.compile(r"(0x[\da-fA-F]+|\d+)(?: *<< *(\d\d?))?\W*$")
_ATTRIBUTE = re.compile(r"\b(?:self|this)\.(\w++)(?:: [^=\n]{1,80})? = ")
_SHADOWING = ("Python", "JavaScript", "TypeScript", "TSX")  # An attribute hides a method in these.
_VALUE = re.compile(r"""[=(]\s*(-?\d[\w <]*|"[^"]*"|'[^']*')""")


def defined_twice(merged: Merged) -> Iterator[Collision]:
    """Find names, values and statements that each side brought in with a different unit."""
    gains: dict[int, dict[str, int]] = {1: {}, 2: {}}
    for at in merged.changed:
        entry = merged.entries[at]
        old, *new = (_claims(merged, version, n) for version, n in enumerate(entry))
        for side, own, other in ((1, *new), (2, *new[::-1])):
            is_statement = entry[side] >= 0 and not merged.members[side][entry[side]].free
            fresh = own - old - other
            gains[side].update(dict.fromkeys(fresh - merged.known if is_statement else fresh, at))
    for name in gains[1].keys() & gains[2].keys():
        places = gains[1][name], gains[2][name]
        yield Collision(min(places), max(places))


def hidden_methods(merged: Merged) -> Iterator[Collision]:
    """Find a method that one side added, under the name of an attribute that the other added."""
    if merged.changes.level.sources[0].language.name not in _SHADOWING:
        return
    methods: dict[int, dict[str, int]] = {1: {}, 2: {}}
    attributes: dict[int, dict[str, int]] = {1: {}, 2: {}}
    for at, side in product(merged.changed, SIDES):
        entry = merged.entries[at]
        if entry[side] >= 0 and (member := merged.members[side][entry[side]]).kind == "function":
            assigned = _ATTRIBUTE.findall(merged.changes.texts(entry)[side])
            methods[side] |= dict.fromkeys({*member.defines} - merged.known, at)
            attributes[side] |= dict.fromkeys(assigned, at)
    for own, other in (SIDES, SIDES[::-1]):
        names = methods[own].keys() & attributes[other].keys() - methods[other].keys()
        for name in names and names - {*_ATTRIBUTE.findall(merged.bodies[0])}:
            places = methods[own][name], attributes[other][name]
            yield Collision(min(places), max(places))


def _claims(merged: Merged, version: int, index: int) -> set[str]:
    """Return what a unit may not share with a sibling that the other side adds."""
    if index < 0:
        return set()
    member = merged.members[version][index]
    claims = {*member.defines, "\1" + merged.changes.names[version][index]}
    claims.update(f"\2{_respelled(name)}" for name in member.defines if name not in merged.known)
    claims.update(_IDENTITY.findall(merged.decorators(member, version)))
    if member.kind in ("function", "class"):  # PHP ignores the case of these.
        claims.update(f"{name.lower()} {member.kind}" for name in member.defines)
    if member.kind == "function":
        claims |= merged.new_routes(member, version)
    elif member.kind == "type" and member.name:
        derived = _DERIVED.findall(merged.changes.level.span(version, index).text)
        traits = WORD.findall(" ".join(derived))
        claims.update(f"impl {trait} for {member.name.key}" for trait in traits)
    elif member.kind == "member" and (value := _VALUE.search(merged.code(member, version))):
        claims.add(f"={_respelled(value[1].strip())}")
    elif index and (number := _number(merged, version, index)):
        # Constants that count up are an enum in all but name.
        claims.update([f"={number}"] * (_number(merged, version, index - 1) not in ("", number)))
    if (number := _next_in_series(merged, version, index)) is not None:
        claims.add(f"={number}")
    return claims


def _respelled(name: str) -> str:
    """Spell `16` and `0x10` alike, `b`, `['b']` and `r#b`, and so on."""
    with suppress(ValueError):
        number, _, shift = name.partition("<<")
        is_octal = number.isdigit() and number.startswith("0")
        return str(int(number, 8 if is_octal else 0) << min(int(shift or 0), 128))
    return _SPELLING.sub("", name)


def _next_in_series(merged: Merged, version: int, index: int) -> int | None:
    """Return the number that ends a unit, if it counts on from those above it."""
    own = merged.members[version]
    if own[index].kind not in ("key", "member", "variable", "field", "macro"):
        return None
    # An enum's members and constants are a series sooner than other values are.
    is_enum = own[index].kind == "member" or "".join(own[index].defines).isupper()
    run = own[max(index - (1 if is_enum else 2), 0) : index + 1]
    numbers = [_last_number(merged.code(each, version)) for each in run if each.nodes]
    if len(numbers) < 3 - is_enum:
        return None
    steps = pairwise(numbers)
    counts_on = all(a is not None and b in (a + 1, 2 * a or 1) for a, b in steps)
    return numbers[-1] if counts_on else None


def _number(merged: Merged, version: int, index: int) -> str:
    member = merged.members[version][index]
    if member.kind not in ("variable", "field", "macro") or not "".join(member.defines).isupper():
        return ""
    found = _NUMBER.search(merged.code(member, version)[:300])
    return found[1] if found else ""


def _last_number(code: str) -> int | None:
    """Return the value of the number that a short unit ends in, however it is spelled."""
    if len(code) > 200 or not (found := _LAST_NUMBER.search(code)):
        return None
    return int(found[1], 16 if "x" in found[1] else 10) << int(found[2] or 0)
