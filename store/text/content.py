"""Makes the bytes of a write, an edit or an append, in the file's own encoding and endings."""

from ..base.errors import GateError
from ..base.requests import Change
from .binary import is_binary
from .edits import ReplaceUnit, apply_edits
from .encoding import BASE64, decode, form_of, from_base64
from .endings import conform, ending_near

APPEND_CONTEXT = 64 * 1024
"""An append looks at this many bytes of the file's end."""

_BYTE_ORDER_MARK = "\ufeff"
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def written(change: Change, old: bytes, name: str) -> bytes:
    """Return the bytes that replace `old` in a whole write."""
    if change.encoding == BASE64:
        return from_base64(change.content)
    form, content = form_of(old[:3], change.encoding), change.content
    old_text = ""
    if not old.isascii() or b"\r" in old:
        try:
            old_text = decode(old, change.encoding, name)[0]
        except GateError:
            # Only a named encoding may replace text that is in another one. Text over a binary
            # file goes on, to be held with its draft.
            if change.encoding is None and not is_binary(old):
                raise
    if form.mark and not old_text.startswith(_BYTE_ORDER_MARK):
        content = content.removeprefix(_BYTE_ORDER_MARK)
    content = conform(content, old_text, change.newline)
    del old_text
    return form.encode(content)


def edited(
    change: Change, old: bytes, name: str, replace_unit: ReplaceUnit
) -> tuple[bytes, list[int]]:
    """Return the edited bytes, and how many places each edit changed."""
    if change.encoding == BASE64:
        raise GateError("invalid_arguments", "Edits work on text, not on base64.")
    text, form = decode(old, change.encoding, name)
    text, counts = apply_edits(
        text, change.edits, change.expected_version is not None, replace_unit
    )
    return form.encode(text), counts


def appended(change: Change, start: bytes, end: bytes, name: str) -> bytes:
    """Return the bytes to add to a file that has these first and last bytes."""
    if change.encoding == BASE64:
        return from_base64(change.content)
    form = form_of(start, change.encoding)
    if len(end) < APPEND_CONTEXT:
        last = decode(end, change.encoding, name)[0]
    elif form.codec == "utf-8":
        last = decode(end.lstrip(_CONTINUATION_BYTES), None, name)[0]
    else:
        last = end.decode(form.codec, "ignore")  # It may start in the middle of a character.
    content = change.content
    if content and last and not change.inline and last[-1] not in "\r\n":
        content = "\n" + content
    return form.encode(
        conform(content, "", change.newline, ending_near(last, len(last))), marked=False
    )
