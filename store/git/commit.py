"""Makes a git commit of given texts, and leaves the folder and all else that is staged alone."""

import os
import shutil
import tempfile
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ..base.errors import GateError
from ..base.git import Repository
from ..base.paths import join
from ..base.records import FileChange
from ..merge.transplant import transplant_bytes

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}


class _Item(NamedTuple):
    """Holds one entry of an index."""

    mode: str
    blob: str


_Index = dict[str, _Item]


def head_of(repository: Repository) -> str:
    """Return the commit that is checked out, or the empty tree before the first commit."""
    head = repository.ask("rev-parse", "-q", "--verify", "HEAD^{commit}")
    return (head or repository.run("hash-object", "-t", "tree", "--stdin")).decode().strip()


def check_idle(repository: Repository) -> None:
    for name, job in _UNFINISHED.items():
        if os.path.exists(join(repository.git_dir, name)):
            raise GateError(
                "conflict", f"git is in the middle of a {job}. Finish or abort it first."
            )
    # A stash that was popped can leave these, and a commit would mark them as resolved.
    if repository.run("ls-files", "--unmerged"):
        raise GateError("conflict", "git has files with conflicts. Resolve and add them first.")


def make_commit(
    repository: Repository, parent: str, changes: Sequence[FileChange], author: str, message: str
) -> tuple[str, list[str]]:
    """Commit through `git commit`, so that the user's hooks run. Return the commit and warnings."""
    with _index_lock(repository) as scratch:
        if head_of(repository) != parent:
            raise GateError("busy", "Another git commit came first. Try again.")
        env = {"GIT_INDEX_FILE": _copy_of_index(repository, scratch, "commit")}
        repository.run("read-tree", "--reset", parent, env=env)
        old = _read_index(repository, env)
        wanted = _items(repository, scratch, old, changes)
        _update_index(repository, env, wanted, parent)
        planned = _read_index(repository, env)
        repository.run(
            *("commit", "--quiet", "--file=-"),
            stdin=message.encode(errors="replace"),
            env=env | {"GIT_AUTHOR_NAME": author},
            seconds=None,
        )
        commit = head_of(repository)
        repository.run("read-tree", "--reset", commit, env=env)
        new = _read_index(repository, env)
        warnings = _advance_index(repository, scratch, old, new, parent)
    if by_hooks := ", ".join(sorted(_differing(planned, new))):
        warnings.insert(0, f"A git hook changed what was committed of: {by_hooks}")
    return commit, warnings


def _items(
    repository: Repository, scratch: str, old: _Index, changes: Sequence[FileChange]
) -> dict[str, _Item | None]:
    texts = {change.path: change.new for change in changes if change.new is not None}
    blobs = repository.store_plain_texts(texts, scratch)
    items: dict[str, _Item | None] = {repository.name_of(c.old_path): None for c in changes}
    for change in changes:
        if change.new is not None:
            name, earlier = repository.name_of(change.path), repository.name_of(change.old_path)
            executable = os.name == "posix" and os.access(change.path, os.X_OK)
            mode = old[earlier].mode if earlier in old else "100755" if executable else "100644"
            blob = blobs.get(change.path) or _store(repository, change.new, f"--path={name}")
            items[name] = _Item(mode, blob)
    return items


def _advance_index(
    repository: Repository, scratch: str, old: _Index, new: _Index, like: str
) -> list[str]:
    """Give the user's index what was committed, or their next commit would take that back.

    Return a warning for each staged text that had to make way.
    """
    env = {"GIT_INDEX_FILE": _copy_of_index(repository, scratch, "user")}
    staged, updates = _read_index(repository, env), dict[str, _Item | None]()
    warnings: list[str] = []
    for name in sorted(_differing(old, new)):
        before, after, theirs = old.get(name), new.get(name), staged.get(name)
        if theirs == before:
            updates[name] = after
        elif not theirs or theirs == after:
            continue
        elif before and after and (both := _combined(repository, name, before, after, theirs)):
            updates[name] = both
        elif theirs.blob != _blob_in_folder(repository, name):
            updates[name] = after
            dropped = repository.objects([theirs.blob]).get(theirs.blob)
            if dropped and dropped.data:  # `git add -N` stages no text.
                warnings.append(
                    f"An earlier text of {name} was staged, and is not any more. To see it, run "
                    f"`git show {theirs.blob}`."
                )
    _update_index(repository, env, updates, like)
    if os.path.exists(env["GIT_INDEX_FILE"]):
        os.replace(env["GIT_INDEX_FILE"], join(repository.git_dir, "index"))
    return warnings


def _combined(
    repository: Repository, name: str, before: _Item, after: _Item, staged: _Item
) -> _Item | None:
    """Make the committed change in the staged text, unless the two clash."""
    ids = [before.blob, after.blob, staged.blob]
    found = repository.objects(ids)
    if found.keys() != set(ids):
        return None
    both = transplant_bytes(name, *(found[each].data for each in ids))
    return None if both is None else _Item(staged.mode, _store(repository, both, "--no-filters"))


def _blob_in_folder(repository: Repository, name: str) -> str:
    """Return the id that a file would get if it were staged now, or nothing if it has gone."""
    return (repository.ask("hash-object", "--", name) or b"").decode().strip()


@contextmanager
def _index_lock(repository: Repository) -> Generator[str]:
    """Hold the index as git does, which keeps other commits out, and yield a scratch folder."""
    lock = join(repository.git_dir, "index.lock")
    try:
        os.close(os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        raise GateError("busy", f"Another git command is running, or has left {lock}.") from None
    except OSError as error:
        raise GateError("io_error", f"Cannot make {lock}: {error.strerror}.") from None
    try:
        with tempfile.TemporaryDirectory(prefix="casgate-", dir=repository.git_dir) as scratch:
            yield scratch
    finally:
        with suppress(FileNotFoundError):
            os.unlink(lock)


def _copy_of_index(repository: Repository, scratch: str, name: str) -> str:
    copy = os.path.join(scratch, name)
    # The copy keeps its time, by which git knows which files may have changed unnoticed.
    with suppress(FileNotFoundError):
        shutil.copy2(join(repository.git_dir, "index"), copy)
    return copy


def _read_index(repository: Repository, env: dict[str, str]) -> _Index:
    rows = os.fsdecode(repository.run("ls-files", "--stage", "-z", env=env)).split("\0")
    entries = (row.partition("\t") for row in rows if row)
    return {name: _Item(*about.split()[:2]) for about, _, name in entries}


def _update_index(
    repository: Repository, env: dict[str, str], items: dict[str, _Item | None], like: str
) -> None:
    """`like` is any object's id, whose length that of a removal must have."""
    removal = _Item("0", "0" * len(like))
    rows = sorted((item or removal, name) for name, item in items.items())
    lines = "".join(f"{mode} {blob}\t{name}\0" for (mode, blob), name in rows)
    repository.run("update-index", "-z", "--index-info", stdin=os.fsencode(lines), env=env)


def _store(repository: Repository, data: bytes, option: str) -> str:
    return repository.run("hash-object", "-w", option, "--stdin", stdin=data).decode().strip()


def _differing(one: _Index, other: _Index) -> set[str]:
    return {name for name, _ in one.items() ^ other.items()}
