"""Finds the changes that a later text takes back."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import chain, islice, pairwise

from ..base.requests import Resolution
from ..text.diff import Block, changed_blocks, changed_spans
from .engine import align_endings, merge_with
from .formats.registry import format_of
from .kept import Wording, is_field
from .likeness import best_pairs, likeness, pairs_in_order
from .lines import budgeted_lines
from .outcome import Budget, Clash, GiveUp
from .units import (
    GUESS,
    HEAD,
    ID_WORD,
    Parts,
    Split,
    Splitter,
    identities,
    is_guess,
    without_spaces,
)

_REPORTED = 10
_EDITED = 0.7  # the least likeness of added text to a further edit of it
_REACH = 30  # lines searched for a unique one
_SEARCHED = 60_000_000  # characters that the quick test may search
_WORD = re.compile(r"""[\w.]+|[^\s"']""")
_TOKEN = re.compile(r"""\w+|[^\s"',]""")
_NAME = re.compile(r"[^\W\d_]{2,}")
_APART = 4  # Changes with more lines than this between them are no parts of one.
_WORD_END = re.compile(r"\W")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def undone(
    name: str, before: str, after: str, later: str, draft: str | None = None, unseen: bool = False
) -> list[str]:
    """Describe the changes from `before` to `after` that `later` lacks. `was_lost` has the rule."""
    if after in (before, later) or _plainly_kept(before, after, later, draft or ""):
        return []
    kind = format_of(name)
    if draft is not None:
        # What this merge adds to the draft is just the changes that do not clash with it.
        merged = merge_with(kind, [before, after, draft], _settle, verified=False).text
        if merged is not None:
            before, after = draft, merged
    texts, ending = align_endings([before, after, later])
    if ending == "\r":
        texts = [text.replace("\r", "\n") for text in texts]
    wording = Wording(texts, budget := Budget())
    overwritten = _overwritten(texts, wording, budget) if unseen else ()
    try:
        found = list(
            islice(chain(_walk(texts, kind.split, "", wording, budget), overwritten), _REPORTED)
        )
    except (GiveUp, RecursionError):
        return ["changes too large to compare may be undone"]
    if not found and later == before != after:
        return ["the layout is as it was before"]
    return list(dict.fromkeys(found))


def _settle(clash: Clash) -> Resolution:
    """Settle a clash for the draft, but keep both of two different records added at one place."""
    sides = clash.current, clash.yours
    if not clash.base and all(text.endswith("\n") for text in sides):
        current, yours = (text.lstrip().partition("\n")[0] for text in sides)
        if current != yours:
            return Resolution(text="".join(sides))
    return Resolution("yours")


def _plainly_kept(before: str, after: str, later: str, draft: str) -> bool:
    """Tell whether `later` has each change word for word, beside the text that locates it."""
    spans = changed_spans(before, after)
    if len(spans) * (len(after) + 5_000) * 4 > _SEARCHED:
        return False
    for a, b, c, d in spans:
        added = after[c:d]
        if a == b and d - c >= 8 and not is_field(added):
            # The span may start within an id, at the first character that differs.
            whole = _WORD_END.split(after[max(c - 40, 0) : c])[-1] + added
            if whole in later and whole not in before and whole not in draft:
                continue
        if c == d and later.count(before[a:b]) > after.count(before[a:b]):
            return False
        for margin in (24, 96, 384):
            start, end = max(c - margin, 0), d + margin
            left, right = after[start:c], after[d:end]
            window = left + added + right
            at_start, at_end = c < margin, end > len(after)
            placed = after.count(left) == 1 or after.count(right) == 1
            if placed and window not in before and window not in draft:
                break
        else:
            return False
        if at_start and (at_end or not later.startswith(window)):
            return False
        if not (later.endswith(window) if at_end else window in later):
            return False
    return True


def _overwritten(texts: Sequence[str], wording: Wording, budget: Budget) -> Iterator[str]:
    """Find the changed lines in whose place the later text has other words."""
    old, new, last = ([line.strip() for line in own] for own in budgeted_lines(texts, budget))
    origins = _counterparts(new, old, range(len(new)), budget)
    heirs = _counterparts(new, last, origins, budget)
    # Only a writer that has taken the changes in can have a word which they alone brought.
    known = set(_NAME.findall(texts[0]))
    taken_in = [j for j in origins if j not in heirs and set(_NAME.findall(new[j])) - known]
    for j, heir in heirs.items():
        is_meant = origins[j] and any(abs(j - other) > _APART for other in taken_in)
        was, became, stays = (Counter(_TOKEN.findall(x)) for x in (origins[j], new[j], heir))
        if is_meant or not (became - was) & (became - stays):
            continue
        if is_field(new[j]) or not wording.has_all(new[j]):
            yield _say("", "this is overwritten", new[j])
    replaced, lines = _counterparts(old, new, range(len(old)), budget), set(new)
    removed = {i for i, heir in replaced.items() if not heir}
    for i, back in _counterparts(old, last, removed, budget).items():
        if back and back not in lines and likeness(old[i], back) >= _EDITED:
            yield _say("", "removed text is back", old[i])


def _counterparts(
    old: list[str], new: list[str], among: Container[int], budget: Budget
) -> dict[int, str]:
    """Map some old lines, if they have changed, to the new lines in their places, or to ""."""
    found: dict[int, str] = {}
    for a, b, c, d in changed_blocks(old, new):
        if wanted := [i for i in range(a, b) if i in among]:
            pairs = dict(pairs_in_order(old[a:b], new[c:d], budget))
            found |= {i: new[c + pairs[i - a]] if i - a in pairs else "" for i in wanted}
    return found


def _plain(text: str) -> str:
    """Return `text` without what a formatter may change."""
    return without_spaces(_unescaped(text))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text) if "\\u" in text else text


def _say(path: str, what: str, text: str) -> str:
    text = " ".join(text[:400].split())
    return f"{path}{': ' * bool(path)}{what}: {text[:80]}{'…' * (len(text) > 80)}"


def _walk(
    texts: Sequence[str], splitter: Splitter, path: str, wording: Wording, budget: Budget
) -> Iterator[str]:
    before, after, later = texts
    if after in (before, later):
        return
    budget.spend(50 + sum(map(len, texts)) / 200)
    split, wording = splitter(texts, budget), wording.narrowed(texts)
    if isinstance(split, Split):
        yield from _units(split, path, wording, budget)
    elif isinstance(split, Parts):
        for index, part in enumerate(zip(*split.versions, strict=True)):
            yield from _walk(part, split.inner[index], split.path(path, index), wording, budget)
    elif all("\n" not in text.rstrip() for text in texts) and all(texts):
        yield from _words(texts, path, budget)
    else:
        yield from _lines(texts, path, wording, budget)


def _units(split: Split, path: str, wording: Wording, budget: Budget) -> Iterator[str]:
    budget.spend(sum(len(units.texts) for units in split.versions))
    names = identities(split.versions, _plain)
    comparison = _Comparison([units.texts for units in split.versions], names, wording, budget)
    yield from (_say(path, *finding) for finding in comparison.findings())
    edited = [(GUESS, texts) for texts in comparison.edited]
    old, new, last = (
        dict(zip(n, u.texts, strict=True)) for n, u in zip(names, split.versions, strict=True)
    )
    for name, text in new.items():
        if old.get(name, text) != text and name in last and not name.startswith(GUESS * 2):
            edited.append((name, (old[name], text, last[name])))
    for name, texts in edited:
        inner = path if name in (HEAD, GUESS) else split.label(path, name.lstrip(GUESS))
        yield from _walk(texts, split.splitter(name), inner, wording, budget)


def _lines(texts: Sequence[str], path: str, wording: Wording, budget: Budget) -> Iterator[str]:
    lines = [[line for line in own if line.strip()] for own in budgeted_lines(texts, budget)]
    budget.spend(sum(map(len, lines)) / 2)
    names = [[GUESS + _plain(line) for line in own] for own in lines]
    comparison = _Comparison(lines, names, wording, budget)
    yield from (_say(path, *finding) for finding in comparison.findings())
    for edited in comparison.edited:
        if not wording.has_all(edited[1]):
            yield from _words(edited, path, budget)
    # Indentation can carry meaning, and the names leave it out.
    back = ({*map(str.rstrip, lines[0])} - {*map(str.rstrip, lines[1])}) & {
        *map(str.rstrip, lines[2])
    }
    if respaced := {GUESS + _plain(line) for line in back} & set(names[1]):
        yield _say(path, "the old spacing is back", min(respaced)[1:])


def _words(texts: Sequence[str], path: str, budget: Budget) -> Iterator[str]:
    """Within a line, a change is undone if the later text does not differ from the old there."""
    budget.spend(20 + sum(map(len, texts)) / 4)
    before, after, later = (_WORD.findall(_unescaped(text)) for text in texts)
    since = changed_blocks(before, later)
    changes = changed_blocks(before, after)
    budget.spend(len(since) * len(changes) / 10)
    if texts[0] == texts[2] or any(
        not any(other.old_start <= b and a <= other.old_end for other in since)
        for a, b, _, _ in changes
    ):
        yield _say(path, "the old text is back", texts[2])


class _Comparison:
    """Compares three sequences of units or lines (before, after, later) by their names."""

    def __init__(
        self, texts: list[list[str]], names: list[list[str]], wording: Wording, budget: Budget
    ) -> None:
        self.old, self.new, self.last = texts
        self.before, self.after, self.later = names
        self.was, self.became, self.stays = map(Counter, names)
        self.places = [{name: at for at, name in enumerate(own)} for own in (names[0], names[2])]
        self.wording, self.budget = wording, budget
        self.edited: list[Sequence[str]] = []  # the texts of what was changed twice

    def findings(self) -> Iterator[tuple[str, str]]:
        """Yield what is undone, with the text that it concerns. Also fill `edited`."""
        after = self.after
        for j, following in pairwise(j for j, name in enumerate(after) if self._is_fixed(name)):
            if all(at[after[j]] > at[after[following]] for at in self.places):
                yield "the old order is back", self.new[j]
        since = changed_blocks(after, self.later)
        starts, ends = [block.old_start for block in since], [block.old_end for block in since]
        for block in changed_blocks(self.before, after):
            a, b, c, d = block
            near = since[bisect_left(ends, c) : bisect_right(starts, d)]
            dropped = [j for other in near for j in range(other.old_start, other.old_end)]
            fresh = [k for other in near for k in range(other.new_start, other.new_end)]
            self.budget.spend(15 + b - a + d - c + len(dropped) + len(fresh))
            returned = {self.later[k] for k in fresh} - {after[j] for j in dropped}
            yield from (("removed text is back", self.old[i]) for i in self._back(block, returned))
            for j in self._missing(block, dropped, fresh):
                if not self.wording.keeps(self.new[j]):
                    yield "added text is missing", self.new[j]

    def _is_fixed(self, name: str) -> bool:
        return self.was[name] == self.became[name] == self.stays[name] == 1

    def _back(self, block: Block, returned: set[str]) -> list[int]:
        a, b, c, d = block
        unique = [i for i in range(a, b) if self.was[self.before[i]] == 1]
        back = [i for i in unique if self.stays[self.before[i]] > self.became[self.before[i]]]
        if back or a == b:
            return back
        # Repeated lines come and go with any record, so look below the nearest unique one.
        for top in range(a - 1, max(a - _REACH, -1), -1):
            if self._is_fixed(self.before[top]):
                start, size = (
                    self.places[1][self.before[top]] + a - top,
                    max(b - a, d - c) + (c == d),
                )
                there = self.later[start : start + size]
                return [a] if self.before[a : a + size] == there != self.after[c : c + size] else []
        return [] if unique else [i for i in range(a, b) if self.before[i] in returned]

    def _missing(self, block: Block, dropped: list[int], fresh: list[int]) -> Iterator[int]:
        a, b, c, d = block
        after, became, stays = self.after, self.became, self.stays
        distinct = any(became[name] == 1 for name in after[c:d])
        if distinct:  # what merely moved is neither gone nor new
            dropped = [j for j in dropped if stays[after[j]] < became[after[j]]]
            fresh = [k for k in fresh if stays[self.later[k]] > became[self.later[k]]]
        if not (gone := [j for j in dropped if c <= j < d]):
            return
        removed = [i for i in range(a, b) if is_guess(self.before[i])]
        added = [j for j in range(c, d) if is_guess(after[j])]
        texts = [self.old[i] for i in removed], [self.new[j] for j in added]
        origins = {added[n]: removed[o] for o, n in pairs_in_order(*texts, self.budget)}
        texts = [_plain(self.new[j]) for j in dropped], [_plain(self.last[k]) for k in fresh]
        pairs = best_pairs(*texts, 0, self.budget)
        heirs = {dropped[o]: self.last[fresh[n]] for o, n in pairs.items()}
        for j in gone:
            if j in origins:
                self.edited += [(self.old[origins[j]], self.new[j], heirs[j])] if j in heirs else []
            elif distinct and became[after[j]] > 1:
                continue
            elif not (j in heirs and is_guess(after[j]) and _is_edit(self.new, j, heirs[j], c, d)):
                yield j


def _is_edit(texts: list[str], at: int, heir: str, start: int, end: int) -> bool:
    """Tell whether `heir` is more like the added text than like the older texts around it."""
    if (record := ID_WORD.search(texts[at][:100])) and record[0] not in ID_WORD.findall(heir):
        return False
    added, heir = _plain(texts[at]), _plain(heir)
    score = likeness(added, heir)
    rivals = texts[max(start - 3, 0) : start] + texts[end : end + 3]
    grown = added in heir
    return grown or (score >= _EDITED and all(likeness(_plain(r), heir) < score for r in rivals))
