"""Reads a file, and gives each read the version that it earns."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from .. import merge, receipts
from ..base.caches import Caches
from ..base.digest import digest_of
from ..base.errors import GateError
from ..base.limits import MAX_FILE_BYTES, MAX_IMAGE_BYTES, MAX_MERGE_BYTES, PAGE_CHARS, page_bytes
from ..base.records import State
from ..base.signing import WHOLE, Receipt, Span
from ..text.diff import Diff, count_breaks, show_diff
from ..text.encoding import BASE64, Form, as_text, decode, form_of, not_text
from ..view import View
from . import images, pages
from .units import Part, read_outline, read_unit


class Selection(NamedTuple):
    """Says which part of a file to read. The default is its first page."""

    offset: int | None = None
    limit: int | None = None
    tail: int | None = None
    max_chars: int | None = None
    cursor: str | None = None
    at: int | None = None
    encoding: str | None = None
    images: bool = True
    """If true, the caller can be sent an image."""
    max_bytes: int | None = None
    """The caller's client takes no larger a page, whatever `max_chars` asks for."""
    unit: str | None = None
    outline: bool = False

    def byte_limit(self) -> int | None:
        return self.max_bytes if self.max_chars else page_bytes(self.max_bytes)


@dataclass(slots=True)
class Reading:
    path: str
    size: int
    content: str
    """An image comes as base64."""
    complete: bool
    """With this page, the reader has been sent all of the file."""
    version: str | None = None
    """A file that is too large to guard has none."""
    number: int | None = None
    cursor: str | None = None
    lines: tuple[int, int] | None = None
    """These are the first and the last on the page, unless the page is the whole file."""
    total_lines: int | None = None
    encoding: str | None = None
    mime_type: str | None = None
    newest: int | None = None
    """This is the file's number now, if what was read is older."""
    digest: bytes | None = None
    """This is the digest of the version that was read, if that is one of this path's."""
    span: tuple[int, int] | None = None
    """The reader has been sent the text between these bytes."""
    part: Part | None = None
    """This is there if a unit or an outline was asked for."""


@dataclass(slots=True)
class Difference:
    """Says what has become of a file since a version."""

    path: str
    changed: bool
    version: str
    number: int
    diff: str | None
    """This is None where the older text is not kept, or one of the two is not text."""
    complete: bool
    """The new version allows all that the old one did."""
    exists: bool
    changed_by: str | None
    digest: bytes | None = None
    shown: bool = False
    """The diff has all that has changed."""
    since: int = 0
    """The diff starts at this number."""


class _Place(NamedTuple):
    """Holds what a cursor remembers."""

    number: int
    offset: int
    line: int
    """This is 0 where it is not known."""
    from_start: int
    encoding: str


def read(view: View, path: str, selection: Selection) -> Reading:
    current = state = view.state(path, lazy=True)
    name, encoding = view.access.show(path), selection.encoding
    place = selection.cursor and _open_cursor(view, state, selection.cursor)
    number = place.number if place else selection.at
    if number and (number != state.number or state.kind != "file"):
        entry, data = view.past(state, number)
        state = State(path, "file", entry, entry.size, entry.digest, data)
    elif state.kind != "file":
        raise view.missing(state)
    if place:
        encoding = place.encoding or None
    start = state.read(0, 16)
    ranged = selection.offset or selection.limit or selection.tail
    if selection.unit or selection.outline:
        reading, after = _part(state, name, selection), None
    elif encoding == BASE64:
        if ranged:
            raise GateError("invalid_arguments", "base64 has no lines. Page it with `cursor`.")
        offset = place.offset if place else 0
        chars = min(filter(None, (selection.max_chars, selection.byte_limit())))
        data = state.read(offset, max(1, chars // 4) * 3)
        end = offset + len(data)
        reading = Reading(path, state.size, b64encode(data).decode(), end >= state.size)
        after = None if reading.complete else _Place(state.number, end, 0, 1, BASE64)
    elif selection.images and not (encoding or place) and (mime_type := images.image_type(start)):
        if state.size > MAX_IMAGE_BYTES:
            raise GateError("too_large", f"The image {name} is over 5 MB. Pass `encoding`: base64.")
        images.check_image(data := state.read(0, state.size), mime_type, name)
        content = b64encode(data).decode()
        reading, after = Reading(path, state.size, content, True, mime_type=mime_type), None
    else:
        form = form_of(start, encoding)
        selection = selection._replace(encoding=encoding)
        reading, after = _text(state, name, form, selection, place or None, view.backend.caches)
        encoding = None if form.codec == "utf-8" else form.codec
    reading.encoding = encoding
    if state.head:
        # An older version under another name is no version of this path.
        mine = state if state.head.path == path else current
        reading.version = view.version(mine, _known(reading, state) if mine is state else None)
        reading.number = state.number
        reading.digest = state.digest if mine is state else None
        reading.newest = current.number if state is not current else None
    if after:
        reading.cursor = view.signer.cursor(_purpose(path, state.digest), *after)
    if state is current:
        _keep_text(view, state)
    return reading


def _known(reading: Reading, state: State) -> Receipt | None:
    if reading.complete:
        return WHOLE
    if reading.span and merge.has_units(state.path):
        return Receipt(0, "partial", span=Span(state.number, *reading.span))
    return None


def _part(state: State, name: str, selection: Selection) -> Reading:
    if state.size > MAX_MERGE_BYTES:
        raise GateError("too_large", f"{name} is over 16 MB, so it has no units. Read it by lines.")
    if selection.encoding == BASE64:
        raise GateError("invalid_arguments", "base64 has no units.")
    text = decode(state.read(0, state.size), selection.encoding, name)[0]
    chars = selection.max_chars or PAGE_CHARS
    max_bytes = selection.byte_limit() or 4 * chars
    if selection.unit and not selection.outline:
        part = read_unit(state.path, text, selection.unit, chars, max_bytes)
    else:
        first_line = selection.offset or 1
        part = read_outline(state.path, text, selection.unit, first_line, min(chars, max_bytes))
    return Reading(
        state.path, state.size, part.text, False, lines=part.lines, span=part.span, part=part
    )


def read_bytes(view: View, path: str, max_bytes: int) -> bytes | None:
    """Return all of a file, or None if it is larger than `max_bytes`."""
    details = view.backend.details([path])[0]
    # Asking for the state would read a large file, only to refuse it.
    state = None if details and details[0] > max_bytes else view.state(path, lazy=True)
    if not state or state.size > max_bytes:
        return None
    if state.kind != "file":
        raise view.missing(state)
    return state.read(0, state.size)


def changes_since(
    view: View,
    path: str,
    version: str,
    max_chars: int | None = None,
    encoding: str | None = None,
    max_bytes: int | None = None,
) -> Difference:
    state, name = view.state(path, lazy=True), view.access.show(path)
    if state.kind == "folder" or (state.kind == "absent" and not state.head and version != "new"):
        raise view.missing(state)
    if state.size > MAX_FILE_BYTES:
        raise GateError(
            "too_large", f"{name} is over 64 MB, so it has no versions. Read it by pages."
        )
    receipt = view.receipt(state, version)
    if receipt is None:
        raise GateError(
            "invalid_version",
            f"`since` is not a version of {name}. One looks like v7-k3f9x2ab, and comes from "
            "reading this file.",
            draft=None,
        )
    entry = view.entry(state, receipt.number) if receipt.number else None
    known = entry is not None or not receipt.number
    changed = not known or (entry and entry.digest) != state.digest
    diff, complete = "", True
    if changed:
        old = as_text(receipts.base_of(view, state, receipt), encoding)
        new = as_text(state.read(0, state.size), encoding)
        shown = None if old is None or new is None else _diff(old, new, max_chars, max_bytes)
        diff, complete = shown and shown.text, bool(shown and shown.complete)
    carried: Receipt | None = receipt if complete else None
    agent = state.head.agent if changed and state.head else None
    whole = complete and receipt.scope != "partial"
    now = view.version(state, carried)
    if whole:
        _keep_text(view, state)
    exists, since = state.kind == "file", receipt.number
    return Difference(
        path, changed, now, state.number, diff, whole, exists, agent, state.digest, complete, since
    )


def _diff(old: str, new: str, max_chars: int | None, max_bytes: int | None) -> Diff:
    if not max_chars:
        max_chars = max_bytes = page_bytes(max_bytes) * 9 // 10
    diff = show_diff(old, new, max_chars)
    while max_bytes and (size := len(diff.text.encode())) > max_bytes:
        diff = show_diff(old, new, len(diff.text) * max_bytes // size - 1)
    return diff


def _keep_text(view: View, state: State) -> None:
    """Keep a text that has been sent, for later merges. A full disk must not fail the read."""
    if state.head and not state.head.blob:
        with suppress(GateError):
            view.keep_text(state)


def _text(
    state: State, name: str, form: Form, selection: Selection, place: _Place | None, caches: Caches
) -> tuple[Reading, _Place | None]:
    source, first = state, len(form.mark)
    if form.codec != "utf-8":
        source, first = _as_utf8(state, name, selection.encoding, caches), 0
    if place:
        start, line, from_start = place.offset, place.line, bool(place.from_start)
    else:
        line = 0 if selection.tail else selection.offset or 1
        if selection.tail:
            start = pages.tail_offset(source, selection.tail, MAX_FILE_BYTES)
        else:
            start = pages.line_offset(source, line, caches)
        start = max(start, first)
        from_start = start == first
    chars = selection.max_chars or PAGE_CHARS
    try:
        page = pages.read_page(source, start, chars, selection.limit, selection.byte_limit())
    except UnicodeDecodeError as error:
        raise not_text(name, form, error, start) from None
    at_end = page.end >= source.size
    reading = Reading(state.path, state.size, page.text, from_start and at_end)
    if reading.complete and not place:
        return reading, None
    if state.head:
        reading.total_lines = pages.count_lines(source, first, caches)
        if selection.tail:
            line = max(1, reading.total_lines - selection.tail + 1)
    reading.span = 0 if from_start else start - first, page.end - first
    breaks = count_breaks(page.text, len(page.text))
    if line and page.text:
        reading.lines = (line, line + breaks - page.text.endswith(("\n", "\r")))
    label = selection.encoding or ""
    after = _Place(state.number, page.end, line and line + breaks, int(from_start), label)
    return reading, None if at_end else after


def _as_utf8(state: State, name: str, encoding: str | None, caches: Caches) -> State:
    """Recode a file. The last one is remembered, so that paging decodes it only once."""
    if state.size > MAX_FILE_BYTES:
        raise GateError(
            "too_large", f"{name} is over 64 MB, so it can be read only as UTF-8 or base64."
        )

    def recode() -> State:
        data = decode(state.read(0, state.size), encoding, name)[0].encode()
        return State(state.path, "file", None, len(data), digest_of(data), data)

    return caches.recoded.get_or_make((state.digest, encoding), recode)


def _open_cursor(view: View, state: State, cursor: str) -> _Place:
    number = cursor.partition("_")[0]
    if number.isascii() and number.isdigit() and len(number) < 16:
        entry = view.entry(state, int(number)) if int(number) else None
        if not entry and 0 < int(number) < state.number:
            entry = view.past(state, int(number))[0]
        purpose = _purpose(state.path, entry.digest if entry else state.digest)
        if values := view.signer.open_cursor(purpose, cursor):
            number, offset, line, from_start = map(int, values[:4])
            return _Place(number, offset, line, from_start, "_".join(values[4:]))
    raise GateError(
        "invalid_arguments",
        "That `cursor` is not for this file, or the file is over 64 MB and has changed. Read again "
        "without it.",
    )


def _purpose(path: str, digest: bytes | None) -> str:
    return f"page {path} {(digest or b'').hex()}"
