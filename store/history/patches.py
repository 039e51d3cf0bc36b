"""Turns changes into patches, under the names that `git apply` expects."""

import os
from typing import Any

from ..access import Access
from ..base.errors import GateError
from ..base.git import repository_of
from ..base.paths import is_secret
from ..base.records import FileChange, VersionRow
from ..text.diff import show_diff
from ..text.encoding import as_text
from ..text.patch import make_patch
from ..view import View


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


def describe(
    access: Access, change: FileChange, max_chars: int, encoding: str | None
) -> dict[str, Any]:
    """Describe a change with a diff for reading, or with the `reason` why there is none."""
    fields: dict[str, Any] = {
        "path": access.show(change.path),
        "from_path": None if change.old is None else access.show(change.old_path),
        "removed": change.new is None,
        "diff": None,
    }
    if _is_secret(change):
        return fields | {"reason": "It holds secrets."}
    before, after = (as_text(data or b"", encoding) for data in (change.old, change.new))
    if before is None or after is None:
        return fields | {"reason": f"It is not {encoding or 'UTF-8'} text."}
    return fields | {"diff": show_diff(before, after, max_chars, context=3).text}


def between(view: View, old: VersionRow | None, new: VersionRow) -> FileChange:
    """Return the change from one version to another, or raise if a text is not at hand."""
    before, after = view.text_of(old), view.text_of(new)
    hidden = not view.access.allows(old.path) if old else new.number > 1
    if old and old.digest == new.digest and old.digest and not hidden:
        return FileChange(old.path, new.path, b"", b"")
    if hidden or (old and old.digest and before is None) or (new.digest and after is None):
        name = view.access.show(new.path)
        raise GateError("not_found", f"A text of {name} is not kept, so it is left out.")
    return FileChange((old or new).path, new.path, before, after)


def _is_secret(change: FileChange) -> bool:
    return any(is_secret(path, change.old, change.new) for path in {change.old_path, change.path})
