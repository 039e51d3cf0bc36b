"""Replaces literal passages, whatever their line endings or the form of their accents."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple
from unicodedata import combining, normalize

from ..base.errors import GateError
from ..base.limits import MAX_FILE_BYTES
from ..base.requests import Edit
from .diff import count_breaks
from .endings import conform, ending_near, sole_ending, to_lf

ReplaceUnit = Callable[[str, str, str], str]
"""It takes a text, the address of a unit in it, and that unit's new text."""

_MAX_CANDIDATES = 100_000
_MAX_LINES_NAMED = 20


class NoMatch(Exception):
    """An `old_text` is not there. Whoever has the history can say why."""

    def __init__(self, index: int, old_text: str, split_at: int | None) -> None:
        self.index = index
        self.old_text = old_text
        self.split_at = split_at
        """It is found on this line, but only inside a longer word or number."""


class _Match(NamedTuple):
    start: int
    end: int


def apply_edits(
    text: str, edits: Sequence[Edit], guarded: bool, replace_unit: ReplaceUnit
) -> tuple[str, list[int]]:
    """Apply the edits in order, and count the places that each changed.

    Unless a version has `guarded` the text, the match is the only guard, so it has to be exact.
    """
    counts: list[int] = []
    for index, edit in enumerate(edits):
        if edit.unit:
            text = replace_unit(text, edit.unit, edit.new_text)
            counts.append(1)
            continue
        if not edit.old_text:
            raise GateError("invalid_arguments", f"{_label(index, edits)} is empty.")
        text, count = _apply(text, edits, index, guarded)
        counts.append(count)
    return text, counts


def find(flat: str, old_text: str, overlapping: bool = True) -> Iterator[_Match]:
    """Yield the places of `old_text` in a text with LF endings, for one accent form at a time."""
    for form in _accent_forms(to_lf(old_text)):
        start = flat.find(form)
        while start >= 0:
            end = start + len(form)
            # An `e` that carries an accent is not an `e`.
            if end == len(flat) or not combining(flat[end]):
                yield _Match(start, end)
            start = flat.find(form, start + 1 if overlapping else end)


def _splits_word(flat: str, match: _Match) -> bool:
    return _inside_word(flat, match.start) or _inside_word(flat, match.end)


def _apply(text: str, edits: Sequence[Edit], index: int, guarded: bool) -> tuple[str, int]:
    edit, flat = edits[index], to_lf(text)
    if edit.replace_all and flat is not text and (ending := sole_ending(text)):
        changed, count = _apply(flat, edits, index, guarded)
        return conform(changed, "", around=ending), count
    sought = to_lf(edit.old_text)
    if edit.replace_all and flat is text and len(_accent_forms(sought)) == 1 and sought in text:
        # There may be millions, too many to handle one by one.
        count = text.count(sought)
        if text.isascii() or count > _MAX_CANDIDATES:
            _check_size(text, count, edit)
            return text.replace(sought, _for_lf(edit, edit.new_text)), count
    matches = _choose(flat, edits, index, guarded)
    _check_size(text, len(matches), edit)
    return _replace(text, flat, matches, edit), len(matches)


def _check_size(text: str, count: int, edit: Edit) -> None:
    size = len(text) + count * (len(edit.new_text) - len(edit.old_text))
    if size > MAX_FILE_BYTES:
        raise GateError("too_large", "The edit would take the file past the limit of 64 MB.")


def _for_lf(edit: Edit, new: str) -> str:
    """Drop the CRs of a sender that took the text for CRLF, and so asked for no new endings."""
    return to_lf(new) if "\r" in edit.old_text else new


def _accent_forms(text: str) -> list[str]:
    return list(dict.fromkeys((text, normalize("NFC", text), normalize("NFD", text))))


def _choose(flat: str, edits: Sequence[Edit], index: int, guarded: bool) -> list[_Match]:
    edit = edits[index]
    found = find(flat, edit.old_text, overlapping=not edit.replace_all)
    # Long repetitive text matches itself at every step, so there is a bound on the search.
    bound = max(2, min(_MAX_CANDIDATES, MAX_FILE_BYTES // 8 // len(edit.old_text)))
    if not edit.replace_all:
        found = islice(found, bound + 1)
    if not guarded:
        candidates = list(found)
        # Past the bound it is not known that only one is whole, so all count.
        found = (
            each for each in candidates if len(candidates) > bound or not _splits_word(flat, each)
        )
    if not edit.replace_all and edit.near_line is None:
        found = islice(found, _MAX_LINES_NAMED + 1)
    matches = sorted(found)
    if not matches:
        split = next(find(flat, edit.old_text), None)
        raise NoMatch(index, edit.old_text, split and count_breaks(flat, split.start) + 1)
    if len(matches) == 1 or edit.replace_all:
        return matches
    lines, line, done = list[int](), 1, 0
    for match in matches:
        line, done = line + flat.count("\n", done, match.start), match.start
        lines.append(line)
    if (near := edit.near_line) is not None and (len(matches) < bound or lines[-1] > near):
        ranked = sorted(zip((abs(line - near) for line in lines), lines, matches, strict=True))
        if ranked[0][0] < ranked[1][0]:
            return [ranked[0][2]]
        lines = sorted(line for _, line, _ in ranked[:_MAX_LINES_NAMED])
    named = lines[:_MAX_LINES_NAMED]
    more = " and more" if len(matches) > _MAX_LINES_NAMED else ""
    raise GateError(
        "ambiguous_match",
        f"{_label(index, edits)} matches at lines {', '.join(map(str, named))}"
        f"{more}. Add the text around it, or pass `expected_version` with `near_line` or "
        "`replace_all`.",
        lines=named,
    )


def _replace(text: str, flat: str, matches: list[_Match], edit: Edit) -> str:
    sought, plain = to_lf(edit.old_text), flat is text
    one_line = "\n" not in edit.new_text
    pieces: list[str] = []
    done = flat_done = 0
    for match in matches:
        if match.start < flat_done:
            continue
        start = match.start if plain else _advance(text, done, match.start - flat_done)
        end = match.end if plain else _advance(text, start, match.end - match.start)
        found, new = flat[match.start : match.end], edit.new_text
        if found != sought:
            new = normalize("NFC" if found == normalize("NFC", sought) else "NFD", new)
        if plain:
            new = _for_lf(edit, new)
        elif not one_line:
            new = conform(new, text[start:end], around=ending_near(text, end))
        pieces += (text[done:start], new)
        done, flat_done = end, match.end
    pieces.append(text[done:])
    return "".join(pieces)


def _advance(text: str, at: int, count: int) -> int:
    """Return the offset `count` characters on, where a CRLF counts as one."""
    while count:
        end = at + count
        end += text[end - 1 : end + 1] == "\r\n"
        count -= end - at - text.count("\r\n", at, end)
        at = end
    return at


def _inside_word(text: str, at: int) -> bool:
    """Return whether an offset falls inside a word or a number."""
    if at == 0 or at >= len(text):
        return False
    before, after = text[at - 1], text[at]
    if after == ".":
        return before.isdigit() and text[at + 1 : at + 2].isdigit()
    if before == ".":
        return after.isdigit() and text[at - 2 : at - 1].isdigit()
    return _is_word_character(before) and _is_word_character(after)


def _is_word_character(character: str) -> bool:
    # Scripts from Thai onwards mostly put no space between words, so no edit there could pass.
    spaced = character < "\u0e00" or "\u1e00" <= character < "\u2000"
    return spaced and (character.isalnum() or character == "_" or combining(character) > 0)


def _label(index: int, edits: Sequence[Edit]) -> str:
    return "`old_text`" if len(edits) == 1 else f"`old_text` of edit {index + 1}"
