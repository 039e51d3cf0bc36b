"""Holds one body of a source file in all its versions, as the sequence merge takes it."""

from dataclasses import dataclass

from ..units import Split
from .formatting import Span
from .members import Member
from .source import Source
from .table import Scope


@dataclass(frozen=True, kw_only=True)
class Level(Split):
    sources: list[Source]
    members: list[list[Member]]  # one for each unit of each version
    scope: Scope
    seams: list[tuple[str, str]]
    """This collects the texts that the merge puts side by side, for the check of its result."""

    def span(self, version: int, index: int) -> Span:
        member = self.members[version][index]
        return Span(self.sources[version], member.start, member.end)
