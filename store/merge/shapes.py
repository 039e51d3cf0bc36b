"""Finds an addition in a shape that the other side gave up for all of its siblings."""

import re
from collections import Counter
from collections.abc import Iterable

from .formats.records import STATE
from .outcome import Budget
from .script import EditScript
from .units import Units

_FIELD = re.compile(r"""(?<![\w-])([\w-]++)["*]*+ ?[:=](?: ?(\[))?(?=\W{0,5}(\w++))""")
_PREFIXED = re.compile(r"([A-Za-z]++[._])(.+)")
_NESTED = re.compile(r"[^:]{1,200}+:\s*+(?:[{\[]|(?<=\s\s)[\w-]++:\s)")
_TAG = re.compile(r"<([\w:.-]++)(?=\W{0,5}(\w*+))")
_CELLS = re.compile(r"[,;|\t\n]")
_NAMED = re.compile(r"""\W*+([\w-]++)["*]*+ ?[:=](.*)""")
_SPELLED = re.compile(r"""\b(?:null|none)\b|[][{}"']""", re.IGNORECASE)
_VALUES = re.compile(r"([^\W\d][\w’ .-]*+)|(\d[\d.]*+)|\s++")
_SAMPLE = 20  # units that are read to learn a shape
_READ = 2000  # characters of each


def has_retired_shape(own: EditScript, other: EditScript, budget: Budget) -> bool:
    """Tell whether a side added a trait that the other side replaced throughout.

    A trait was replaced if what it held, such as a field's value, is now held by another, or if
    the units that had it are still there and have a new one.
    """
    changed = sorted(other.touched)[:_SAMPLE]
    if not (own.placed or own.touched) or len(changed) < (enough := min(2, len(other.base.texts))):
        return False
    heirs = [other.at[i] for i in changed if other.at[i] >= 0]
    old = _traits(other.base, changed, budget)
    new = _traits(other.units, [*heirs, *list(other.added().values())[:_SAMPLE]], budget)
    known, kept = ({trait for trait, _ in pairs} for pairs in (old, new))
    passed_on = {held for trait, held in new if trait not in known}
    replaced = Counter(trait for trait, held in old if trait not in kept and held in passed_on)
    if passed_on:
        edited = _traits(other.base, (i for i in changed if other.at[i] >= 0), budget)
        replaced |= Counter(t for t, _ in edited if t not in kept and not STATE.fullmatch(t))
    if not (retired := {trait for trait, count in replaced.items() if count >= enough}):
        return False

    def count(units: Units, indices: Iterable[int]) -> Counter[str]:
        return Counter(trait for trait, _ in _traits(units, indices, budget) if trait in retired)

    rewritten = [i for i in own.touched if own.at[i] >= 0]
    written = [*own.added().values(), *(own.at[i] for i in rewritten)]
    added = count(own.units, written) - count(own.base, rewritten)
    rest = range(1, len(other.units.texts))  # The first unit may be a header.
    return bool(added and added.keys() - count(other.units, rest).keys())


def _traits(units: Units, indices: Iterable[int], budget: Budget) -> list[tuple[str, str]]:
    """List the units' fields, tags, keys' prefixes and the forms of their values."""
    found: list[tuple[str, str]] = []
    for n in indices:
        text, key = units.texts[n][:_READ], units.keys[n] or ""
        budget.spend(3 + len(text) / 20)
        fields = (each for each in _FIELD.findall(text) if each[0] != key)
        found += {field + bracket: value for field, bracket, value in fields}.items()
        found += _PREFIXED.findall(key) if _PREFIXED.match(key) else ()
        found += {f"<{tag}>": held for tag, held in _TAG.findall(text)}.items()
        found += ((form, "") for form in _forms(text.strip()) if len(units.keys) > 1)
        if key[:1].isalpha() and len(units.keys) > 1:
            found.append(("a mapping" if _NESTED.match(text) else "a plain value", key))
    return found


def _forms(text: str) -> set[str]:
    """Give the form of each value, under its field or its place in a single line.

    A form has `a` for any words and `9` for any number, so `10%` and `0.1` differ. An empty value
    has none, since filling it retires nothing.
    """
    forms: set[str] = set()
    for index, cell in enumerate(_CELLS.split(text)):
        named = _NAMED.match(cell)
        if not STATE.fullmatch(named[1]) if named else "\n" not in text:
            value = _SPELLED.sub("", named[2] if named else cell)
            if form := _VALUES.sub(lambda m: "a" if m[1] else "9" if m[2] else "", value):
                forms.add(f"{named[1] if named else index} as {form}")
    return forms
