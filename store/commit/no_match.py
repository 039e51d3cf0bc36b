"""Says why an `old_text` is not in a file: who changed that passage, or what is nearest to it."""

from ..base.errors import GateError
from ..base.records import State
from ..base.requests import Change
from ..db.tables import versions
from ..text.diff import changed_blocks, count_breaks, split_lines
from ..text.edits import NoMatch, find
from ..text.encoding import as_text
from ..text.endings import to_lf
from ..view import View

_VERSIONS_BACK = 20
_BYTES_BACK = 32 * 1024 * 1024
_SHOWN_CHARS = 1500
_PROBE_CHARS = 200
_LINES_COMPARED = 50_000
_LONG_LINE = 1000


def explain_no_match(
    view: View, state: State, data: bytes, change: Change, miss: NoMatch
) -> GateError:
    which = "`old_text`" if len(change.edits) == 1 else f"`old_text` of edit {miss.index + 1}"
    start = f"{which} is not in {view.access.show(state.path)}"
    text = to_lf(as_text(data, change.encoding) or "")
    if miss.split_at:
        line = _around(split_lines(text)[miss.split_at - 1 :][:1], miss.old_text)
        why = f"{start}, except inside a longer word or number at line {miss.split_at}."
        return GateError("no_match", why, line=miss.split_at, nearest=line)
    if next(find(text, miss.old_text), None):
        return GateError("no_match", f"{start} once the edits before it are made.")
    if found := _who_changed(view, state, text, change, miss.old_text):
        agent, number, line, passage = found
        why = f"{start} any more: {agent} changed that passage, in number {number}."
        return GateError("no_match", why, changed_by=agent, line=line, current=passage)
    if near := _nearest(split_lines(text), miss.old_text):
        return GateError("no_match", f"{start}.", line=near[0], nearest=near[1])
    return GateError("no_match", f"{start}, nor is anything like it.")


def _who_changed(
    view: View, state: State, text: str, change: Change, old_text: str
) -> tuple[str, int, int, str] | None:
    later = state.head
    most = min(_VERSIONS_BACK, max(1, _BYTES_BACK // (state.size + 1)))
    with view.backend.tables() as sql:
        earlier = versions.recent(sql, state.path, state.number, most)
    for entry in earlier:
        old = to_lf(as_text(view.text_of(entry), change.encoding) or "")
        if later and (match := next(find(old, old_text), None)):
            first, last = count_breaks(old, match.start), count_breaks(old, match.end - 1) + 1
            lines = split_lines(text)
            start, end = first, last
            for block in changed_blocks(split_lines(old), lines):
                shift = block.new_end - block.old_end
                if block.old_start <= first:
                    start = first + shift if block.old_end <= first else block.new_start
                if block.old_start < last:
                    end = max(last + shift, block.new_end)
            return later.agent, later.number, start + 1, _around(lines[start:end], old_text)
        later = entry
    return None


def _nearest(lines: list[str], old_text: str) -> tuple[int, str] | None:
    from rapidfuzz import fuzz, process

    sought = split_lines(to_lf(old_text))
    probe = max(sought, key=lambda line: len(line.strip()))
    wanted = probe.strip()[:_PROBE_CHARS]
    word = max(wanted.split(), key=len, default="")
    numbers = range(len(lines))
    if len(lines) > _LINES_COMPARED:
        numbers = [at for at in numbers if word in lines[at]][:_LINES_COMPARED]
    choices = {at: _around([lines[at]], wanted)[:_LONG_LINE].strip() for at in numbers}
    best = process.extractOne(wanted, choices, scorer=fuzz.ratio, score_cutoff=55)
    # A passage from the middle of a line is unlike that line as a whole.
    longer = {at: line for at, line in choices.items() if len(line) > len(wanted) and word in line}
    best = best or process.extractOne(wanted, longer, scorer=fuzz.partial_ratio, score_cutoff=70)
    if best is None:
        return None
    start = max(0, best[2] - sought.index(probe))
    return start + 1, _around(lines[start : start + len(sought)], old_text)


def _around(lines: list[str], old_text: str) -> str:
    """Join the lines. If they are very long, keep the part where the passage most likely was."""
    text = "".join(lines)
    if len(text) <= _SHOWN_CHARS:
        return text
    pieces = (
        old_text[at : at + size]
        for size in (24, 8)
        for at in range(0, min(len(old_text), 96), size)
    )
    found = next((at for piece in pieces if (at := text.find(piece)) >= 0), 0)
    start = max(0, found - 200)
    end = start + min(_SHOWN_CHARS, len(old_text) + 400)
    return ("…" if start else "") + text[start:end] + "…"
