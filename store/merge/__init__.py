"""Three-way merges, as pure functions. docs/merging.md has the rules."""

from .blocks import may_follow
from .engine import merge
from .outcome import Clash, Merge, Resolution
from .undo import undone

__all__ = ["Clash", "Merge", "Resolution", "may_follow", "merge", "undone"]
