"""Shows clashes, and decides which resolutions of them can be trusted.

A clash's name ends in a signature over its texts, and over whether the other side's text was shown
whole. So a resolution proves what its sender saw, and the server need remember nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ..base.errors import GateError
from ..base.requests import Resolution
from ..base.results import present
from ..base.signing import Signer
from ..merge import Clash, Merge
from ..text.diff import trim

ALL = "*"
"""This name stands for each clash that was shown and is not named otherwise."""

_MARGIN = 60
_WORTH_HIDING = 200
_OVERHEAD = 140
_PREFIX_CHARS = 100
_LEAST_CHARS = 250


class Dispute(NamedTuple):
    """Ties a clash to its file."""

    path: str
    clash: Clash
    hidden: bool = False
    """Its `current` does not tell what the file holds, as with bytes that are not text."""
    yes_or_no: bool = False
    """Its texts only describe the two sides."""
    created: bool = False
    """Both sides created the file."""


def show(signer: Signer, dispute: Dispute, max_chars: int, prefix: str = "") -> dict[str, Any]:
    """Show a clash in about `max_chars` characters, of which the other side's text gets most."""
    clash = dispute.clash
    start, end = _window(clash)
    base, current, yours = (
        ("…" if start else "") + text[start : len(text) - end] + ("…" if end else "")
        for text in (clash.base, clash.current, clash.yours)
    )
    base = "" if base == current else base
    least = min(len(base), 80) + min(len(yours), 80)
    cut = len(current) > max_chars - least
    current = _shorten(current, max_chars // 3) if cut else current
    yours = _shorten(
        yours, max_chars - len(current) - min(len(base), (max_chars - len(current)) // 2)
    )
    base = _shorten(base, max_chars - len(current) - len(yours))
    cut = cut or dispute.hidden
    name = f"{prefix[-_PREFIX_CHARS:]}{clash.name}#{_tag(signer, dispute, cut)}"
    shown: dict[str, Any] = {"clash": name, "base": base, "current": current, "yours": yours}
    is_new = dispute.created or not (clash.base or clash.cause or dispute.yes_or_no)
    added = is_new and bool(clash.current and clash.yours) and not (clash.same or dispute.hidden)
    flags = {"same": clash.same, "added": added, "cut": cut, "yes_or_no": dispute.yes_or_no}
    return shown | present(**flags, cause=clash.cause or None)


def show_all(
    signer: Signer, disputes: Iterable[tuple[str, Dispute]], max_chars: int
) -> list[dict[str, Any]]:
    """Show as many clashes as fit, each with a prefix for its name. The rest have to wait."""
    shown: list[dict[str, Any]] = []
    for prefix, dispute in disputes:
        each = show(
            signer, dispute, max(max_chars - _OVERHEAD - 2 * _PREFIX_CHARS, _LEAST_CHARS), prefix
        )
        # One that is cut only because it came late is better shown whole, next time.
        if shown and (max_chars < _LEAST_CHARS or ("cut" in each and not dispute.hidden)):
            break
        shown.append(each)
        texts = (each.get(key, "") for key in ("clash", "base", "current", "yours", "cause"))
        max_chars -= sum(map(len, texts)) + _OVERHEAD // (
            1 if "same" in each or "added" in each else 3
        )
    return shown


class Resolutions:
    """Hands the caller's resolutions to the clashes that they were really made for."""

    def __init__(self, signer: Signer, resolutions: Mapping[str, Resolution]) -> None:
        self._signer = signer
        self._resolutions = resolutions
        self._unused = {name: None for name in resolutions if name.partition("#")[0] != ALL}
        self._by_tag = {name.rpartition("#")[2]: name for name in self._unused if "#" in name}
        self._ignored = 0
        self.accepted = 0

    def take(self, dispute: Dispute, prefix: str, *, seen: bool) -> Resolution | None:
        """Return a clash's resolution. `seen` says that the caller has read the current file."""
        if not self._resolutions:
            return None
        clash = dispute.clash
        seen = seen or any(each.by_person for each in self._resolutions.values())
        whole, cut = (_tag(self._signer, dispute, cut=cut) for cut in (False, True))
        names = [self._by_tag.get(whole), self._by_tag.get(cut), prefix + clash.name, clash.name]
        names += f"{ALL}#{whole}", f"{ALL}#{cut}", ALL if seen else None
        if not (name := next((each for each in names if each in self._resolutions), None)):
            return None
        self._unused.pop(name, None)
        resolution = self._resolutions[name]
        # Taking the current text, or both, drops nothing that the caller has not seen.
        if not (name.endswith(f"#{whole}") or seen or resolution.take in ("current", "both")):
            self._ignored += 1
            return None
        if resolution.take == "both" and (dispute.hidden or dispute.yes_or_no):
            raise unworkable(f"The clash {clash.name} takes only `yours` or `current`.")
        self.accepted += 1
        start, end = _window(clash)
        text = resolution.text
        if text is None or name == clash.name or not (start or end):
            return resolution
        # What was left out of the window is the same on every side, and stays.
        before, after = clash.base[:start], clash.base[len(clash.base) - end :]
        if not (text.startswith(before) and text.endswith(after)):
            text = (
                before
                + text.removeprefix("…" if start else "").removesuffix("…" if end else "")
                + after
            )
        return Resolution(text=text)

    def has_outdated(self) -> bool:
        """Say whether a resolution's clash has changed or gone. Raise for a wrong name."""
        for name in self._unused:
            if "#" not in name:
                raise GateError(
                    "invalid_arguments",
                    f"This draft has no clash named {name[:100]!r}. Give each name as it was "
                    "shown, with its # ending; `dry_run` shows them again.",
                )
        return bool(self._unused)

    def remarks(self) -> str:
        """Say what became of the resolutions, for a call that still did not land."""
        remarks: list[str] = []
        if self._unused:
            remarks.append(" A clash that you settled has changed since it was shown.")
        if self._ignored:
            remarks.append(
                f" {self._ignored} resolutions lack their #, or overrule text that was cut."
            )
        if ALL in self._resolutions:
            remarks.append(f" {ALL} settles only clashes that were shown before.")
        if self.accepted:
            remarks.append(f" {self.accepted} resolutions hold: send them again with the rest.")
        return "".join(remarks)


def settle(
    attempt: Callable[[Mapping[str, Resolution]], Merge],
    answer: Callable[[Clash], Resolution | None],
) -> Merge:
    """Merge again with the answers to each round of clashes, until one has none."""
    chosen: dict[str, Resolution] = {}
    result = attempt(chosen)
    while result.text is None and not result.problem:
        answers = {c.name: answer(c) for c in result.clashes if c.name not in chosen}
        if not (answers and all(answers.values())):
            break
        chosen |= {name: each for name, each in answers.items() if each}
        result = attempt(chosen)
    if chosen and result.problem:
        hint = "`text` replaces all that the clash shows, with its indentation. "
        raise unworkable(
            (hint if any(each.text for each in chosen.values()) else "") + result.detail
        )
    return result


def unworkable(detail: str) -> GateError:
    return GateError("invalid_arguments", f"Those resolutions do not work. {detail}")


def _window(clash: Clash) -> tuple[int, int]:
    """Count the characters at the start and the end that all sides share, and are not shown."""
    base = clash.base
    if len(base) < _WORTH_HIDING:
        return 0, 0
    blocks = [trim(base, side) for side in (clash.current, clash.yours)]
    start = min(block.old_start for block in blocks) - _MARGIN
    end = len(base) - max(block.old_end for block in blocks) - _MARGIN
    return (start if start > _WORTH_HIDING else 0), (end if end > _WORTH_HIDING else 0)


def _tag(signer: Signer, dispute: Dispute, cut: bool) -> str:
    clash = dispute.clash
    texts = (clash.name, clash.base, clash.current)  # The sender may correct its own side.
    return signer.tag("clash", dispute.path, cut, *map(len, texts), *texts, length=5)


def _shorten(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[: max(0, max_chars - 6)] + "…[cut]"
