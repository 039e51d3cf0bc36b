"""Merges a change that was made from an older version into the file, or finds its clashes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from ..base.errors import Code, GateError
from ..base.limits import MAX_MERGE_BYTES, PAGE_CHARS
from ..base.paths import is_secret
from ..base.records import State
from ..base.requests import Edit, Resolution
from ..base.signing import Receipt
from ..merge import Clash, Merge, merge, take_both
from ..text.diff import show_diff
from ..text.encoding import as_text, form_of
from ..text.endings import conform
from .clashes import Dispute, Resolutions, unworkable
from .replace_all import applied
from .staging import StagedFile

WHOLE_FILE = "file"

Bytes = bytes | Callable[[], bytes | None] | None
"""A function loads the bytes at each use, so that many files need not be in memory at once."""


@dataclass(slots=True)
class Stale:
    """Describes a file whose version did not allow the change as it was sent."""

    code: Code
    state: State
    """This is the file that the version was given for."""
    receipt: Receipt | None
    base_source: Bytes
    current_source: Bytes
    encoding: str | None = None
    reason: str = ""
    rebased: bool = False
    """The staged file holds the caller's changes to `base`, and not to the current bytes."""
    earlier: int = 0
    """The staged file had this many changes before the first stale one."""
    replaced: bool = False
    """Another file has taken the path, so nothing may be merged into it."""
    may_merge: bool = False
    moved_to: str | None = None
    single: bool = True
    """The request names the file once, so its draft can anchor a version."""
    mergeable: bool | None = False
    stuck: bool = False
    """No resolution could land it."""
    anew: bool = False
    """The staged file holds a `replace_all` of the current bytes, which needs no merge."""
    caught_up: bool = False
    """The merge has applied `replace_all` to others' lines too."""
    replace_all: list[Edit] = field(default_factory=list[Edit])
    reported_as: Code | None = None
    """The caller gave no version, so its refusal has this code, and not that of the stand-in."""
    repeated: bool = False
    """The refusal of an earlier draft showed the caller the changes since `base`."""
    shown: bool = False
    """The refusal shows all that has changed since `base`."""
    disputes: list[Dispute] = field(default_factory=list[Dispute])

    @property
    def base(self) -> bytes | None:
        """The caller started from these bytes. None means that they are not known."""
        return self.base_source() if callable(self.base_source) else self.base_source

    @property
    def current(self) -> bytes | None:
        return self.current_source() if callable(self.current_source) else self.current_source


class Reconciler:
    """Sets each stale file's `mergeable` and `disputes`, and its staged file to what would land."""

    def __init__(self, resolutions: Resolutions, stale: Stale, prefix: str, *, seen: bool) -> None:
        self._resolutions = resolutions
        self._stale = stale
        self._prefix = prefix
        self._seen = seen
        self._path = stale.moved_to or stale.state.path

    @cached_property
    def _base(self) -> str | None:
        return self._text(self._stale.base)

    @cached_property
    def _current(self) -> str | None:
        return self._text(self._stale.current)

    def _text(self, data: bytes | None) -> str | None:
        hidden = is_secret(self._path, data) or len(data or b"") > MAX_MERGE_BYTES
        return None if hidden else as_text(data, self._stale.encoding)

    def change(self, staged: StagedFile, *, landing: bool) -> None:
        stale, yours = self._stale, staged.read()
        actions = set(staged.actions[stale.earlier :])
        harmless = stale.code == "conflict" and actions <= {"append", "move"} and not stale.replaced
        if (
            harmless
            or (stale.anew and actions == {"edit"})
            or (stale.current == stale.base and stale.rebased)
            or stale.current is yours is None
        ):
            stale.mergeable = True
        elif yours is None:
            if resolution := self._decide("delete", "(delete the file)"):
                staged.put(stale.current if resolution.take == "current" else None)
        elif not self._merge(staged, yours):
            self._replace(staged, yours)
            if stale.mergeable is None and not landing:
                stale.disputes.clear()

    def dependency(self) -> None:
        """Ask about a changed dependency, since only the caller can tell if it matters."""
        stale = self._stale
        if stale.base is not None and stale.base == stale.current:
            stale.mergeable = True
        elif (resolution := self._decide("depends_on", "(land the commit anyway)")) and (
            resolution.take == "current"
        ):
            raise GateError(
                "invalid_arguments",
                "A changed dependency takes only `yours`, which lands the commit anyway. If the "
                "commit no longer holds, leave the draft and send a new one.",
            )

    def _merge(self, staged: StagedFile, data: bytes) -> bool:
        """Merge the texts. Return False if the file can only be taken or left as a whole."""
        stale = self._stale
        # Two files that were made under one name are rivals, and not two parts of one.
        if stale.replaced or not (stale.rebased and stale.receipt and stale.receipt.number):
            return False
        if max(len(each or b"") for each in (stale.base, stale.current, data)) > MAX_MERGE_BYTES:
            stale.reason, stale.mergeable = "The file is too large to merge.", None
            return False
        base, current = self._base, self._current
        yours = self._text(data)
        if base is None or current is None or yours is None:
            return False
        result = self._merge_past_replacements(base, current, yours) or merge(
            self._path, base, current, yours
        )
        if result.problem:
            stale.reason = result.detail
            stale.mergeable = None if result.problem == "too_costly" else False
            if result.problem == "too_deep" and stale.may_merge:
                stale.code = "too_large"
            return False
        if result.clashes:
            chosen = {
                c.name: r for c in result.clashes if (r := self._resolution(Dispute(self._path, c)))
            }
            if stale.disputes:
                return True
            result = merge(self._path, base, current, yours, chosen)
            if result.text is None and any(each.text for each in chosen.values()):
                hint = "`text` replaces all that the clash shows, with its indentation."
                raise unworkable(f"{hint} {result.detail}")
        if result.text is None:
            raise unworkable(result.detail)
        staged.put(form_of((stale.current or b"")[:3], stale.encoding).encode(result.text))
        stale.mergeable = True
        return True

    def _merge_past_replacements(self, base: str, current: str, yours: str) -> Merge | None:
        """Make a `replace_all` part of all three texts, or others' uses of a name would clash."""
        if not (edits := self._stale.replace_all):
            return None
        result = merge(self._path, applied(edits, base), applied(edits, current), yours)
        self._stale.caught_up = result.text is not None
        return result if self._stale.caught_up else None

    def _replace(self, staged: StagedFile, data: bytes) -> None:
        stale = self._stale
        current = "" if stale.current is None else self._current
        yours = self._text(data)
        # With no base to go by, the clash is shown around what would change in the file.
        base = self._base if stale.rebased and self._base and not stale.replaced else current
        texts = (_describe(current, stale.current), _describe(yours, data))
        clash = Clash(WHOLE_FILE, base or "", *texts, same=data == stale.current)
        if resolution := self._resolution(Dispute(self._path, clash, hidden=current is None)):
            stale.mergeable = True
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
        result = take_both(self._path, current, yours)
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
        stale.mergeable = resolution is not None
        return resolution

    def _resolution(self, dispute: Dispute) -> Resolution | None:
        resolution = self._resolutions.take(dispute, self._prefix, seen=self._seen)
        if resolution is None:
            self._stale.disputes.append(dispute)
        return resolution


def _describe(text: str | None, data: bytes | None) -> str:
    return f"({len(data or b'')} bytes, not shown)" if text is None else text
