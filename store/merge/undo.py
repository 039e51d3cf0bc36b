"""Takes one past change out of a text, by the units with which it could have been merged."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from ..base.requests import Resolution
from ..text.diff import changed_blocks, split_lines
from .engine import merge_with
from .formats.registry import Format, format_of, is_prose
from .outcome import Clash, Merge, Resolver
from .rewrap import without_rewrapping, wrapped_like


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
    if (unwrapped := without_rewrapping(before, after, now)) == now:
        return result
    text = _merge(kind, [after, unwrapped, before], lambda _: None).text
    if text is None and (text := _separated(kind, before, after, unwrapped)) is None:
        return result
    return Merge(wrapped_like(now, text) if is_prose(path) or kind.name == "Markdown" else text)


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
