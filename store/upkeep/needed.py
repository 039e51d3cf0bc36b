"""Says which old versions `prune` must keep, since drafts or uncommitted work depend on them."""

from collections import defaultdict

from ..backend import Backend
from ..base.git import Repository, repository_of
from ..base.limits import DRAFT_SECONDS
from ..base.paths import join, overlap, parent
from ..base.signing import number_in
from ..db.tables import codec, drafts, removal
from ..db.tables.sql import Sql

_CLOCK_SLACK = 60


class Needed:
    """Knows the lowest number that each path must keep."""

    def __init__(self) -> None:
        self._lowest: dict[str, int] = {}
        self._drafts: set[str] = set()
        self._since = 0.0

    def has(self, path: str, number: int) -> bool:
        return number >= self._lowest.get(path, number + 1)

    def add_drafts(self, sql: Sql) -> None:
        """Keep what the waiting drafts could be merged from. A later call adds the new ones."""
        now = sql.now()
        for name in drafts.open_since(sql, max(self._since, now - DRAFT_SECONDS)):
            if name not in self._drafts and (draft := drafts.get(sql, name)):
                self._drafts.add(name)
                batch = codec.unpack_batch(draft.body)
                for path, version in batch.depends_on:
                    self.add(sql, path, number_in(version))
                for change in batch.changes:
                    self.add(sql, change.path, number_in(change.expected_version or ""))
                    self.add(sql, change.path, change.number)
        self._since = now - _CLOCK_SLACK

    def add(self, sql: Sql, path: str, number: int | None) -> None:
        """Keep a number and all later ones, under the file's other names too."""
        pending = [path]
        while number and pending:
            if not self.has(path := pending.pop(), number):
                self._lowest[path] = number
                pending += removal.other_names(sql, path, number)


def uncommitted(backend: Backend, place: str | None) -> list[str]:
    """Find the files that agents have changed and git has not committed, in a place's repositories.

    Only such a file's whole history tells whose lines are whose. If git fails, all of them count.
    """
    if not backend.working_copy:
        return []
    with backend.tables() as sql:
        by_agents = removal.changed_by_agents(sql)
    repositories = {folder: repository_of(folder) for folder in set(map(parent, by_agents))}
    grouped = defaultdict[Repository, list[str]](list)
    for path in by_agents:
        if (each := repositories[parent(path)]) and overlap(each.top, place or each.top):
            grouped[each].append(path)
    found: list[str] = []
    for each, paths in grouped.items():
        changed = each.changed_among(paths)
        found += paths if changed is None else {*changed, *_stashed(each)}.intersection(paths)
    return found


def _stashed(repository: Repository) -> list[str]:
    if not (stashes := repository.earlier("refs/stash")):
        return []
    # A stash keeps its untracked files in its third parent, if it has any.
    commits = [*stashes, *(f"{each}^3" for each in stashes)]
    which = ("--no-walk", "--ignore-missing", "--root", "-m", "--first-parent", *commits)
    shape = ("-z", "--format=", "--name-only", "--no-renames", "--no-show-signature")
    return [join(repository.top, name) for name in repository.names("log", *shape, *which, "--")]
