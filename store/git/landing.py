"""Moves a branch to a finished commit, and brings the user's index along if that is checked out.

This runs in a process of its own, out of reach of the signals that stop a command. Stopped half
way, it would leave a lock, or an index with which the next plain commit takes this one back.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..base.errors import GateError
from ..base.git import Repository, command, environment
from . import branches

_LOCK_SECONDS = 1


class Move(NamedTuple):
    branch: str | None
    old: str | None
    new: str
    checked_out: bool
    reason: str
    merged: list[str] | None = None
    """In a pull, the files of these names have their new texts already, and git writes the rest."""
    done: Sequence[str] = ()
    """The branch records of these commits end with the move."""


class _Entry(NamedTuple):
    """Holds one entry of an index. A mode of zeros stands for none."""

    mode: str
    blob: str


def land(repository: Repository, move: Move) -> list[str] | None:
    """Return warnings, or None if another commit or checkout came first."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    said, complaint = child.communicate(json.dumps([repository, move]).encode())
    if child.returncode:
        raise GateError(
            "io_error", f"The branch was not moved. {complaint.decode(errors='replace')}"
        )
    answer = json.loads(said)
    if "error" in answer:
        raise GateError(answer["error"], answer["message"])
    return answer["warnings"]


def _land(repository: Repository, move: Move) -> list[str] | None:
    ref = "HEAD" if move.checked_out else f"refs/heads/{move.branch}"
    with subprocess.Popen(
        command("update-ref", "--create-reflog", "-m", move.reason, "--stdin"),
        cwd=repository.top,
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as git:
        assert git.stdin and git.stdout
        # From `prepare` on, git has the reference locked. It lets go if its input just ends.
        old = move.old or "0" * len(move.new)
        git.stdin.write(os.fsencode(f"start\nupdate {ref} {move.new} {old}\nprepare\n"))
        git.stdin.flush()
        is_locked = any(line.startswith(b"prepare: ok") for line in git.stdout)
        switched = move.checked_out and repository.branch() != move.branch
        if switched or (not is_locked and repository.commit_at(ref) != move.old):
            return None
        warnings = _advance_index(repository, move) if is_locked and move.checked_out else []
        _, complaint = git.communicate(b"commit\n" if is_locked else None)
    if git.returncode:
        said = complaint.decode(errors="replace").strip()
        raise GateError(
            "busy" if ".lock" in said else "io_error", f"git did not move {ref}. {said}"
        )
    branches.drop(repository, move.done)
    return warnings


def _advance_index(repository: Repository, move: Move) -> list[str]:
    """Stage what was committed, and return a warning for each staged text that had to make way."""
    rows = (row.partition("\t") for row in repository.names("ls-files", "--stage", "-z"))
    staged = {name: _Entry(*about.split()[:2]) for about, _, name in rows}
    nothing = _Entry("000000", "0" * len(move.new))
    changed = repository.names("diff-tree", "-r", "-z", repository.or_empty(move.old), move.new)
    updates: dict[str, _Entry] = {}
    targets: dict[str, _Entry] = {}
    warnings: list[str] = []
    for about, name in zip(changed[::2], changed[1::2], strict=True):
        fields = about[1:].split()
        before, after = _Entry(fields[0], fields[2]), _Entry(fields[1], fields[3])
        theirs, targets[name] = staged.get(name, nothing), after
        if theirs == before:
            updates[name] = after
        elif theirs in (nothing, after):
            continue
        elif both := _combined(repository, name, before, after, theirs):
            updates[name] = both
        elif theirs.blob.encode() != (repository.ask("hash-object", "--", name) or b"").strip():
            updates[name] = after
            dropped = repository.objects([theirs.blob]).get(theirs.blob)
            if dropped and dropped.data:  # `git add -N` stages no text.
                warnings.append(
                    f"An earlier text of {name} was staged, and is not any more. To see it, run "
                    f"`git show {theirs.blob}`."
                )
    if move.merged is not None:
        # git leaves a file alone, however changed, if its entry is the new commit's already.
        kept = set(move.merged).intersection(targets)
        _update_index(repository, {name: targets[name] for name in kept})
        try:
            repository.ask("update-index", "-q", "--refresh")
            words = ("read-tree", "-m", "-u", repository.or_empty(move.old), move.new)
            repository.run(*words, seconds=None)
        finally:
            _update_index(repository, {name: staged.get(name, nothing) for name in kept})
        updates = {name: updates[name] for name in kept.intersection(updates)}
    _update_index(repository, updates)
    return warnings


def _combined(
    repository: Repository, name: str, before: _Entry, after: _Entry, staged: _Entry
) -> _Entry | None:
    """Make the committed change in the staged text, unless the two clash."""
    from ..merge.transplant import transplant_bytes  # Few commits need it.

    ids = [before.blob, after.blob, staged.blob]
    found = repository.objects(ids)
    if found.keys() != set(ids):
        return None
    if (both := transplant_bytes(name, *(found[each].data for each in ids))) is None:
        return None
    blob = repository.run("hash-object", "-w", "--no-filters", "--stdin", stdin=both)
    return _Entry(after.mode if staged.mode == before.mode else staged.mode, blob.decode().strip())


def _update_index(repository: Repository, updates: dict[str, _Entry]) -> None:
    # Removals come first, since a file may take the place of a folder.
    ordered = sorted((entry, name) for name, entry in updates.items())
    entries = "".join(f"{each.mode} {each.blob}\t{name}\0" for each, name in ordered)
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            repository.run("update-index", "-z", "--index-info", stdin=os.fsencode(entries))
            return
        except GateError as error:
            if "index.lock" not in error.message:
                raise
        if time.monotonic() > deadline:
            lock = os.path.join(repository.git_dir, "index.lock")
            raise GateError("busy", f"Another git command is running, or has left {lock}.")
        time.sleep(0.05)


def _main() -> None:
    repository, move = json.load(sys.stdin)
    try:
        answer = {"warnings": _land(Repository(*repository), Move(*move))}
    except GateError as error:
        answer = error.as_json()
    with suppress(BrokenPipeError):
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _main()
