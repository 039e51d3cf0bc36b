"""Removes the blobs that no version refers to, and re-packs the deltas that were built on them.

A new version only ever shares its head's blob, so a blob that has no version never gets one. A new
delta is built on its head's blob too, except that a run of appends reaches back to its own start.
Such runs are ended first. From then on nothing new can lead to the dead blobs.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..base.chunks import chunks_by_size
from ..base.digest import digest_of
from ..base.errors import GateError
from ..base.records import Packed
from ..db.tables import blobs, removal, versions
from ..db.tables.blobs import Link
from ..db.tables.sql import Sql
from .batches import PATHS_PER_TURN, ROWS_PER_TURN, Turns

_BYTES_PER_TURN = 16 * 1024 * 1024


def by_weight(
    ids: Sequence[int], links: Mapping[int, Link], most: int = ROWS_PER_TURN
) -> Iterator[Sequence[int]]:
    """Split blobs into batches that are bounded in bytes too."""
    return chunks_by_size(ids, most, lambda blob: links[blob].stored, _BYTES_PER_TURN)


class NoRoom(GateError):
    def __init__(self) -> None:
        super().__init__(
            "io_error",
            "The disk has no room to store a text anew that is built on a removed one. Free twice "
            "the size of your largest file, and run this again.",
        )


def sweep(turns: Turns) -> None:
    bases_before = math.inf
    while dead := _dead(turns):
        with turns.backend.tables() as sql:
            heads = removal.appended_heads(sql)
            links = blobs.links(sql)
        if exposed := [path for path, _, blob in heads if _run_meets(blob, links, dead)]:
            turns.run("Ending runs of appends", _end_runs, exposed, PATHS_PER_TURN)
            continue
        # Those that nothing builds on go first, since re-packing needs room.
        bases = _bases_of_live(links, dead)
        _delete(turns, links, dead - bases)
        try:
            _repack(turns, links, dead)
        except GateError as error:
            if error.code != "io_error" or not turns.backend.working_copy:
                raise
            if turns.cramped and len(bases) >= bases_before:
                raise NoRoom from None
            turns.cramped, bases_before = True, len(bases)
            turns.backend.reclaim()
            continue
        _delete(turns, links, bases)
        return


def _bases_of_live(links: Mapping[int, Link], dead: Collection[int]) -> set[int]:
    """Return the dead blobs that a live one is built on, directly or not."""
    bases: set[int] = set()
    for blob, link in reversed(list(links.items())):
        if link.base is not None and link.base in dead and (blob not in dead or blob in bases):
            bases.add(link.base)
    return bases


def _dead(turns: Turns) -> set[int]:
    with turns.turn() as sql:
        top = removal.newest_blob(sql)
        # These are heads to be, so their runs of appends are ended too.
        files = turns.backend.working_copy
        pending = files.pending_texts(sql) if files else set[int]()
        removal.end_runs(sql, [*pending])
    with turns.backend.tables() as sql:
        return removal.unused_blobs(sql, top) - pending


def _run_meets(blob: int | None, links: Mapping[int, Link], dead: Collection[int]) -> bool:
    while blob is not None and blob not in dead and blob in links and links[blob].appends:
        blob = base if (base := links[blob].base) and base < blob else None
    return blob in dead


def _end_runs(sql: Sql, paths: Sequence[str]) -> None:
    """Give each head a copy of its blob that is in no run. Plans from the old one are raced."""
    for _, version, blob in removal.appended_heads(sql, paths):
        digest, size, packed = blobs.stored(sql, [blob])[blob]
        versions.set_text(sql, version, blobs.save(sql, digest, size, packed._replace(appends=0)))


def _repack(turns: Turns, links: Mapping[int, Link], dead: Collection[int]) -> None:
    """Re-pack the dead blobs' deltas in place, so that what refers to them need not change."""
    roots: dict[int, int] = {}
    for blob, link in links.items():
        roots[blob] = roots.get(link.base or blob, blob)
    orphans = [blob for blob, link in links.items() if link.base in dead and blob not in dead]
    orphans.sort(key=lambda blob: (roots[blob], blob))
    packs: list[tuple[int, Packed]] = []
    last, old, weight = 0, None, 0
    for done, blob in enumerate(orphans, 1):
        with turns.backend.tables() as sql:
            found = blobs.identity(sql, blob)
            text = turns.backend.blobs.load(sql, blob, found[0]) if found else None
            # One that does not load is damaged already, which `verify` reports.
            if text is not None:
                # A run of appends leaves several, which would each hold the whole file.
                base = blobs.bases(sql, [last]) if roots.get(last) == roots[blob] else {}
                packs.append((blob, blobs.pack(text, base.get(last), old)))
                last, old, weight = blob, text, weight + len(packs[-1][1].data)
        if (
            weight >= turns.most(_BYTES_PER_TURN)
            or len(packs) == turns.most(ROWS_PER_TURN)
            or done == len(orphans)
        ):
            with turns.turn() as sql:
                for each, packed in packs:
                    removal.repack(sql, each, packed)
            packs, weight = [], 0
        turns.progress("Re-packing", done, len(orphans))


def _delete(turns: Turns, links: Mapping[int, Link], dead: set[int]) -> None:
    # SQLite would use the highest id again, and a plan made before could mistake the new blob
    # for the old. An empty one holds the place until the next sweep.
    if max(links, default=0) in dead:
        with turns.turn() as sql:
            blobs.save(sql, digest_of(b""), 0, blobs.pack(b""))
    done = 0
    # Newest first, so that no delta is ever left without its base.
    for batch in by_weight(
        sorted(dead.intersection(links), reverse=True), links, turns.most(ROWS_PER_TURN)
    ):
        with turns.turn() as sql:
            blobs.remove(sql, batch)
        turns.progress("Dropping texts", done := done + len(batch), len(dead))
