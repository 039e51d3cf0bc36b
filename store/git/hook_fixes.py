"""Brings what git hooks have changed in a private copy back to the folder."""

import base64

from ..access import Access
from ..base.errors import GateError
from ..base.records import Actor
from ..base.requests import Batch, Change
from ..base.signing import NEW, WHOLE
from ..commit.pipeline import commit
from ..commit.request import Job
from ..merge.transplant import transplant_bytes
from ..text.encoding import BASE64
from ..view import View, look


def write_back(
    access: Access, agent: str, path: str, before: bytes | None, after: bytes | None
) -> bool:
    """Make a hook's change as an edit by the agent, unless it clashes with the file as it is."""

    def changes(view: View) -> tuple[Change, ...] | None:
        state = view.state(path)
        now, text = state.read(0, state.size) if state.kind == "file" else None, after
        if now == after:
            return ()
        if now != before:
            if before is None or after is None or now is None:
                return None
            if (text := transplant_bytes(path, before, after, now)) is None:
                return None
        version = NEW if now is None else view.version(state, WHOLE)
        if text is None:
            return (Change("delete", path, version),)
        content = base64.b64encode(text).decode()
        return (Change("write", path, version, content, encoding=BASE64, recomputed=True),)

    try:
        if found := look(access, changes):
            commit(Job(access, Batch(found), Actor(agent, "commit", "fixed by a git hook")))
    except GateError:
        return False
    return found is not None
