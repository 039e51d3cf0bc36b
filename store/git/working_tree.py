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
from ..base.records import GIT, OUTSIDE, SEEN, State, VersionRow
from ..db.tables import history, undone, versions
from ..history.in_git import holds
from ..view import View
from ..working_copy.authorship import Authorship
from .branches import Record, by_path
from .carrying import Text, bring_like
from .shares import Shares
from .steps import Owner, Uncommitted, lineage, uncommitted

_COMMITS_SEARCHED = 50


class Committed(NamedTuple):
    """Holds what git has of a file: HEAD's text, and the changes that went to branches."""

    path: str
    head: Text = None
    taken: Sequence[Record] = ()
    now: Text = None

    def text(self, branches: Collection[str | None] | None = None) -> Text:
        """Return HEAD's text with the work on some branches, or on all."""
        text = self.head
        for record in self.taken:
            if branches is None or record.branch in branches:
                text = bring_like(self.path, *record.files[0][2:], text, self.now)
        return text


class ChangedFile(NamedTuple):
    path: str
    source: str
    """git has the file at this path. It is `path`, unless a move is not committed yet."""
    mover: Owner | None
    shares: Shares
    committed: Committed
    """This is what git has at `source`."""
    head: Text = None
    """This is HEAD's text at `path`."""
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
    def is_clean(self) -> bool:
        """Tell whether the folder has it as HEAD does, so that it differs from a branch alone."""
        return self.head == self.shares.now

    @property
    def owners(self) -> list[Owner]:
        return list(dict.fromkeys(filter(None, [*self.shares.owners, self.mover])))


def changed_files(
    view: View, repository: Repository, places: Collection[str], records: Sequence[Record] = ()
) -> list[ChangedFile]:
    """Compare the files at or below the places with HEAD, and with the work in some records.

    A file that a record names is listed even if it has no owners.
    """
    view.backend.snapshot([], reading=True)  # This settles a commit that a crash cut short.
    taken = by_path(repository, records)
    dirty = {join(repository.top, name): letters for name, letters in repository.status().items()}
    # A file that is back to HEAD's text may still differ from a branch's.
    dirty = dict.fromkeys(taken, " M") | dirty
    places = set(places)
    paths = sorted(p for p in dirty if not places.isdisjoint(upwards(p)) and view.access.allows(p))
    authors = _recent_authors(view, paths)
    known = _changed_by_agents(view, paths, authors) | taken.keys()
    tree = _Tree(view, authors, repository, taken, dirty, {})
    tree.load(known)
    files = [tree.compare(path) if path in known else tree.unread(path) for path in paths]
    left = {each.source for each in files if each.source != each.path}
    return [
        each
        for each in files
        if (each.owners or each.committed.taken)
        and (each.path not in left or os.path.lexists(each.path))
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
                yield _with_shares(view, _state(view, path), entries, Committed(source, start))


class _Tree(NamedTuple):
    view: View
    authors: dict[str, Owner]
    """These made the changes that are not recorded yet."""
    repository: Repository
    taken: dict[str, list[Record]]
    dirty: dict[str, str]
    """This holds the two letters that `git status` gives each path."""
    blobs: dict[str, tuple[str, bytes] | None]
    """This holds git's id and text for each path that has been loaded."""

    def load(self, paths: Iterable[str]) -> None:
        """Fetch texts together, since starting git for each file would take far longer."""
        paths = [each for each in paths if each not in self.blobs]
        ids = self.repository.blobs_at("HEAD", paths)
        blobs = zip(ids.values(), self.repository.checked_out(ids.items()), strict=True)
        self.blobs.update(dict.fromkeys(paths) | dict(zip(ids, blobs, strict=True)))

    def unread(self, path: str) -> ChangedFile:
        """Describe a change from outside. Words stand in for the texts, which are not read."""
        status = self.dirty[path]
        committed = None if status == "??" or "A" in status else b"old"
        texts = committed, None if "D" in status else b"new"
        shares = Shares(self.view, path, texts, Uncommitted([], []))
        return ChangedFile(path, path, None, shares, Committed(path, committed))

    def compare(self, path: str) -> ChangedFile:
        state = _state(self.view, path)
        if not state.head:
            return self.unread(path)
        entries = lineage(self.view, head := state.head)
        if not head.id:  # The store could not take it, as in a sandbox.
            if owner := self.authors.get(path):
                head = head._replace(agent=owner.name, candidates=owner.candidates, action="write")
            entries = [head, *(each for each in entries if each.number < head.number)]
        # A name that the file has left is still dirty while its move is not committed.
        names = [each.path for each in entries if each.path != path and each.path in self.dirty]
        names = [*filter(self.view.access.allows, dict.fromkeys(names)), path]
        self.load(names)
        found = [self._committed(each, entries, state) for each in names]
        if any(each.taken for each in found):
            entries = _with_undos_as_own(self.view, entries)
        committed = next((each for each in found[:-1] if each.text() is not None), found[-1])
        file = _with_shares(self.view, state, entries, committed, self)
        return file._replace(head=found[-1].head)

    def had(self, version: VersionRow) -> bool:
        """Tell whether one of the latest commits has a version's text at its path."""
        repository, text = self.repository, self.view.text_of(version)
        name = repository.name_of(version.path)
        blob = repository.ask("hash-object", f"--path={name}", "--stdin", stdin=text or b"")
        earlier = repository.blob_ids([f"HEAD~{n}:{name}" for n in range(_COMMITS_SEARCHED)])
        return text is not None and (blob or b"").decode().strip() in earlier

    def _committed(self, path: str, entries: list[VersionRow], state: State) -> Committed:
        blob = self.blobs[path]
        head = self._text(*blob, path, entries, state) if blob else None
        taken = [each for each in self.taken.get(path, ()) if self._stays(each, path, entries)]
        return Committed(path, head, taken, state.read(0, state.size) if taken else None)

    def _stays(self, record: Record, path: str, entries: list[VersionRow]) -> bool:
        """Work that git or a person has wiped from the folder is the branch's alone."""
        before, after = record.files[0][2:]
        later = [each for each in entries if each.id > record.version and each.path == path]
        while later and later[-1].agent not in (OUTSIDE, GIT):
            later.pop()
        for entry in later:
            text = self.view.text_of(entry)
            if holds(path, before, after, text):
                break
            if entry.agent in (OUTSIDE, GIT) and holds(path, after, before, text):
                return False
        return True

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
    found: Committed,
    tree: _Tree | None = None,
) -> ChangedFile:
    source, committed = found.path, found.text()
    now = state.read(0, state.size) if state.kind == "file" else None
    work = uncommitted(view, entries, committed) if now != committed else Uncommitted([], [])
    if tree and work.steps and work.steps[0].is_unknown and tree.had(work.steps[0].after):
        del work.steps[0]  # The history starts with git's own text, and not with a person's edits.
    shares = Shares(view, state.path, (committed, now), work)
    mover = None
    if source != state.path:
        mover = next(Owner.of(each) for each in entries if each.other and each.digest)
    return ChangedFile(state.path, source, mover, shares, found, found.head, entries)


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
        if names:  # To the branch it is new work, even if the folder has had that text before.
            entry = entry._replace(action="edit")
        if entry.id in undos and entry.action != "revert":  # A redo leads back to the first author.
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
