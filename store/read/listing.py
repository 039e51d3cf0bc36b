"""Lists one page of what is in a tree, with the served folders and the claims that are held."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from ..access import Access
from ..base.limits import page_bytes
from ..base.paths import overlap, parent, printable, upwards
from ..db.tables import claims
from ..db.tables.claims import Claim
from .walk import MISNAMED, Scope, Walk

_DEFAULT_LIMIT = 200
_SECONDS = 3.0
_CHARS_PER_ENTRY = 80
_CHARS_PER_CLAIM = 80
_CLAIM_CHARS = 6000
_NOTE_CHARS = 200
_UNREADABLE_CHARS = 1000


class Item(NamedTuple):
    path: str
    kind: str
    size: int | None
    """Only a file has one."""
    time: float
    target: str | None
    """Only a link has one."""


@dataclass(slots=True)
class Listing:
    items: list[Item]
    cursor: str | None
    folders: list[str]
    claims: list[Claim]
    more_claims: int
    ignored: int
    unreadable: list[str]
    """These are the first few folders that could not be opened."""


def list_tree(
    access: Access, scope: Scope, limit: int | None, max_bytes: int | None = None
) -> Listing:
    backend, walk = access.backend, Walk(access, scope, _SECONDS)
    held, more_claims, claim_chars = _claims(access, walk.tops)
    folders = [root for root in access.roots if access.leads_in(root)]
    room = page_bytes(max_bytes) - claim_chars - _UNREADABLE_CHARS - sum(map(chars_in, folders))
    found: list[tuple[str, str, str | None]] = []
    following = None
    for path, kind in walk:
        target = backend.real_path(path) if kind == "link" else None
        room -= _CHARS_PER_ENTRY + chars_in(access.show(path))
        room -= 12 + chars_in(access.show(target)) if target else 0
        # The cursor holds the name too, where a character can take twelve.
        crowded = room < (3 if path.isascii() else 12) * len(path)
        if found and (crowded or len(found) == (limit or _DEFAULT_LIMIT)):
            following = path
            break
        found.append((path, kind, target))

    real = _still_real(access, {parent(path) for path, _, _ in found})
    items: list[Item] = []
    sizes = backend.details([path for path, _, _ in found])
    for (path, kind, target), details in zip(found, sizes, strict=True):
        if details and parent(path) in real and (not target or access.allows(target)):
            size = details[0] if kind == "file" else None
            kind = "other" if kind == MISNAMED else kind
            items.append(Item(printable(path), kind, size, details[1], target))
    unreadable = walk.unreadable[:10]
    while sum(chars_in(access.show(each)) for each in unreadable) > _UNREADABLE_CHARS:
        unreadable.pop()
    following = following or walk.stopped_at
    cursor = following and walk.cursor(following)
    return Listing(items, cursor, folders, held, more_claims, walk.ignored, unreadable)


def chars_in(text: str) -> int:
    """Count the bytes that a string takes in a result, escapes included."""
    return len(json.dumps(text, ensure_ascii=False).encode(errors="replace"))


def _still_real(access: Access, folders: set[str]) -> set[str]:
    """Leave out the folders that have been swapped for a link since they were found."""
    real: set[str] = set()
    for folder in sorted(folders, reverse=True):
        if folder not in real and access.backend.real_path(folder) == folder:
            real.update(upwards(folder))
    return real


def _claims(access: Access, tops: list[str]) -> tuple[list[Claim], int, int]:
    """Return the claims that fit (the listed folder's first), how many do not, and their size."""
    with access.backend.tables() as sql:
        held = [each for each in claims.live(sql) if each.granted and access.allows(each.path)]
    held.sort(key=lambda each: not any(overlap(each.path, top) for top in tops))
    shown: list[Claim] = []
    chars = 0
    for each in held:
        each = each._replace(note=each.note and each.note[:_NOTE_CHARS])
        cost = _CHARS_PER_CLAIM + chars_in(access.show(each.path) + each.holder + (each.note or ""))
        if chars + cost > _CLAIM_CHARS:
            break
        shown.append(each)
        chars += cost
    return shown, len(held) - len(shown), chars
