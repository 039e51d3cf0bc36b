"""Splits the difference between git's text of a file and the folder's among its owners."""

from collections.abc import Callable
from functools import cached_property

from ..base.records import OUTSIDE
from ..merge.outline import syntax_error
from ..merge.transplant import transplant_bytes
from ..text.diff import changed_blocks, split_lines
from ..view import View
from .regions import Edit, Hunk, Lines, Regions
from .steps import AgentStep, Owner


class Entangled:
    """Stands for a share that cannot be had without somebody else's."""


ENTANGLED = Entangled()
Share = bytes | None | Entangled
"""This is git's text with some owners' changes alone. None means that the file goes."""
Wanted = Callable[[Owner], bool]

_WANTED = Owner("")
_NO_FILE = [""]


class Shares:
    def __init__(
        self,
        view: View,
        path: str,
        texts: tuple[bytes | None, bytes | None],
        steps: list[AgentStep],
        *,
        checked_out: bool = True,
    ) -> None:
        """Take git's text and the folder's. One that is not `checked_out` can have lines that the
        folder never had, and no share may take those out.
        """
        self._view, self._path, self._steps = view, path, steps
        self.committed, self.now = texts
        self._checked_out = checked_out

    @cached_property
    def owners(self) -> list[Owner]:
        """List who has a share, in the order in which they started."""
        if self.now == self.committed:
            return []
        owners = list(dict.fromkeys(step.owner for step in self._steps)) or [Owner(OUTSIDE)]
        if len(owners) == 1 and self._checked_out:
            return owners
        left = self._regions(lambda _: False).owners()
        return [each for each in dict.fromkeys([*owners, Owner(OUTSIDE)]) if each in left]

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
        """Take the steps out of the folder's text, the newest first, and return the way back."""
        edits: list[Edit] = []
        text, stuck = self.now, dict[Owner, None]()
        for step in reversed(self._steps):
            before, after = self._texts(step)
            if isinstance(earlier := self._carry(after, before, text), Entangled):
                stuck[step.owner] = None
            else:
                edits.append(self._edit((step.owner,), step.after.action, earlier, text))
                text = earlier
        if not (stuck and self._checked_out):
            stuck[Owner(OUTSIDE)] = None
        is_owned = len(stuck) > 1 or Owner(OUTSIDE) not in stuck or not self._checked_out
        first = self._edit(tuple(stuck), "edit" if is_owned else "", self.committed, text)
        return [first, *reversed(edits)]

    def _edit(
        self, owners: tuple[Owner, ...], action: str, before: bytes | None, after: bytes | None
    ) -> Edit:
        old, new = _lines(before), _lines(after)
        hunks = [Hunk(a, b, new[c:d]) for a, b, c, d in changed_blocks(old, new)]
        return Edit(owners, action, hunks, None in (before, after))

    def _replayed(self, wanted: Wanted) -> Share:
        share: Share = self.committed
        for step in self._steps:
            if wanted(step.owner):
                share = self._carry(*self._texts(step), share)
        return ENTANGLED if share == self.committed else share

    def _texts(self, step: AgentStep) -> tuple[Share, Share]:
        before, after = (
            ENTANGLED if text is None and version and version.digest else text
            for version, text in zip(step, map(self._view.text_of, step), strict=True)
        )
        return self.committed if step.is_unknown and self._checked_out else before, after

    def _carry(self, before: Share, after: Share, target: Share) -> Share:
        """Make the change from `before` to `after` in `target`."""
        if isinstance(before, Entangled) or isinstance(after, Entangled):
            return ENTANGLED
        if isinstance(target, Entangled) or after in (before, target):
            return target
        if target == before:
            return after
        if before is None or after is None or target is None:
            return ENTANGLED
        carried = transplant_bytes(self._path, before, after, target)
        return ENTANGLED if carried is None else carried

    def _is_sound(self, share: Share) -> bool:
        """Tell whether somebody wrote each line of a share, and it parses if the file does."""
        if not isinstance(share, bytes):
            return share is None
        ends = [text for text in (self.committed, self.now) if text is not None]
        strange = set(share.splitlines()).difference(*(text.splitlines() for text in ends))
        for step in self._steps:
            if strange:
                strange -= set((self._view.text_of(step.after) or b"").splitlines())
        return not strange and (self._parses(share) or not all(map(self._parses, ends)))

    def _parses(self, text: bytes) -> bool:
        return syntax_error(self._path, text.decode(errors="replace")) is None


def _lines(text: bytes | None) -> Lines:
    """Any bytes come through Latin-1 unchanged. A binary file counts as one line."""
    if text is None:
        return _NO_FILE
    return [text.decode("latin-1")] if b"\0" in text else split_lines(text.decode("latin-1"))


def _text(lines: Lines | None) -> Share:
    # Lines that were added to a new file need the change that made it.
    if lines is None or ("" in lines and lines != _NO_FILE):
        return ENTANGLED
    return None if lines == _NO_FILE else "".join(lines).encode("latin-1")
