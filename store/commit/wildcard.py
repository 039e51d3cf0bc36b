"""Lets the name `*` stand for the clashes that its sender was shown.

A draft's first clashes come in one reply with its id, so they count for whoever has that id. Any
others count for one agent, once its reply is delivered.
"""

from collections.abc import Mapping
from typing import Any

from ..backend import Backend
from ..base.errors import GateError
from ..base.requests import Resolve, Revert
from ..db.tables import shown_clashes
from ..knowledge.memory import Memory
from .clashes import ALL

_REMEMBERED = 5000


def expanded(
    backend: Backend, request: Resolve | Revert, memory: Memory | None
) -> Resolve | Revert:
    """Return the request with a resolution named `*#tag` for each clash that `*` stands for."""
    if ALL not in request.resolutions:
        return request
    resolution = request.resolutions[ALL]
    if resolution.take is None:
        raise GateError("invalid_arguments", f"The clash {ALL!r} needs `take`, not `text`.")
    tags = memory.facts.get(ALL + memory.name, "").split() if memory else []
    if isinstance(request, Resolve):
        with backend.tables() as sql:
            tags += shown_clashes.tags(sql, request.draft)
    implied = {f"{ALL}#{tag}": resolution for tag in tags}
    return request._replace(resolutions={**implied, **request.resolutions})


def tags_in(fields: Mapping[str, Any]) -> list[str]:
    """Return the signatures of the clashes among the fields of a refusal or a dry run."""
    return [each["clash"].rpartition("#")[2] for each in fields.get("clashes", ())]


def note_shown(memory: Memory, fields: Mapping[str, Any]) -> None:
    def learn() -> None:
        known = memory.facts.get(key := ALL + memory.name, "").split()
        memory.facts[key] = " ".join([*known, *tags_in(fields)][-_REMEMBERED:])

    if fields.get("clashes"):
        memory.once_delivered(learn)
