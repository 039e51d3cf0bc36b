"""Shows what changed between versions: as diffs for reading, and as patches for `git apply`."""

import os
from typing import Any

from ..access import Access
from ..base.errors import GateError
from ..base.git import repository_of
from ..base.paths import is_secret, within
from ..base.records import FileChange, VersionRow
from ..db.tables import versions
from ..text.diff import show_diff
from ..text.encoding import as_text, form_of
from ..text.patch import make_patch
from ..view import View

Json = dict[str, Any]


def of_numbers(
    view: View,
    path: str,
    old: int | None,
    new: int | None,
    max_chars: int,
    encoding: str | None = None,
) -> Json:
    """Diff two numbers. `new` defaults to the newest, and `old` to the one before `new`."""
    form_of(b"", encoding)  # This refuses an unknown encoding.
    return _compare(view, *_versions_at(view, path, old, new), max_chars, encoding)


def change_of(view: View, path: str, old: int | None, new: int) -> FileChange:
    """Return the bytes of two numbers. `old` defaults to the one before `new`."""
    before, after = _versions_at(view, path, old, new)
    if not (change := between(view, before, after)):
        name = view.access.show(after.path)
        raise GateError("not_found", f"A text of {name} is not kept, so it is left out.")
    return change


def of_version(view: View, entry: VersionRow, max_chars: int) -> str | None:
    """Return what a version changed, or None where either side is not kept or is not text."""
    change = between(view, _before(view, entry), entry)
    return change and _diff(change, max_chars, None, context=2)["diff"]


def of_commit(view: View, commit: int, max_chars: int, place: str | None = None) -> list[Json]:
    """Diff each file that a commit changed, up to `max_chars` in all."""
    entries = [each for each in in_commit(view, commit) if not place or within(each.path, place)]
    if not entries:
        raise GateError("not_found", f"There is no commit {commit} here.")
    files: list[Json] = []
    for entry in filter(changes_a_file, entries):
        if max_chars > 0:
            files.append(_compare(view, _before(view, entry), entry, max(max_chars, 200), None))
            max_chars -= 100 + len(files[-1]["diff"] or "")
    return files


def in_commit(view: View, commit: int) -> list[VersionRow]:
    """Return those versions of a commit that are in reach."""
    with view.backend.tables() as sql:
        entries = versions.of_commit(sql, commit)
    return [each for each in entries if view.access.allows(each.path.rstrip("/"))]


def changes_a_file(entry: VersionRow) -> bool:
    """A folder's row does not, and a move counts once, by its arrival."""
    return bool(entry.number and (entry.digest or not entry.other))


def between(view: View, old: VersionRow | None, new: VersionRow) -> FileChange | None:
    """Return the change from one version to another, or None if a text is not at hand."""
    if _is_hidden(view, old, new):
        return None
    if old and old.digest and old.digest == new.digest:
        return FileChange(old.path, new.path, b"", b"")
    before, after = view.text_of(old), view.text_of(new)
    if (old and old.digest and before is None) or (new.digest and after is None):
        return None
    return FileChange((old or new).path, new.path, before, after)


def describe(
    access: Access, change: FileChange, max_chars: int, encoding: str | None = None
) -> Json:
    return {
        "path": access.show(change.path),
        "from_path": None if change.old is None else access.show(change.old_path),
        "removed": change.new is None,
    } | _diff(change, max_chars, encoding)


def as_patch(access: Access, change: FileChange) -> bytes:
    """Return the patch. Names start at the repository's top, or else at the first folder."""
    if _is_secret(change):
        raise GateError(
            "not_allowed", f"{access.show(change.path)} holds secrets, so it is left out."
        )
    local = access.backend.working_copy is not None
    repository = repository_of(change.path) if local else None
    old, new = (
        repository.name_of(path) if repository else access.show(path).lstrip("/")
        for path in (change.old_path, change.path)
    )
    executable = local and os.name == "posix" and os.access(change.path, os.X_OK)
    return make_patch(old, new, change.old, change.new, executable=executable)


def _versions_at(
    view: View, path: str, old: int | None, new: int | None
) -> tuple[VersionRow | None, VersionRow]:
    """Either version may be a removal, or lie under an earlier name."""
    state = view.state(path, lazy=True)
    if not state.head or state.kind == "folder":
        raise view.missing(state)
    after = state.head if new is None else view.version_at(state, new)
    return view.version_at(state, old) if old else _before(view, after), after


def _before(view: View, entry: VersionRow) -> VersionRow | None:
    with view.backend.tables() as sql:
        return versions.previous(sql, entry)


def _compare(
    view: View, old: VersionRow | None, new: VersionRow, max_chars: int, encoding: str | None
) -> Json:
    is_hidden, show = _is_hidden(view, old, new), view.access.show
    fields: Json = {
        "path": show(new.path),
        "number": new.number,
        "removed": not new.digest,
        "from_path": show(old.path) if old and not is_hidden else None,
        "from_number": old.number if old and not is_hidden else None,
    }
    if change := between(view, old, new):
        return fields | _diff(change, max_chars, encoding)
    if is_hidden:
        return fields | no_diff("The version before it is pruned, or out of reach.")
    return fields | no_diff("The text is not kept.")


def _diff(change: FileChange, max_chars: int, encoding: str | None, context: int = 3) -> Json:
    if change.old == change.new:
        return {"diff": ""}
    if _is_secret(change):
        return no_diff("It holds secrets.")
    before, after = (as_text(data or b"", encoding) for data in (change.old, change.new))
    if before is None or after is None:
        return no_diff(f"It is not {encoding or 'UTF-8'} text.")
    return {"diff": show_diff(before, after, max_chars, context).text}


def no_diff(reason: str) -> Json:
    return {"diff": None, "reason": reason}


def _is_hidden(view: View, old: VersionRow | None, new: VersionRow) -> bool:
    return not view.access.allows(old.path) if old else new.number > 1


def _is_secret(change: FileChange) -> bool:
    """An earlier release may have kept the text of what is now known to be a secret."""
    return any(is_secret(path, change.old, change.new) for path in {change.old_path, change.path})
