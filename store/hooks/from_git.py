"""Fills in earlier texts from git, so that a command's changes can be undone.

Of a file that nobody has read, the store has only a hash. That hash says whether a text from git
is the right one, so nothing is guessed.
"""

from collections.abc import Sequence

from ..backend import Backend
from ..base.digest import digest_of
from ..base.git import Repository, repository_of
from ..base.limits import MAX_COPIED_BYTES, MAX_COPY_BYTES
from ..base.paths import is_secret
from ..base.records import VersionRow
from ..db.tables import blobs, versions

# The command may have committed, stashed, reset or switched branches as well.
_PLACES = (("HEAD",), ("", "HEAD~1", "ORIG_HEAD", "stash", "@{-1}"))


def fill_in(backend: Backend, changes: Sequence[VersionRow]) -> None:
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
    texts = {e: data for each in wanted.items() for e, data in _texts(*each).items()}
    if texts := {entry: data for entry, data in texts.items() if not is_secret(entry.path, data)}:
        packed = {entry: blobs.pack(data) for entry, data in texts.items()}
        with backend.transaction() as sql:
            for entry, text in packed.items():
                if versions.at(sql, entry.path, entry.number) == entry:
                    blob = blobs.save(sql, entry.digest or b"", entry.size, text)
                    versions.set_text(sql, entry.id, blob)


def _texts(repository: Repository, entries: list[VersionRow]) -> dict[VersionRow, bytes]:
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
