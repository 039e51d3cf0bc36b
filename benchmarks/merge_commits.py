"""Merges two real commits of one file as if they had been made side by side.

git takes the first commit out of the second. Merging that with the first should then give the
second again, so each pair has a known right answer.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from casgate.store.merge import merge
from casgate.store.merge.code.languages import language_of
from casgate.store.text.encoding import as_text

from . import harness
from .merge_quality import git_merge
from .repositories import NAMES, Repository

_PAIRS_PER_KIND = 400
"""Each repository gives at most this many pairs for each kind of file."""
_LARGEST = 100_000
_DATA = ("json", "yaml", "yml", "toml", "xml", "cfg", "ini", "csv", "properties")
_OUTCOMES = ("as committed", "only in another order or spacing", "otherwise", "refused")


class Pair(NamedTuple):
    path: str
    base: str
    first: str
    second_alone: str
    both: str


def kind_of(path: str) -> str:
    extension = path.rpartition(".")[2].lower()
    if language_of(path):
        return "Source code"
    return "Data" if extension in _DATA else "Markdown" if extension == "md" else "Other text"


def pairs(repository: Repository) -> Iterator[Pair]:
    changes = repository.changes()
    earlier = {(path, new): old for old, new, path in changes}
    runs: defaultdict[str, list[list[str]]] = defaultdict(list)
    for old, new, path in changes:
        if first := earlier.get((path, old)):
            runs[kind_of(path)].append([path, first, old, new])
    for found in runs.values():
        count = min(len(found), harness.scaled(_PAIRS_PER_KIND))
        chosen = random.Random(repository.name).sample(found, count)
        blobs = repository.blobs([blob for run in chosen for blob in run[1:]])
        for (path, *_), *data in zip(chosen, blobs, blobs, blobs, strict=False):
            base, first, both = (as_text(d) if d and len(d) <= _LARGEST else None for d in data)
            alone = base and first and both and git_merge(first, base, both)
            if base and first and both and alone and git_merge(base, first, alone) == both:
                yield Pair(path, base, first, alone, both)


def outcome(pair: Pair) -> str:
    text = merge(pair.path, pair.base, pair.first, pair.second_alone).text
    if text is None:
        return "refused"
    if text == pair.both:
        return "as committed"
    return _OUTCOMES[1 if Counter(text.split()) == Counter(pair.both.split()) else 2]


def main() -> None:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name in NAMES:
        for pair in pairs(Repository(name)):
            counts[kind_of(pair.path)][outcome(pair)] += 1
    rows = (
        [kind, count.total(), *(count[each] for each in _OUTCOMES)]
        for kind, count in sorted(counts.items())
    )
    harness.table("Pairs of real commits that git can part.", ("files", "pairs", *_OUTCOMES), rows)
