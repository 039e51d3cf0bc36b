"""Lets the name `*` stand for the clashes that its sender was shown."""

import json
from collections.abc import Mapping
from typing import Any

from ..backend import Backend
from ..base.errors import GateError
from ..base.requests import Request, Resolve, Revert
from ..db.tables import shown_clashes
from ..db.tables.sql import Sql
from .clashes import ALL


def expanded(backend: Backend, request: Resolve | Revert, agent: str) -> Resolve | Revert:
    """Return the request with a resolution named `*#tag` for each clash that `*` stands for."""
    if ALL not in request.resolutions:
        return request
    resolution = request.resolutions[ALL]
    if resolution.take is None:
        raise GateError("invalid_arguments", f"The clash {ALL!r} needs `take`, not `text`.")
    with backend.tables() as sql:
        tags = shown_clashes.tags(sql, _subject(request), agent)
    implied = {f"{ALL}#{tag}": resolution for tag in tags}
    return request._replace(resolutions={**implied, **request.resolutions})


def note_shown(sql: Sql, request: Request, agent: str, fields: Mapping[str, Any]) -> None:
    """Remember the clashes among the fields of a refusal or a dry run."""
    if not (tags := [each["clash"].rpartition("#")[2] for each in fields.get("clashes", ())]):
        return
    if isinstance(request, Resolve | Revert):
        shown_clashes.add(sql, _subject(request), agent, tags, sql.now())
    elif draft := fields.get("draft"):
        shown_clashes.add(sql, draft, shown_clashes.ANYONE, tags, sql.now())


def _subject(request: Resolve | Revert) -> str:
    if isinstance(request, Resolve):
        return request.draft
    return json.dumps([request.commit, request.by])
