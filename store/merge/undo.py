"""Takes one past change out of a text, by the units with which it could have been merged."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, pairwise

from ..base.requests import Resolution
from ..text.diff import Block, changed_blocks, split_lines
from .engine import merge_with
from .formats.registry import Format, format_of, is_prose
from .outcome import Clash, Merge, Resolver

_TOKEN = re.compile(r"\w+|,(?!\s*[)\]}])|[^\w\s,]")
_MARGIN = re.compile(r"[ \t]*(?:(?:>|//+|#(?!#))[ \t]+)?")
_WORD = re.compile(r"(\S+)")
_STRUCTURE = re.compile(r"^[ \t]*(?:\r?$|[-*+>|#`]|\d+[.)] )", re.MULTILINE)


def undo(
    path: str,
    before: str,
    after: str,
    now: str,
    resolutions: Mapping[str, Resolution] | None = None,
) -> Merge:
    """Return `now` without the change from `before` to `after`.

    In its clashes, `yours` is the text that comes back. What is undone already is no clash.
    """
    kind, given = format_of(path), resolutions or {}
    result = _merge(kind, [after, now, before], lambda clash: given.get(clash.name))
    if result.text is not None or given or result.problem == "too_costly":
        return result
    if (text := _separated(kind, before, after, now)) is not None:
        return Merge(text)
    if (unwrapped := _without_rewrapping(before, after, now)) == now:
        return result
    text = _merge(kind, [after, unwrapped, before], lambda _: None).text
    if text is None and (text := _separated(kind, before, after, unwrapped)) is None:
        return result
    return Merge(_wrapped_like(now, text) if is_prose(path) or kind.name == "Markdown" else text)


def _merge(kind: Format, texts: list[str], resolve: Resolver, *, guess: bool = False) -> Merge:
    def unless_undone(clash: Clash) -> Resolution | None:
        return Resolution("current") if clash.same else resolve(clash)

    result = merge_with(
        kind, texts, unless_undone, purpose="undo" if guess else "merge", verified=not guess
    )
    return replace(result, clashes=tuple(clash for clash in result.clashes if not clash.same))


def _separated(kind: Format, before: str, after: str, now: str) -> str | None:
    """Find the later changes alone, if merging them with the undone one gives `now` again.

    They are only guessed here. The merge forwards shows that they did not depend on it.
    """
    later = _merge(kind, [after, now, before], _guess, guess=True).text
    if later is None:
        return None
    for sides in ([after, later], [later, after]):
        if merge_with(kind, [before, *sides], lambda _: None).text == now:
            return later
    return None


def _guess(clash: Clash) -> Resolution | None:
    """Apply both sides' edits of a clash, although they touch."""
    base, current, yours = map(split_lines, (clash.base, clash.current, clash.yours))
    if len(base) > 1 or len(current) > 1:
        edits = sorted(
            (a, b, lines[c:d])
            for lines in (current, yours)
            for a, b, c, d in changed_blocks(base, lines)
        )
        if all(one[1] <= other[0] for one, other in pairwise(edits)):
            for a, b, lines in reversed(edits):
                base[a:b] = lines
            return Resolution(text="".join(base))
    if clash.base and clash.current.startswith(clash.base + ","):
        return Resolution(text=clash.yours + clash.current.removeprefix(clash.base))
    if clash.base and clash.current.endswith(clash.base):
        return Resolution(text=clash.current.removesuffix(clash.base) + clash.yours)
    return None


def _without_rewrapping(before: str, after: str, now: str) -> str:
    """Return `now` with the lines that `after` changed wrapped as they were in `after`."""
    old, lines, new = map(split_lines, (before, after, now))
    changes = changed_blocks(old, lines)
    ends = [change.new_end for change in changes]
    for a, b, c, d in reversed(changed_blocks(lines, new)):
        near = bisect_left(ends, a)
        touches = near < len(changes) and changes[near].new_start <= b
        if touches and _only_rewraps(lines[a:b], new[c:d]):
            new[c:d] = lines[a:b]
    return "".join(new)


def _only_rewraps(old: list[str], new: list[str]) -> bool:
    """Tell whether the words are the same, and so is the margin wherever both start a line."""
    (was, old_margins), (now, new_margins) = _words_and_margins(old), _words_and_margins(new)
    shared = old_margins.keys() & new_margins.keys()
    return bool(was) and was == now and all(old_margins[at] == new_margins[at] for at in shared)


def _words_and_margins(lines: list[str]) -> tuple[list[str], dict[int, str]]:
    margins = [next(_MARGIN.finditer(line))[0] for line in lines]
    rests = [
        line[len(margin) :].replace("'", '"') for line, margin in zip(lines, margins, strict=True)
    ]
    tokens = list(_TOKEN.finditer("".join(rests)))
    offsets = [token.start() for token in tokens]
    starts = (bisect_left(offsets, at) for at in accumulate(map(len, rests), initial=0))
    return [token[0] for token in tokens], dict(zip(starts, margins, strict=False))


def _wrapped_like(model: str, text: str) -> str:
    """Return prose with the line breaks of `model`, in the passages where it has other words."""
    old, new = split_lines(model), split_lines(text)
    for a, b, c, d in reversed(changed_blocks(old, new)):
        passage = "".join(new[c:d])
        wrapped = _with_words_of(passage, "".join(old[a:b]))
        if _STRUCTURE.findall(wrapped) == _STRUCTURE.findall(passage):
            new[c:d] = [wrapped]
    return "".join(new)


def _with_words_of(text: str, model: str) -> str:
    """Put the words of `text` into the spaces of `model`."""
    old, new = _WORD.split(model), _WORD.split(text)
    size, new_size = len(old) // 2, len(new) // 2
    i = j = 0
    for a, b, _, d in [
        *changed_blocks(old[1::2], new[1::2]),
        Block(size, size, new_size, new_size),
    ]:
        # The space above each word that stays, and above the first that changes, is the model's.
        for step in range(a - i + 1):
            if 0 < j + step < new_size and 0 < i + step < size:
                new[2 * (j + step)] = old[2 * (i + step)]
        i, j = b, d
    return "".join(new)
