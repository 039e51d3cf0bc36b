"""Copies what a command could destroy: the files whose text neither the history nor git has."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ..access import Access
from ..base.chunks import chunks_by_size
from ..base.digest import digest_of
from ..base.git import Repository, repository_of
from ..base.limits import MAX_CHANGES, MAX_COPIED_BYTES, MAX_COPY_BYTES
from ..base.paths import is_secret, join, parent, within
from ..base.records import VersionRow
from ..db.sqlite import copies
from ..db.tables import versions
from ..db.tables.deltas import compress

_MADE_BY_TOOLS = ("node_modules", "__pycache__")
_MARKS_OF_TOOLS = ("pyvenv.cfg", "CACHEDIR.TAG")


def copy(access: Access, root: str, heads: Sequence[VersionRow]) -> None:
    """Copy the files of these heads in a served folder, smallest first."""
    backend = access.backend
    if not (files := backend.working_copy):
        return
    is_made_by_tools = _made_by_tools(root)
    by_path = {
        head.path: head
        for head in heads
        if head.size <= MAX_COPY_BYTES
        and within(head.path, root)
        and not is_made_by_tools(parent(head.path))
    }
    if not (paths := set(filter(access.allows, _not_in_git(list(by_path))))):
        return
    paths -= files.private_among(paths, access.serves)
    with backend.tables() as sql:
        room = MAX_COPIED_BYTES - copies.bytes_in(sql, root)
    if room < sum(by_path[path].size for path in paths):
        with backend.transaction(durable=False) as sql:
            copies.drop_outdated(sql)
            room = MAX_COPIED_BYTES - copies.bytes_in(sql, root)
    chosen: list[str] = []
    for path in sorted(paths, key=lambda path: by_path[path].size):
        if (room := room - by_path[path].size) >= 0:
            chosen.append(path)
    for batch in chunks_by_size(chosen, MAX_CHANGES, lambda p: by_path[p].size, MAX_COPY_BYTES):
        packed = {
            by_path[path]: compress(data)
            for path, data in backend.peek(batch)
            if isinstance(data, bytes)
            and digest_of(data) == by_path[path].digest
            and not is_secret(path, data)
        }
        with backend.transaction(durable=False) as sql:
            for head, data in packed.items():
                copies.put(sql, head, data)


def unkept(access: Access, root: str, paths: Sequence[str]) -> list[str]:
    """Return the files whose present text could not be brought back, unless tools make it."""
    is_made_by_tools = _made_by_tools(root)
    paths = [p for p in paths if not is_made_by_tools(parent(p)) and not os.path.islink(p)]
    with access.backend.tables() as sql:
        heads = {path: head for path, (head, _) in versions.heads(sql, paths).items()}
        kept = {p for p in heads if heads[p].digest} - {e.path for e in copies.lacking(sql, paths)}
    return [path for path in paths if path not in kept and os.path.exists(path)]


def _made_by_tools(root: str) -> Callable[[str], bool]:
    @cache
    def is_made_by_tools(folder: str) -> bool:
        return folder != root and (
            os.path.basename(folder) in _MADE_BY_TOOLS
            or any(os.path.exists(join(folder, mark)) for mark in _MARKS_OF_TOOLS)
            or is_made_by_tools(parent(folder))
        )

    return is_made_by_tools


def _not_in_git(paths: Sequence[str]) -> Iterator[str]:
    groups, find = defaultdict[Repository | None, list[str]](list), cache(repository_of)
    for path in paths:
        groups[find(parent(path))].append(path)
    for repository, inside in groups.items():
        changed = repository and repository.changed_among(inside)
        yield from inside if changed is None else changed
