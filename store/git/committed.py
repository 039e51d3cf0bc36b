"""Fetches what a git commit holds at many paths."""

import io
import os
import re
from collections.abc import Iterator, Sequence

from ..base.git import Repository

_FILES_PER_FOLDER = 3
"""With more, reading a folder's tree once is faster than having git search it for each."""


def committed_at(
    repository: Repository, commit: str, paths: Sequence[str]
) -> tuple[dict[str, str | None], dict[str, bytes]]:
    """Return each path's blob or None, and the texts of those that git would not convert."""
    names = {repository.name_of(path): path for path in paths}
    folders = {name.rpartition("/")[0] for name in names}
    # git takes its questions line by line, so a line break in a name needs the usual way's care.
    if len(names) <= _FILES_PER_FOLDER * len(folders) or re.search("[\r\n]", "".join(names)):
        blobs = repository.blobs_at(commit, paths)
        return blobs, repository.plain_texts({path: blob for path, blob in blobs.items() if blob})
    listed = _blobs_in(repository, commit, folders)
    found = {names[name]: blob for name, blob in listed if name in names}
    texts = repository.plain_texts(found)
    # A partial clone may lack a blob that a tree names.
    confirmed = repository.blobs_at(commit, [path for path in found if path not in texts])
    return {path: confirmed.get(path, found.get(path)) for path in paths}, texts


def _blobs_in(repository: Repository, commit: str, folders: set[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the id of each file and link that is directly in one of the folders."""
    asked = os.fsencode("".join(f"{commit}:{folder}\n" for folder in folders))
    answer = io.BytesIO(repository.ask("cat-file", "--batch", stdin=asked) or b"")
    # An entry of a tree is a mode, a name, and an id that has half as many bytes as hex digits.
    entry = re.compile(rb"([0-7]+) ([^\0]+)\0(.{%d})" % (len(commit) // 2), re.DOTALL)
    for folder in folders:
        if header := re.fullmatch(rb"[0-9a-f]+ (\w+) (\d+)\n", answer.readline()):
            body = answer.read(int(header[2]) + 1)
            for mode, name, blob in entry.findall(body) if header[1] == b"tree" else ():
                if mode.startswith((b"10", b"12")):
                    yield f"{folder}/{os.fsdecode(name)}".lstrip("/"), blob.hex()
