"""Builds the JSON of the results that tools, commands and the page have in common."""

from collections.abc import Callable
from typing import Any

from .requests import Committed, Written

Show = Callable[[str], str]
"""It turns a real path into the name that the caller knows."""


def present(**fields: Any) -> dict[str, Any]:
    """Keep the fields that are neither None nor False."""
    return {
        name: value for name, value in fields.items() if value is not None and value is not False
    }


def commit_fields(result: Committed, show: Show) -> dict[str, Any]:
    """Describe a commit. The fields of its only file are at the top as well."""
    files = [written_fields(each, show) for each in result.files]
    only = files[0] if len(files) == 1 else {}
    done = {"commit": result.commit, "files": files, "nothing_landed": result.nothing_landed}
    return only | done | repair_fields(result, show)


def repair_fields(result: Committed, show: Show) -> dict[str, Any]:
    left = [{"path": show(path), "why": why} for path, why in result.left]
    return present(token=result.token or None, left=left or None, claims=result.claims or None)


def written_fields(written: Written, show: Show) -> dict[str, Any]:
    place = {"path": show(written.path), "version": written.version, "number": written.number}
    return place | present(
        action=written.action,
        moved_from=written.moved_from and show(written.moved_from),
        merged=written.merged,
        partial=written.partial and written.version is not None,
        shrank_from_bytes=written.shrank_from,
        committed_in_git=written.committed_in_git,
        syntax_error_line=written.syntax_error_line,
        new_matches=written.new_matches,
        both_added=written.both_added,
        replacements=written.replacements,
        diff=written.diff or None,
    )
