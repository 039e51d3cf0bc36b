"""Merges two edits of one text, with pure functions. docs/merging.md has the rules."""

from .code.languages import language_of
from .engine import is_sound, merge, take_both
from .formats.registry import is_prose
from .lost_changes import undone
from .outcome import Clash, Merge, title_of
from .outline import Unit, outline, syntax_error
from .undo import undo

__all__ = [
    "Clash",
    "Merge",
    "Unit",
    "is_prose",
    "is_sound",
    "language_of",
    "merge",
    "outline",
    "syntax_error",
    "take_both",
    "title_of",
    "undo",
    "undone",
]
