"""Merges two edits of one text, with pure functions. docs/merging.md has the rules."""

from .blocks import may_follow
from .engine import merge, take_both
from .lost_changes import undone
from .outcome import Clash, Merge

__all__ = ["Clash", "Merge", "may_follow", "merge", "take_both", "undone"]
