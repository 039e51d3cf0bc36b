"""Keeps what a person saves while a permission prompt is open, which the approved call may destroy.

No event tells of the approval, so the call's own first writes may be recorded along with the saves.
They get their author when the call has ended.
"""

import os
import time
from collections.abc import Mapping
from itertools import groupby

from ..access import Access
from ..base.digest import digest_of
from ..base.limits import MAX_COPY_BYTES
from ..base.paths import within
from ..base.records import OUTSIDE, VersionRow
from ..db.tables import history, versions
from ..db.tables.history import Period
from ..text.encoding import as_text
from ..view import View, look
from ..working_copy.authorship import Author, Authorship
from ..working_copy.outside import signed
from .folders import Folders
from .running import Running

_MOST_SECONDS = 24 * 3600
"""A prompt that is dismissed sends no event, and its agent may never call again."""


def watch(access: Access, folders: Folders, running: Running, calls: Mapping[str, Running]) -> None:
    """Record saves for as long as a call is among its agent's `calls`, and may yet run."""
    if not (files := access.backend.working_copy):
        return
    call, deadline = running.call, time.monotonic() + _MOST_SECONDS

    def is_open() -> bool:
        may_run = calls.get(call.id) is running and (running.leased or not call.command)
        return may_run and time.monotonic() < deadline

    targets = set(running.files if call.command else ())
    targets -= files.private_among(filter(os.path.exists, targets), access.serves)
    texts = {path: text for path, text in running.whole_texts().items() if text is not None}
    texts |= {each.path: "" for each in call.changes if each.action == "delete"}
    # These have a watch of their own, so that they never wait for a scan.
    if texts := dict.fromkeys(targets, "") | texts:
        files.on_save(list(texts), lambda path: _record_save(access, path, texts[path]), is_open)
    if running.folders:
        files.on_save(running.folders, lambda _: folders.scan(), is_open)


def claim(view: View, running: Running, *, is_timed: bool) -> None:
    """Give an author to what was recorded as from outside, although the command had started.

    Unless it `is_timed`, its start is unknown. A version that has been replaced was then a save,
    or perhaps the work of a script, which may write a file twice.
    """
    if not (files := view.backend.working_copy):
        return
    written_once = running.overwrites if running.runs_scripts else running.files
    replaced = Author(candidates=(running.agent, OUTSIDE) if running.runs_scripts else ())
    with view.backend.tables() as sql:
        found = history.changes_by(sql, OUTSIDE, Period(running.position, sql.position()))
        authorship = Authorship(sql, files.is_alive)
        late = [
            each
            for each in found
            if each.time >= running.started
            and not (each.note or each.candidates)
            and any(within(each.path, place) for place in (*running.folders, *running.files))
        ]
        others = [each for each in late if each.path not in written_once]
        heads = {head for head, _ in versions.heads(sql, [e.path for e in others]).values()}
        authors = {
            each: authorship.of(each.path, is_new=each.action == "create", at=each.time)
            if is_timed or each in heads
            else replaced
            for each in others
        }
    aimed_at = sorted((each for each in late if each.path in written_once), key=lambda e: e.path)
    for path, entries in groupby(aimed_at, lambda each: each.path):
        own = _own_writes(view, list(entries), in_pieces=path in running.overwrites)
        authors |= dict.fromkeys(own, Author(running.agent, note=running.note))
    if authors := {entry: author for entry, author in authors.items() if author != Author()}:
        with view.backend.transaction(durable=False) as sql:
            for entry, author in authors.items():
                versions.set_author(sql, signed(sql, entry, author))


def _own_writes(view: View, entries: list[VersionRow], *, in_pieces: bool) -> list[VersionRow]:
    """Return a target's last version, and those before it that are the start of its output."""
    state, own = view.state(entries[0].path, lazy=True), list[VersionRow]()
    for entry in reversed(entries):
        text = view.text_of(entry) if in_pieces else None
        if entry.number != state.number and (text is None or state.read(0, len(text)) != text):
            break
        own.append(entry)
    return own


def _record_save(access: Access, path: str, own_text: str) -> None:
    """Record the file, unless it holds the call's own text, or as much as is written so far."""
    with access.backend.tables() as sql:
        recorded = [head.digest for head, _ in versions.heads(sql, [path]).values()]
    for _, data in access.backend.peek([path]):
        if isinstance(data, str) or len(data) > MAX_COPY_BYTES or digest_of(data) in recorded:
            return
        if (text := as_text(data)) is None or not _bare(own_text).startswith(_bare(text)):
            look(access, lambda view: view.state(path))


def _bare(text: str) -> str:
    """Clients change the line endings and the byte order mark of what they write."""
    return "".join(text.replace("\ufeff", "").split())
