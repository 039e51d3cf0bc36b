"""Finds one name that each side brought into a data file, in whatever list or spelling.

The name may stand twice only where the file shows that it is meant to, as a field of two records.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from .difference import Difference, words
from .formats.containers import is_set
from .formats.records import STATE, id_rank, is_code
from .outcome import MAX_DEPTH, Budget
from .units import GUESS, HEAD, Parts, Split, Splitter, identities, is_guess, respelled

_IN_KEY = re.compile(r"[^\[]*+\[(?:\w++=)?(.*)\]$")
_FIRST_STRING = re.compile(r"""\[?\s*+["']([^"']++)["'](?!\s*:)""")
_VALUE = re.compile(r"""(?<![\w-])([\w-]++)["']?(?:: |:(?=")| = )[^,\n{\[]*+""")
_GROUP_LABEL = re.compile(r"(?<=Group)\[.*")
_SMALL = 10_000  # In a longer text, a word that is common at its start is not looked for.
_COMMON = 5
_NAMES = 1000  # Only this many new names of one side are compared.
_PLACES = 10  # Only this many places of one name are compared.


class _Name(NamedTuple):
    text: str
    key: str
    path: tuple[str, ...]  # the keys of the units around it
    parent: tuple[int, ...]  # their indices in the base, or -1 for a new one
    siblings: frozenset[str]
    is_entry: bool  # whether it is listed, rather than a field of its parent
    is_id: bool  # whether it is an id whose reach is not known to end with its list


def introduced_twice(splitter: Splitter, differences: Sequence[Difference]) -> set[str]:
    """Return the names that both sides added, and that the merge has not taken for one unit."""
    base = differences[0].base
    if not (shared := _shared_words(differences)):
        return set()
    found: list[defaultdict[str, list[_Name]]] = []
    for difference in differences:
        found.append(defaultdict(list))
        # The walk repeats the merge's work, so it has a budget of its own.
        for name in islice(_Walk(shared).names(splitter, base, difference.side, (), ()), _NAMES):
            found[-1][respelled(name.text.removeprefix("./").rpartition(".")[2])].append(name)
    return {
        min(one.text, other.text, key=len)
        for last in found[0].keys() & found[1].keys()
        for one, other in product(found[0][last][:_PLACES], found[1][last][:_PLACES])
        # An id that the base has is referred to here, and not introduced.
        if _are_one(one, other) and not (is_code(one.text) and one.text in base)
    }


def _shared_words(differences: Sequence[Difference]) -> set[str]:
    """Return the words that both sides added and that may be names, which most merges lack."""

    def without_value(field: re.Match[str]) -> str:
        return field[1] if id_rank(field[1]) is None else field[0]

    base, shared = differences[0].base, differences[0].gained & differences[1].gained
    if shared and len(base) > _SMALL:
        counts = Counter(words(base[:_SMALL]))
        rare = (word for word in shared if counts[word] < _COMMON)
        shared = {word for word in rare if len(word) > 1 or word.isdigit()}
    for difference in differences if shared else ():
        shared.intersection_update(words(_VALUE.sub(without_value, difference.added)))
    return shared


def _are_one(one: _Name, other: _Name) -> bool:
    if (one.path, one.key) == (other.path, other.key) and one.parent == other.parent:
        return False  # The merge has seen these as one unit.
    if one.path != other.path and _address(one) == _address(other):
        return True
    short, long = sorted((one.text, other.text), key=len)
    is_qualified = short.rfind(".") < 1 and long.endswith("." + short.lstrip("."))
    if not is_qualified and respelled(short) != respelled(long):
        return False
    tags = {name.key.partition("[")[0] for name in (one, other) if name.key.find("[") > 0}
    if len(tags) > 1:
        return False
    if one.path == other.path and one.parent == other.parent:
        return True
    # A new group may be one with an old group of the same name.
    joins_group = one.path == other.path and (-1 in one.parent) != (-1 in other.parent)
    is_shared = joins_group or (_reaches_out(one) and _reaches_out(other))
    return is_shared and one.is_entry == other.is_entry and not _may_repeat(one, other)


def _reaches_out(name: _Name) -> bool:
    """Tell whether a name counts beyond its unit. What is inside a new record is its own."""
    if -1 not in name.parent:
        return True
    return name.is_entry and (-1 not in name.parent[:-1] or name.is_id or is_set(name.path[-1]))


def _may_repeat(one: _Name, other: _Name) -> bool:
    """Tell whether two names are in like records, or in the same field of two records."""
    if (one.siblings & other.siblings) - {one.key, other.key} or STATE.fullmatch(one.text):
        return True
    if not one.is_entry and _places(one) != _places(other):
        return True  # A key is about its own mapping.
    if one.path == other.path or not (one.path and other.path):
        return one.path == other.path and "" in one.path
    if not one.is_entry and one.siblings == other.siblings:
        return True
    parents = one.path[-1], other.path[-1]
    are_records = all(is_code(key) or key.endswith("]") for key in parents)
    first, second = (".".join(name.path).split(".") for name in (one, other))
    is_one_field = first[-1] == second[-1] and len(first) == len(second)
    return are_records or (is_one_field and not one.is_id)


def _places(name: _Name) -> list[str]:
    """Return a name's path, without the labels of groups that a program reads as one."""
    return [_GROUP_LABEL.sub("", step) for step in name.path]


def _address(name: _Name) -> str:
    return ".".join((*name.path, name.key)).lower()


class _Walk:
    """Lists the names that one side added, within the units that have any of the `wanted` words."""

    def __init__(self, wanted: set[str]) -> None:
        self._wanted, self._budget = wanted, Budget()

    def names(
        self, splitter: Splitter, old: str, new: str, path: tuple[str, ...], parent: tuple[int, ...]
    ) -> Iterator[_Name]:
        self._budget.spend(20 + len(new) / 200)
        if old == new or len(path) > MAX_DEPTH:
            return
        way = splitter([old or new, new, old or new], self._budget)
        if isinstance(way, Parts):
            for inner, was, now in zip(way.inner, *way.versions[:2], strict=True):
                if now.strip():
                    yield from self.names(inner, old and was, now, path, parent)
        elif isinstance(way, Split):
            yield from self._in_units(way, bool(old), path, parent)

    def _in_units(
        self, split: Split, existed: bool, path: tuple[str, ...], parent: tuple[int, ...]
    ) -> Iterator[_Name]:
        base, side = split.versions[:2]
        self._budget.spend(len(side.texts))
        known = set(base.texts if existed else ())
        old_names, new_names = identities([base, side])
        places = {name: i for i, name in enumerate(old_names if existed else ())}
        if len(base.texts) == len(side.texts) and existed:
            # An edited unit without a key of its own is the one whose place it has.
            places |= {name: j for j, name in enumerate(new_names) if name.startswith(GUESS * 2)}
        siblings = frozenset(key.lstrip(GUESS) for key in side.keys if key and key != HEAD)
        for text, key, name in zip(side.texts, side.keys, new_names, strict=True):
            if text in known or not self._is_wanted(text):
                continue
            i, step = places.get(name, -1), (key or "").lstrip(GUESS)
            if i < 0 and key != HEAD and (own := _name_of(step, text)):
                is_listed = is_guess(key) or step[-1] == "]" or is_code(step)
                is_entry = is_listed or is_set(path[-1] if path else "")
                is_id = step.startswith("[id=") and not split.builds_on
                yield _Name(own, step or text, path, parent, siblings, is_entry, is_id)
            was = base.texts[i] if i >= 0 else ""
            inside = (path, parent) if key == HEAD else ((*path, step), (*parent, i))
            yield from self.names(split.splitter(key), was, text, *inside)

    def _is_wanted(self, text: str) -> bool:
        self._budget.spend(3 + min(len(text), _SMALL) / 20)
        return len(text) > _SMALL or not self._wanted.isdisjoint(words(text))


def _name_of(key: str, text: str) -> str:
    """Return the name in a unit's key, or else the string that the unit starts with."""
    found = _IN_KEY.match(key) if key else _FIRST_STRING.match(text)
    return found[1] if found else key.removeprefix("@")
