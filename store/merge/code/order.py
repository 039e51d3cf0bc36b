"""Puts in order the units that two sides added at one place."""

import heapq
import re
from collections.abc import Iterable
from itertools import groupby

from ..sequence import Entry
from .changes import Changes
from .table import Scope

_BARE_NAME = re.compile(r"""(?:type )?["']?([\w$.]+)["']?(?: as [\w$]+)?""")


def in_order(changes: Changes, runs: Iterable[tuple[Entry, Entry]]) -> list[Entry]:
    """List the units of the sequence merge's runs, with imports ahead of other additions."""
    current, yours = changes.scripts
    entries: list[Entry] = []
    for first, last in runs:
        if first != last:
            a, b = first[0], last[0] + 1
            entries += zip(range(a, b), current.at[a:b], yours.at[a:b], strict=True)
        elif changes.places(2, first) and not changes.places(1, first):
            entries.insert(_place_of(changes, first, entries), first)
        else:
            entries.append(first)
    if changes.level.scope is not Scope.KEYS:
        return entries
    groups = groupby(entries, key=lambda entry: entry.count(-1) == 2 and entry[0] < 0)
    return [e for is_new, run in groups for e in (_by_name(changes, list(run)) if is_new else run)]


def _place_of(changes: Changes, entry: Entry, entries: list[Entry]) -> int:
    """Return where a unit of yours goes among those that only current put at the same place."""
    place = len(entries)
    for at in reversed(range(place)) if changes.member(entry).kind == "import" else ():
        changes.budget.spend(2)
        if not changes.places(1, entries[at]) or changes.places(2, entries[at]):
            break
        place = place if changes.member(entries[at]).kind == "import" else at
    return place


def _by_name(changes: Changes, added: list[Entry]) -> list[Entry]:
    """Interleave two sides' bare names alphabetically, since linters keep such lists sorted."""
    names: dict[Entry, str] = {}
    for entry in added:
        member = changes.member(entry)
        if member.kind != "key" or not (found := _BARE_NAME.fullmatch(member.text)):
            return added
        names[entry] = found[1]
    runs = ([entry for entry in added if entry[side] >= 0] for side in (1, 2))
    # Some linters put capitals first, and others ignore case.
    texts = (units.texts for units in changes.level.versions[1:])
    changes.budget.spend(len(changes.level.members[1]) / 10)
    fold = str if all(own == sorted(own) for own in texts) else str.casefold
    return list(heapq.merge(*runs, key=lambda entry: fold(names[entry])))
