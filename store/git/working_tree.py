"""Lists the files that differ from git's, each with its owners' shares."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..base.digest import digest_of
from ..base.errors import GateError
from ..base.git import Repository
from ..base.limits import MAX_FILE_BYTES
from ..base.names import author, conversation_of
from ..base.paths import join, upwards
from ..base.records import OUTSIDE, SEEN, State, VersionRow
from ..db.tables import history, undone, versions
from ..view import View
from ..working_copy.authorship import Authorship
from .shares import Shares
from .steps import Owner, Uncommitted, lineage, uncommitted

_COMMITS_SEARCHED = 50


class ChangedFile(NamedTuple):
    path: str
    source: str
    """git has the file at this path. It is `path`, unless a move is not committed yet."""
    mover: Owner | None
    shares: Shares
    versions: Sequence[VersionRow] = ()
    """The newest comes first."""

    def uncommitted_versions(self) -> Iterator[VersionRow]:
        spans = [(s.before.number if s.before else 0, s.after.number) for s in self.shares.steps()]
        arrived = next((each.number for each in self.versions if each.path == self.source), 0)
        for each in self.versions:
            is_move = each.other and each.number > arrived
            if is_move or any(start < each.number <= end for start, end in spans):
                yield each

    @property
    def owners(self) -> list[Owner]:
        return list(dict.fromkeys(filter(None, [*self.shares.owners, self.mover])))


def changed_files(
    view: View, repository: Repository, places: Collection[str], tip: str | None = None
) -> list[ChangedFile]:
    """Compare the files at or below the places with HEAD, or with another branch's tip."""
    view.backend.snapshot([], reading=True)  # This settles a commit that a crash cut short.
    status = repository.status()
    if tip:
        # A file that is back to HEAD's text may still differ from the branch's.
        words = ("log", "-z", "--format=", "--name-only", "--no-renames", "--ignore-missing")
        status = dict.fromkeys(repository.names(*words, tip, "^HEAD", "--"), " M") | status
    dirty = {join(repository.top, name): letters for name, letters in status.items()}
    places = set(places)
    paths = sorted(p for p in dirty if not places.isdisjoint(upwards(p)) and view.access.allows(p))
    authors = _recent_authors(view, paths)
    known = _changed_by_agents(view, paths, authors)
    tree = _Tree(view, authors, repository, tip, dirty, {})
    tree.load(known)
    files = [tree.compare(path) if path in known else tree.unread(path) for path in paths]
    left = {each.source for each in files if each.source != each.path}
    return [
        each
        for each in files
        if each.owners and (each.path not in left or os.path.lexists(each.path))
    ]


def whole_history(view: View, place: str) -> Iterator[ChangedFile]:
    """Compare each file with the oldest text of it that is known, for where there is no git."""
    with view.backend.tables() as sql:
        heads = versions.heads(sql, [place]) | versions.heads_in(sql, place)
    for path in sorted(_changed_by_agents(view, list(heads))):
        head = heads[path][0]
        departed = head.other and not head.digest
        if not departed and view.access.allows(path):
            entries = lineage(view, head)
            first = entries[-1]
            found = first.action == SEEN or first.number > 1
            start = view.text_of(first) if found else None
            source = first.path if start is not None else path
            if view.access.allows(source) and (start is not None or not found):
                yield _with_shares(view, _state(view, path), entries, source, start)


class _Tree(NamedTuple):
    view: View
    authors: dict[str, Owner]
    """These made the changes that are not recorded yet."""
    repository: Repository
    tip: str | None
    dirty: dict[str, str]
    """This holds the two letters that `git status` gives each path."""
    blobs: dict[str, tuple[str, bytes] | None]
    """This holds git's id and text for each path that has been loaded."""

    def load(self, paths: Iterable[str]) -> None:
        """Fetch texts together, since starting git for each file would take far longer."""
        paths = [each for each in paths if each not in self.blobs]
        ids = self.repository.blobs_at(self.tip or "HEAD", paths)
        blobs = zip(ids.values(), self.repository.checked_out(ids.items()), strict=True)
        self.blobs.update(dict.fromkeys(paths) | dict(zip(ids, blobs, strict=True)))

    def unread(self, path: str) -> ChangedFile:
        """Describe a change from outside. Words stand in for the texts, which are not read."""
        status = self.dirty[path]
        committed = None if status == "??" or "A" in status else b"old"
        texts = committed, None if "D" in status else b"new"
        return ChangedFile(path, path, None, Shares(self.view, path, texts, Uncommitted([], [])))

    def compare(self, path: str) -> ChangedFile:
        state = _state(self.view, path)
        if not state.head:
            return self.unread(path)
        entries = lineage(self.view, head := state.head)
        if not head.id:  # The store could not take it, as in a sandbox.
            if owner := self.authors.get(path):
                head = head._replace(agent=owner.name, candidates=owner.candidates, action="write")
            entries = [head, *(each for each in entries if each.number < head.number)]
        if self.tip:
            entries = _with_undos_as_own(self.view, entries)
        # A name that the file has left is still dirty while its move is not committed.
        names = [each.path for each in entries if each.path != path and each.path in self.dirty]
        names = [*filter(self.view.access.allows, dict.fromkeys(names)), path]
        self.load(names)
        source, blob = next(((n, self.blobs[n]) for n in names if self.blobs[n]), (path, None))
        committed = self._text(*blob, source, entries, state) if blob else None
        return _with_shares(self.view, state, entries, source, committed, self)

    def had(self, version: VersionRow) -> bool:
        """Tell whether one of the latest commits has a version's text at its path."""
        repository, text = self.repository, self.view.text_of(version)
        name = repository.name_of(version.path)
        blob = repository.ask("hash-object", f"--path={name}", "--stdin", stdin=text or b"")
        earlier = repository.blob_ids([f"HEAD~{n}:{name}" for n in range(_COMMITS_SEARCHED)])
        return text is not None and (blob or b"").decode().strip() in earlier

    def _text(
        self, blob: str, data: bytes, path: str, entries: list[VersionRow], state: State
    ) -> bytes:
        """Return a blob with the line endings that the folder has, if to git they are the same."""
        name = f"--path={self.repository.name_of(path)}"
        if digest_of(data) not in {each.digest for each in entries}:
            converted = data.replace(b"\r\n", b"\n")
            if b"\r\n" in state.read(0, state.size):
                converted = converted.replace(b"\n", b"\r\n")
            if converted != data:
                same = self.repository.run("hash-object", name, "--stdin", stdin=converted)
                return converted if same.decode().strip() == blob else data
        return data


def _state(view: View, path: str) -> State:
    """Look at a file, and record any change from outside. A link counts as unknown."""
    try:
        if not view.access.is_link(path):
            state = View(view.access, reading=True).state(path, lazy=True)
            if state.size <= MAX_FILE_BYTES:
                return state
    except GateError as error:
        if error.code == "busy":
            raise
    return State(path, "absent")


def _with_shares(
    view: View,
    state: State,
    entries: list[VersionRow],
    source: str,
    committed: bytes | None,
    tree: _Tree | None = None,
) -> ChangedFile:
    now = state.read(0, state.size) if state.kind == "file" else None
    work = uncommitted(view, entries, committed) if now != committed else Uncommitted([], [])
    if tree and work.steps and work.steps[0].is_unknown and tree.had(work.steps[0].after):
        del work.steps[0]  # The history starts with git's own text, and not with a person's edits.
    checked_out = not (tree and tree.tip)
    shares = Shares(view, state.path, (committed, now), work, checked_out=checked_out)
    mover = None
    if source != state.path:
        mover = next(Owner.of(each) for each in entries if each.other and each.digest)
    return ChangedFile(state.path, source, mover, shares, entries)


def _with_undos_as_own(view: View, entries: list[VersionRow]) -> list[VersionRow]:
    """Put each undo under the author of what it took back, so that their branch follows it."""
    with view.backend.tables() as sql:
        undos = undone.commits(sql, entries)
    authors = defaultdict[int, set[str]](set)
    found: list[VersionRow] = []
    for entry in reversed(entries):
        if len(names := sorted(authors[entry.commit])) > 1:
            entry = entry._replace(agent=OUTSIDE, candidates=tuple(names))
        elif names:
            entry = entry._replace(agent=names[0], candidates=())
        if names and found and found[-1].action == "delete":  # The branch gets the file anew.
            entry = entry._replace(action="create")
        if entry.id in undos:
            authors[undos[entry.id]].add(conversation_of(entry.agent))
        found.append(entry)
    return found[::-1]


def _changed_by_agents(view: View, paths: list[str], perhaps: Iterable[str] = ()) -> set[str]:
    """Only these paths are read, since a look stores the text of a file that nobody has named."""
    with view.backend.tables() as sql:
        is_sure = dict.fromkeys(perhaps, False) | history.changed_by_agents(sql, paths)
    files, unsure = view.backend.working_copy, [path for path in is_sure if not is_sure[path]]
    return is_sure.keys() - (files.private_among(unsure, view.access.serves) if files else ())


def _recent_authors(view: View, paths: list[str]) -> dict[str, Owner]:
    """Find the files that commands have just changed, which no scan may have seen yet."""
    if not (files := view.backend.working_copy):
        return {}
    with view.backend.tables() as sql:
        authorship = Authorship(sql, files.is_alive)
        near = list(filter(authorship.is_in_reach, paths))
        heads = versions.heads(sql, near)
        found = {path: authorship.of(path, is_new=path not in heads) for path in near}
    owners = {path: Owner(author(each.agent), each.candidates) for path, each in found.items()}
    return {path: owner for path, owner in owners.items() if owner != Owner(OUTSIDE)}
