"""Holds what the adapters share: reading an event, and putting the answer into words."""

import json
import sys
from typing import Any, NamedTuple, cast
from urllib.parse import unquote, urlsplit

from ...store.base.errors import GateError
from ...store.base.signing import NEW

Json = dict[str, Any]

_READ = "Read the file, then redo your change"
_READ_AGAIN = "Read the file again, then redo your change"
_NEXT_STEPS = {
    "partial_read": "Read all of the file first, or edit just a passage",
    "claimed": "Wait for the claim to end, or work on another file",
    "busy": "Try again",
}


class Answer(NamedTuple):
    """Has a refusal before a call, or context after one. There is no way to allow a call."""

    refusal: str = ""
    context: str = ""


def text_in(event: Json, key: str) -> str:
    value = event.get(key)
    return value if isinstance(value, str) else ""


def value_in(event: Json, key: str) -> Any:
    """Return an object or a list, which Claude Code sends as a string of JSON."""
    value = event.get(key)
    return json.loads(value) if isinstance(value, str) and value[:1] in ("{", "[") else value


def object_in(event: Json, key: str) -> Json:
    value = value_in(event, key)
    return cast(Json, value) if isinstance(value, dict) else {}


def path_of_url(name: str) -> str:
    """Return the path that a `file:` URL stands for, and any other name as it is."""
    if not name.startswith("file://"):
        return name
    path = unquote(urlsplit(name).path)
    return path.removeprefix("/") if sys.platform == "win32" else path


def explained(refusal: GateError) -> str:
    """Say what was in the way, and the next step, to a model that uses its client's own tools."""
    if refusal.reason == "not_run":
        return f"casgate: not run. {refusal.message}"
    fields = refusal.fields
    lines = [f"casgate: {refusal.code}. Nothing was written. {refusal.message}"]
    files: list[Json] = fields.get("files") or [fields]
    lines += (
        f"Changes to {each['path']} that you have not seen:\n{each['diff'].rstrip()}"
        for each in files
        if each.get("diff")
    )
    step = _NEXT_STEPS.get(refusal.code, _READ_AGAIN if fields.get("diff") else _READ)
    if fields.get("current_version") == NEW:
        step = "If the file should exist after all, write it again"
    if not (draft := fields.get("draft")):
        lines.append(f"{step}.")
    elif fields.get("mergeable"):
        call = json.dumps({"draft": draft})
        lines.append(f"{step}; or call casgate's resolve_conflict with {call} to merge your text.")
    else:
        lines.append(f"{step}. Your text is kept as draft {draft}, for casgate's resolve_conflict.")
    return "\n".join(lines)
