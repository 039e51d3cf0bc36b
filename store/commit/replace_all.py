"""Brings a stale `replace_all` up to date with the matches that others have added since."""

from collections.abc import Sequence

from ..base.requests import Edit
from ..text.diff import changed_blocks, split_lines
from ..text.endings import to_lf


def new_matches(edits: Sequence[Edit], base: str, current: str) -> int:
    base, current = to_lf(base), to_lf(current)
    gains = (_count(each, current) - _count(each, base) for each in edits if each.replace_all)
    return sum(max(0, gain) for gain in gains)


def can_apply_anew(edits: Sequence[Edit], base: str, current: str) -> bool:
    """Tell whether the edits can simply be made to the current text, with no merge.

    They cannot where others have begun the same rename, since `id` to `user_id` would apply twice.
    """
    return all(
        each.replace_all
        and not (
            each.old_text in each.new_text
            and current.count(each.new_text) > base.count(each.new_text)
        )
        for each in edits
    )


def catch_up(edits: Sequence[Edit], yours: str, merged: str) -> str:
    """Replace the matches in the lines that a merge took from others."""
    lines = split_lines(merged)
    for _, _, start, end in reversed(changed_blocks(split_lines(yours), lines)):
        lines[start:end] = [applied(edits, "".join(lines[start:end]))]
    return "".join(lines)


def applied(edits: Sequence[Edit], text: str) -> str:
    for each in edits:
        if each.replace_all:
            pieces = _still_to_do(each, text)
            text = each.new_text.join(p.replace(each.old_text, each.new_text) for p in pieces)
    return text


def _count(edit: Edit, text: str) -> int:
    return sum(piece.count(to_lf(edit.old_text)) for piece in _still_to_do(edit, text))


def _still_to_do(edit: Edit, text: str) -> list[str]:
    """Cut out the places that have the new text already, if that holds the old one."""
    return text.split(edit.new_text) if edit.old_text in edit.new_text else [text]
