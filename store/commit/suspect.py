"""Finds the parts of a new text that look like an accident, with pure functions."""

from itertools import accumulate
from typing import Literal, NamedTuple

from ..base.limits import MAX_MERGE_BYTES
from ..base.requests import Change
from ..merge import syntax_error
from ..merge.code.languages import language_of
from ..text.binary import is_binary
from ..text.diff import (
    Block,
    Compare,
    changed_blocks,
    changed_lines,
    count_breaks,
    split_lines,
    trim_bytes,
)
from ..text.encoding import BASE64, as_text, form_of
from .placeholders import dropped_parts, has_clue
from .validity import JSON_LINES, Fault, Syntax, syntaxes_of

_PARSED_CHARS = 4_000_000
"""The search for the part that broke a file parses about this much."""
_MAX_REPAIRS = 12


class Doubt(NamedTuple):
    """Says that `new[start:end]` may have replaced `current` by accident."""

    kind: Literal["placeholder", "syntax", "binary"]
    reason: str
    """This sentence is for the writer, and quotes none of the file."""
    line: int = 1
    start: int = 0
    end: int = 0
    current: str = ""


def doubts(
    path: str, old: bytes, new: bytes, encoding: str | None = None, compare: Compare = trim_bytes
) -> list[Doubt]:
    """Return the doubtful parts of a text that replaces a file's bytes, in order."""
    if encoding == BASE64 or old == new or not old or old.isspace():
        return []
    codec = form_of(old[:3], encoding).codec
    # Some encodings decode any bytes, so that an edit or an append leaves a binary file binary.
    if is_binary(old, codec) and (codec != "utf-8" or not is_binary(new, codec)):
        return [Doubt("binary", "It is a binary file, which text would destroy.")]
    if max(len(old), len(new)) > MAX_MERGE_BYTES:
        return []
    if codec == "utf-8" and _is_plainly_sound(path, *_around(compare(old, new), old, new), new):
        return []
    before, after = as_text(old, encoding), as_text(new, encoding)
    if before is None or after is None:
        return []
    found = _placeholders(path, before, after)
    if not (broken := _broken(path, before, after)):
        return found
    syntax, fault = broken
    reason = (
        f"It would stop being valid {syntax.name}, at line {fault.line}: {fault.message[:200]}."
    )
    return _repairs(syntax, before, after, found, Doubt("syntax", reason))


def broken_line(path: str, old: bytes, new: bytes, encoding: str | None = None) -> int | None:
    """Return the line at which source code fails to parse, if the old text did parse."""
    if not language_of(path):
        return None
    line = syntax_error(path, as_text(new, encoding) or "")
    before = as_text(old, encoding) if line else None
    return line if before is not None and not syntax_error(path, before) else None


def may_doubt_append(path: str, change: Change, start: bytes, added: bytes) -> bool:
    """Tell whether `doubts` is worth the reading of a file that only has bytes added."""
    codec = form_of(start, change.encoding).codec
    if codec != "utf-8" and is_binary(start, codec):
        return True
    syntaxes = syntaxes_of(path)
    if syntaxes == (JSON_LINES,) and not change.inline:
        return JSON_LINES.fault(as_text(added, change.encoding) or "") is not None
    return bool(syntaxes or language_of(path))


def still_broken(path: str, old: str, new: str) -> str | None:
    """Say what is wrong with `new`, if `old` was valid data and it is not."""
    broken = _broken(path, old, new)
    return broken and f"The text would not be valid {broken[0].name}, at line {broken[1].line}."


def replaced(text: str, parts: list[tuple[Doubt, str]]) -> str:
    """Put other texts in the places of some doubtful parts."""
    pieces: list[str] = []
    done = 0
    for doubt, other in sorted(parts, key=lambda part: (part[0].start, part[0].end)):
        pieces += text[done : doubt.start], other
        done = doubt.end
    return "".join([*pieces, text[done:]])


def _around(changed: Block, old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """Return both sides from the line before the first change to the line after the last."""
    a, b, _, d = changed
    start = old.rfind(b"\n", 0, max(old.rfind(b"\n", 0, a), 0)) + 1
    end = old.find(b"\n", b) + 1 or len(old)
    end = old.find(b"\n", end) + 1 or len(old)
    return old[start:end], new[start : d + end - b]


def _is_plainly_sound(path: str, removed: bytes, added: bytes, new: bytes) -> bool:
    """Judge a change by its own lines where that is enough, since the file may be large."""
    lines = as_text(added) or ""
    if has_clue(lines) and _placeholders(path, as_text(removed) or "", lines):
        return False
    if not (syntaxes := syntaxes_of(path)):
        return True
    strictest = syntaxes[0]
    return not strictest.fault(lines if strictest is JSON_LINES else as_text(new) or "")


def _placeholders(path: str, old: str, new: str) -> list[Doubt]:
    a, b, c, d = changed_lines(old, new)
    if a == b or c == d:
        return []
    removed, added = split_lines(old[a:b]), split_lines(new[c:d])
    python = path.lower().endswith((".py", ".pyi", ".pyw", ".ipynb"))
    found: list[Doubt] = []
    above = count_breaks(new, c)
    offsets = list(accumulate(map(len, added), initial=c))
    for part in dropped_parts(removed, added, python=python):
        line = above + part.new_start + 1
        count = part.old_end - part.old_start
        reason = f"Line {line} looks like a placeholder, and would replace {count} lines."
        span = offsets[part.new_start], offsets[part.new_end]
        current = "".join(removed[part.old_start : part.old_end])
        found.append(Doubt("placeholder", reason, line, *span, current))
    return found


def _broken(path: str, old: str, new: str) -> tuple[Syntax, Fault] | None:
    """The old text is parsed only if the new one fails, which is rare."""
    for syntax in syntaxes_of(path):
        if not (fault := syntax.fault(new)):
            return None
        if not syntax.fault(old):
            return syntax, fault
    return None


def _repairs(syntax: Syntax, old: str, new: str, found: list[Doubt], like: Doubt) -> list[Doubt]:
    """Add to the doubts the fewest changes without which the text parses, or else take all."""

    def fault_without(parts: list[Doubt]) -> Fault | None:
        return syntax.fault(replaced(new, [(each, each.current) for each in parts]))

    def doubt(block: Block, line: int) -> Doubt:
        current = old[block.old_start : block.old_end]
        return like._replace(line=line, start=block.new_start, end=block.new_end, current=current)

    lines = split_lines(old), split_lines(new)
    before, after = (list(accumulate(map(len, each), initial=0)) for each in lines)
    changes = [
        doubt(Block(before[a], before[b], after[c], after[d]), c + 1)
        for a, b, c, d in changed_blocks(*lines)
        if not any(after[c] <= each.end and each.start <= after[d] for each in found)
    ]
    chosen: list[Doubt] = []
    for _ in range(min(_MAX_REPAIRS, 2 + _PARSED_CHARS // (len(new) + 1))):
        if not (fault := fault_without(found + chosen)):
            for each in chosen[:-1]:
                if not fault_without(found + [other for other in chosen if other is not each]):
                    chosen.remove(each)
            return sorted(found + chosen, key=lambda each: each.start)
        if not changes:
            break
        # A parser notices a fault on its line or later, so the nearest change above comes first.
        changes.sort(key=lambda each, at=fault.line: (each.line > at, abs(at - each.line)))
        chosen.append(changes.pop(0))
    whole = changed_lines(old, new)
    return [doubt(whole, count_breaks(new, whole.new_start) + 1)]
