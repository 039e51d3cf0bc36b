"""Runs one merge: aligns the line endings, merges the texts, and checks the result."""

from collections.abc import Mapping
from dataclasses import replace

from ..base.requests import Resolution
from ..text.diff import line_ending
from .counts import raised_twice
from .cross_checks import as_clashes, faults
from .difference import Difference
from .formats.registry import Format, format_of
from .lines import merge_lines
from .outcome import (
    TOO_DEEP,
    Clash,
    GiveUp,
    Merge,
    MergeState,
    Place,
    Resolver,
    one_after_other,
    prefer_changed,
)
from .sequence import merge_text


def merge(
    name: str,
    base: str,
    current: str,
    yours: str,
    resolutions: Mapping[str, Resolution] | None = None,
) -> Merge:
    """Combine the changes that `current` and `yours` each made to `base`.

    The file's `name` picks the format. `resolutions` settle clashes, by their names.
    """
    given = resolutions or {}
    return merge_with(format_of(name), [base, current, yours], lambda clash: given.get(clash.name))


def take_both(name: str, current: str, yours: str) -> Merge:
    """Put one whole text after another, unless the result is not valid in the file's format."""
    (current, yours), ending = align_endings([current, yours])
    state = MergeState("", ending or "\n", lambda _: None)
    text = one_after_other(current, yours, state.ending)
    try:
        _check(format_of(name), text, [current, yours], state)
    except GiveUp as reason:
        return Merge(None, problem=reason.problem, detail=str(reason))
    return Merge(text)


def merge_with(
    kind: Format, texts: list[str], resolve: Resolver, *, undoing: bool = False
) -> Merge:
    """Merge (base, current, yours) in the given format, asking `resolve` about each clash."""
    if texts[0] in texts[1:] or (kind.same_once and texts[1] == texts[2]):
        return Merge(prefer_changed(*texts))
    texts, ending = align_endings(texts)
    if ending == "\r":  # the splitters look for LF

        def resolve_with_lf(clash: Clash) -> Resolution | None:
            found = resolve(clash)
            return replace(found, text=_lf(found.text)) if found and found.text else found

        result = merge_with(kind, [_lf(text) for text in texts], resolve_with_lf, undoing=undoing)
        clashes = [
            Clash(c.name, _cr(c.base), _cr(c.current), _cr(c.yours), c.same) for c in result.clashes
        ]
        return replace(result, text=result.text and _cr(result.text), clashes=tuple(clashes))
    ending = ending or line_ending(texts[1]) or "\n"
    result = _merge_aligned(kind, texts, MergeState(texts[0], ending, resolve), undoing)
    if kind.fallback and result.problem in ("too_costly", "too_deep"):
        kind = kind._replace(split=kind.fallback)
        return _merge_aligned(kind, texts, MergeState(texts[0], ending, resolve), undoing)
    return result


def _merge_aligned(kind: Format, texts: list[str], state: MergeState, undoing: bool) -> Merge:
    state.undoing, state.same_once = undoing, kind.same_once
    state.differences = [Difference(texts[0], side, state.budget.spend) for side in texts[1:]]
    detail = ""
    try:
        state.budget.spend(sum(map(len, texts)) / 200)
        text = (
            prefer_changed(*texts)
            if texts[0] in texts[1:]
            else merge_text(texts, kind.split, state)
        )
        if texts[1] == texts[2] != texts[0] and not (state.clashes or kind.same_once):
            # Both made the same change of layout.
            text = merge_lines(texts, Place(), state)
            if not state.clashes:
                text = state.clash("whole file", *texts, tidy=str)
        if state.refusal:
            raise GiveUp("invalid", state.refusal)
        # An undo is checked by the merge forwards.
        if not undoing and text not in texts[1:] and (found := faults(kind, text, state)):
            text, detail = as_clashes(found, text, state), found[0].detail
            state.unchecked = True
        if not state.unresolved and (state.unchecked or not kind.split_validates):
            _check(kind, text, texts[1:], state)
        if kind.same_once and not (state.clashes or text in texts):
            _check_counts(texts, state)
    except RecursionError:
        return Merge(None, problem="too_deep", detail=TOO_DEEP)
    except GiveUp as reason:
        clashes = state.clashes if reason.problem == "invalid" else ()
        return Merge(None, tuple(clashes), reason.problem, str(reason))
    return Merge(None if state.unresolved else text, tuple(state.clashes), detail=detail)


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _cr(text: str) -> str:
    return text.replace("\n", "\r")


def align_endings(texts: list[str]) -> tuple[list[str], str]:
    """If a side converted the whole file's line endings, convert the other texts too.

    Also return the ending that all their lines then share, or "" if they are mixed.
    """
    if not any("\r" in text for text in texts):
        return texts, "\n"
    endings = [line_ending(text) for text in texts]
    for text, ending in zip(texts, endings, strict=True):
        if ending and text.count("\r") + text.count("\n") != text.count(ending) * len(ending):
            return texts, ""
    used = [ending for ending in endings if ending]
    target = next((ending for ending in used if ending != used[0]), used[0])
    pairs = zip(texts, endings, strict=True)
    return [
        text.replace(old, target) if old and old != target else text for text, old in pairs
    ], target


def _check_counts(texts: list[str], state: MergeState) -> None:
    if line := raised_twice(texts, state.budget):
        raise GiveUp("invalid", f"Both sides raised a count, which would rise only once: {line}")


def _check(kind: Format, text: str, sides: list[str], state: MergeState) -> None:
    """Raise CannotMerge if the merged text has a fault that neither side had."""
    if kind.duplicate_keys is None or text in sides:
        return
    try:
        duplicates, fault = kind.duplicate_keys(text, state.budget), ""
    except ValueError as error:
        duplicates, fault = None, f"would not be valid {kind.name}: {str(error)[:300]}"
    if not duplicates and not fault:
        return
    try:
        current, yours = (kind.duplicate_keys(side, state.budget) for side in sides)
    except ValueError:
        if kind.lenient:
            _check(kind._replace(duplicate_keys=kind.lenient, lenient=None), text, sides, state)
        return
    if duplicates and (new := duplicates - (current | yours)):
        fault = f"would have the key '{next(iter(new))[:100]}' twice"
    if fault:
        raise GiveUp("invalid", f"The merged text {fault}.")
