"""Remembers what `commit --branch` has taken from the folder, for as long as a branch has it.

The commits cannot tell, since anybody may add to a branch or rewrite it. So each commit leaves a
record in `.git/casgate`, with its changes as the folder had them. It names git's blobs, and holds
no text.
"""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..base.digest import digest_of
from ..base.git import Repository
from ..base.limits import MAX_FILE_BYTES
from ..base.paths import join

_DAYS_KEPT = 30
"""A deleted branch's record is kept this long, since a pull may yet bring its work in."""


class Taken(NamedTuple):
    """Holds one file's change in one commit."""

    name: str
    agents: list[str]
    before: bytes | None
    after: bytes | None


class Record(NamedTuple):
    commit: str
    branch: str
    version: int
    """The history had come as far as the version with this id."""
    files: list[Taken]


def save(repository: Repository, record: Record) -> None:
    paths = list(by_path(repository, [record]))
    known: dict[tuple[str, bytes], str] = {}
    for commit in ("HEAD", record.commit):
        ids = repository.blobs_at(commit, paths)
        for (path, blob), text in zip(
            ids.items(), repository.checked_out(ids.items()), strict=True
        ):
            known[repository.name_of(path), text] = blob

    def named(name: str, text: bytes | None) -> tuple[str, str] | None:
        if text is None:
            return None
        # Any other text is made of committed lines too, such as HEAD's with a branch's.
        words = ("hash-object", "-w", f"--path={name}", "--stdin")
        blob = known.get((name, text)) or repository.run(*words, stdin=text).decode().strip()
        return blob, digest_of(text).hex()

    rows = [[name, by, named(name, old), named(name, new)] for name, by, old, new in record.files]
    os.makedirs(_folder(repository), exist_ok=True)
    file = join(_folder(repository), f"{time.time_ns()}-{record.commit}.json")
    with open(f"{file}.new", "w", encoding="ascii") as opened:
        json.dump([record.branch, record.version, rows], opened)
    os.replace(f"{file}.new", file)


def load(repository: Repository, commits: Collection[str] | None = None) -> list[Record]:
    """Return the records of some commits, or all. The oldest comes first.

    A change is left out if git has dropped one of its blobs, and so counts as uncommitted.
    """
    stored: list[tuple[str, str, int, list[Any]]] = []
    for file, commit in _files(repository).items():
        if commits is None or commit in commits:
            with suppress(OSError, ValueError), open(file, "rb") as opened:
                branch, version, rows = json.load(opened)
                stored.append((commit, branch, version, rows))
    ends = [(row[0], end[0]) for *_, rows in stored for row in rows for end in row[2:] if end]
    present = repository.objects([blob for _, blob in ends], data=False)
    ends = [each for each in dict.fromkeys(ends) if each[1] in present]
    asked = ((join(repository.top, name), blob) for name, blob in ends)
    texts = dict(zip(ends, repository.checked_out(asked), strict=True))

    def changes(rows: list[Any]) -> Iterator[Taken]:
        for name, agents, *own in rows:
            path = join(repository.top, name)
            with suppress(KeyError):
                old, new = (end and _as_it_was(path, texts[name, end[0]], end[1]) for end in own)
                yield Taken(name, agents, old, new)

    return [Record(*each[:3], list(changes(each[3]))) for each in stored]


def are_recorded(repository: Repository) -> bool:
    return bool(_files(repository))


def standing(repository: Repository) -> list[Record]:
    """Return the records of the work that a branch has and HEAD lacks, with that branch's name."""
    homes = _homes(repository, set(_files(repository).values()))
    return [
        each if each.branch in own else each._replace(branch=own[0])
        for each in load(repository, homes)
        for own in [homes[each.commit]]
    ]


def drop(repository: Repository, commits: Collection[str]) -> None:
    for file, commit in _files(repository).items():
        if commit in commits:
            with suppress(FileNotFoundError):
                os.unlink(file)


def tidy(repository: Repository, branch: str) -> None:
    """Drop old records, and those of commits that a branch has lost, before that moves on."""
    files = _files(repository)
    gone = set(files.values()).difference(_homes(repository, set(files.values())))
    since = time.time_ns() - _DAYS_KEPT * 86400 * 10**9
    recent = {files[f] for f in files if int(os.path.basename(f).partition("-")[0]) > since}
    lost = gone.intersection(repository.earlier(f"refs/heads/{branch}"))
    drop(repository, (gone - recent) | lost)


def by_path(repository: Repository, records: Iterable[Record]) -> dict[str, list[Record]]:
    """Split records, so that each has the changes of one file."""
    found = defaultdict[str, list[Record]](list)
    for record in records:
        for each in record.files:
            found[join(repository.top, each.name)].append(record._replace(files=[each]))
    return dict(found)


def _homes(repository: Repository, commits: set[str]) -> dict[str, list[str]]:
    """Find the branches that have each commit, or had it before they were rewritten."""

    def log(revisions: list[str], *words: str) -> list[tuple[str, str]]:
        lines = os.fsencode("".join(f"{each}\n" for each in revisions))
        options = ("--no-show-signature", "--ignore-missing", "--stdin")
        said = os.fsdecode(repository.ask("log", *words, *options, stdin=lines) or b"")
        return re.findall(r"^(\w+) (?:refs/heads/)?(.*?)(?:@\{.*)?$", said, re.MULTILINE)

    unmerged = dict(log([*commits, "^HEAD"], "--format=%H %S")) if commits else {}
    if not (commits := commits.intersection(unmerged)):
        return {}
    refs = os.fsdecode(repository.run("for-each-ref", "--format=%(refname)", "refs/heads")).split()
    present = dict.fromkeys(log([*refs, "^HEAD"], "--format=%H %S"))
    homes = defaultdict[str, list[str]](list)
    for commit, branch in present | dict.fromkeys(log(refs, "-g", "--format=%H %gD")):
        # A branch that was only set back has not been rewritten.
        if commit in commits and (
            (commit, branch) in present or not repository.contains(commit, f"refs/heads/{branch}")
        ):
            homes[commit].append(branch)
    return homes


def _folder(repository: Repository) -> str:
    return join(repository.git_dir, "casgate")


def _files(repository: Repository) -> dict[str, str]:
    """Map each record's file to its commit. The oldest comes first."""
    folder = _folder(repository)
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return {
        join(folder, name): name.removesuffix(".json").partition("-")[2]
        for name in names
        if name.endswith(".json")
    }


def _as_it_was(path: str, text: bytes, digest: str) -> bytes:
    """git may give other line endings than the folder had, and a server gets no filter's output."""

    def forms() -> Iterator[bytes]:
        yield text
        yield (plain := text.replace(b"\r\n", b"\n"))
        yield plain.replace(b"\n", b"\r\n")
        if os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                yield file.read(MAX_FILE_BYTES)

    return next((each for each in forms() if digest_of(each).hex() == digest), text)
