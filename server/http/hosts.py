"""Checks Host and Origin, so that no web page reaches the server by DNS rebinding."""

import re
from collections.abc import Collection, Mapping

from .wire import Refusal

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+?)\.?)(?::[0-9]{1,5})?")
_MAX_AUTHORITY_CHARS = 260


def name_in(authority: str) -> str | None:
    """Return the host of `host[:port]`, or None if it is anything else."""
    found = len(authority) <= _MAX_AUTHORITY_CHARS and _AUTHORITY.fullmatch(authority.lower())
    return (found[1] or found[2]) if found else None


def check(headers: Mapping[str, str], own_address: str, names: Collection[str]) -> None:
    def is_ours(authority: str) -> bool:
        name = name_in(authority)
        return name in _LOOPBACK or name == own_address or name in names

    if not is_ours(headers.get("host", "")):
        raise Refusal(421, "This server does not go by that Host. Start it with --allow-host NAME.")
    if (origin := headers.get("origin")) is not None:
        scheme, _, authority = origin.partition("://")
        if scheme not in ("http", "https") or not is_ours(authority):
            raise Refusal(403, "Requests from that Origin are refused.")
