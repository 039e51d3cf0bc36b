"""Lets a side that only reformats yield to the other's edit, and keeps its layout where it can."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from ...text.diff import Block, changed_blocks
from ..outcome import Budget, GiveUp, MergeState, prefer_changed
from .formatting import Span, same_code, tokens
from .source import Source

_SPARE_STEPS = 400_000  # A layout is not worth the budget that the rest of the merge may need.
_RESTS = ("...", "..", "&")  # No comma may follow an item that starts with one of these.
_DEPTHS = {**dict.fromkeys("([{", 1), **dict.fromkeys(")]}", -1)}


class _Words:
    """Holds a span as `gaps[0] + texts[0] + gaps[1] + ... + gaps[-1]`."""

    def __init__(self, span: Span, budget: Budget) -> None:
        self.tokens = [token for token in tokens(span, budget) if token.start < token.end]
        starts, ends = [each.start for each in self.tokens], [each.end for each in self.tokens]
        self.texts = list(map(span.source.between, starts, ends))
        self.gaps = list(map(span.source.between, [span.start, *ends], [*starts, span.end]))

    def keys(self) -> list[str]:
        """Return each word with its depth, so that no bracket is taken for another."""
        depths = accumulate(_DEPTHS.get(token.type, 0) for token in self.tokens)
        return [f"{depth} {each.text}" for depth, each in zip(depths, self.tokens, strict=True)]


def merge_around_format(
    spans: Sequence[Span], merge: Callable[[MergeState], str], state: MergeState
) -> str:
    """Run `merge`, but let a side that only reformats yield rather than clash."""
    formatters = [n for n in (1, 2) if same_code(spans[0], spans[n], state.budget)]
    if not formatters:
        return spans[1].text if same_code(spans[1], spans[2], state.budget) else merge(state)
    trial = state.trial()
    text = merge(trial)
    if not trial.clashes:
        return text
    if len(formatters) > 1:
        return spans[1].text
    return _in_new_layout(spans[0], spans[formatters[0]], spans[3 - formatters[0]], state.budget)


def _in_new_layout(base: Span, formatted: Span, edited: Span, budget: Budget) -> str:
    """Return the edited code in the formatted layout, or as it is if that would alter it."""
    if budget.steps < _SPARE_STEPS:
        return edited.text
    versions = [_Words(span, budget) for span in (base, formatted, edited)]
    text = _weave(*versions) if _may_weave(*versions) else None
    if text and text != edited.text and _means_the_same(text, edited, budget):
        return text
    return edited.text


def _may_weave(base: _Words, formatted: _Words, edited: _Words) -> bool:
    """Rule out the faults that the grammars let pass, such as `a || b ?? c` and `(...rest,)`."""
    old, new = ("".join(words.gaps) for words in (base, formatted))
    if new.count("(") < old.count("("):
        return False
    has_new_rest = any(edited.texts.count(mark) > base.texts.count(mark) for mark in _RESTS)
    return not (has_new_rest and new.count(",") > old.count(","))


def _weave(base: _Words, formatted: _Words, edited: _Words) -> str | None:
    """Put the edited words in the formatter's gaps, unless the edit wraps them in its own way."""
    blocks = changed_blocks(base.keys(), edited.keys())
    texts, gaps = list(edited.texts), list(edited.gaps)
    places: dict[int, int] = {}  # where each of the base's gaps is in the edited text
    after_comma: dict[int, str] = {}  # how the formatter parts the items of each list
    i = j = 0
    for a, b, c, d in [*blocks, Block(len(base.texts), 0, len(texts), 0)]:
        for was, now in zip(range(i, a), range(j, c), strict=True):
            if was > i and ("\n" in base.gaps[was]) != ("\n" in gaps[now]):
                return None
            texts[now] = prefer_changed(base.texts[was], texts[now], formatted.texts[was])
            if texts[now] == ",":
                after_comma[edited.tokens[now].parent] = formatted.gaps[was + 1]
        # A gap into which words were put stays above them, unless it is the end of a list.
        for was, now in zip(range(i, a + 1), range(j, c + 1), strict=True):
            if was not in places or texts[now : now + 1] in ([")"], ["]"], ["}"]):
                places[was] = now
        i, j = b, d
    for was, now in places.items():
        gaps[now] = prefer_changed(base.gaps[was], gaps[now], formatted.gaps[was])
    for at in (at for _, _, c, d in blocks for at in range(c, d)):
        if texts[at] == "," and gaps[at + 1] == " ":
            gaps[at + 1] = after_comma.get(edited.tokens[at].parent, " ")
    return "".join(gap + text for gap, text in zip(gaps, [*texts, ""], strict=True))


def _means_the_same(text: str, edited: Span, budget: Budget) -> bool:
    """Tell whether `text` parses to the same code as a span does, if it is put in its place."""
    source = edited.source
    budget.spend(len(source.data) / 50)
    whole = source.between(0, edited.start) + text + source.between(edited.end, len(source.data))
    try:
        trial = Source(source.language, whole, budget, like=source)
    except GiveUp:
        return False
    span = Span(trial, edited.start, edited.end + len(trial.data) - len(source.data))
    return not trial.root.has_error and same_code(span, edited, budget)
