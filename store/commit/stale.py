"""Merges a change that was made from an older version into the file, or finds its clashes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from ..base.errors import Code, GateError
from ..base.limits import MAX_MERGE_BYTES, PAGE_CHARS
from ..base.paths import is_secret
from ..base.records import State
from ..base.requests import Change, Edit, Resolution
from ..base.signing import Receipt
from ..merge import Clash, Merge, is_sound, merge, take_both, title_of
from ..merge.addresses import edited
from ..text.diff import show_diff
from ..text.edits import NoMatch
from ..text.encoding import as_text, form_of
from ..text.endings import conform, to_lf
from .clashes import Dispute, Resolutions, settle, unworkable
from .replace_all import applied
from .staging import StagedFile

WHOLE_FILE = "file"
_ADDITIONS_NAMED = 3

Bytes = bytes | Callable[[], bytes | None] | None
"""A function loads the bytes at each use, so that many files need not be in memory at once."""


class Stale(NamedTuple):
    """Describes a file whose version did not allow the change as it was sent."""

    code: Code
    state: State
    """This is the file that the version was given for."""
    receipt: Receipt | None = None
    base_source: Bytes = None
    current_source: Bytes = None
    encoding: str | None = None
    reason: str = ""
    applied_to: Literal["base", "current", "current anew", "nothing"] = "current"
    """The staged file holds the caller's changes to this. A `replace_all` can be made anew, which
    needs no merge. A change that applies to nothing can never land."""
    earlier: int = 0
    """The staged file had this many changes before the first stale one."""
    replaced: bool = False
    """Another file has taken the path, so nothing may be merged into it."""
    may_merge: bool = False
    moved_to: str | None = None
    replace_all: tuple[Edit, ...] = ()
    edit: Change | None = None
    """The request's first change to the file is this edit, whose texts alone say where it goes."""
    from_memory: bool = False
    """The caller gave no version, so this is the last one that it is known to have seen whole."""
    reported_as: Code | None = None
    """The caller gave no version, so its refusal has this code, and not that of the stand-in."""
    repeated: bool = False
    """The refusal of an earlier draft showed the caller the changes since `base`."""

    @property
    def rebased(self) -> bool:
        return self.applied_to == "base"

    @property
    def base(self) -> bytes | None:
        """The caller started from these bytes. None means that they are not known."""
        return self.base_source() if callable(self.base_source) else self.base_source

    @property
    def current(self) -> bytes | None:
        return self.current_source() if callable(self.current_source) else self.current_source

    def because(self, reason: str) -> "Stale":
        return self._replace(reason=f"{self.reason} {reason}".strip())


class Obstacle(NamedTuple):
    """Describes a file that keeps a request from landing."""

    stale: Stale
    mergeable: bool | None = False
    """It is None if a merge would cost too much to find out."""
    disputes: Sequence[Dispute] = ()
    single: bool = True
    """The request names the file once, so its draft can anchor a version."""


class Reconciler:
    """Finds out whether a stale file can land, and sets its staged file to what would."""

    def __init__(self, resolutions: Resolutions, stale: Stale, prefix: str, *, seen: bool) -> None:
        self._resolutions = resolutions
        self._stale = stale
        self._prefix = prefix
        self._seen = seen
        self._path = stale.moved_to or stale.state.path
        self._mergeable: bool | None = False
        self._disputes: list[Dispute] = []
        self.caught_up = False
        """The merge has applied `replace_all` to others' lines too."""

    @cached_property
    def _base(self) -> str | None:
        return self._text(self._stale.base)

    @cached_property
    def _current(self) -> str | None:
        return self._text(self._stale.current)

    def _text(self, data: bytes | None) -> str | None:
        hidden = is_secret(self._path, data) or len(data or b"") > MAX_MERGE_BYTES
        return None if hidden else as_text(data, self._stale.encoding)

    def change(self, staged: StagedFile, *, landing: bool) -> Obstacle:
        stale, yours = self._stale, staged.read()
        actions = set(staged.actions[stale.earlier :])
        harmless = stale.code == "conflict" and actions <= {"append", "move"} and not stale.replaced
        if (
            harmless
            or (stale.applied_to == "current anew" and actions == {"edit"})
            or (stale.current == stale.base and stale.rebased)
            or stale.current is yours is None
        ):
            self._mergeable = True
        elif yours is None:
            if resolution := self._decide("delete", "(delete the file)"):
                staged.put(stale.current if resolution.take == "current" else None)
        elif not self._merge(staged, yours):
            self._replace(staged, yours)
            if self._mergeable is None and not landing:
                self._disputes.clear()
        return Obstacle(self._stale, self._mergeable, self._disputes)

    def dependency(self) -> Obstacle:
        """Ask about a changed dependency, since only the caller can tell if it matters."""
        stale = self._stale
        if stale.base is not None and stale.base == stale.current:
            self._mergeable = True
        elif (resolution := self._decide("depends_on", "(land the commit anyway)")) and (
            resolution.take == "current"
        ):
            raise GateError(
                "invalid_arguments",
                "A changed dependency takes only `yours`, which lands the commit anyway. If the "
                "commit no longer holds, leave the draft and send a new one.",
            )
        return Obstacle(stale, self._mergeable, self._disputes)

    def _merge(self, staged: StagedFile, data: bytes) -> bool:
        """Merge the texts. Return False if the file can only be taken or left as a whole."""
        stale = self._stale
        # Two files that were made under one name are rivals, and not two parts of one.
        if stale.replaced or not (stale.rebased and stale.receipt and stale.receipt.number):
            return False
        if max(len(each or b"") for each in (stale.base, stale.current, data)) > MAX_MERGE_BYTES:
            self._stale = stale._replace(reason="The file is too large to merge.")
            self._mergeable = None
            return False
        base, current = self._base, self._current
        yours = self._text(data)
        if base is None or current is None or yours is None:
            return False

        def attempt(chosen: Mapping[str, Resolution]) -> Merge:
            result = merge(self._path, base, current, yours, chosen)
            return (
                not chosen and self._at_same_anchors(result, staged, (base, current, yours))
            ) or result

        result = self._merge_past_replacements(base, current, yours) or settle(
            attempt, lambda clash: self._resolution(Dispute(self._path, clash))
        )
        if result.problem:
            code = "too_large" if result.problem == "too_deep" and stale.may_merge else stale.code
            self._stale = stale._replace(code=code, reason=result.detail)
            self._mergeable = None if result.problem == "too_costly" else False
            return False
        if result.text is not None:
            staged.put(form_of((stale.current or b"")[:3], stale.encoding).encode(result.text))
            staged.both_added = [list(titles) for titles in result.both_added[:_ADDITIONS_NAMED]]
            self._mergeable = True
        return True

    def _at_same_anchors(
        self, result: Merge, staged: StagedFile, texts: tuple[str, str, str]
    ) -> Merge | None:
        """Make an edit in the current text, if it clashes only by adding where another did."""
        change, clashes = self._stale.edit, result.clashes
        only_adds = all(c.by_place and not (c.base.strip() or c.same or c.cause) for c in clashes)
        if not (change and clashes and only_adds and len(staged.actions) == 1):
            return None
        try:
            data, counts = edited(change, self._stale.current or b"", "")
        except (GateError, NoMatch):
            return None
        text = self._text(data)
        if text is None or set(counts) != {1} or not is_sound(self._path, *texts, text):
            return None
        return Merge(
            text, both_added=tuple((title_of(c.current), title_of(c.yours)) for c in clashes)
        )

    def _merge_past_replacements(self, base: str, current: str, yours: str) -> Merge | None:
        """Make a `replace_all` part of all three texts, or others' uses of a name would clash."""
        if not (edits := self._stale.replace_all):
            return None
        result = merge(self._path, applied(edits, base), applied(edits, current), yours)
        self.caught_up = result.text is not None
        return result if self.caught_up else None

    def _replace(self, staged: StagedFile, data: bytes) -> None:
        stale = self._stale
        current = "" if stale.current is None else self._current
        yours = self._text(data)
        # With no base to go by, the clash is shown around what would change in the file.
        base = self._base if stale.rebased and self._base and not stale.replaced else current
        texts = (_describe(current, stale.current), _describe(yours, data))
        clash = Clash(WHOLE_FILE, base or "", *texts, same=data == stale.current)
        created = stale.receipt is not None and not stale.receipt.number
        dispute = Dispute(self._path, clash, hidden=current is None, created=created)
        if resolution := self._resolution(dispute):
            self._mergeable = True
            if resolution.text is not None:
                text = conform(resolution.text, current or yours or "")
                staged.put(form_of(data[:3], stale.encoding).encode(text))
            elif resolution.take == "current":
                staged.put(stale.current)
            elif resolution.take == "both":
                staged.put(self._both(current or "", yours))

    def _both(self, current: str, yours: str | None) -> bytes:
        if yours is None:
            raise unworkable("Bytes that are not text take only `yours` or `current`.")
        result = take_both(
            self._path, current, conform(to_lf(yours) if current else yours, current)
        )
        if result.text is None:
            raise unworkable(result.detail)
        return form_of((self._stale.current or b"")[:3], self._stale.encoding).encode(result.text)

    def _decide(self, name: str, yours: str) -> Resolution | None:
        """Offer a clash that is a yes or a no, with what others did as its `current`."""
        stale = self._stale
        if stale.current is None:
            current, hidden = "(the file is gone)", False
        elif self._current is None:
            current, hidden = _describe(None, stale.current), True
        else:
            diff = show_diff(self._base or "", self._current, PAGE_CHARS)
            current, hidden = diff.text, not diff.complete
        resolution = self._resolution(
            Dispute(self._path, Clash(name, "", current, yours), hidden, yes_or_no=True)
        )
        if resolution and resolution.text is not None:
            raise GateError("invalid_arguments", f"The clash {name} needs `take`, not `text`.")
        self._mergeable = resolution is not None
        return resolution

    def _resolution(self, dispute: Dispute) -> Resolution | None:
        resolution = self._resolutions.take(dispute, self._prefix, seen=self._seen)
        if resolution is None:
            self._disputes.append(dispute)
        return resolution


def _describe(text: str | None, data: bytes | None) -> str:
    return f"({len(data or b'')} bytes, not shown)" if text is None else text
