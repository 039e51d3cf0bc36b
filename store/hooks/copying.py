"""Keeps the texts that a command could destroy, so that its changes can be undone.

Of a file that nobody has read, the store has only a hash. A text that git has is fetched
afterwards, and that hash says whether it is the right one. Any other is copied beforehand.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ..access import Access
from ..backend import Backend
from ..base.chunks import chunks_by_size
from ..base.digest import digest_of
from ..base.git import Repository, repository_of
from ..base.limits import MAX_CHANGES, MAX_COPIED_BYTES, MAX_COPY_BYTES
from ..base.paths import is_secret, join, parent, within
from ..base.records import VersionRow
from ..db.sqlite import copies
from ..db.tables import blobs, versions
from ..db.tables.deltas import compress

_MADE_BY_TOOLS = ("node_modules", "__pycache__")
_MARKS_OF_TOOLS = ("pyvenv.cfg", "CACHEDIR.TAG")
# The command may have committed, stashed, reset or switched branches as well.
_PLACES = (("HEAD",), ("", "HEAD~1", "ORIG_HEAD", "stash", "@{-1}"))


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


def fill_in_from_git(backend: Backend, changes: Sequence[VersionRow]) -> None:
    """Give the version before each change its text, where the store lacks it and git has it."""
    wanted: dict[Repository, list[VersionRow]] = {}
    bytes_left = MAX_COPIED_BYTES
    with backend.tables() as sql:
        earlier = [
            versions.at(sql, each.path, each.number - 1) for each in changes if each.number > 1
        ]
    for entry in earlier:
        lacks_text = entry and entry.digest and not entry.blob
        if entry and lacks_text and entry.size <= min(MAX_COPY_BYTES, bytes_left):
            bytes_left -= entry.size
            if repository := repository_of(entry.path):
                wanted.setdefault(repository, []).append(entry)
    texts = {e: data for each in wanted.items() for e, data in _texts_in_git(*each).items()}
    if texts := {entry: data for entry, data in texts.items() if not is_secret(entry.path, data)}:
        packed = {entry: blobs.pack(data) for entry, data in texts.items()}
        with backend.transaction() as sql:
            for entry, text in packed.items():
                if versions.at(sql, entry.path, entry.number) == entry:
                    blob = blobs.save(sql, entry.digest or b"", entry.size, text)
                    versions.set_text(sql, entry.id, blob)


def _texts_in_git(repository: Repository, entries: list[VersionRow]) -> dict[VersionRow, bytes]:
    found: dict[VersionRow, bytes] = {}
    for places in _PLACES:
        missing = [each for each in entries if each not in found]
        asked = {f"{place}:{repository.name_of(e.path)}": e for e in missing for place in places}
        for name, blob in repository.objects(list(asked)).items():
            entry = asked[name]
            # Git may have changed the line endings. Its filters are programs, so they are not run.
            for data in (blob.data, blob.data.replace(b"\n", b"\r\n")):
                if len(data) == entry.size and digest_of(data) == entry.digest:
                    found[entry] = data
    return found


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
