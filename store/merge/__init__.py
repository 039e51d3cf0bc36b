"""Merges two edits of one text, with pure functions. docs/merging.md has the rules.

The engine is slow to import. Code that seldom merges imports this package, and calls `merge.NAME`.
"""

from typing import TYPE_CHECKING

from ..base.lazy import on_first_use

if TYPE_CHECKING:
    from .addresses import Addressed, byte_span, edited, find_unit, has_units, no_units, units_of
    from .code.languages import language_of
    from .engine import is_sound, merge, take_both
    from .formats.registry import is_prose
    from .lost_changes import undone
    from .outcome import Clash, Merge, title_of
    from .outline import syntax_error
    from .transplant import transplant_bytes
else:
    __getattr__ = on_first_use(
        __name__,
        {
            ".addresses": "Addressed byte_span edited find_unit has_units no_units units_of",
            ".code.languages": "language_of",
            ".engine": "is_sound merge take_both",
            ".formats.registry": "is_prose",
            ".lost_changes": "undone",
            ".outcome": "Clash Merge title_of",
            ".outline": "syntax_error",
            ".transplant": "transplant_bytes",
        },
    )

__all__ = [
    "Addressed",
    "Clash",
    "Merge",
    "byte_span",
    "edited",
    "find_unit",
    "has_units",
    "is_prose",
    "is_sound",
    "language_of",
    "merge",
    "no_units",
    "syntax_error",
    "take_both",
    "title_of",
    "transplant_bytes",
    "undone",
    "units_of",
]
