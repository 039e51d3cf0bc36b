"""Tells whether git holds a change, in a commit or in a stash."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from ..base.errors import GateError
from ..base.git import Repository, repository_of
from ..merge.presence import has_change
from ..text.diff import changed_blocks
from ..text.encoding import as_text
from ..view import View

_COMMITS_SEARCHED = 200
_STASHES_SEARCHED = 50
_TEXTS_COMPARED = 12


class GitSearch:
    """Looks at each repository's commits once, so it is made anew for each request."""

    def __init__(self, view: View) -> None:
        self._local = view.backend.working_copy is not None
        self._unfiltered = cache(Repository.unfiltered)
        self._commit_at = cache(Repository.commit_at)
        self._commits: dict[Repository, tuple[str, ...]] = {}
        self._at_head: dict[str, bytes | None] = {}

    def commits(self, path: str) -> tuple[str, ...]:
        """Return the stashes and the latest commits. One that only the reflog has is not safe."""
        if not (repository := self._repository(path)):
            return ()
        if repository not in self._commits:
            stashes = repository.earlier("refs/stash")[:_STASHES_SEARCHED]
            latest = repository.ask("rev-list", f"--max-count={_COMMITS_SEARCHED}", "--all")
            # A stash keeps its untracked files in its third parent.
            untracked = (f"{each}^3" for each in stashes)
            self._commits[repository] = (*stashes, *untracked, *(latest or b"").decode().split())
        return self._commits[repository]

    def head(self, path: str) -> tuple[str, ...]:
        """Return the commit that is checked out, if there is one."""
        repository = self._repository(path)
        return (head,) if (head := repository and self._commit_at(repository, "HEAD")) else ()

    def texts(self, path: str, commits: tuple[str, ...]) -> list[bytes]:
        """Return the first few different texts that the commits have at a path."""
        with suppress(GateError):
            if commits and (repository := self._repository(path)):
                found = repository.blob_ids([f"{c}:{repository.name_of(path)}" for c in commits])
                blobs = list(dict.fromkeys(filter(None, found)))[:_TEXTS_COMPARED]
                return repository.checked_out((path, blob) for blob in blobs)
        return []

    def load_committed(self, paths: Iterable[str]) -> None:
        """Prepare `has_committed` for many files, so that it need not start git for each."""
        grouped: dict[Repository, list[str]] = {}
        for path in set(paths).difference(self._at_head):
            self._at_head[path] = None
            if repository := self._repository(path):
                grouped.setdefault(repository, []).append(path)
        for repository, own in grouped.items():
            with suppress(GateError):
                self._at_head |= repository.texts_at("HEAD", own)

    def has_committed(self, path: str, before: bytes | None, after: bytes) -> bool:
        """Tell whether the commit that is checked out has any of a change."""
        if before == after:
            return False
        self.load_committed([path])
        if (data := self._at_head.pop(path)) is None or before is None:
            return data is not None
        return any(holds(path, before, each, data) for each in _parts(before, after))

    def _repository(self, path: str) -> Repository | None:
        """A server asks too, and may run none of a project's filters."""
        repository = repository_of(path) if self._local else None
        return repository and self._unfiltered(repository)


def _parts(before: bytes, after: bytes) -> Iterator[bytes]:
    """Yield the text after a change, and then after each of its first few hunks alone."""
    yield after
    old, new = (data.decode("latin-1").split("\n") for data in (before, after))
    for a, b, c, d in changed_blocks(old, new)[:_TEXTS_COMPARED]:
        yield "\n".join(old[:a] + new[c:d] + old[b:]).encode("latin-1")


def holds(
    path: str,
    before: bytes | None,
    after: bytes | None,
    data: bytes | None,
    encoding: str | None = None,
) -> bool:
    """Tell whether `data` has the change from `before` to `after`. None stands for no file."""
    if data == after or data is None or after is None:
        return data == after
    old, new, text = (as_text(each, encoding) for each in (before or b"", after, data))
    if old is None or new is None or text is None:
        return False
    return has_change(path, old, new, text)
