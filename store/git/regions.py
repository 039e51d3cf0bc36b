"""Follows regions of whole lines through a file's edits, to tell whose each one is.

A region is a stretch of lines that differs from git's text. An edit joins the regions that it
overlaps. For each owner, a region keeps the last text in which it had that owner's changes alone.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..knowledge.layout import indents
from ..losses import was_lost
from .hunks import Hunk, Lines
from .steps import AgentStep, Owner


class Edit(NamedTuple):
    owners: tuple[Owner, ...]
    """There are several only where their steps could not be told apart."""
    action: str
    """It is empty for a difference from git's text that no step explains."""
    hunks: list[Hunk]
    whole: bool
    """It makes or removes the file, and so overlaps every region."""
    steps: tuple[AgentStep, ...]


@dataclass(slots=True)
class Region:
    start: int
    end: int
    git_start: int
    git_end: int
    alone: dict[Owner, Lines | None]
    """An owner has None if its last change here built on somebody else's."""
    bystander: Edit
    """The region is this edit's for as long as it has no owner, as after a formatter."""
    is_explained: bool
    """It holds no difference from git's text that no step made."""
    steps: set[AgentStep]


class Regions:
    def __init__(self, path: str, committed: Lines, edits: Iterable[Edit]) -> None:
        self._path, self._git = path, committed
        self._lines = list(committed)
        self._regions: list[Region] = []
        self.undone = set[Owner]()
        """Somebody else has taken out a change by each of these."""
        for edit in edits:
            for hunk in reversed(edit.hunks):
                self._apply(edit, hunk)
        for each in self._regions:
            lines = self._lines[each.start : each.end]
            each.alone = each.alone or _taken({}, each.bystander, lines)

    def owners(self) -> set[Owner]:
        return {owner for region in self._regions for owner in region.alone}

    def steps(self) -> set[AgentStep]:
        return {step for region in self._regions for step in region.steps}

    def is_explained(self) -> bool:
        return all(each.is_explained for each in self._regions)

    def needed_by(self, owner: Owner) -> set[Owner]:
        """Return the owners of the regions in which this one builds on others' changes."""
        return {
            o for each in self._regions if each.alone.get(owner, []) is None for o in each.alone
        }

    def share(self, owner: Owner) -> Lines | None:
        return self._alone(owner, self._regions, 0, len(self._git))

    def _alone(self, owner: Owner, regions: Sequence[Region], start: int, end: int) -> Lines | None:
        """Return a stretch of git's text, with one owner's changes in these regions."""
        found: Lines = []
        for region in (each for each in regions if owner in each.alone):
            if (lines := region.alone[owner]) is None:
                return None
            found += self._git[start : region.git_start] + lines
            start = region.git_end
        return found + self._git[start:end]

    def _apply(self, edit: Edit, hunk: Hunk) -> None:
        regions, lines = self._regions, self._lines
        first, last = (0, len(regions)) if edit.whole else self._reached(hunk)
        joined = regions[first:last]
        start = 0 if edit.whole else min([hunk.start, *(each.start for each in joined)])
        end = len(lines) if edit.whole else max([hunk.end, *(each.end for each in joined)])
        git_start, git_end = self._in_git(start, first), self._in_git(end, last)
        growth = len(hunk.lines) - (hunk.end - hunk.start)
        lines[hunk.start : hunk.end] = hunk.lines
        for later in regions[last:] if growth else ():
            later.start += growth
            later.end += growth
        old, new = self._git[git_start:git_end], lines[start : end + growth]
        owners = dict.fromkeys(owner for each in joined for owner in each.alone)
        was = {owner: self._alone(owner, joined, git_start, git_end) for owner in owners}
        rewrites = edit.action not in ("edit", "append")
        is_inside = any(each.start <= hunk.start and hunk.end <= each.end for each in joined)
        adds_nothing = rewrites and is_inside and set(hunk.lines) <= set(old)
        takes_back = edit.action == "revert" or adds_nothing
        is_explained = bool(edit.action) and all(each.is_explained for each in joined)
        steps = set(edit.steps).union(*(each.steps for each in joined))
        region = Region(start, end + growth, git_start, git_end, {}, edit, is_explained, steps)
        if new == old or new in was.values():
            region.alone = {owner: new for owner, alone in was.items() if alone == new}
        elif len(was) == 1 and (hunk.is_layout or takes_back):
            region.alone = dict.fromkeys(was, new)
            self.undone.update(() if hunk.is_layout else was)
        elif hunk.is_layout or not edit.action:
            region.alone = was
        else:
            left = {
                o: text
                for o, text in was.items()
                if not rewrites or o in edit.owners or not self._is_gone(region, text)
            }
            region.alone = _taken(left, edit, new)
        self.undone |= was.keys() - region.alone.keys() - set(edit.owners)
        regions[first:last] = [] if new == old else [region]

    def _in_git(self, line: int, regions_before: int) -> int:
        if not regions_before:
            return line
        above = self._regions[regions_before - 1]
        return above.git_end + line - above.end

    def _reached(self, hunk: Hunk) -> tuple[int, int]:
        """Return the range of the regions that a hunk overlaps, or touches and depends on."""
        regions = self._regions
        first = bisect_left(regions, hunk.start, key=lambda each: each.end)
        last = bisect_right(regions, hunk.end, key=lambda each: each.start)
        while first < last and (above := regions[first]).end == hunk.start:
            if self._is_refilled(above, hunk) or self._is_continued(above, hunk):
                break
            first += 1
        while first < last and (below := regions[last - 1]).start == hunk.end:
            if self._is_refilled(below, hunk):
                break
            last -= 1
        return first, last

    def _is_refilled(self, region: Region, hunk: Hunk) -> bool:
        """Tell whether a hunk brings back a line that a region took out."""
        removed = self._git[region.git_start : region.git_end]
        back = "".join(set(hunk.lines) & set(removed))
        is_refill = hunk.lines == removed != [] or any(map(str.isalnum, back))
        return is_refill and not hunk.is_layout

    def _is_continued(self, region: Region, hunk: Hunk) -> bool:
        """Tell whether a hunk's lines are indented under lines that a region added."""
        above, below = indents(self._lines[region.start : region.end]), indents(hunk.lines)
        grew = region.end - region.start > region.git_end - region.git_start
        return grew and not hunk.is_layout and bool(above and below) and below[0] > min(above)

    def _is_gone(self, region: Region, alone: Lines | None) -> bool:
        """Tell whether a save has left nothing of an owner's text for a region."""
        git, new = self._git, self._lines[region.start : region.end]
        old = git[region.git_start : region.git_end]
        own, original, later_lines = (set(map(str.strip, each)) for each in (alone or (), old, new))
        if alone is None or any((own - original) & later_lines):
            return False
        texts = (
            "".join(git[: region.git_start] + each + git[region.git_end :])
            for each in (old, alone, new)
        )
        before, after, later = (text.encode("latin-1") for text in texts)
        return new == [""] or was_lost(self._path, before, after, later).lost == "yes"


def _taken(was: dict[Owner, Lines | None], edit: Edit, new: Lines) -> dict[Owner, Lines | None]:
    is_sole = len({*was, *edit.owners}) == 1
    return was | dict.fromkeys(edit.owners, new if is_sole else None)
