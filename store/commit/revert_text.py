"""Takes one past change out of a file's text."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from ..base.digest import digest_of
from ..base.errors import GateError
from ..base.git import repository_of
from ..base.paths import is_secret
from ..base.records import VersionRow
from ..base.requests import Resolution, Revert
from ..merge import Clash, Merge, is_prose
from ..merge.undo import undo
from ..text.encoding import as_text, form_of
from ..view import View
from .clashes import Dispute, Resolutions, settle, unworkable
from .staging import StagedFile

ONLY_COPY = "it holds a secret, whose text is not kept, so this may be the only copy."
_NO_COPY = "it held a secret, whose earlier text is not kept."
_CLASHES = "a later change is in the way."


class TextReverter:
    def __init__(self, view: View, resolutions: Resolutions, request: Revert) -> None:
        self._keep_both = request.base is not None and not request.resolutions
        """Two additions at one place are no clash."""
        self._skip_clashes = request.skip_clashes
        self._view = view
        self._resolutions = resolutions
        self._disputes: list[tuple[StagedFile, Dispute]] = []

    def disputes(self) -> list[Dispute]:
        """Return the open clashes, but for those of files that have been reset since."""
        return [dispute for staged, dispute in self._disputes if staged.actions]

    def undo(
        self, staged: StagedFile, previous: VersionRow | None, entry: VersionRow
    ) -> str | None:
        """Undo what led from `previous` to `entry`, or say what no resolution can get around."""
        before, now = self._view.text_of(previous), staged.read()
        is_secret_file = before is None and is_secret(entry.path)
        if is_secret_file and previous and now is None:
            before = self._committed(previous)
        untouched = not staged.actions and staged.state.digest == entry.digest
        after = now if untouched else self._view.text_of(entry)
        why = None
        if (previous and previous.digest and before is None) or (entry.digest and after is None):
            why = _NO_COPY if is_secret_file else "its earlier text is not kept."
        elif now not in (None, before) and is_secret(staged.path, now):
            why = ONLY_COPY
        elif now == after:
            staged.put(before)
        elif now == before:
            return None
        elif now is None or after is None:
            why = "it has been deleted." if now is None else "it has been made anew."
        elif _are_separate_appends(staged.path, entry, before or b"", after, now):
            staged.put(_without_append(before or b"", after, now))
        else:
            why = self._merge(staged, after, now, before)
        staged.actions.append("revert")
        return why

    def unchangeable(self, files: Sequence[tuple[StagedFile, str]]) -> Iterator[str | None]:
        """Say for each file why it may not take its staged text and go to its path, if so."""
        access = self._view.access
        names = access.protected_names([p for staged, to in files for p in (staged.path, to)])
        for staged, target in files:
            try:
                access.check_unprotected({path: names[path] for path in (staged.path, target)})
            except GateError:
                yield "it is protected, so only the user can change it."
            else:
                yield None if staged.state.writable else "it is a read-only file."

    def _committed(self, entry: VersionRow) -> bytes | None:
        """Return a version's text if git's HEAD has it, as the hash shows."""
        if not (self._view.backend.working_copy and (repository := repository_of(entry.path))):
            return None
        blobs = repository.objects([f"HEAD:{repository.name_of(entry.path)}"]).values()
        return next((each.data for each in blobs if digest_of(each.data) == entry.digest), None)

    def _merge(
        self, staged: StagedFile, after: bytes, now: bytes, before: bytes | None
    ) -> str | None:
        base, current, yours = as_text(after), as_text(now), as_text(before or b"")
        if base is None or current is None or yours is None:
            return "it has changed, and is not text that can be merged."
        prefix = f"{self._view.access.show(staged.path)}: "
        takes: set[str | None] = set()

        def answer(clash: Clash) -> Resolution | None:
            dispute = Dispute(staged.path, clash)
            if not (resolution := self._resolutions.take(dispute, prefix, seen=False)):
                self._disputes.append((staged, dispute))
            takes.add(resolution and resolution.take)
            return resolution

        attempt = partial(undo, staged.path, yours, base, current)
        try:
            result = (self._keep_both and _with_both(attempt)) or settle(attempt, answer)
            if takes and None not in takes and result.text:
                _check_not_doubled(result.text, base, current, yours)
        except GateError:
            if takes != {"current"}:
                raise
            return _CLASHES  # Keeping the later changes always works, if need be with all the file.
        if result.problem:
            return result.detail
        if result.text is None:
            return _CLASHES if self._skip_clashes else None
        is_gone = before is None and not result.text
        staged.put(None if is_gone else form_of(now[:3], None).encode(result.text))
        return None


def _check_not_doubled(result: str, *texts: str) -> None:
    """Refuse a choice that repeats a line which each of the texts has once.

    Where lines have moved, as into a `try`, a clash may cover only one of their two places.
    """
    now, *counts = (Counter(map(str.strip, each.splitlines())) for each in (result, *texts))
    for line, count in now.items():
        if count > 1 and all(each[line] == 1 for each in counts) and any(map(str.isalnum, line)):
            raise unworkable("They would leave lines that have moved in both of their places.")


def _with_both(attempt: Callable[[Mapping[str, Resolution]], Merge]) -> Merge | None:
    """Merge with both sides of each clash between additions, if that settles all."""
    additions = (each for each in attempt({}).clashes if not (each.base or each.cause))
    result = attempt({each.name: Resolution("both") for each in additions})
    return None if result.text is None else result


def _are_separate_appends(
    path: str, entry: VersionRow, before: bytes, after: bytes, now: bytes
) -> bool:
    """Tell whether a log got lines and then more lines, which may well be the same ones."""
    is_log = is_prose(path) or path.lower().endswith((".jsonl", ".ndjson"))
    if not (is_log or (before and entry.action == "append")):
        return False
    if not (_adds_lines(before, after) and _adds_lines(after, now)):
        return False
    undone, later = after[len(before) :].strip(b"\r\n"), now[len(after) :].lstrip(b"\r\n")
    if later[:1] in (b" ", b"\t") and undone[:1] not in (b" ", b"\t"):
        return False  # The later lines continue the undone ones.
    # In any other file, only a line that starts like the one above it surely opens nothing.
    above = before.rstrip(b"\r\n").rpartition(b"\n")[2]
    return is_log or (
        b"\n" not in undone and _starts_like(undone, above) and _starts_like(later, above)
    )


def _starts_like(line: bytes, other: bytes) -> bool:
    return line[:1] == other[:1] or (line[:1].isalnum() and other[:1].isalnum())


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
