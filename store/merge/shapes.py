"""Finds an addition in a shape that the other side gave up for all of its siblings."""

import re
from collections import Counter
from collections.abc import Iterable

from .difference import words
from .formats.records import STATE
from .outcome import Budget
from .script import EditScript
from .units import Units

_FIELD = re.compile(r"""(?<![\w-])([\w-]++)["*]*+ ?[:=](?: ?(\[))?|<([\w:.-]++)""")
_PREFIX = re.compile(r"^[A-Za-z]++[._]")
_NESTED = re.compile(r"[^:]{1,200}+:\s*+(?:[{\[]|(?<=\s\s)[\w-]++:\s)")
_CELLS = re.compile(r"[,;|\t\n]")
_NAMED = re.compile(r"""\W*+([\w-]++)["*]*+ ?[:=](.*)""")
_SPELLED = re.compile(r"""\b(?:null|none)\b|[][{}"']""", re.IGNORECASE)
_VALUES = re.compile(r"([^\W\d][\w’ .-]*+)|(\d[\d.]*+)|\s++")
_SAMPLE = 20  # units that are read to learn a shape
_READ = 2000  # characters of each


def has_retired_shape(own: EditScript, other: EditScript, budget: Budget) -> bool:
    """Tell whether a side added a trait that the other side replaced throughout."""

    def count(units: Units, indices: Iterable[int]) -> Counter[str]:
        return Counter(trait for n in indices for trait in _traits(units, n, budget))

    changed = sorted(other.touched)[:_SAMPLE]
    if not (own.placed or own.touched) or len(changed) < (enough := min(2, len(other.base.texts))):
        return False
    # A unit that went has an heir if a new one stands in its place.
    heirs = {i: other.at[i] for i in changed if other.at[i] >= 0}
    added_at = (j for i in changed for j in other.placed.get(2 * i + 1, ()) if j not in other.moved)
    heirs |= zip([i for i in changed if i not in heirs], added_at, strict=False)
    old, new = count(other.base, heirs), count(other.units, heirs.values())
    retired = {trait for trait in old.keys() - new.keys() if old[trait] >= enough}
    if any(map(STATE.fullmatch, retired)):
        # A field such as `owner` may go with its values, and is then only released.
        was, now = (
            {word for n in indices for word in words(units.texts[n][:_READ])}
            for units, indices in ((other.base, heirs), (other.units, heirs.values()))
        )
        is_renamed = all(map(STATE.fullmatch, was - now))
        retired = {trait for trait in retired if is_renamed or not STATE.fullmatch(trait)}
    if not (retired and new.keys() - old.keys()):
        return False
    rewritten = [i for i in own.touched if own.at[i] >= 0]
    written = [*own.added().values(), *(own.at[i] for i in rewritten)]
    added = retired.intersection(count(own.units, written) - count(own.base, rewritten))
    rest = range(1, len(other.units.texts))  # The first unit may be a header.
    return bool(added and added.difference(count(other.units, rest)))


def _traits(units: Units, n: int, budget: Budget) -> set[str]:
    """Return a unit's fields and tags, its key's prefix, and the forms of its values."""
    text, key = units.texts[n][:_READ], units.keys[n] or ""
    budget.spend(3 + len(text) / 20)
    fields = map("".join, _FIELD.findall(text))
    found = {field for field in fields if field != key}
    if len(units.keys) > 1:
        found.update(_PREFIX.findall(key))
        found |= _forms(text.strip())
        found |= {"a mapping" if _NESTED.match(text) else "a value"} if key[:1].isalpha() else set()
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
