"""Signs version strings and cursors, so that the server needs no memory of who read what."""

import hmac
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

NEW = "new"

Scope = Literal["whole", "partial", "conflict", "merged", "own"]
"""Says how much the holder of a version has seen of that state of the file.

whole     The holder has seen all of it.
partial   The holder has seen some or none of it.
conflict  The holder has the base of a refused draft, and was shown the diff from there.
merged    The holder has its own text, kept in a landed draft, and was shown what was merged in.
own       The holder has only that own text. Drafts alone use this, as the base to merge from.
"""

_ANCHORED: dict[str, Scope] = {scope[0]: scope for scope in get_args(Scope)[2:]}
_VERSION = re.compile(
    r"v([1-9][0-9]{0,14})-([a-z2-7]{8})(?:([cmo])([a-z2-7]{8})|s([0-9a-f]{1,8})x([0-9a-f]{1,8}))?"
)


_BASE32 = b"abcdefghijklmnopqrstuvwxyz234567" * 8


def letters(random: bytes, count: int = 8) -> str:
    """Spell five bits of each byte, in letters and digits that are hard to mistake."""
    return random[:count].translate(_BASE32).decode()


class Span(NamedTuple):
    """Locates a part of one version's text, in UTF-8 and without a byte order mark."""

    number: int
    start: int
    end: int


class Receipt(NamedTuple):
    """Holds what a version string says. Number 0 stands for a file that does not exist."""

    number: int
    scope: Scope
    anchor: str = ""
    """This is the id of the draft that the scope refers to."""
    span: Span | None = None
    """The holder of a partial version was sent this part. It counts for its own number only."""


PARTIAL = Receipt(0, "partial")
WHOLE = Receipt(0, "whole")


@lru_cache(8)
def _keyed(secret: bytes) -> hmac.HMAC:
    """Setting a key up takes several times as long as signing with it."""
    return hmac.new(secret, digestmod="sha256")


def _tag(secret: bytes, parts: Iterable[object], length: int = 8) -> str:
    mac = _keyed(secret).copy()
    mac.update("\0".join(map(str, parts)).encode())
    return letters(mac.digest(), length)


@lru_cache(512)
def _version(secret: bytes, path: str, digest: bytes | None, receipt: Receipt) -> str:
    """A version is given out by a write, again by a read, and then checked."""
    number, scope, anchor, span = receipt
    signed = ["version", path, (digest or b"").hex(), number, scope, anchor]
    if span and span.number == number:
        ending = f"s{span.start:x}x{span.end - span.start:x}"
        signed.append(ending)
    else:
        ending = scope[0] + anchor.removeprefix("d-") if anchor else ""
    return f"v{number}-{_tag(secret, signed)}{ending}"


class Signer:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def tag(self, *parts: object, length: int = 8) -> str:
        return _tag(self._secret, parts, length)

    def version(self, path: str, digest: bytes | None, receipt: Receipt) -> str:
        return _version(self._secret, path, digest, receipt) if receipt.number else NEW

    def check(self, version: str, path: str, digest: bytes | None) -> Receipt | None:
        """Return what a version says, if it was given out for these bytes at this path."""
        if not (parts := _VERSION.fullmatch(version)):
            return None
        number = int(parts[1])
        if parts[3]:
            candidates = [Receipt(number, _ANCHORED[parts[3]], f"d-{parts[4]}")]
        elif parts[5]:
            start, length = int(parts[5], 16), int(parts[6], 16)
            candidates = [Receipt(number, "partial", span=Span(number, start, start + length))]
        else:
            candidates = [Receipt(number, "whole"), Receipt(number, "partial")]
        for receipt in candidates:
            if hmac.compare_digest(self.version(path, digest, receipt), version):
                return receipt
        return None

    def plan_token(self, parts: Iterable[object]) -> str:
        """Sign what a preview showed: each path, what it holds now, and what it would hold."""
        return self.tag("plan", *map(ascii, parts))

    def cursor(self, purpose: str, *values: object) -> str:
        return "_".join((*map(str, values), self.tag("cursor", purpose, *values)))

    def open_cursor(self, purpose: str, cursor: str) -> list[str] | None:
        values = cursor.split("_")[:-1]
        return values if cursor.isascii() and self.cursor(purpose, *values) == cursor else None


def number_in(version: str) -> int | None:
    """Return the number that a string claims, before its signature is checked."""
    if version in (NEW, "0"):
        return 0
    parts = _VERSION.fullmatch(version)
    return int(parts[1]) if parts else None
