"""Plans the undoing of past changes, so that everyone's later edits stay."""

from collections.abc import Sequence
from typing import Any

from . import clashes
from .changes import Revert
from .clashes import Dispute
from .errors import GateError
from .history import open_cursor
from .ledger import versions
from .ledger.sql import inside
from .limits import CLASH_CHARS, DIFF_CHARS, MAX_CHANGES
from .merge import Clash, Resolution, merge
from .paths import overlap
from .records import DISPLACED, REINSTATED, SEEN, Entry
from .text import as_text, form_of
from .view import View
from .working import Copy, Working

_MOST_VERSIONS = 100 * MAX_CHANGES


def plan_revert(working: Working, request: Revert) -> None:
    view = working.view
    entries = _select(view, request)
    folders = [entry for entry in entries if not entry.number]
    files = [entry for entry in entries if entry.number]
    reverter = _Reverter(working)
    for entry in folders:
        if entry.other:
            files = reverter.folder_move(entry, files, alone=len(folders) == 1)
    if len({entry.path for entry in files if entry.action != "move" or entry.digest}) > MAX_CHANGES:
        raise _too_many()
    for newest, oldest in _runs(files):
        reverter.undo(newest, oldest)
    for entry in folders:
        reverter.folder(entry)
    if reverter.disputes:
        named = [(f"{view.access.show(each.path)}: ", each) for each in reverter.disputes]
        stale = list(dict.fromkeys(view.access.show(each.path) for each in reverter.disputes))
        raise GateError(
            "conflict",
            f"Later changes to {', '.join(stale)[:500]} are in the way of the undo. In each clash, "
            "`yours` is the text that it would bring back.",
            mergeable=False,
            clashes=clashes.show_all(None, named, DIFF_CHARS + CLASH_CHARS),
            stale=stale,
            draft=None,
        )


def _select(view: View, request: Revert) -> list[Entry]:
    """The versions to undo, newest first."""
    access = view.access
    conditions: list[tuple[str, list[Any]]] = [
        ("v.action NOT IN (?,?,?)", [SEEN, DISPLACED, REINSTATED])
    ]
    if request.commit is not None:
        conditions.append(("v.commit_id = ?", [request.commit]))
    if request.by is not None:
        conditions.append(versions.by_agent(request.by))
    places = [request.path] if request.path else access.roots
    if request.path or request.commit is None:
        ranges = [inside("v.path", place) for place in places]
        either = " OR ".join(f"v.path = ? OR ({below})" for below, _ in ranges)
        bounds = [
            each for place, (_, pair) in zip(places, ranges, strict=True) for each in (place, *pair)
        ]
        conditions.append((f"({either})", bounds))
    with view.backend.tables() as sql:
        if request.since:
            conditions.append(sql.between(open_cursor(view, request.since), sql.position()))
        clauses = " AND ".join(condition for condition, _ in conditions)
        params = [param for _, each in conditions for param in each]
        found = versions.select(
            sql, f"{clauses} ORDER BY v.id DESC LIMIT ?", [*params, _MOST_VERSIONS]
        )
    if len(found) == _MOST_VERSIONS:
        raise _too_many()
    entries = [entry for entry in found if access.allows(entry.path.rstrip("/"))]
    if not entries:
        what = f"in commit {request.commit}" if request.commit is not None else f"by {request.by}"
        raise GateError("not_found", f"There are no changes {what} here to undo.")
    if request.commit is not None and len(entries) < len(found):
        raise GateError(
            "not_allowed",
            "That commit also changed files out of your reach. Pass `path` to undo a part.",
        )
    return entries


def _runs(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Joins a file's consecutive versions as [newest, oldest], so that one merge undoes them."""
    runs: list[list[Entry]] = []
    last: dict[str, list[Entry]] = {}
    for entry in entries:
        run = last.get(entry.path)
        if run and run[1].number == entry.number + 1 and not entry.other and not run[1].other:
            run[1] = entry
        else:
            runs.append([entry, entry])
            last[entry.path] = runs[-1]
    return runs


class _Reverter:
    def __init__(self, working: Working) -> None:
        self._working = working
        self._view = working.view
        self._files: dict[str, Copy] = {}
        self.disputes: list[Dispute] = []

    def folder_move(self, entry: Entry, files: list[Entry], *, alone: bool) -> list[Entry]:
        """Move a folder back, where it still can be. Returns the versions still to undo."""
        old, new = entry.path.rstrip("/"), (entry.other or "").rstrip("/")
        rest = [
            each
            for each in files
            if each.commit != entry.commit
            or not each.other
            or not (overlap(each.path, old) or overlap(each.path, new))
        ]
        self._view.access.check_writable(new)
        if self._view.state(new).kind != "folder" or self._working.is_taken(old):
            return files
        mixed = not alone or any(overlap(each.path, end) for each in rest for end in (old, new))
        if mixed:
            for path, child in self._view.walk(new):
                if child.kind == "file":
                    self._files[path] = self._working.copy(path)
        self._working.move_folder(new, old, file_by_file=mixed)
        return rest

    def folder(self, entry: Entry) -> None:
        path = entry.path.rstrip("/")
        exists = self._view.state(path).kind == "folder"
        if entry.action == "rmdir" and not self._working.is_taken(path):
            self._working.make_folder(path)
        elif entry.action == "mkdir" and exists and self._working.is_emptied(path):
            self._working.remove_folder(path)

    def undo(self, newest: Entry, oldest: Entry) -> None:
        if newest.other and not newest.digest:
            # The other half of a move says it all, unless `path` left that out.
            with self._view.backend.tables() as sql:
                found = versions.select(
                    sql, "v.commit_id = ? AND v.path = ?", [newest.commit, newest.other]
                )
            self._view.access.check_writable(newest.other)
            if not found or self._copy(found[0]).path != newest.other:
                return
            newest = oldest = found[0]
        copy = self._copy(newest)
        with self._view.backend.tables() as sql:
            if oldest.other and not self._view.access.allows(oldest.other):
                raise GateError(
                    "not_allowed", "That file came from a path that is out of your reach."
                )
            lineage = versions.lineage(sql, oldest.path, oldest.number + 1)
            previous = next((each for each in lineage if each.id != oldest.id), None)
        if previous is None and oldest.number > 1:
            self._refuse(copy, "The version before it has been pruned.")
        elif (previous and previous.digest) != newest.digest:
            self._undo_text(copy, previous, newest)
        if newest.other and copy.exists and copy.path == newest.path:
            if self._working.is_taken(newest.other):
                self._refuse(
                    copy, f"Its old path, {self._view.access.show(newest.other)}, is taken."
                )
            else:
                self._working.move(copy, newest.other)

    def _copy(self, entry: Entry) -> Copy:
        """The file that a version was of, wherever moves and their undoing have taken it."""
        with self._view.backend.tables() as sql:
            arrival = entry.digest and versions.moved_to(sql, entry.path, entry.number)
        path = arrival.path if arrival else entry.path
        self._view.access.check_writable(path)
        if path not in self._files or not entry.digest:
            self._files[path] = self._working.copy(path)
        return self._files[path]

    def _undo_text(self, copy: Copy, previous: Entry | None, entry: Entry) -> None:
        existed = bool(previous and previous.digest)
        before, now = self._view.text_of(previous), copy.read()
        untouched = not copy.changes and copy.state.digest == entry.digest
        after = now if untouched else self._view.text_of(entry)
        if (existed and before is None) or (entry.digest and after is None):
            self._refuse(copy, "Its earlier text is not kept.")
        elif now == after:
            copy.put(before)
        elif now == before:
            return
        elif now is None or after is None:
            self._refuse(copy, "It has since been " + ("deleted." if now is None else "made anew."))
        elif _adds_lines(before or b"", after) and _adds_lines(after, now):
            # A merge would take the later lines for neighbours of those that go.
            later = now[len(after) :]
            if not after.endswith(b"\n") and (not before or before.endswith(b"\n")):
                later = later.partition(b"\n")[2]
            elif after.endswith(b"\n") and before and not before.endswith(b"\n"):
                later = (b"\r\n" if after.endswith(b"\r\n") else b"\n") + later
            copy.put((before or b"") + later)
        else:
            self._merge(copy, after, now, before or b"")
        copy.note("revert")

    def _merge(self, copy: Copy, after: bytes, now: bytes, before: bytes) -> None:
        base, current, yours = as_text(after), as_text(now), as_text(before)
        if base is None or current is None or yours is None:
            self._refuse(copy, "It has changed since, and is not text that can be merged.")
            return
        name = copy.path.rpartition("/")[2]
        result = merge(name, base, current, yours)
        if result.clashes and all(clash.same for clash in result.clashes):
            undone_already = {clash.name: Resolution("current") for clash in result.clashes}
            result = merge(name, base, current, yours, undone_already)
        if result.text is not None:
            copy.put(form_of(now[:3], None).encode(result.text))
        elif result.problem:
            self._refuse(copy, result.detail)
        else:
            self.disputes += (Dispute(copy.path, each) for each in result.clashes if not each.same)

    def _refuse(self, copy: Copy, why: str) -> None:
        self.disputes.append(Dispute(copy.path, Clash("file", "", f"({why})", "")))


def _adds_lines(old: bytes, new: bytes) -> bool:
    on_a_new_line = not old or old.endswith(b"\n") or new.startswith((b"\n", b"\r\n"), len(old))
    return new.startswith(old) and on_a_new_line and b"\0" not in new[:4]


def _too_many() -> GateError:
    return GateError(
        "too_large",
        f"One commit holds {MAX_CHANGES} changes. Narrow the undo with `path` or `since`.",
    )
