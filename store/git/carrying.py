"""Makes a change in another text of its file. Each function takes None for no file."""

from itertools import pairwise

from .. import merge
from ..base.requests import Resolution
from ..history.in_git import holds
from ..text.diff import changed_blocks, split_lines, trim
from ..text.encoding import as_text, form_of


class Entangled:
    """Stands for a text that cannot be had without somebody else's changes."""


ENTANGLED = Entangled()
Text = bytes | None
Share = Text | Entangled


def carry(path: str, before: Share, after: Share, target: Share) -> Share:
    """Make the change from `before` to `after` in `target`."""
    if isinstance(before, Entangled) or isinstance(after, Entangled):
        return ENTANGLED
    if isinstance(target, Entangled) or after in (before, target):
        return target
    if target == before:
        return after
    if before is None or after is None or target is None:
        return ENTANGLED
    old, new = changed_part(before, after)
    if stands_once(old, before, target):
        return (b"\n" + target).replace(b"\n" + old, b"\n" + new)[1:]
    text = merge.transplant_bytes(path, before, after, target)
    return ENTANGLED if text is None else text


def bring(path: str, before: Text, after: Text, target: Text) -> Share:
    """Like `carry`, for a target that may have the change already."""
    return target if holds(path, before, after, target) else carry(path, before, after, target)


def bring_like(path: str, before: Text, after: Text, target: Text, model: Text) -> Text:
    """Add a change if it fits. Lines that both sides add in one place take the model's order."""
    if target == before:
        return after
    if before and after and target and (text := _spliced(before, after, target)):
        return text
    if holds(path, before, after, target):
        return target
    orders = [(after, target), (target, after)]
    found = [carry(path, before, *each) for each in orders]
    found += (settle(path, before, *each, overrules=False) for each in orders)
    texts = [each for each in found if isinstance(each, bytes)]
    return min(texts, key=lambda text: _distance(text, model or b""), default=target)


def settle(path: str, before: Text, after: Text, target: Text, *, overrules: bool) -> Share:
    """Keep what both sides add in one place. At any other clash, a change that `overrules` wins."""
    from ..merge.undo import undo  # Few changes clash.

    old, new, text = (each and as_text(each, None) for each in (before, after, target))
    if target and isinstance(old, str) and isinstance(new, str) and isinstance(text, str):
        clashes = undo(path, new, old, text).clashes
        sides = {c.name: Resolution("yours" if c.base.strip() else "both") for c in clashes}
        may_settle = overrules or not any(each.base.strip() for each in clashes)
        if may_settle and (result := undo(path, new, old, text, sides).text) is not None:
            return form_of(target, None).encode(result)
    return after if overrules else ENTANGLED


def changed_part(one: bytes, other: bytes) -> tuple[bytes, bytes]:
    """Return the lines of two texts from their first difference to their last."""
    left, right = _lines(one), _lines(other)
    a, b, c, d = trim(left, right)
    return "".join(left[a:b]).encode("latin-1"), "".join(right[c:d]).encode("latin-1")


def stands_once(lines: bytes, *texts: bytes) -> bool:
    is_whole = lines.endswith(b"\n") and lines.strip() != b"" and b"\0" not in lines
    return is_whole and all((b"\n" + text).count(b"\n" + lines) == 1 for text in texts)


def _spliced(before: bytes, *sides: bytes) -> bytes | None:
    """Join changes that neither touch nor add the same lines, which is far quicker than a merge."""
    lines, *texts = map(_lines, (before, *sides))
    ours, theirs = (
        [(a, b, new[c:d]) for a, b, c, d in changed_blocks(lines, new)] for new in texts
    )
    one, other = ({line for *_, added in each for line in added} for each in (ours, theirs))
    edits = sorted(ours + theirs)
    if "".join(one & other).strip() or any(a[1] >= b[0] for a, b in pairwise(edits)):
        return None
    for start, end, added in reversed(edits):
        lines[start:end] = added
    return "".join(lines).encode("latin-1")


def _lines(text: bytes) -> list[str]:
    return split_lines(text.decode("latin-1"))


def _distance(one: bytes, other: bytes) -> int:
    return sum(b - a + d - c for a, b, c, d in changed_blocks(_lines(one), _lines(other)))
