"""Remembers what `commit --branch` has taken from the folder, for as long as a branch has it.

The commits cannot tell, since anybody may add to a branch or rewrite it. So each commit leaves a
record in `.git/casgate`, with its changes as the folder had them.
"""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from ..base.git import Repository
from ..base.paths import join
from .carrying import Text

_DAYS_KEPT = 30
"""A deleted branch's record is kept this long, since a pull may yet bring its work in."""


class Taken(NamedTuple):
    """Holds one file's change in one commit."""

    name: str
    agents: list[str]
    before: Text
    after: Text


class Record(NamedTuple):
    commit: str
    branch: str
    version: int
    """The history had come as far as the version with this id."""
    files: list[Taken]


def save(repository: Repository, record: Record) -> None:
    os.makedirs(_folder(repository), exist_ok=True)
    rows = [[*each[:2], *(_to_json(text) for text in each[2:])] for each in record.files]
    file = join(_folder(repository), f"{time.time_ns()}-{record.commit}.json")
    with open(f"{file}.new", "w", encoding="ascii") as opened:
        json.dump([record.branch, record.version, rows], opened)
    os.replace(f"{file}.new", file)


def load(repository: Repository, commits: Collection[str] | None = None) -> list[Record]:
    """Return the records of some commits, or all. The oldest comes first."""
    found: list[Record] = []
    for file, commit in _files(repository).items():
        if commits is None or commit in commits:
            with suppress(OSError, ValueError), open(file, "rb") as opened:
                branch, version, rows = json.load(opened)
                files = [Taken(n, by, _from_json(old), _from_json(new)) for n, by, old, new in rows]
                found.append(Record(commit, branch, version, files))
    return found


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


def _to_json(text: Text) -> str | None:
    return None if text is None else text.decode("latin-1")


def _from_json(text: str | None) -> Text:
    return None if text is None else text.encode("latin-1")
