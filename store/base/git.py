"""Finds git repositories, and runs the `git` program in them."""

import io
import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from .errors import GateError
from .paths import join, upwards

_QUERY_SECONDS = 30
_MESSAGE_CHARS = 4000
_FEW_FILES = 50
_HEADER = re.compile(rb"([0-9a-f]+) (blob|tree|commit|tag) (\d+)\n")
# A hook that git starts inherits these, and they would point every call at git's own repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# None of these may start a program that outlives the call.
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
# A look must not take the index's lock, or the user's own git commands could fail.
# It is in English, since some of what git says is parsed.
_LOOKING = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LANGUAGE": "C"}


class GitObject(NamedTuple):
    id: str
    kind: str
    data: bytes


class Repository(NamedTuple):
    top: str
    """This is the working tree's top folder."""
    git_dir: str
    """This holds the working tree's own HEAD and index. It is `.git`, or what that file names."""
    common_dir: str
    """This holds the objects, the configuration and the hooks, which linked worktrees share."""
    filters_off: tuple[str, ...] = ()
    """git is run with these settings made empty."""

    def unfiltered(self) -> "Repository":
        """Return the repository with its filters off. Those are programs, which git would run."""
        keys = self.ask("config", "-z", "--name-only", "--get-regexp", r"^filter\.") or b""
        return self._replace(filters_off=tuple(os.fsdecode(keys).split("\0")[:-1]))

    def name_of(self, path: str) -> str:
        """Return git's name for a path in the working tree."""
        return path[len(self.top) :].lstrip("/") or "."

    def branch(self) -> str | None:
        """Return the branch that is checked out, or None if HEAD is detached."""
        head = _first_line(join(self.git_dir, "HEAD")).removeprefix("ref: ")
        if head == "refs/heads/.invalid":  # The references are in a reftable.
            head = os.fsdecode(self.ask("symbolic-ref", "-q", "HEAD") or b"").strip()
        return head.removeprefix("refs/heads/") if head.startswith("refs/") else None

    def run(self, *words: str, stdin: bytes = b"", seconds: float | None = _QUERY_SECONDS) -> bytes:
        """Return what git prints, or raise `io_error` with its complaint.

        Put `--` before paths, and `:(literal)` before any that git would take as a pattern.
        """
        import subprocess  # Most servers never run git.

        settings = {"GIT_CONFIG_COUNT": str(len(self.filters_off))} if self.filters_off else {}
        for index, key in enumerate(self.filters_off):
            settings |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": ""}
        try:
            done = subprocess.run(
                command(*words),
                cwd=self.top,
                env=environment() | _LOOKING | settings,
                input=stdin,
                capture_output=True,
                timeout=seconds,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GateError("io_error", f"git {words[0]} failed: {error}") from None
        if done.returncode:
            said = (done.stdout + done.stderr).decode(errors="replace").strip()[-_MESSAGE_CHARS:]
            raise GateError("io_error", f"git {words[0]} failed. {said}".strip())
        return done.stdout

    def ask(self, *words: str, stdin: bytes = b"") -> bytes | None:
        """Return what git prints, or None if it fails or is not installed."""
        try:
            return self.run(*words, stdin=stdin)
        except GateError:
            return None

    def status(self, *words: str) -> dict[str, str]:
        """Return the two letters that `git status` gives each name that differs from HEAD."""
        options = ("-z", "--porcelain", "-uall", "--no-renames", "--ignore-submodules=all")
        return {row[3:]: row[:2] for row in self.names("status", *options, *words)}

    def changed_among(self, paths: Sequence[str]) -> list[str] | None:
        """Return the paths that may differ from HEAD or are not in it, or None if git fails."""
        names = {self.name_of(path): path for path in paths}
        only = [f":(literal){name}" for name in names] if len(names) <= _FEW_FILES else []
        try:
            return [names[each] for each in self.unfiltered().status("--", *only) if each in names]
        except GateError:
            return None

    def commit_at(self, name: str) -> str | None:
        """Return the commit that a reference names, if there is one."""
        found = self.ask("rev-parse", "-q", "--verify", f"{name}^{{commit}}")
        return found.decode().strip() if found else None

    def earlier(self, ref: str) -> list[str]:
        """Return the commits in a reference's log, the newest first."""
        return (self.ask("rev-list", "-g", ref, "--") or b"").decode().split()

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    def or_empty(self, commit: str | None) -> str:
        """Return a commit, or the empty tree in place of none."""
        return commit or self.run("hash-object", "-t", "tree", "--stdin").decode().strip()

    def names(self, *words: str) -> list[str]:
        """Return the records that git prints with `-z`, which must be among the words."""
        return os.fsdecode(self.run(*words)).split("\0")[:-1]

    def objects(self, names: Sequence[str], *, data: bool = True) -> dict[str, GitObject]:
        """Read the objects that exist, by ids or by names such as `HEAD:a.txt`, in one run of git.

        No filter is run. Without `data`, only their ids and kinds are read.
        """
        # git takes its questions line by line.
        if not (names := [each for each in dict.fromkeys(names) if each and "\n" not in each]):
            return {}
        lines = os.fsencode("".join(f"{each}\n" for each in names))
        mode = "--batch" if data else "--batch-check"
        answer = io.BytesIO(self.ask("cat-file", mode, stdin=lines) or b"")
        found: dict[str, GitObject] = {}
        for name in names:
            if header := _HEADER.fullmatch(answer.readline()):
                body = answer.read(int(header[3])) if data else b""
                answer.read(1 if data else 0)
                found[name] = GitObject(header[1].decode(), header[2].decode(), body)
        return found

    def blob_ids(self, names: Sequence[str]) -> list[str | None]:
        """Return the id for each name, or None where that is no file that git has."""
        found = self.objects(names, data=False)
        blobs = {name: each.id for name, each in found.items() if each.kind == "blob"}
        return list(map(blobs.get, names))

    def blobs_at(self, commit: str, paths: Sequence[str]) -> dict[str, str]:
        """Return the id of each path's blob, where the commit has a file there."""
        asked = [f"{commit}:{self.name_of(path)}" for path in paths]
        if len(paths) > _FEW_FILES:  # git would search a folder's tree anew for each name in it.
            rows = os.fsdecode(self.ask("ls-tree", "-r", "-z", commit) or b"").split("\0")[:-1]
            ids = {name: about.split()[2] for about, name in (row.split("\t", 1) for row in rows)}
            asked = [ids.get(self.name_of(path), "") for path in paths]
        return {path: blob for path, blob in zip(paths, self.blob_ids(asked), strict=True) if blob}

    def texts_at(self, commit: str, paths: Sequence[str]) -> dict[str, bytes]:
        """Return each file that a commit has among the paths, as git would write it."""
        blobs = self.blobs_at(commit, paths)
        return dict(zip(blobs, self.checked_out(blobs.items()), strict=True))

    def checked_out(self, blobs: Iterable[tuple[str, str]]) -> list[bytes]:
        """Return each blob, which must exist, as git would write it to the path that it is with."""
        asked = (f"{blob} {self.name_of(path)}".replace("\n", "_") for path, blob in blobs)
        lines = os.fsencode("".join(f"{each}\n" for each in asked))
        # git gives the sizes from before the conversion, so only a mark tells the texts apart.
        mark, words = os.urandom(16).hex(), ("cat-file", "--filters")
        said = self.run(*words, f"--batch={mark}", stdin=lines) if lines else b""
        return [text[:-1] for text in said.split(f"{mark}\n".encode())[1:]]


def repository_of(path: str) -> Repository | None:
    """Find the working tree that a path is in, without running git. The path need not exist."""
    for top in upwards(path):
        git_dir = join(top, ".git")
        if not os.access(git_dir, os.F_OK):  # Unlike `stat`, this says no without an exception.
            continue
        if os.path.isfile(git_dir):
            git_dir = _resolved(top, _first_line(git_dir).removeprefix("gitdir: "))
        # Some sandboxes leave an empty `.git` folder behind.
        if os.path.isfile(join(git_dir, "HEAD")):
            git_dir, shared = _resolved(git_dir, ""), _first_line(join(git_dir, "commondir"))
            return Repository(top, git_dir, _resolved(git_dir, shared) if shared else git_dir)
    return None


def command(*words: str) -> list[str]:
    if not (program := _program()):
        raise GateError("io_error", "This needs the git program, which is not on the PATH.")
    return [program, *_SETTINGS, *words]


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _INHERITED}


@cache
def _program() -> str | None:
    """Find git on the PATH, and never in the current folder, where agents may write."""
    name = "git.exe" if sys.platform == "win32" else "git"
    places = (os.path.join(each, name) for each in os.get_exec_path() if os.path.isabs(each))
    return next(
        (each for each in places if os.path.isfile(each) and os.access(each, os.X_OK)), None
    )


def _first_line(file: str) -> str:
    try:
        with open(file, "rb") as opened:
            return os.fsdecode(opened.readline(4096)).rstrip("\r\n")
    except OSError:
        return ""


def _resolved(folder: str, name: str) -> str:
    return os.path.realpath(os.path.join(folder, name)).replace(os.sep, "/")
