"""Finds the changes that a later text takes back."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from ..diff import Block, changed_blocks, changed_spans
from .engine import align_endings, merge_with
from .formats import format_of
from .likeness import best_pairs, likeness, pairs_in_order
from .lines import budgeted_lines
from .outcome import Budget, GiveUp, Resolution
from .sequence import squeeze
from .units import GUESS, HEAD, Split, Splitter, Units, identities, is_guess

_REPORTED = 10
_EDITED = 0.7  # the least likeness of added text to a further edit of it
_SEARCHED = 60_000_000  # characters that the quick test may search
_WORD = re.compile(r"""[\w.]+|[^\s"']""")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def undone(name: str, before: str, after: str, later: str, draft: str | None = None) -> list[str]:
    """Describes the changes from `before` to `after` for which `later` has the old state again.

    Changes that clash with `draft`, another edit of `before`, are left out.
    """
    if after in (before, later) or _plainly_kept(before, after, later):
        return []
    kind = format_of(name)
    if draft is not None:
        # What this merge adds to the draft is just the changes that do not clash with it.
        unchecked = kind._replace(duplicate_keys=None)
        merged = merge_with(unchecked, [before, after, draft], lambda _: Resolution("yours")).text
        if merged is not None:
            before, after = draft, merged
    texts, ending = align_endings([before, after, later])
    if ending == "\r":
        texts = [text.replace("\r", "\n") for text in texts]
    try:
        found = list(islice(_walk(texts, kind.split, "", Budget()), _REPORTED))
    except (GiveUp, RecursionError):
        return ["changes too large to compare may be undone"]
    if not found and later == before != after:
        return ["the layout is as it was before"]
    return list(dict.fromkeys(found))


def _plainly_kept(before: str, after: str, later: str) -> bool:
    """Whether `later` has each change word for word, beside text that shows it to be that one."""
    spans = changed_spans(before, after)
    if len(spans) * (len(after) + 5_000) * 4 > _SEARCHED:
        return False
    for a, b, c, d in spans:
        added = after[c:d]
        if a == b and d - c >= 8 and added in later and added not in before:
            continue
        for margin in (24, 96, 384):
            start, end = max(c - margin, 0), d + margin
            left, right = after[start:c], after[d:end]
            window = left + added + right
            at_start, at_end = c < margin, end > len(after)
            if at_start or at_end or after.count(left) == 1 or after.count(right) == 1:
                break
        else:
            return False
        if at_start and not later.startswith(window):
            return False
        if not (later.endswith(window) if at_end else window in later):
            return False
    return True


def _plain(text: str) -> str:
    """`text` without what a formatter may change."""
    return squeeze(_ESCAPE.sub(lambda code: chr(int(code[1], 16)), text) if "\\u" in text else text)


def _say(path: str, what: str, text: str) -> str:
    text = " ".join(text[:400].split())
    return f"{path}{': ' * bool(path)}{what}: {text[:80]}{'…' * (len(text) > 80)}"


def _walk(texts: Sequence[str], splitter: Splitter, path: str, budget: Budget) -> Iterator[str]:
    before, after, later = texts
    if after in (before, later):
        return
    budget.spend(50 + sum(map(len, texts)) / 200)
    split = splitter(texts, budget)
    if isinstance(split, Split):
        yield from _units(split, path, budget)
    elif all("\n" not in text.rstrip() for text in texts) and all(texts):
        yield from _words(texts, path, budget)
    else:
        yield from _lines(texts, path, budget)


def _units(split: Split, path: str, budget: Budget) -> Iterator[str]:
    budget.spend(sum(len(units.texts) for units in split.versions))
    names = identities(split.versions, _plain)
    edited: list[tuple[str, Sequence[str]]] = []
    for found in _compare(split.versions, names, path, budget):
        if isinstance(found, str):
            yield found
        else:
            edited.append((GUESS, found))
    old, new, last = (
        dict(zip(n, u.texts, strict=True)) for n, u in zip(names, split.versions, strict=True)
    )
    for name, text in new.items():
        if old.get(name, text) != text and name in last and not name.startswith(GUESS * 2):
            edited.append((name, (old[name], text, last[name])))
    for name, texts in edited:
        inner = path if name in (HEAD, GUESS) else split.label(path, name.lstrip(GUESS))
        yield from _walk(texts, split.splitter(name), inner, budget)


def _lines(texts: Sequence[str], path: str, budget: Budget) -> Iterator[str]:
    lines = [[line for line in own if line.strip()] for own in budgeted_lines(texts, budget)]
    budget.spend(sum(map(len, lines)) / 2)
    names = [[GUESS + _plain(line) for line in own] for own in lines]
    for found in _compare([Units(own, [], []) for own in lines], names, path, budget):
        yield from [found] if isinstance(found, str) else _words(found, path, budget)
    # Indentation can carry meaning, and the names leave it out.
    back = ({*map(str.rstrip, lines[0])} - {*map(str.rstrip, lines[1])}) & {
        *map(str.rstrip, lines[2])
    }
    if respaced := {GUESS + _plain(line) for line in back} & set(names[1]):
        yield _say(path, "the old spacing is back", min(respaced)[1:])


def _words(texts: Sequence[str], path: str, budget: Budget) -> Iterator[str]:
    """Within a line, a change is undone if the later text does not differ from the old there."""
    budget.spend(20 + sum(map(len, texts)) / 4)
    before, after, later = (
        _WORD.findall(_ESCAPE.sub(lambda c: chr(int(c[1], 16)), t)) for t in texts
    )
    since = changed_blocks(before, later)
    changes = changed_blocks(before, after)
    budget.spend(len(since) * len(changes) / 10)
    if texts[0] == texts[2] or any(
        not any(other.old_start <= b and a <= other.old_end for other in since)
        for a, b, _, _ in changes
    ):
        yield _say(path, "the old text is back", texts[2])


def _compare(
    versions: Sequence[Units], names: list[list[str]], path: str, budget: Budget
) -> Iterator[str | Sequence[str]]:
    """Yields what is undone, and the three texts of each unit that needs a closer look."""
    old, new, last = (units.texts for units in versions)
    before, after, later = names
    was, became, stays = map(Counter, names)
    since = changed_blocks(after, later)
    starts, ends = [block.old_start for block in since], [block.old_end for block in since]
    for a, b, c, d in changed_blocks(before, after):
        near: list[Block] = since[bisect_left(ends, c) : bisect_right(starts, d)]
        dropped = [j for block in near for j in range(block.old_start, block.old_end)]
        fresh = [k for block in near for k in range(block.new_start, block.new_end)]
        budget.spend(15 + b - a + d - c + len(dropped) + len(fresh))
        returned = {later[k] for k in fresh} - {after[j] for j in dropped}
        # Repeated lines come and go with any record, so unique ones decide where there are any.
        for i in [i for i in range(a, b) if was[before[i]] == 1] or range(a, b):
            name = before[i]
            if name in returned or (was[name] == 1 and stays[name] > became[name]):
                yield _say(path, "removed text is back", old[i])
        distinct = any(became[name] == 1 for name in after[c:d])
        gone = [j for j in dropped if not distinct or stays[after[j]] < became[after[j]]]
        if not any(c <= j < d for j in gone):
            continue
        removed = [i for i in range(a, b) if is_guess(before[i])]
        added = [j for j in range(c, d) if is_guess(after[j])]
        pairs = pairs_in_order([old[i] for i in removed], [new[j] for j in added], budget)
        origins = {added[n]: removed[o] for o, n in pairs}
        fresh = [k for k in fresh if stays[later[k]] > became[later[k]] or not distinct]
        texts = [_plain(new[j]) for j in gone], [_plain(last[k]) for k in fresh]
        heirs = {gone[o]: fresh[n] for o, n in best_pairs(*texts, 0, budget).items()}
        for j in gone:
            if not c <= j < d:
                continue
            k = heirs.get(j)
            if j in origins:
                if k is not None:
                    yield old[origins[j]], new[j], last[k]
            elif k is None or not is_guess(after[j]) or not _is_edit(new, j, last[k], c, d):
                yield _say(path, "added text is missing", new[j])


def _is_edit(texts: list[str], at: int, heir: str, start: int, end: int) -> bool:
    """Whether `heir` is more like the added text than like the older texts around it."""
    added, heir = _plain(texts[at]), _plain(heir)
    score = likeness(added, heir)
    rivals = texts[max(start - 3, 0) : start] + texts[end : end + 3]
    grown = added in heir
    return grown or (score >= _EDITED and all(likeness(_plain(r), heir) < score for r in rivals))
