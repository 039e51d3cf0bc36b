"""Splits the difference between git's text of a file and the folder's among its owners."""

from collections.abc import Callable
from functools import cached_property

from .. import merge
from ..base.digest import digest_of
from ..base.records import OUTSIDE, VersionRow
from ..text.diff import split_lines
from ..view import View
from .carrying import ENTANGLED, Entangled, Share, Text, carry
from .hunks import Lines, hunks_between
from .regions import Edit, Regions
from .steps import AgentStep, Owner, Uncommitted

Wanted = Callable[[Owner], bool]

_WANTED = Owner("")
_NO_FILE = [""]


class Shares:
    """A share is git's text with some owners' changes alone. None means that the file goes."""

    def __init__(self, view: View, path: str, texts: tuple[Text, Text], work: Uncommitted) -> None:
        self._view, self._path = view, path
        self._steps, self._unbroken = work
        self.committed, self.now = texts

    @cached_property
    def owners(self) -> list[Owner]:
        """List who has a share, in the order in which they started."""
        if self.now == self.committed:
            return []
        owners = list(dict.fromkeys(step.owner for step in self._steps)) or [Owner(OUTSIDE)]
        if len(owners) == 1:
            return owners
        left = self._regions(lambda _: False).owners()
        owners += [*(step.owner for step in self._unbroken), Owner(OUTSIDE)]
        return [each for each in dict.fromkeys(owners) if each in left]

    def of(self, wanted: Wanted) -> Share:
        """Return the share of the wanted owners together. It has only lines that somebody wrote."""
        if not any(map(wanted, self.owners)):
            return self.committed
        if all(map(wanted, self.owners)):
            return self.now
        regions = self._regions(wanted)
        share = _text(regions.share(_WANTED))
        if self._is_sound(share):
            return share
        # A merge can part more than lines can, such as two keys with a comma between them.
        if _WANTED not in regions.undone and self._is_sound(share := self._replayed(wanted)):
            return share
        return ENTANGLED

    def steps(self) -> set[AgentStep]:
        """Return the steps of which something still differs from git's text."""
        return self._regions(lambda _: False).steps()

    def needed_by(self, wanted: Wanted) -> list[Owner]:
        """Return the others on whose changes an entangled share builds."""
        others = [each for each in self.owners if not wanted(each)]
        needed = self._regions(wanted).needed_by(_WANTED)
        return [each for each in others if each in needed] or others[:1]

    def _regions(self, wanted: Wanted) -> Regions:
        edits = (
            edit._replace(owners=tuple({_WANTED if wanted(o) else o for o in edit.owners}))
            for edit in self._edits
        )
        return Regions(self._path, _lines(self.committed), edits)

    @cached_property
    def _edits(self) -> list[Edit]:
        """Return the way from git's text to the folder's.

        Where a step cannot be taken out from under a committed one, the way leads through both.
        That will do if it passes through all that was committed.
        """
        edits = self._retraced(self._steps)
        if edits[0].action and (steps := [each for each in self._unbroken if not each.is_unknown]):
            longer = self._retraced(steps, may_own=False)
            if Regions(self._path, _lines(self.committed), longer).is_explained():
                return longer
        return edits

    def _retraced(self, steps: list[AgentStep], *, may_own: bool = True) -> list[Edit]:
        """Take steps out of the folder's text, the newest first, and return the way back."""
        edits: list[Edit] = []
        text, stuck = self.now, list[AgentStep]()
        for step in reversed(steps):
            before, after = self._texts(step)
            if isinstance(earlier := carry(self._path, after, before, text), Entangled):
                stuck.append(step)
            else:
                edits.append(self._edit([step], step.after.action, earlier, text))
                text = earlier
        action = "edit" if may_own and stuck else ""
        first = self._edit(stuck, action, self.committed, text)
        if not stuck:
            first = first._replace(owners=(Owner(OUTSIDE),))
        return [first, *reversed(edits)]

    def _edit(
        self, steps: list[AgentStep], action: str, before: bytes | None, after: bytes | None
    ) -> Edit:
        owners = tuple(dict.fromkeys(step.owner for step in steps))
        hunks = list(hunks_between(self._path, _lines(before), _lines(after)))
        return Edit(owners, action, hunks, None in (before, after), tuple(steps))

    def _replayed(self, wanted: Wanted) -> Share:
        share: Share = self.committed
        for step in self._steps:
            if wanted(step.owner):
                share = carry(self._path, *self._texts(step), share)
        return ENTANGLED if share == self.committed else share

    def _texts(self, step: AgentStep) -> tuple[Share, Share]:
        before, after = map(self._text_of, step)
        return self.committed if step.is_unknown else before, after

    def _text_of(self, version: VersionRow | None) -> Share:
        if not (version and version.digest):
            return None
        if (text := self._view.text_of(version)) is not None:
            return text
        # The history may lack the texts at both ends, as it does a secret's.
        ends = (each for each in (self.now, self.committed) if each is not None)
        return next((each for each in ends if digest_of(each) == version.digest), ENTANGLED)

    def _is_sound(self, share: Share) -> bool:
        """Tell whether somebody wrote each line of a share, and it parses if the file does."""
        if not isinstance(share, bytes):
            return share is None
        ends = [text for text in (self.committed, self.now) if text is not None]
        strange = _written(share).difference(*map(_written, ends))
        for step in self._steps + self._unbroken:
            if strange:
                strange -= _written(self._view.text_of(step.after) or b"")
        return not strange and (self._parses(share) or not all(map(self._parses, ends)))

    def _parses(self, text: bytes) -> bool:
        return merge.syntax_error(self._path, text.decode(errors="replace")) is None


def _lines(text: bytes | None) -> Lines:
    """Any bytes come through Latin-1 unchanged. A binary file counts as one line."""
    if text is None:
        return _NO_FILE
    return [text.decode("latin-1")] if b"\0" in text else split_lines(text.decode("latin-1"))


def _written(text: bytes) -> set[bytes]:
    return {line.removesuffix(b"\n") for line in text.splitlines(keepends=True)}


def _text(lines: Lines | None) -> Share:
    # Lines that were added to a new file need the change that made it.
    if lines is None or ("" in lines and lines != _NO_FILE):
        return ENTANGLED
    return None if lines == _NO_FILE else "".join(lines).encode("latin-1")
