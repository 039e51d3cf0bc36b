"""Decides whether a merged text keeps the contract in docs/merging.md.

It splits the merged text afresh, and shares only the splitters and the line merge with the merger.
Texts come in fours here: base, current, yours and merged.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, count, filterfalse, groupby, pairwise
from operator import ne, not_

from .formats.registry import Format
from .lines import clean_line_merge
from .outcome import STEPS, Breach, Budget, MergeState, title_of
from .units import STATEMENT, Parts, Split, Splitter, identities, is_guess

_EDGE = "\3"  # the neighbour of the first unit and of the last

_Named = dict[str, str]
"""One version's units by their names, in order."""


def breaches(kind: Format, texts: Sequence[str], state: MergeState) -> Iterator[Breach]:
    """Yield the ways in which the merged text breaks the contract.

    What the writer has settled is the writer's own, and need only be valid.
    """
    state.budget.steps = STEPS
    verifier = _Verifier(state)
    found = next(verifier.check(texts, kind.split), None)
    # A text that is made of units alone has been parsed by its splitter.
    is_parsed = kind.split_validates and not (found or verifier.used_lines or state.settled)
    yield from faults(kind._replace(duplicate_keys=None) if is_parsed else kind, texts, state)
    if found:
        yield found


def faults(kind: Format, texts: Sequence[str], state: MergeState) -> Iterator[Breach]:
    """Check the last two clauses, which are about names and syntax."""
    _, current, yours, merged = texts
    if merged in (current, yours):
        return
    if kind.declarations:
        yield from kind.declarations(texts, state.budget)
    if kind.duplicate_keys:
        yield from _invalid(kind, texts, state.budget)
    if (ids := kind.repeated_ids) and (repeated := ids(merged, state.budget)):
        for name in repeated - (ids(current, state.budget) | ids(yours, state.budget)):
            if not any(name in text for text in state.settled):
                yield _twice(name)


def _invalid(kind: Format, texts: Sequence[str], budget: Budget) -> Iterator[Breach]:
    """Parse the merged text in the strictest way that both sides pass."""
    for parse in filter(None, (kind.duplicate_keys, kind.lenient)):
        try:
            repeated, error = parse(texts[3], budget), ""
        except ValueError as cause:
            repeated, error = Counter[str](), str(cause)[:300]
        if not (repeated or error):
            return
        try:
            known = parse(texts[1], budget) | parse(texts[2], budget)
        except ValueError:
            continue
        if error:
            yield Breach(f"The merged text would not be valid {kind.name}: {error}.")
        yield from map(_twice, repeated - known)
        return


def _twice(name: str) -> Breach:
    return Breach(f"The merged text would have '{name[:100]}' twice.", name)


def _altered(texts: Sequence[str]) -> Breach:
    return Breach(f"The two changes do not fit together at '{title_of(max(texts, key=len))}'.")


class _Verifier:
    """Checks the first three clauses, and that no key stands twice."""

    def __init__(self, state: MergeState) -> None:
        self._state = state
        self._settled = {bare for text in state.settled if (bare := text.strip())}
        self.used_lines = False

    def check(self, texts: Sequence[str], splitter: Splitter) -> Iterator[Breach]:
        if self._is_plain(texts):
            return
        base, current, yours, _ = texts
        way = "whole" if base in (current, yours) else splitter(texts, self._state.budget)
        if isinstance(way, Parts):
            for inner, *part in zip(way.inner, *way.versions, strict=True):
                # Settling one part may move the edge between it and the next.
                found = self.check(part, inner)
                yield from (each for each in found if each.name or not self._is_settled(texts))
        elif isinstance(way, Split):
            yield from self._repeated_keys(way)
            first = next(self._check_units(way), None)
            if first and (first.name or not self._went_by_lines(texts, way)):
                yield first
        else:
            by_lines = way in ("lines", "prose") and self._is_line_merge(texts, way == "prose")
            if not (by_lines or self._is_settled(texts)):
                yield _altered(texts)

    def _is_plain(self, texts: Sequence[str], same_once: bool = False) -> bool:
        """Tell whether there was only one change, and the merged text has it."""
        base, current, yours, merged = texts
        if base == current:
            return merged == yours
        is_same = current == yours and (same_once or self._state.same_once)
        return merged == current and (base == yours or is_same)

    def _is_line_merge(self, texts: Sequence[str], prose: bool = False) -> bool:
        self.used_lines = True
        return clean_line_merge(texts[:3], prose, self._state) == texts[3]

    def _went_by_lines(self, texts: Sequence[str], split: Split) -> bool:
        """Lines count as records only where the units repeat, and so cannot be followed."""
        repeats = any(len(set(units.texts)) < len(units.texts) for units in split.versions)
        return self._is_line_merge(texts) or (
            split.prose and repeats and self._is_line_merge(texts, prose=True)
        )

    def _is_settled(self, texts: Sequence[str]) -> bool:
        """Tell whether one of the texts overlaps a clash that the writer has settled."""
        own = [bare for text in texts if (bare := text.strip())] if self._settled else []
        self._state.budget.spend(len(own) * len(self._settled) / 10)
        return not self._settled.isdisjoint(own) or any(
            text in other or other in text for text in own for other in self._settled
        )

    def _repeated_keys(self, split: Split) -> Iterator[Breach]:
        _, current, yours, merged = split.versions
        if len(set(merged.keys)) == len(merged.keys):
            return
        counts = Counter(merged.keys)
        counts -= Counter(set(counts)) | Counter(current.keys) | Counter(yours.keys)
        for key, text in zip(merged.keys, merged.texts, strict=True):
            is_name = key in counts and not is_guess(key) and split.kind(text) != STATEMENT
            if key and is_name and not self._is_settled([text]):
                yield _twice(split.label("", key))

    def _check_units(self, split: Split) -> Iterator[Breach]:
        self._state.budget.spend(sum(len(units.texts) for units in split.versions) / 4)
        named = zip(identities(split.versions), split.versions, strict=True)
        versions = [_by_name(names, units.texts) for names, units in named]
        base = versions[0]
        changed: set[str] = set()
        for own in versions[1:]:
            changed.update(compress(own, map(ne, own.values(), map(base.get, own))))
            changed.update(filterfalse(own.__contains__, base))
        loose: set[str] = set()
        for name in sorted(changed):
            texts = [own.get(name, "") for own in versions]
            if self._is_plain(texts, split.same_once) or self._is_respelled(texts, split):
                continue
            if all(texts[1:]) and (texts[0] or split.joins(name)):
                yield from self.check(texts, split.splitter(name))
            else:
                loose.add(name)
        if loose and not self._were_renamed(loose, versions, split):
            texts = [text for own in versions for name, text in own.items() if name in loose]
            if not self._is_settled(texts):
                yield _altered(texts)
        if not self._settled:
            yield from _misplaced(versions)
            yield from _unlike_additions(versions, split.kind)

    def _is_respelled(self, texts: Sequence[str], split: Split) -> bool:
        """Tell whether both sides changed a unit, but one of them only its spelling."""
        may_be = split.plain is not str and texts[0] not in texts[1:3] and texts[3] in texts[1:3]
        return may_be and self._is_plain(list(map(split.plain, texts)), split.same_once)

    def _were_renamed(self, loose: set[str], versions: list[_Named], split: Split) -> bool:
        """Tell whether the units that their names do not account for are merges by lines."""
        old, current, yours, merged = (
            [text for name, text in own.items() if name in loose] for own in versions
        )
        if not len(old) <= len(current) == len(yours) == len(merged):
            return False
        shared = versions[1].keys() & versions[2].keys()
        origins = (text for name, text in versions[0].items() if name not in shared)
        return all(
            any(self._is_merge_of([base, *later], split) for base in origins)
            for later in zip(current, yours, merged, strict=True)
        )

    def _is_merge_of(self, texts: list[str], split: Split) -> bool:
        if self._is_line_merge(texts):
            return True
        is_statement = split.kind(texts[0]) == STATEMENT
        return is_statement and not any(self.check(texts, split.inner))


def _by_name(names: list[str], texts: list[str]) -> _Named:
    """Return the units by their names. Exact repeats are numbered."""
    units = dict(zip(names, texts, strict=True))
    if len(units) == len(names):
        return units
    units.clear()
    seen: Counter[str] = Counter()
    for name, text in zip(names, texts, strict=True):
        units[f"{name}\0{seen[name]}" if seen[name] else name] = text
        seen[name] += 1
    return units


def _misplaced(versions: list[_Named]) -> Iterator[Breach]:
    """Find neighbours that are not in a side's order, unless the other side moved them."""
    base, current, yours, merged = versions
    for side, other in ((current, yours), (yours, current)):
        if _shared(merged, side) == _shared(side, merged):
            continue
        was, own, theirs = (dict(zip(v, range(len(v)), strict=True)) for v in (base, side, other))
        has_moves = _shared(base, other) != _shared(other, base)
        for upper, lower in pairwise(_shared(merged, side)):
            if own[upper] < own[lower]:
                continue
            new = [name for name in (upper, lower) if name not in base]
            if new:  # An addition follows a neighbour that moved, and may be the other's too.
                is_excused = has_moves or any(name in other for name in new)
            else:
                is_excused = was[upper] > was[lower] and theirs.get(upper, 0) < theirs.get(lower, 0)
            if not is_excused:
                yield _altered([merged[upper]])


def _shared(units: _Named, other: _Named) -> list[str]:
    return list(filter(other.__contains__, units))


def _unlike_additions(versions: list[_Named], kind: Callable[[str], str]) -> Iterator[Breach]:
    """Find two additions at one place that are statements, or are not of one kind."""
    base, current, yours, _ = versions
    first = _additions(base, current, yours)
    second = first and _additions(base, yours, current)
    if places := first.keys() & second.keys():
        for place in places.intersection(pairwise([_EDGE, *base, _EDGE])):
            one, other = (set(map(kind, own[place])) for own in (first, second))
            if one and other and (one.isdisjoint(other) or STATEMENT in one | other):
                yield _altered(first[place])


def _additions(base: _Named, side: _Named, other: _Named) -> dict[tuple[str, str], list[str]]:
    """Return the units that only `side` has, by the base's units above and below them."""
    names = [_EDGE, *side, _EDGE]
    added = compress(count(1), map(not_, map(base.__contains__, side)))
    found: dict[tuple[str, str], list[str]] = {}
    for _, run in groupby(enumerate(added), lambda pair: pair[1] - pair[0]):
        places = [at for _, at in run]
        own = [side[names[at]] for at in places if names[at] not in other]
        found[names[places[0] - 1], names[places[-1] + 1]] = own
    return found
