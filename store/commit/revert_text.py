"""Takes one past change out of a file's text."""

from ..base.records import Entry
from ..base.requests import Resolution
from ..merge import may_follow, merge
from ..text.diff import split_lines
from ..text.encoding import as_text, form_of
from ..view import View
from .clashes import Dispute, Resolutions, unworkable
from .staging import StagedFile


class TextReverter:
    def __init__(self, view: View, resolutions: Resolutions) -> None:
        self._view = view
        self._resolutions = resolutions
        self.disputes: list[Dispute] = []
        self.obstacles: dict[str, str] = {}
        """This maps a path to what is in its way, where no resolution can settle that."""

    def undo(self, staged: StagedFile, previous: Entry | None, entry: Entry) -> None:
        """Undo what led from `previous` to `entry`."""
        before, now = self._view.text_of(previous), staged.read()
        untouched = not staged.actions and staged.state.digest == entry.digest
        after = now if untouched else self._view.text_of(entry)
        if (previous and previous.digest and before is None) or (entry.digest and after is None):
            self.obstacles[staged.path] = "its earlier text is not kept."
        elif now == after:
            staged.put(before)
        elif now == before:
            return
        elif now is None or after is None:
            self.obstacles[staged.path] = "it has been deleted."
        elif _are_separate_appends(staged.path, before or b"", after, now):
            staged.put(_without_append(before or b"", after, now))
        else:
            self._merge(staged, after, now, before or b"")
        staged.actions.append("revert")

    def _merge(self, staged: StagedFile, after: bytes, now: bytes, before: bytes) -> None:
        base, current, yours = as_text(after), as_text(now), as_text(before)
        if base is None or current is None or yours is None:
            self.obstacles[staged.path] = "it has changed, and is not text that can be merged."
            return
        name, prefix = staged.path.rpartition("/")[2], f"{self._view.access.show(staged.path)}: "
        result = merge(name, base, current, yours)
        if result.problem:
            self.obstacles[staged.path] = result.detail
            return
        chosen: dict[str, Resolution] = {}
        for clash in result.clashes:
            dispute = Dispute(staged.path, clash)
            if clash.same:  # Someone has undone it already.
                chosen[clash.name] = Resolution("current")
            elif resolution := self._resolutions.take(dispute, prefix, seen=False):
                chosen[clash.name] = resolution
            else:
                self.disputes.append(dispute)
        if len(chosen) == len(result.clashes):
            result = merge(name, base, current, yours, chosen) if chosen else result
            if result.text is None:
                raise unworkable(result.detail)
            staged.put(form_of(now[:3], None).encode(result.text))


def _are_separate_appends(path: str, before: bytes, after: bytes, now: bytes) -> bool:
    if not (_adds_lines(before, after) and _adds_lines(after, now)):
        return False
    added = (after[len(before) :], now[len(after) :])
    first, second = (split_lines(data.decode(errors="replace")) for data in added)
    return may_follow(first, second, headings=path.lower().endswith((".md", ".markdown", ".mdx")))


def _adds_lines(old: bytes, new: bytes) -> bool:
    on_a_new_line = not old or old.endswith(b"\n") or new.startswith((b"\n", b"\r\n"), len(old))
    return new.startswith(old) and on_a_new_line and b"\0" not in new[:4]


def _without_append(before: bytes, after: bytes, now: bytes) -> bytes:
    """Cut an append out by position, since a merge would clash with the lines appended later."""
    later = now[len(after) :]
    if not after.endswith(b"\n") and (not before or before.endswith(b"\n")):
        later = later.partition(b"\n")[2]
    elif after.endswith(b"\n") and before and not before.endswith(b"\n"):
        later = (b"\r\n" if after.endswith(b"\r\n") else b"\n") + later
    return before + later
