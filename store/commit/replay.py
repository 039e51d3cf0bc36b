"""Makes a request that comes again with its idempotency key return its first result."""

from ..access import Access
from ..base.errors import GateError
from ..base.records import Replay
from ..base.requests import Committed, Request
from ..db.tables import codec, commits


def record(fingerprint: bytes, result: Committed) -> Replay:
    """Return what a commit stores under its key."""
    return Replay(fingerprint, codec.dumps(result))


def find(
    access: Access, key: str, fingerprint: bytes, request: Request, note: str | None
) -> Committed | None:
    """Return the result stored under a key. Raise if the key was used for another request."""
    with access.backend.tables() as sql:
        found = commits.replayed(sql, key)
    if not found:
        return None
    commit, replay = found
    result = codec.loads(Committed, replay.result)
    same = replay.fingerprint == fingerprint or codec.has_format_1_fingerprint(
        request, note, replay.fingerprint
    )
    if not same or not all(access.allows(each.path) for each in result.files):
        raise GateError(
            "invalid_arguments",
            "That `idempotency_key` was used with other arguments. Take a new one for each change.",
        )
    result.commit, result.replayed = None if result.nothing_landed else commit, True
    return result
