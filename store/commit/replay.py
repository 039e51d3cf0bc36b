"""Makes a request that comes again with its idempotency key return its first result."""

import json
from dataclasses import astuple
from hashlib import sha256

from ..access import Access
from ..base.errors import GateError
from ..base.records import Replay
from ..base.requests import Batch, Committed, Request, Written
from ..tables import commits


def fingerprint(request: Request, note: str | None) -> bytes:
    """Return a hash that tells a retry from another request with the same key."""
    digest = sha256(repr((type(request).__name__, note)).encode())
    if isinstance(request, Batch):
        for change in request.changes:
            digest.update(repr((change._replace(content=""), len(change.content))).encode())
            digest.update(change.content.encode(errors="surrogatepass"))
        request = Batch((), request.depends_on)
    digest.update(repr(request).encode())
    return digest.digest()


def record(fingerprint: bytes, result: Committed) -> Replay:
    """Return what a commit stores under its key."""
    kept = [[astuple(each) for each in result.files], result.nothing_landed]
    return Replay(fingerprint, json.dumps(kept))


def find(access: Access, key: str, fingerprint: bytes) -> Committed | None:
    """Return the result stored under a key. Raise if the key was used for another request."""
    with access.backend.tables() as sql:
        found = commits.replayed(sql, key)
    if not found:
        return None
    commit, replay = found
    files, nothing_landed = json.loads(replay.result)
    written = [Written(*each) for each in files]
    if replay.fingerprint != fingerprint or not all(access.allows(w.path) for w in written):
        raise GateError(
            "invalid_arguments",
            "That `idempotency_key` was used with other arguments. Take a new one for each change.",
        )
    return Committed(written, commit, replayed=True, nothing_landed=nothing_landed)
