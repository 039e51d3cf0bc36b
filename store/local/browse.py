"""Looking through folders, without making versions of what is there."""

import os
from collections.abc import Iterable, Iterator, Sequence

from ..records import Child


def children(folder: str) -> list[Child]:
    try:
        with os.scandir(folder) as entries:
            return [_child(entry) for entry in entries]
    except (FileNotFoundError, NotADirectoryError):
        return []


def details(paths: Sequence[str]) -> list[tuple[int, float] | None]:
    raise NotImplementedError


def peek(paths: Iterable[str]) -> Iterator[tuple[str, bytes | str]]:
    raise NotImplementedError


def _child(entry: os.DirEntry[str]) -> Child:
    if entry.is_file(follow_symlinks=False):
        return Child(entry.name, "file")
    if entry.is_symlink():
        return Child(entry.name, "link")
    return Child(entry.name, "folder" if entry.is_dir(follow_symlinks=False) else "other")
