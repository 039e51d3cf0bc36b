"""Merges two edits of one text, with pure functions. docs/merging.md has the rules."""

from .blocks import may_follow
from .engine import merge, take_both
from .lost_changes import undone
from .outcome import Clash, Merge
from .outline import Unit, outline, syntax_error

__all__ = [
    "Clash",
    "Merge",
    "Unit",
    "may_follow",
    "merge",
    "outline",
    "syntax_error",
    "take_both",
    "undone",
]
