"""Brings a stale `replace_all` up to date with the matches that others have added since."""

from collections.abc import Sequence

from ..base.requests import Edit
from ..text.diff import changed_blocks, line_ending, split_lines
from ..text.endings import conform, to_lf


def new_matches(edits: Sequence[Edit], base: str, current: str) -> int:
    return sum(max(0, _count(each, current) - _count(each, base)) for each in edits)


def can_apply_anew(edits: Sequence[Edit], base: str, current: str) -> bool:
    """Tell whether the edits can simply be made to the current text, with no merge.

    They cannot where others have begun the same rename, since `id` to `user_id` would apply twice.
    """
    for each in edits:
        old, new = _spelled_for(current, each)
        if not each.replace_all or (old in new and current.count(new) > base.count(new)):
            return False
    return True


def catch_up(edits: Sequence[Edit], yours: str, merged: str) -> str:
    """Replace the matches in the lines that a merge took from others."""
    lines = split_lines(merged)
    for _, _, start, end in reversed(changed_blocks(split_lines(yours), lines)):
        lines[start:end] = [applied(edits, "".join(lines[start:end]))]
    return "".join(lines)


def applied(edits: Sequence[Edit], text: str) -> str:
    for each in edits:
        old, new = _spelled_for(text, each)
        text = new.join(piece.replace(old, new) for piece in _still_to_do(text, old, new))
    return text


def _count(edit: Edit, text: str) -> int:
    old, new = _spelled_for(text, edit)
    return sum(piece.count(old) for piece in _still_to_do(text, old, new))


def _spelled_for(text: str, edit: Edit) -> list[str]:
    """Return an edit's old and new text with the line endings of `text`."""
    return [conform(to_lf(each), "", around=line_ending(text) or "\n") for each in edit[:2]]


def _still_to_do(text: str, old: str, new: str) -> list[str]:
    """Cut out the places that have the new text already, if that holds the old one."""
    return text.split(new) if old in new else [text]
