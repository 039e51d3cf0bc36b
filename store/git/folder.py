"""Writes to the folder what git has made elsewhere: a hook's fixes, or a pull's changes."""

import base64
from collections.abc import Callable, Iterable, Mapping

from ..access import Access
from ..base.chunks import chunks
from ..base.limits import MAX_CHANGES
from ..base.records import Actor
from ..base.requests import Batch, Change
from ..base.signing import NEW, WHOLE
from ..commit.pipeline import commit
from ..commit.request import Job
from ..text.encoding import BASE64
from ..view import View, look
from .carrying import Entangled, Share, Text


def rewrite(
    access: Access,
    actor: Actor,
    paths: Iterable[str],
    new_text: Callable[[str, Text], Share],
    moves: Mapping[str, str] | None = None,
) -> list[str]:
    """Give each file a text made from its present one, or else return the files that clash.

    Then the files among `moves` get their new names.
    """

    def plan(view: View) -> tuple[list[Change], list[str]]:
        changes, clashes = list[Change](), list[str]()
        for path in paths:
            state = view.state(path)
            now = state.read(0, state.size) if state.kind == "file" else None
            version = NEW if now is None else view.version(state, WHOLE)
            if isinstance(text := new_text(path, now), Entangled):
                clashes.append(path)
            elif text is None and now is not None:
                changes.append(Change("delete", path, version))
            elif text is not None and text != now:
                data = base64.b64encode(text).decode()
                change = Change("write", path, version, data, encoding=BASE64, recomputed=True)
                changes.append(change)
        return changes, clashes

    changes, clashes = look(access, plan)
    if not clashes:
        renames = [Change("move", old, destination=new) for old, new in (moves or {}).items()]
        for batch in (*chunks(changes, MAX_CHANGES), *chunks(renames, MAX_CHANGES)):
            commit(Job(access, Batch(tuple(batch)), actor))
    return clashes
