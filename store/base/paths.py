"""Works on paths as strings. Inside casgate they are absolute, with `/` between their parts."""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from unicodedata import normalize

from .secret_files import has_secret_name, holds_private_key

_TEMPORARY = re.compile(r"/\.casgate-[0-9a-f]{16}\.tmp~?\Z")
_SURROGATE = re.compile("[\ud800-\udfff]")
_linked_secrets: set[str] = set()


def within(path: str, folder: str) -> bool:
    """Return whether `path` is `folder` or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(one: str, other: str) -> bool:
    return within(one, other) or within(other, one)


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def parent(path: str) -> str:
    folder = path.rpartition("/")[0]
    return folder if "/" in folder else folder + "/"


def upwards(path: str) -> list[str]:
    """Return a path and each folder above it, the nearest first."""
    chain = [path]
    while "/" in (path := path.rpartition("/")[0]):
        chain.append(path)
    return chain if chain[-1] == path + "/" else [*chain, path + "/"]


def fold(path: str) -> str:
    """Return what all spellings of a path share, where case and the form of accents are ignored."""
    return path.lower() if path.isascii() else normalize("NFC", normalize("NFD", path).casefold())


def concerned(paths: Iterable[str], changed: Iterable[str]) -> Iterator[str]:
    """Yield the paths that a change is at, above or below, whatever their case and accents."""
    changed = set(map(fold, changed))
    above = {folder for path in changed for folder in upwards(path)}
    for path in paths:
        if (folded := fold(path)) in above or not changed.isdisjoint(upwards(folded)):
            yield path


def is_secret(path: str, *texts: bytes | str | None) -> bool:
    """Return whether a file holds secrets, by its name or by one of its texts.

    The store keeps only the hash of such a text.
    """
    return (
        path in _linked_secrets
        or has_secret_name(path if path.isascii() else fold(path))
        or any(holds_private_key(text) for text in texts if text)
    )


def keep_secret(path: str) -> None:
    """Treat a path as a secret from now on, since a link with a secret's name leads to it."""
    _linked_secrets.add(path)


def temporary_in(folder: str) -> str:
    return join(folder, f".casgate-{secrets.token_hex(8)}.tmp")


def is_temporary(path: str) -> bool:
    return _TEMPORARY.search(path) is not None


def outermost(folders: Sequence[str]) -> list[str]:
    """Return the folders that lie in none of the others."""
    return [each for each in folders if not any(within(each, o) for o in folders if o != each)]


def printable(path: str) -> str:
    """Return the path with U+FFFD for each byte that is not UTF-8."""
    return path if path.isascii() else _SURROGATE.sub("\ufffd", path)
