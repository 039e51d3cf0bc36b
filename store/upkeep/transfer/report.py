"""Counts what a transfer did, and what it left."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class Skipped(NamedTuple):
    path: str
    reason: str
    blocked: bool
    """It should have been copied, and somebody has to look at why it was not."""


@dataclass(slots=True)
class Report:
    show: Callable[[str], str]
    copied: int = 0
    removed: int = 0
    unchanged: int = 0
    versions: int = 0
    skipped: list[Skipped] = field(default_factory=list[Skipped])

    def skip(self, path: str, reason: str, *, blocked: bool = False) -> None:
        """Note that a path of the source was not copied."""
        name = self.show(path).encode(errors="replace").decode()
        self.skipped.append(Skipped(name, reason, blocked))
