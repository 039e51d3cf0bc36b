"""Keeps a checkout for each conversation, in which its work can be run and committed alone.

A copy is a repository of its own, which borrows the real one's objects and has a snapshot of its
settings, hooks and references. So using it writes nothing in the project, nor in its `.git`.
"""

import os
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from itertools import count
from tempfile import gettempdir
from typing import NamedTuple

from ..access import Access
from ..base.errors import GateError
from ..base.git import Repository, environment
from ..base.paths import join, overlap, parent, within
from ..system import platform
from .ignored_files import Mirror, make_way, remove

Files = dict[str, tuple[bytes, bool | None] | None]
"""Each of git's names has a text and whether it is executable, if that is known, or else goes."""

_SHARED_STATE = ("hooks", "info", "shallow", "git-crypt")
_OWN_SETTINGS = (
    *("include.", "includeif.", "extensions.", "core.repositoryformatversion"),
    *("core.worktree", "core.bare", "core.splitindex", "submodule.recurse"),
)


class Removal(NamedTuple):
    removed: int
    in_use: list[str]
    """The folders of these copies stay, since a command runs in them."""


class PrivateCopy:
    def __init__(self, real: Repository, slot: str, lock: int, private: tuple[str, ...]) -> None:
        top = _tree(slot, real.top)
        self.repository = Repository(top, join(top, ".git"), join(top, ".git"))
        self.mirror = Mirror(real.top, top)
        self.lock = lock
        """A process that is given this descriptor keeps the copy in use, should it outlive us."""
        self._real, self._slot, self._private = real, slot, private

    def reset(self, base: str | None, branch: str | None, *, for_hooks: bool = False) -> None:
        """Check a commit out, beside the ignored files. `for_hooks`, only hooks need those."""
        real, copy = self._real, self.repository
        self._make_git_folder(base, branch)
        copy.run("clean", "-ffdq", seconds=None)
        if not for_hooks or self._has_hooks():
            status = real.status("--ignored=matching")
            names = [name.rstrip("/") for name, letters in status.items() if letters == "!!"]
            record = join(self._slot, "ignored.json")
            self.mirror.update([*names, *self._submodules()], record, self._private)
        copy.run("read-tree", "--reset", "-u", copy.or_empty(base), seconds=None)

    def write(self, files: Files) -> None:
        top = self.repository.top
        for name, file in sorted(files.items(), key=lambda item: item[1] is not None):
            make_way(top, name)
            path = join(top, name)
            was_executable = os.path.isfile(path) and os.access(path, os.X_OK)
            remove(path)
            if file:
                with open(path, "xb") as opened:
                    opened.write(file[0])
                os.chmod(path, 0o755 if (was_executable if file[1] is None else file[1]) else 0o644)
            elif parent(path) != top and not os.listdir(parent(path)):
                os.removedirs(parent(path))

    def environment(self) -> dict[str, str]:
        return {name: self.mirror.moved(value) for name, value in environment().items()}

    def _make_git_folder(self, base: str | None, branch: str | None) -> None:
        real, folder = self._real, self.repository.git_dir
        os.makedirs(folder, exist_ok=True)
        # The index spares a checkout. All else goes, such as the locks of a git that was killed.
        for name in set(os.listdir(folder)) - {"index"}:
            remove(join(folder, name))
        for name in ("objects/info", "refs"):
            os.makedirs(join(folder, name))
        for name in _SHARED_STATE:
            self.mirror.copy_tree(join(real.common_dir, name), join(folder, name))
        rows = os.fsdecode(real.run("for-each-ref", "--format=%(refname) %(objectname)"))
        refs = dict(row.split(" ") for row in rows.split("\n")[:-1])
        refs.pop("refs/stash", None)
        if branch and base:
            refs[f"refs/heads/{branch}"] = base
        texts = {
            "HEAD": f"ref: refs/heads/{branch}\n" if branch else f"{base}\n",
            "packed-refs": "".join(f"{target} {name}\n" for name, target in refs.items()),
            "objects/info/alternates": join(real.common_dir, "objects\n"),
            "config": "".join(self._settings()),
        }
        for name, text in texts.items():
            with open(join(folder, name), "wb") as file:
                file.write(os.fsencode(text))

    def _settings(self) -> Iterator[str]:
        """Yield the settings as they apply in the project, where some depend on its path."""
        rows = [f"lfs.storage\n{join(self._real.common_dir, 'lfs')}"]
        for row in self._real.names("config", "--list", "-z"):
            if row.startswith("extensions.objectformat\n"):
                rows += ["core.repositoryformatversion\n1", row]
            elif not row.startswith(_OWN_SETTINGS):
                rows.append(self.mirror.moved(row) if row.startswith("core.hookspath") else row)
        for row in rows:
            key, has_value, value = row.partition("\n")
            section, _, name = key.rpartition(".")
            section, has_subsection, subsection = section.partition(".")
            header = f"{section} {_quoted(subsection)}" if has_subsection else section
            yield f"[{header}]\n{name} = {_quoted(value) if has_value else 'true'}\n"

    def _has_hooks(self) -> bool:
        hooks = join(self.repository.git_dir, "hooks")
        elsewhere = self.repository.ask("config", "--get-regexp", r"^(core\.hookspath$|hook\.)")
        return bool(elsewhere or (os.path.isdir(hooks) and os.listdir(hooks)))

    def _submodules(self) -> Iterator[str]:
        if os.path.exists(join(self._real.top, ".gitmodules")):
            for row in self._real.names("ls-files", "--stage", "-z"):
                if row.startswith("160000"):
                    yield row.partition("\t")[2]


@contextmanager
def private_copy(access: Access, real: Repository, names: Sequence[str]) -> Generator[PrivateCopy]:
    """Take the first of these names' copies that is not in use. It gets none of the store."""
    private = files.private if (files := access.backend.working_copy) else ()
    home = _home(create=True)
    key = sha256(os.fsencode("\0".join([real.top, *sorted(names)]))).hexdigest()[:12]
    for number in count(1):
        with _locked(slot := join(home, f"{key}-{number}")) as lock:
            if lock is not None:
                os.makedirs(slot, exist_ok=True)
                with open(join(slot, "project"), "wb") as file:
                    file.write(os.fsencode(real.top))
                yield PrivateCopy(real, slot, lock, (*private, home + "/"))
                return


def remove_copies(places: Sequence[str] | None, *, dry_run: bool) -> Removal:
    """Remove the idle copies of the projects at or around some places, or of all."""
    removed, in_use = 0, list[str]()
    for slot, top in _slots():
        if places is None or not os.path.isdir(top) or any(overlap(top, each) for each in places):
            with _locked(slot) as lock:
                if lock is None:
                    in_use.append(slot)
                    continue
                removed += 1
                if not dry_run:
                    remove(slot)
    return Removal(removed, in_use)


def is_copied(path: str) -> bool:
    """Tell whether any copy has a path of its project, which may be gone from there."""
    return any(
        top and within(path, top) and os.path.lexists(_tree(slot, top) + path.removeprefix(top))
        for slot, top in _slots()
    )


def _slots() -> Iterator[tuple[str, str]]:
    """Yield the folder of each copy, and the top of its project."""
    home = _home()
    for name in os.listdir(home) if os.path.exists(home) else ():
        if not name.endswith(".lock"):
            try:
                with open(join(home, f"{name}/project"), "rb") as file:
                    top = os.fsdecode(file.read())
            except OSError:
                top = ""  # Its making or its removal is under way, or was cut short.
            yield join(home, name), top


def _tree(slot: str, top: str) -> str:
    # Some test runners skip all that is below a folder whose name starts with a dot.
    return join(slot, "tree/" + (top.rpartition("/")[2].lstrip(".") or "project"))


def _home(*, create: bool = False) -> str:
    """Return the folder of all copies. They can hold secrets, so only its owner may enter it."""
    user = "" if sys.platform == "win32" else f"-{os.getuid()}"
    try:
        temporary = gettempdir()
    except FileNotFoundError:  # It writes a file to find out, and the disk is full.
        temporary = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
    home = join(os.path.realpath(temporary).replace(os.sep, "/"), f"casgate-copies{user}")
    if create:
        os.makedirs(home, 0o700, exist_ok=True)
    elif not os.path.lexists(home):
        return home
    found = os.lstat(home)
    if sys.platform != "win32" and (found.st_uid != os.getuid() or found.st_mode & 0o077):
        why = f"{home} is not a folder of yours alone. Remove it, or set TMPDIR to another place."
        raise GateError("io_error", why)
    return home


@contextmanager
def _locked(slot: str) -> Generator[int | None]:
    lock = os.open(f"{slot}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    is_ours = False
    try:
        is_ours = platform.try_lock(lock)
        yield lock if is_ours else None
    finally:
        if is_ours:
            platform.unlock(lock)  # A daemon that was started in the copy must not keep it.
        os.close(lock)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
