"""Checks what a request must satisfy before any file is looked at."""

from pathlib import PurePath
from typing import TypeVar

from ..access import Access
from ..base.errors import GateError
from ..base.limits import (
    MAX_AGENT_CHARS,
    MAX_CHANGES,
    MAX_FILE_BYTES,
    MAX_NOTE_CHARS,
    MIN_KEY_CHARS,
)
from ..base.paths import fold, join, parent
from ..base.records import OUTSIDE, Actor
from ..base.requests import Batch, Change, Dependency, Edit, Request, Revert
from ..base.signing import NEW
from ..text.encoding import BASE64, Form

R = TypeVar("R", bound=Request)
_MAX_KEY_CHARS = 200


def check_agent(agent: str) -> None:
    if not 0 < len(agent) <= MAX_AGENT_CHARS or not agent.isprintable() or agent == OUTSIDE:
        raise GateError(
            "invalid_arguments",
            f"`agent` is a name of 1 to {MAX_AGENT_CHARS} printable characters, other than "
            f"{OUTSIDE}.",
        )


def check_note(note: str | None) -> None:
    if note and (len(note) > MAX_NOTE_CHARS or "\0" in note):
        raise GateError(
            "invalid_arguments", f"`note` has at most {MAX_NOTE_CHARS} characters, and no NUL."
        )


def check_actor(actor: Actor) -> None:
    check_agent(actor.agent)
    check_note(actor.note)
    key = actor.key
    if key is not None and not (MIN_KEY_CHARS <= len(key) <= _MAX_KEY_CHARS and key.isprintable()):
        raise GateError(
            "invalid_arguments",
            f"`idempotency_key` needs {MIN_KEY_CHARS} to {_MAX_KEY_CHARS} characters, or agents "
            "would collide. Use a UUID.",
        )


def with_real_paths(access: Access, request: R, *, reading: bool = False) -> R:
    if isinstance(request, Batch):
        if not request.changes:
            raise GateError("invalid_arguments", "`changes` is empty.")
        if max(len(request.changes), len(request.depends_on)) > MAX_CHANGES:
            raise GateError(
                "too_large", f"One commit holds at most {MAX_CHANGES} changes. Split it."
            )
        changes = tuple(_change(access, change, reading) for change in request.changes)
        read = tuple(
            Dependency(access.resolve(path), version) for path, version in request.depends_on
        )
        batch = request._replace(changes=changes, depends_on=read)
        return _in_one_spelling(access, batch) if len(changes) + len(read) > 1 else batch
    if isinstance(request, Revert):
        if request.commit is None and not (request.by or request.recover):
            raise GateError(
                "invalid_arguments", "Give `commit`, `by` with an agent's name, or `recover`."
            )
        if request.turns and (request.commit or request.since or request.recover):
            raise GateError("invalid_arguments", "`turns` takes no `commit`, `since` or `recover`.")
        return request._replace(path=request.path and access.resolve(request.path, above=True))
    return request


def _change(access: Access, change: Change, reading: bool) -> Change:
    most = MAX_FILE_BYTES * 7 // 5 if change.encoding == BASE64 else MAX_FILE_BYTES
    if len(change.content) > most:
        raise GateError("too_large", "`content` is over 64 MB, the limit for a guarded file.")
    if len(change.edits) > MAX_CHANGES:
        raise GateError("too_large", f"One call holds at most {MAX_CHANGES} edits. Split it.")
    for text in (change.content, *(text for edit in change.edits for text in edit[:2])):
        if not text.isascii():
            Form().encode(text)  # Raises for a lone surrogate, which only Python callers can send.
    if change.action in ("write", "restore") and change.expected_version is None:
        change = change._replace(expected_version=NEW)  # There is no unconditional write.
    if change.expected_version is None and any(map(_needs_version, change.edits)):
        change = change._replace(expected_version="")
    puts_bytes = change.action in ("write", "append", "restore")
    if _names_folder(change.path if puts_bytes else change.destination or ""):
        change = change._replace(into=True)
    if change.action in ("move", "delete") and not reading:
        destination = change.destination and access.resolve_itself(change.destination)
        path = access.resolve_itself(change.path)
        if change.destination and destination == path:
            # Where case is ignored, this may be a rename that changes only the spelling.
            respelled = join(parent(path), PurePath(change.destination).name)
            destination = respelled if fold(respelled) == fold(path) else path
        return change._replace(path=path, destination=destination)
    return change._replace(path=access.resolve(change.path, write=not reading))


def _in_one_spelling(access: Access, batch: Batch) -> Batch:
    """Spell each new file and folder as the batch first does, where the disk ignores case."""
    first: dict[tuple[str, str], str] = {}

    def spelled(path: str) -> str:
        folder, *names = path.split("/")
        for name in names:
            earlier = first.setdefault((folder, fold(name)), name)
            is_same = earlier != name and access.ignores_case(folder or "/")
            folder += "/" + (earlier if is_same else name)
        return folder

    def respelled(change: Change) -> Change:
        path, to = spelled(change.path), change.destination
        renames = to and fold(to) == fold(path)
        return change._replace(path=path, destination=spelled(to) if to and not renames else to)

    changes = tuple(map(respelled, batch.changes))
    read = tuple(each._replace(path=spelled(each.path)) for each in batch.depends_on)
    return batch._replace(changes=changes, depends_on=read)


def _needs_version(edit: Edit) -> bool:
    return edit.replace_all or edit.near_line is not None or edit.unit is not None


def _names_folder(name: str) -> bool:
    return name.endswith(("/", "/.", "\\")) or name == "."
