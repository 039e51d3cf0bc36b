"""Describes what casgate 0.1 stored, with fields by their position. Nothing here may change."""

from hashlib import sha256
from typing import Any

_CHANGE: dict[str, Any] = {
    "action": None,
    "path": None,
    "expected_version": None,
    "content": "",
    "edits": (),
    "destination": None,
    "number": None,
    "merge": False,
    "inline": False,
    "encoding": None,
    "newline": None,
}
# These are the types of the requests, with each field's default.
_REQUESTS: dict[str, dict[str, Any]] = {
    "Batch": {"changes": (), "depends_on": ()},
    "Change": _CHANGE,
    "Dependency": {"path": None, "version": None},
    "Edit": {"old_text": None, "new_text": None, "replace_all": False, "near_line": None},
    "Resolution": {"take": None, "text": None},
    "Resolve": {"draft": None, "resolutions": {}, "seen": ()},
    "Revert": {"commit": None, "by": None, "since": None, "path": None, "resolutions": {}},
}
_ITEMS = {"changes": "Change", "depends_on": "Dependency", "edits": "Edit"}
_ORDERS = {kind: " ".join(fields) for kind, fields in _REQUESTS.items()} | {
    "Committed": "files nothing_landed",
    "Entry": "id path number commit time agent action note size digest blob other",
    "Event": "time agent tool outcome path sent saved draft",
    "Intent": "steps prepared made emptied blobs drafts",
    "Prepared": "event entries undoes replays lands supersedes",
    "Replay": "fingerprint result",
    "Step": "kind path spare old new inode offset",
    "Written": "path action version number merged diff replacements moved_from partial shrank_from",
}


def named(kind: str, row: list[Any]) -> dict[str, Any]:
    """Give names to the fields of a stored record."""
    return dict(zip(_ORDERS[kind].split(), row, strict=True))


def fingerprint(name: str, request: dict[str, Any], note: str | None) -> bytes:
    """Hash an encoded request as 0.1 did, which was by the `repr` of its types.

    A stored fingerprint cannot be converted, because its request was not kept.
    """
    kind = name.capitalize()
    if kind not in _REQUESTS:
        return b""
    digest = sha256(repr((kind, note)).encode())
    for change in request.get("changes", ()):
        content = change.get("content", "")
        digest.update(f"({_show('Change', change | {'content': ''})}, {len(content)})".encode())
        digest.update(content.encode(errors="surrogatepass"))
    digest.update(_show(kind, request | {"changes": ()} if kind == "Batch" else request).encode())
    return digest.digest()


def _show(kind: str, fields: dict[str, Any]) -> str:
    """A field that 0.1 did not have is shown too, so a request that sets one matches nothing."""
    shown = (f"{k}={_show_field(k, value)}" for k, value in (_REQUESTS[kind] | fields).items())
    return f"{kind}({', '.join(shown)})"


def _show_field(name: str, value: Any) -> str:
    if name == "resolutions":
        pairs = (f"{clash!r}: {_show('Resolution', each)}" for clash, each in value.items())
        return "{" + ", ".join(pairs) + "}"
    if name in _ITEMS:
        items = [_show(_ITEMS[name], each) for each in value]
        return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
    return repr(tuple(value) if name == "seen" else value)
