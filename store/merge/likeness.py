"""Tells which new text is an edit of which old text."""

from collections.abc import Sequence

from ..text.diff import rising
from .outcome import Budget
from .units import ID_WORD

_COMPARISONS = 20_000
_COMPARED = 500  # characters


def likeness(old: str, new: str) -> float:
    """Return how alike two texts are, from 0 (nothing in common) to 1."""
    from rapidfuzz.distance import Indel  # slow to import

    return Indel.normalized_similarity(old[:_COMPARED], new[:_COMPARED])


def _ids(text: str) -> set[str]:
    return set(ID_WORD.findall(text, 0, _COMPARED))


def best_pairs(
    old: Sequence[str], new: Sequence[str], least: float, budget: Budget
) -> dict[int, int]:
    """Map old indices to new ones, the most alike first. Long runs are compared only nearby."""
    if not old or not new:
        return {}
    reach = _COMPARISONS // (2 * len(old))
    budget.spend(3 * (len(old) + len(new)))
    ids = list(map(_ids, new))
    scored: list[tuple[float, int, int, int]] = []
    for i, text in enumerate(old):
        middle = i * len(new) // len(old)
        near = range(max(middle - reach, 0), min(middle + reach + 1, len(new)))
        budget.spend(len(near) * (2 + min(len(text), _COMPARED) / 50))
        own = _ids(text)
        for j in near:
            # Look-alike records differ in little but their ids.
            strangers = own and ids[j] and own.isdisjoint(ids[j])
            scored.append((-likeness(text, new[j]) / (2 if strangers else 1), abs(i - j), i, j))
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for score, _, i, j in sorted(scored):
        if -score >= least and i not in pairs and j not in taken:
            pairs[i] = j
            taken.add(j)
    return pairs


def pairs_in_order(old: Sequence[str], new: Sequence[str], budget: Budget) -> list[tuple[int, int]]:
    """Pair texts without crossing: by likeness, then by position where the counts agree."""
    if len(old) == len(new) == 1:
        return [(0, 0)]
    pairs = sorted(best_pairs(old, new, 0.2, budget).items())
    pairs = [pairs[index] for index in rising([j for _, j in pairs])]
    if len(old) == len(new):
        straight = sum(map(likeness, old, new))
        if straight >= sum(likeness(old[i], new[j]) for i, j in pairs):
            pairs = []
    filled: list[tuple[int, int]] = []
    a = c = 0
    for i, j in [*pairs, (len(old), len(new))]:
        if i - a == j - c:
            filled += zip(range(a, i), range(c, j), strict=True)
        filled.append((i, j))
        a, c = i + 1, j + 1
    return filled[:-1]
