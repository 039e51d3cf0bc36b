"""Converts what casgate 0.1 stored, with fields by their position. Nothing here may change.

It works on JSON alone, so that it depends on none of today's types. Only fingerprints cannot be
converted, since their requests were not kept.
"""

import json
from contextlib import suppress
from hashlib import sha256
from typing import Any

from zstandard import ZstdDecompressor, ZstdError

from .deltas import compress, decompress
from .sql import Sql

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
    "VersionRow": "id path number commit time agent action note size digest blob other",
    "Event": "time agent tool outcome path sent saved draft",
    "Intent": "steps prepared made emptied blobs drafts",
    "Prepared": "event entries undoes replays lands supersedes",
    "Replay": "fingerprint result",
    "Step": "kind path spare old new inode offset",
    "Written": "path action version number merged diff replacements moved_from partial shrank_from",
}
_PARTS = _ITEMS | {
    "files": "Written",
    "steps": "Step",
    "entries": "VersionRow",
    "undoes": "VersionRow",
}
_DAMAGE = (ZstdError, ValueError, TypeError, LookupError)
"""A damaged row stays as it is, for `casgate verify` to report."""


def convert_requests(sql: Sql) -> None:
    """Give names to the fields of drafts, and of the results that idempotency keys replay."""
    for (draft,) in sql.rows("SELECT id FROM drafts"):
        ((body,),) = sql.rows("SELECT body FROM drafts WHERE id = ?", [draft])
        with suppress(*_DAMAGE):
            if ZstdDecompressor().stream_reader(body).read(1) == b"[":
                sql.run("UPDATE drafts SET body = ? WHERE id = ?", [_draft(body), draft])
    for key, result in sql.rows("SELECT key, result FROM replays WHERE result LIKE '[%'"):
        with suppress(*_DAMAGE):
            sql.run("UPDATE replays SET result = ? WHERE key = ?", [_result(result), key])


def convert_intents(sql: Sql) -> None:
    """Convert the unfinished commits, which had no scope and no step to remove a folder."""
    for row, body in sql.rows("SELECT id, body FROM intents WHERE scope IS NULL"):
        with suppress(*_DAMAGE):
            intent = _named("Intent", json.loads(body))
            intent["prepared"] = prepared = _named("Prepared", intent["prepared"])
            prepared["event"] = _named("Event", prepared["event"])
            replays = {key: _named("Replay", each) for key, each in prepared["replays"].items()}
            prepared["replays"] = {
                key: each | {"result": _result(each["result"])} for key, each in replays.items()
            }
            emptied = [{"kind": "RemoveFolder", "path": p} for p in intent.pop("emptied", ())]
            intent["steps"] = steps = [*intent["steps"], *emptied]
            sources = [step["spare"] for step in steps if step["kind"] == "Rename"]
            scope = {"paths": [step["path"] for step in steps] + sources, "once": [*replays]}
            update = "UPDATE intents SET body = ?, scope = ? WHERE id = ?"
            sql.run(update, [json.dumps(intent), json.dumps(scope), row])


def _draft(body: bytes) -> bytes:
    head, _, texts = decompress(body).partition(b"\n")
    *batch, sizes = json.loads(head)
    named = json.dumps({"batch": _named("Batch", batch), "sizes": sizes})
    return compress(b"".join([named.encode(), b"\n", texts]))


def _result(text: str) -> str:
    return json.dumps(_named("Committed", json.loads(text)))


def _named(kind: str, row: Any) -> dict[str, Any]:
    """Give names to the fields of a record, and of those in its lists, unless they have them."""
    fields: dict[str, Any] = row
    if type(row) is not dict:
        fields = dict(zip(_ORDERS[kind].split(), row, strict=True))
    for name in fields.keys() & _PARTS:
        fields[name] = [_named(_PARTS[name], each) for each in fields[name]]
    return fields


def fingerprint(name: str, request: dict[str, Any], note: str | None) -> bytes:
    """Hash an encoded request as 0.1 did, which was by the `repr` of its types."""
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
