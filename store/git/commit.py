"""Makes a git commit in a private copy, where git itself stages the files and runs the hooks."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from threading import Event
from typing import NamedTuple

from ..base.errors import GateError
from ..base.git import Repository, command
from ..base.paths import join
from .private_copy import Files, PrivateCopy

_UNFINISHED_REFS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_OUTPUT_CHARS = 20_000
_POLL_SECONDS = 0.05


class Attempt(NamedTuple):
    commit: str | None
    """It is None if git or a hook refused."""
    output: list[str]
    fixes: dict[str, tuple[bytes | None, bytes | None]]
    """Hooks changed the files of these names, from one text to the other."""


def check_idle(repository: Repository) -> None:
    # A reftable has no files for these references.
    jobs = [_UNFINISHED_REFS[name] for name in repository.objects([*_UNFINISHED_REFS], data=False)]
    if any(os.path.exists(join(repository.git_dir, f"rebase-{s}")) for s in ("merge", "apply")):
        jobs.append("rebase")
    if jobs:
        why = f"git is in the middle of a {jobs[-1]}. Finish or abort it first."
        raise GateError("conflict", why)
    # A stash that was popped can leave these, and a commit would mark them as resolved.
    if repository.run("ls-files", "--unmerged"):
        raise GateError("conflict", "git has files with conflicts. Resolve and add them first.")


def check_branch(repository: Repository, branch: str) -> None:
    """Refuse a branch that cannot be moved without touching some folder."""
    is_valid = repository.ask("check-ref-format", f"refs/heads/{branch}") is not None
    if not is_valid or branch.startswith("-") or branch == "HEAD":
        raise GateError("invalid_arguments", f"{branch!r} is not a name that git gives a branch.")
    if branch == repository.branch():
        why = f"{branch} is checked out here. To commit on it, leave out --branch."
        raise GateError("invalid_arguments", why)
    trees = os.fsdecode(repository.run("worktree", "list", "--porcelain")).split("\n")
    if f"branch refs/heads/{branch}" in trees:
        why = f"{branch} is checked out in another worktree. Name another branch."
        raise GateError("invalid_arguments", why)


def check_writable(repository: Repository) -> None:
    """Refuse before any hook has run. Only a try tells, since a sandbox leaves the modes alone."""
    try:
        tempfile.TemporaryFile(dir=repository.common_dir).close()
    except OSError as error:
        why = f"Cannot write in {repository.common_dir}: {error.strerror}."
        raise GateError("not_allowed", f"{why} If this is a sandbox, commit outside it.") from None


def check_not_cancelled(cancel: Event | None) -> None:
    if cancel and cancel.is_set():
        raise GateError("conflict", "Cancelled. Nothing was committed.", reason="cancelled")


def commit_in(
    copy: PrivateCopy, files: Files, author: str, message: str, cancel: Event | None
) -> Attempt:
    """Commit the files that have been written to a copy."""
    repository = copy.repository
    # This is `git add` for a list of names, which that would match one by one against every file.
    words = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
    repository.run(*words, stdin=os.fsencode("".join(f"{n}\0" for n in files)), seconds=None)
    planned = repository.run("write-tree").decode().strip()
    with open(file := join(repository.git_dir, "MESSAGE"), "wb") as opened:
        opened.write(message.encode(errors="replace"))
    env = copy.environment() | {"GIT_AUTHOR_NAME": author}
    status, said = _run(command("commit", "--quiet", f"--file={file}"), copy, env, cancel)
    fixes: dict[str, tuple[bytes | None, bytes | None]] = {}
    words = ("diff", "--name-only", "-z", "--no-renames", "--ignore-submodules", planned, "--")
    for name in repository.names(*words):
        path = join(repository.top, name)
        if name in files:
            before = (written := files[name]) and written[0]
        else:
            before = repository.ask("cat-file", "--filters", f"{planned}:{name}")
        if not os.path.islink(path) and before != (after := _text_at(path)):
            fixes[name] = before, after
    output = copy.mirror.moved_back(said)[-_OUTPUT_CHARS:].strip().splitlines()
    return Attempt(None if status else repository.commit_at("HEAD"), output, fixes)


def send(copy: PrivateCopy, real: Repository, commit: str, base: str | None) -> None:
    """Give the real repository the objects of a commit that was made in a copy."""
    wanted = f"{commit}\n" + (f"^{base}\n" if base else "")
    words = ("pack-objects", "-q", "--revs", "--local", "--stdout")
    pack = copy.repository.run(*words, stdin=wanted.encode(), seconds=None)
    real.run("unpack-objects", "-q", stdin=pack, seconds=None)


def _run(
    words: list[str], copy: PrivateCopy, env: Mapping[str, str], cancel: Event | None
) -> tuple[int, str]:
    """Return git's status and all that it said. A pipe would wait for a hook's daemons too."""
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            words,
            cwd=copy.repository.top,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=() if sys.platform == "win32" else (copy.lock,),
            # A command's hooks keep its terminal, for Ctrl-C and for a signing key's passphrase.
            start_new_session=cancel is not None,
        ) as git,
    ):
        while cancel and git.poll() is None:
            if cancel.wait(_POLL_SECONDS):
                _kill_with_hooks(git)
                break
        git.wait()
        check_not_cancelled(cancel)
        output.seek(0)
        return git.returncode, output.read().decode(errors="replace")


def _kill_with_hooks(git: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        git.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(git.pid, signal.SIGKILL)


def _text_at(path: str) -> bytes | None:
    with (
        suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError),
        open(path, "rb") as file,
    ):
        return file.read()
    return None
