"""Replaces the versions that stand in for the source's with those, and all that led up to them."""

from collections import defaultdict
from itertools import chain

from ...access import Access
from ...backend import Backend
from ...base.chunks import chunks_by_size
from ...base.paths import is_secret
from ...base.progress import Progress
from ...base.records import VersionRow
from ...db.tables import audit, blobs, stand_ins, versions
from ...db.tables.sql import Sql
from ...db.tables.tallies import TRANSFER
from .inventory import Inventory

_COMMITS_PER_TURN = 300
"""The target's other writers wait for each turn."""
_BYTES_PER_TURN = 256 * 1024 * 1024

Commit = list[VersionRow]


def fill(source: Backend, target: Access, inventory: Inventory, progress: Progress) -> int:
    """Return how many versions were copied."""
    backend, root = target.backend, target.roots[0]
    with backend.tables() as sql:
        standing_in = stand_ins.of_files(sql, root)
        commits = _missing(sql, root, inventory, standing_in)
    writer = _Writer(source, inventory.targets, standing_in)
    done, total = 0, sum(map(len, commits))
    for turn in chunks_by_size(commits, _COMMITS_PER_TURN, _weight, _BYTES_PER_TURN):
        with backend.transaction("maintenance") as sql:
            writer.add(sql, turn)
        progress("Copying history", done := done + sum(map(len, turn)), total)
    with backend.transaction("maintenance") as sql:
        stand_ins.remove_of_folders(sql, root)
    return total


def _missing(
    sql: Sql, root: str, inventory: Inventory, standing_in: list[VersionRow]
) -> list[Commit]:
    """Return the source's rows that the target lacks, commit by commit, oldest first."""
    histories = {inventory.targets[path]: rows for path, rows in inventory.histories.items()}
    missing: list[VersionRow] = []
    for each in standing_in:
        rows = histories.get(each.path, [])
        if any((row.number, row.digest) == (each.number, each.digest) for row in rows):
            before = versions.recent(sql, each.path, each.number, 1) if each.number > 1 else []
            floor = before[0].number if before else 0
            missing += (row for row in rows if floor < row.number <= each.number)
    present = {(row.path, row.time, row.action) for row in versions.of_folders(sql, root)}
    # A folder's row goes with the files of its commit, or stays behind with them.
    left = {row.commit for row in chain(*histories.values())} - {row.commit for row in missing}
    missing += (
        row
        for row in inventory.folder_rows
        if row.commit not in left
        and (inventory.targets[row.path], row.time, row.action) not in present
    )
    commits: defaultdict[int, Commit] = defaultdict(list)
    for row in sorted(missing):
        commits[row.commit or -row.id].append(row)  # First sightings belong to no commit.
    return list(commits.values())


def _weight(commit: Commit) -> int:
    """Count a row as a share of a turn at least, so that large commits make short turns too."""
    return sum(max(row.size, _BYTES_PER_TURN // _COMMITS_PER_TURN) for row in commit)


class _Writer:
    def __init__(
        self, source: Backend, targets: dict[str, str], standing_in: list[VersionRow]
    ) -> None:
        self._source = source
        self._targets = targets
        self._stand_ins = {(each.path, each.number) for each in standing_in}
        self._blobs: dict[int, tuple[int, bytes]] = {}
        """Maps a blob's id in the source to its id in the target and its digest."""

    def add(self, sql: Sql, commits: list[Commit]) -> None:
        paths = list({self._targets[row.path] for rows in commits for row in rows if row.number})
        heads = versions.heads(sql, paths)
        with self._source.tables() as origin:
            events = audit.get(origin, [rows[0].commit for rows in commits])
            for rows in commits:
                first, commit = rows[0], 0
                if first.commit:
                    event = events.get(first.commit)
                    if not event or event.tool == TRANSFER:
                        event = audit.Event(first.time, first.agent, "commit", audit.WRITTEN, "")
                    path = self._targets[first.path]
                    commit = audit.add(sql, event._replace(path=path, draft=None))
                for row in rows:
                    self._add(sql, origin, row._replace(commit=commit))
        # Each added row has made itself the head, though the files have not changed.
        for path, (head, stamp) in heads.items():
            versions.set_head(sql, path, head.number, stamp)

    def _add(self, sql: Sql, origin: Sql, row: VersionRow) -> None:
        path = self._targets[row.path]
        stand_in = (path, row.number) in self._stand_ins and versions.at(sql, path, row.number)
        if stand_in:
            blob = stand_in.blob
            versions.remove(sql, [stand_in.id])
        else:
            blob = None if is_secret(path) else self._copy_text(sql, origin, row)
        other = self._targets.get(row.other or "")
        if row.other and not other:
            # The move's other end stays behind.
            action = "write" if row.digest else "delete" if row.number else "rmdir"
            row = row._replace(action=action)
        versions.add(sql, row._replace(path=path, blob=blob, other=other))

    def _copy_text(self, sql: Sql, origin: Sql, row: VersionRow) -> int | None:
        """A delta is copied as it is, unless its base stays behind."""
        if not row.blob or not row.digest:
            return None
        if known := self._copied(sql, row.blob):
            return known
        packed = next((each for _, _, each in blobs.stored(origin, [row.blob]).values()), None)
        if packed and packed.base:
            if base := self._copied(sql, packed.base):
                packed = packed._replace(base=base)
            else:
                text = self._source.blobs.text_of(origin, row)
                packed = None if text is None else blobs.pack(text)
        if not packed:
            return None
        self._blobs[row.blob] = (blobs.save(sql, row.digest, row.size, packed), row.digest)
        return self._blobs[row.blob][0]

    def _copied(self, sql: Sql, blob: int) -> int | None:
        """Return the target's copy of a blob, unless maintenance has dropped it since."""
        known = self._blobs.get(blob)
        there = known and blobs.identity(sql, known[0])
        return known[0] if known and there and there[0] == known[1] else None
