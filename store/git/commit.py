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
        wanted = _items(repository, old, changes)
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
        _advance_index(repository, scratch, old, new, parent)
    by_hooks = ", ".join(sorted(_differing(planned, new)))
    return commit, [f"A git hook changed what was committed of: {by_hooks}"] if by_hooks else []


def _items(
    repository: Repository, old: _Index, changes: Sequence[FileChange]
) -> dict[str, _Item | None]:
    items: dict[str, _Item | None] = {repository.name_of(c.old_path): None for c in changes}
    for change in changes:
        if change.new is not None:
            name, earlier = repository.name_of(change.path), repository.name_of(change.old_path)
            executable = os.name == "posix" and os.access(change.path, os.X_OK)
            mode = old[earlier].mode if earlier in old else "100755" if executable else "100644"
            items[name] = _Item(mode, _store(repository, change.new, f"--path={name}"))
    return items


def _advance_index(
    repository: Repository, scratch: str, old: _Index, new: _Index, like: str
) -> None:
    """Give the user's index what was committed, so that it does not seem to take that back."""
    env = {"GIT_INDEX_FILE": _copy_of_index(repository, scratch, "user")}
    staged, updates = _read_index(repository, env), dict[str, _Item | None]()
    for name in _differing(old, new):
        before, after, theirs = old.get(name), new.get(name), staged.get(name)
        if theirs == before:
            updates[name] = after
        elif before and after and theirs and theirs != after:
            texts = (repository.run("cat-file", "blob", i.blob) for i in (before, after, theirs))
            if (both := transplant_bytes(name, *texts)) is not None:
                updates[name] = _Item(theirs.mode, _store(repository, both, "--no-filters"))
    _update_index(repository, env, updates, like)
    if os.path.exists(env["GIT_INDEX_FILE"]):
        os.replace(env["GIT_INDEX_FILE"], join(repository.git_dir, "index"))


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
