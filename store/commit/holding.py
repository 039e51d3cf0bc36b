"""Holds a change that looks like an accident, until each doubtful part has a resolution."""

from typing import NamedTuple

from ..base.errors import GateError
from ..base.paths import is_secret
from ..base.requests import Resolution
from ..merge import Clash
from ..text.binary import is_binary
from ..text.encoding import as_text, form_of
from ..text.endings import conform, ending_near
from .clashes import Dispute, Resolutions, unworkable
from .staging import StagedFile
from .suspect import Doubt, doubts, replaced, still_broken

_REASONS_GIVEN = 3


class Typed(NamedTuple):
    """Says that a staged file holds text which its writer made from these bytes."""

    old: bytes
    encoding: str | None


class Hold(NamedTuple):
    reason: str
    disputes: list[Dispute]
    """There are none for a secret, whose text may be neither kept nor shown."""


def hold(staged: StagedFile, typed: Typed, resolutions: Resolutions, prefix: str) -> Hold | None:
    """Return why the file is held. If every doubt is resolved, make the file what they say."""
    old, new = typed.old, staged.read()
    if new is None or not (found := doubts(staged.path, old, new, typed.encoding, staged.compare)):
        return None
    reasons = list(dict.fromkeys(each.reason for each in found))
    reason = " ".join(reasons[:_REASONS_GIVEN])
    if is_secret(staged.path, old, new):
        return Hold(reason, [])
    text = as_text(new, typed.encoding) or ""
    if found[0].kind == "binary" and is_binary(new):
        text = f"({len(new):,} bytes, with your text among them)"
    disputes = [_dispute(staged.path, each, text, len(old)) for each in found]
    # The writer had a version or a match for all that the text replaces, so nothing is unseen.
    chosen = [resolutions.take(each, prefix, seen=True) for each in disputes]
    if unresolved := [each for each, choice in zip(disputes, chosen, strict=True) if not choice]:
        return Hold(reason, unresolved)
    parts = [
        (doubt, _instead(choice, text, doubt))
        for doubt, choice in zip(found, chosen, strict=True)
        if choice and choice.take != "yours"
    ]
    if not parts:
        return None
    if found[0].kind == "binary":
        if any(choice and choice.take != "current" for choice in chosen):
            raise GateError("invalid_arguments", "This clash takes only `yours` or `current`.")
        staged.put(old)
        return None
    text = replaced(text, parts)
    if len(parts) == len(found) and (
        fault := still_broken(staged.path, as_text(old, typed.encoding) or "", text)
    ):
        raise unworkable(fault)
    staged.put(form_of(new[:3], typed.encoding).encode(text))
    return None


def _dispute(path: str, doubt: Doubt, text: str, old_size: int) -> Dispute:
    if doubt.kind == "binary":
        clash = Clash("file", "", f"({old_size:,} bytes, not shown)", text)
        return Dispute(path, clash, yes_or_no=True)
    yours = text[doubt.start : doubt.end]
    return Dispute(path, Clash(f"line {doubt.line}", doubt.current, doubt.current, yours))


def _instead(choice: Resolution, text: str, doubt: Doubt) -> str:
    """A part is made of whole lines, so its replacement ends as they do."""
    if (resolution := choice.text) is None:
        return doubt.current + text[doubt.start : doubt.end] * (choice.take == "both")
    ends_line = (text[doubt.start : doubt.end] or doubt.current).endswith(("\n", "\r"))
    if ends_line and resolution and not resolution.endswith(("\n", "\r")):
        resolution += "\n"
    return conform(resolution, "", around=ending_near(text, doubt.start))
