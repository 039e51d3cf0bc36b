"""Works on paths as strings. Inside casgate they are absolute, with `/` between their parts."""

import re
import secrets
from collections.abc import Sequence

_SECRET = re.compile(
    r"/(\.env[^/]*|[^/]*\.(pem|key|p12|pfx|ppk)|id_(rsa|dsa|ecdsa|ed25519)[^/]*"
    r"|ssh_host_[^/]*_key|\.netrc|\.ssh/.*)\Z",
    re.IGNORECASE,
)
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
    while (above := parent(chain[-1])) != chain[-1]:
        chain.append(above)
    return chain


def is_secret(path: str) -> bool:
    """Return whether a file holds secrets by convention. The store keeps only its hash."""
    return path in _linked_secrets or _SECRET.search(path) is not None


def keep_secret(path: str) -> None:
    """Treat a path as a secret from now on, since a link with a secret's name leads to it."""
    _linked_secrets.add(path)


def temporary_beside(path: str) -> str:
    return join(parent(path), f".casgate-{secrets.token_hex(8)}.tmp")


def is_temporary(path: str) -> bool:
    return _TEMPORARY.search(path) is not None


def outermost(folders: Sequence[str]) -> list[str]:
    """Return the folders that lie in none of the others."""
    return [each for each in folders if not any(within(each, o) for o in folders if o != each)]


def printable(path: str) -> str:
    """Return the path with U+FFFD for each byte that is not UTF-8."""
    return path if path.isascii() else _SURROGATE.sub("\ufffd", path)
