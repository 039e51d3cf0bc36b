"""Makes a change in a text that lacks some of what the change was made on top of."""

from ..base.requests import Resolution
from ..text.diff import Block, changed_blocks, line_ending, split_lines
from ..text.encoding import as_text, form_of
from .engine import align_endings, is_sound
from .outcome import prefer_changed
from .presence import is_done
from .undo import undo


def transplant_bytes(path: str, before: bytes, after: bytes, target: bytes) -> bytes | None:
    """Return `target` with the change from `before` to `after`, or None if it does not fit."""
    # Any encoding with one byte for a line's end comes through Latin-1 unchanged.
    for encoding in (None, "latin-1"):
        old, new, text = (as_text(data, encoding) for data in (before, after, target))
        if old is not None and new is not None and text is not None and "\0" not in old + new:
            result = transplant(path, old, new, text)
            start = prefer_changed(before[:3], target[:3], after[:3])
            return None if result is None else form_of(start, encoding).encode(result)
    return None


def transplant(name: str, before: str, after: str, target: str) -> str | None:
    result = undo(name, after, before, target)
    if result.clashes and all(map(is_done, result.clashes)):
        kept = {clash.name: Resolution("current") for clash in result.clashes}
        result = undo(name, after, before, target, kept)
    if result.text is not None or result.problem == "invalid" or (result.clashes and result.detail):
        return result.text
    before, after, target = texts = align_endings([before, after, target])[0]
    text = _line_by_line(texts)
    return text if text is None or is_sound(name, before, after, target, text) else None


def _line_by_line(texts: list[str]) -> str | None:
    """Separate changes that only touch. A merge may not, but these did stand side by side."""
    ending = line_ending(texts[0]) or line_ending(texts[1]) or "\n"
    is_open = [bool(text) and not text.endswith(("\n", "\r")) for text in texts]
    old, new, target = (split_lines(t + ending * o) for t, o in zip(texts, is_open, strict=True))
    ours, theirs = changed_blocks(old, new), changed_blocks(old, target)
    edits = [(b, new) for b in ours] + [(b, target) for b in theirs]
    edits.sort(key=lambda edit: edit[0][:2])
    lines: list[str] = []
    last: Block | None = None
    for block, side in edits:
        start, end, added = *block[:2], side[block.new_start : block.new_end]
        done = last.old_end if last else 0
        if last and (start < done or last[:2] == (start, end)):
            return None
        if last and start == done and _continues(last, old, added):
            return None
        lines += old[done:start] + added
        last = block
    text = "".join(lines + old[last.old_end if last else 0 :])
    return text.removesuffix(ending) if prefer_changed(*is_open) else text


def _continues(lacking: Block, old: list[str], added: list[str]) -> bool:
    """Tell whether added lines are indented under lines that the other side takes out."""
    a, b, c, d = lacking
    above, below = ([_indent(line) for line in part if line.strip()] for part in (old[a:b], added))
    return b - a > d - c and bool(above and below) and below[0] > min(above)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
