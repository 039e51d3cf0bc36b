"""Runs one merge: the merger proposes a text, and what the verifier rejects becomes a clash."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..base.requests import Resolution
from ..text.diff import Block, changed_blocks, changed_lines, line_ending, split_lines
from ..text.endings import to_lf
from .formats.registry import Format, format_of
from .likeness import best_pairs
from .lines import clash_of_changed_lines
from .outcome import (
    TOO_DEEP,
    Breach,
    Budget,
    Clash,
    GiveUp,
    Merge,
    MergeState,
    Place,
    Purpose,
    Resolver,
    prefer_changed,
    with_ending,
)
from .sequence import merge_by
from .units import Splitter, as_block, as_lines
from .verify import breaches, faults

_MOVED = 0.85  # A line that is this much like a removed one may be that line.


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
    """Join two texts that have no base: once what they share, and each side's own units."""
    both = Resolution("both")
    result = merge_with(format_of(name), ["", current, yours], lambda _: both, purpose="both")
    return replace(result, clashes=())


def is_sound(name: str, base: str, current: str, yours: str, text: str) -> bool:
    """Tell whether a text that has both sides' changes keeps the clauses on names and syntax."""
    try:
        state = MergeState(base, "\n", Budget())
        return not any(faults(format_of(name), [base, current, yours, text], state))
    except (GiveUp, RecursionError):
        return False


def merge_with(
    kind: Format,
    texts: list[str],
    resolve: Resolver,
    *,
    purpose: Purpose = "merge",
    verified: bool = True,
) -> Merge:
    """Merge (base, current, yours), asking `resolve` about each clash.

    Only a guess that is never written may skip being `verified`.
    """
    if texts[0] in texts[1:] or (kind.same_once and texts[1] == texts[2]):
        return Merge(prefer_changed(*texts))
    texts, ending = align_endings(texts)
    if ending == "\r":  # The splitters look for LF.

        def resolve_with_lf(clash: Clash) -> Resolution | None:
            found = resolve(clash)
            return replace(found, text=to_lf(found.text)) if found and found.text else found

        texts = list(map(to_lf, texts))
        result = merge_with(kind, texts, resolve_with_lf, purpose=purpose, verified=verified)
        clashes = [
            replace(c, base=_cr(c.base), current=_cr(c.current), yours=_cr(c.yours))
            for c in result.clashes
        ]
        return replace(result, text=result.text and _cr(result.text), clashes=tuple(clashes))
    ending = ending or line_ending(texts[1]) or "\n"
    result = _VerifiedMerge(kind, ending, resolve, purpose, verified).merge(texts)
    if kind.declarations and result.problem in ("too_costly", "too_deep"):
        kind = kind._replace(split=as_lines, declarations=None)
        return _VerifiedMerge(kind, ending, resolve, purpose, verified).merge(texts)
    return result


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
    # Where the base has no ending, nobody has converted it, and the file's own stays.
    target = next((each for each in used if endings[0] and each != endings[0]), used[0])
    pairs = zip(texts, endings, strict=True)
    return [
        text.replace(old, target) if old and old != target else text for text, old in pairs
    ], target


def _cr(text: str) -> str:
    return text.replace("\n", "\r")


class _VerifiedMerge:
    """Merges texts whose line endings are aligned."""

    def __init__(
        self, kind: Format, ending: str, resolve: Resolver, purpose: Purpose, verified: bool
    ) -> None:
        self._kind, self._resolve, self._verified = kind, resolve, verified
        self._purpose: Purpose = purpose
        self._state = MergeState("", ending, Budget())
        self._name_clashes: dict[str, Clash] = {}
        self._allowed: set[str] = set()  # the names for which the writer has taken both sides
        self._cause = ""  # why the verifier rejected the merge by units

    def merge(self, texts: list[str]) -> Merge:
        try:
            self._state.budget.spend(sum(map(len, texts)) / 200)
            text = self._merge(texts)
        except RecursionError:
            return Merge(None, problem="too_deep", detail=TOO_DEEP)
        except GiveUp as reason:
            clashes = self._clashes() if reason.problem == "invalid" else ()
            return Merge(None, clashes, reason.problem, str(reason))
        if text is None:
            return Merge(None, self._clashes())
        return Merge(text, self._clashes(), both_added=tuple(self._state.both_added))

    def _clashes(self) -> tuple[Clash, ...]:
        own = (replace(clash, cause=self._cause) for clash in self._state.clashes)
        return (*own, *self._name_clashes.values())

    def _merge(self, texts: list[str]) -> str | None:
        """Try the units, then the lines, and then one clash, until the verifier has no fault."""
        for splitter in dict.fromkeys((self._kind.split, as_lines, as_block)):
            text = self._propose(texts, splitter)
            if self._state.unresolved:
                return None
            if not (breach := self._breach([*texts, text])):
                return text
            if changes := self._changes_to(breach.name, texts):
                return self._settle_name(breach, texts, changes)
            if self._state.clashes or self._purpose == "both":
                raise GiveUp("invalid", breach.detail)
            self._cause = self._cause or breach.detail
        raise GiveUp("invalid", self._cause)

    def _propose(self, texts: list[str], splitter: Splitter) -> str:
        state = MergeState(texts[0], self._state.ending, self._state.budget, self._resolve)
        state.purpose = self._purpose
        state.same_once = self._kind.same_once or self._purpose == "both"
        self._state = state
        if texts[0] in texts[1:]:
            return prefer_changed(*texts)
        way = splitter(texts, state.budget)
        if self._purpose == "both" and isinstance(way, str):
            ended = [text + state.ending for text in texts[1:]]
            size = changed_lines(ended[0], ended[1]).old_start
            shared, own = max(texts, key=len)[:size], [text[size:] for text in texts[1:]]
            return shared + state.clash("whole file", "", own[0], own[1])
        text = merge_by(way, texts, Place(), state)
        if texts[1] == texts[2] and not (state.clashes or state.same_once):
            return clash_of_changed_lines(texts, Place(), state)  # Only the layout changed.
        return text

    def _breach(self, texts: list[str]) -> Breach | None:
        if not self._verified:
            return None
        found = (faults if self._purpose == "both" else breaches)(self._kind, texts, self._state)
        return next((breach for breach in found if breach.name not in self._allowed), None)

    def _changes_to(self, name: str, texts: list[str]) -> list[list[Block]] | None:
        """Return each side's changes that add or remove a name, if they are not settled yet."""
        if not name or name in self._name_clashes or self._purpose == "both":
            return None
        base, *sides = map(split_lines, texts)
        blocks = [changed_blocks(base, side) for side in sides]
        for word in (name, *re.findall(r"[\w.-]+", name)[-1:]):
            count = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)", re.IGNORECASE).findall
            if any(map(count, self._state.settled)):
                return None
            found = [
                [
                    Block(a, b, c, d)
                    for a, b, c, d in own
                    if len(count("".join(base[a:b]))) != len(count("".join(side[c:d])))
                ]
                for side, own in zip(sides, blocks, strict=True)
            ]
            if all(found):
                whole = zip(sides, blocks, found, strict=True)
                return [_with_moves(base, *each, self._state.budget) for each in whole]
        return None

    def _settle_name(
        self, breach: Breach, texts: list[str], changes: list[list[Block]]
    ) -> str | None:
        """Make one clash of both sides' changes to a name, and merge again as it is settled."""
        base, *sides = map(split_lines, texts)
        current, yours = (_show(base, side, own) for side, own in zip(sides, changes, strict=True))
        cause = f"{breach.detail} Here `text` replaces only your part."
        clash = Clash(f"name {breach.name[:60]}", "", current, yours, cause=cause)
        self._name_clashes[breach.name] = clash
        if not (resolution := self._resolve(clash)):
            return None
        if resolution.take == "both":
            self._allowed.add(breach.name)
            return self._merge(texts)
        loser = 0 if resolution.take == "yours" else 1
        if resolution.text is not None and len(changes[loser]) > 1:
            raise GiveUp("invalid", f"Your part of '{clash.name}' is in several places.")
        for a, b, c, d in reversed(changes[loser]):
            given = with_ending(resolution.text or "", self._state.ending).rstrip("\r\n")
            new = [given + self._state.ending] if given else []
            sides[loser][c:d] = base[a:b] if resolution.text is None else new
        return self._merge([texts[0], *("".join(side) for side in sides)])


def _with_moves(
    base: list[str], side: list[str], blocks: list[Block], chosen: list[Block], budget: Budget
) -> list[Block]:
    """Add the other end of each move, since leaving out one end would lose or double a line."""
    old = [(block, line) for block in blocks for line in base[block[0] : block[1]] if line.strip()]
    new = [(block, line) for block in blocks for line in side[block[2] : block[3]] if line.strip()]
    pairs = best_pairs([line for _, line in old], [line for _, line in new], _MOVED, budget)
    ends = [{old[i][0], new[j][0]} for i, j in pairs.items()]
    return sorted(set(chosen).union(*(each for each in ends if not each.isdisjoint(chosen))))


def _show(base: Sequence[str], side: Sequence[str], changes: list[Block]) -> str:
    """Return the lines that a side wrote, and say so where it only removed some."""
    return "…\n".join(
        "".join(side[c:d]) or "(removes)\n" + "".join(base[a:b]) for a, b, c, d in changes
    )
