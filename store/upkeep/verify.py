"""Checks the database, the tables against each other, and every text against its hash."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from zstandard import ZstdError

from ..backend import Backend
from ..base.digest import BLOCK, digest_of, extend_digest
from ..base.errors import GateError
from ..base.progress import Progress, silent
from ..base.records import Packed
from ..db.sqlite import copies
from ..db.tables import blobs, checks, codec, drafts
from ..db.tables.blobs import Blobs, Link
from ..db.tables.deltas import decompress
from ..db.tables.sql import Sql
from .sweep import by_weight

MOST_LISTED = 100


@dataclass(slots=True)
class Findings:
    versions: int = 0
    texts: int = 0
    drafts: int = 0
    problems: list[str] = field(default_factory=list[str])


def verify(backend: Backend, progress: Progress = silent) -> Findings:
    findings = Findings()
    try:
        findings.problems += backend.check()
        with backend.tables() as sql:
            findings.versions = checks.count_versions(sql)
            for done, fault in enumerate(checks.FAULTS, 1):
                rows = checks.with_fault(sql, fault, MOST_LISTED)
                findings.problems += (f"{_name(*row)} {fault}." for row in rows)
                progress("Checking tables", done, len(checks.FAULTS))
            _check_texts(sql, findings, progress)
            _check_drafts(sql, findings, progress)
            if backend.working_copy:
                _check_copies(sql, findings)
    except GateError as error:
        if error.code != "io_error":
            raise
        findings.problems.append(error.message)
    return findings


def _check_texts(sql: Sql, findings: Findings, progress: Progress) -> None:
    """Walks each tree of deltas on one buffer, and takes changes back to get to the next branch."""
    links = blobs.links(sql)
    order = _depth_first(links)
    branches = Counter(link.base for link in links.values())
    failed: set[int] = set()
    damaged = set(links).difference(order)  # Their chains lead to no whole text.
    text, forks = bytearray(), 0  # With no branch left to come back to, old text is not kept.
    # For each blob down to the latest: its id and digest, and how to get back to its base's text.
    trail: list[tuple[int, bytes, slice, bytes]] = []
    for done, (blob, row) in enumerate(_rows(sql, order, links), 1):
        base = links[blob].base
        progress("Checking texts", done, len(order))
        if base in failed:
            failed.add(blob)
            damaged.update([blob] if base in damaged else [])
            continue
        if base is None:
            text, trail, forks = bytearray(), [], 0
        while trail and trail[-1][0] != base:
            _, _, span, old = trail.pop()
            text[span] = old
        forks -= base is not None
        try:
            if row is None or row[2].base != base:
                raise ValueError
            digest, size, (_, keep_start, keep_end, data, *_) = row
            end = len(text) - keep_end
            old = bytes(text[keep_start:end])
            new = decompress(data, old)
            if trail and keep_start == end == len(text):
                found = extend_digest(trail[-1][1], bytes(text[end - end % BLOCK :]), new)
                text += new
            else:
                text[keep_start:end] = new
                found = digest_of(bytes(text))
            span = slice(keep_start, keep_start + len(new))
            trail.append((blob, digest, span, old if forks else b""))
            if (found, len(text)) != (digest, size):
                raise ValueError
            forks += branches[blob]
        except (ZstdError, ValueError, TypeError, MemoryError):
            failed.add(blob)
            damaged.update([blob] if _is_damaged(sql, blob) else [])
    findings.texts = len(links)
    listed = sorted(damaged)[: 5 * MOST_LISTED]
    if listed:
        rows = checks.with_blobs(sql, listed, MOST_LISTED)
        findings.problems.append(f"Texts that do not unpack to their hash: {len(damaged)}.")
        findings.problems += (f"{_name(*row)} is damaged." for row in rows)


def _depth_first(links: Mapping[int, Link]) -> list[int]:
    deltas: defaultdict[int | None, list[int]] = defaultdict(list)
    for blob in reversed(list(links)):
        deltas[links[blob].base].append(blob)
    order: list[int] = []
    stack = deltas[None]
    while stack:
        order.append(stack.pop())
        stack += deltas.get(order[-1], ())
    return order


def _rows(
    sql: Sql, order: list[int], links: Mapping[int, Link]
) -> Iterator[tuple[int, tuple[bytes, int, Packed] | None]]:
    for batch in by_weight(order, links):
        found = blobs.stored(sql, batch)
        yield from ((blob, found.get(blob)) for blob in batch)


def _is_damaged(sql: Sql, blob: int) -> bool:
    """Look again, since a prune or an undone commit may have changed the chain meanwhile."""
    if not (found := blobs.identity(sql, blob)):
        return False
    digest, size = found
    try:
        text = Blobs().load(sql, blob, digest)
    except (ValueError, TypeError, MemoryError):
        return True
    return blobs.identity(sql, blob) is not None and (text is None or len(text) != size)


def _check_drafts(sql: Sql, findings: Findings, progress: Progress) -> None:
    names = drafts.names(sql)
    findings.drafts = len(names)
    for done, name in enumerate(names, 1):
        try:
            if draft := drafts.get(sql, name):
                codec.unpack_batch(draft.body)
        except (ZstdError, ValueError, TypeError, LookupError, MemoryError):
            findings.problems.append(f"Draft {name} is damaged.")
        progress("Checking drafts", done, len(names))


def _check_copies(sql: Sql, findings: Findings) -> None:
    for path, digest, data in copies.each(sql):
        with suppress(ZstdError, ValueError, TypeError, MemoryError):
            if digest_of(decompress(data)) == digest:
                continue
        findings.problems.append(f"The copy of {path} is damaged.")


def _name(path: str, number: int | None) -> str:
    return f"Number {number} of {path}" if number else path
