"""Decodes and encodes text, so that a file keeps its encoding and its byte order mark."""

import binascii
import codecs
from base64 import b64decode
from typing import Any, NamedTuple, cast

import webencodings  # pyright: ignore[reportMissingTypeStubs]

from ..base.errors import GateError
from .binary import is_binary

BASE64 = "base64"
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_library = cast(Any, webencodings)


class Form(NamedTuple):
    """Says how a file's text is stored: its codec and its byte order mark."""

    codec: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str, *, marked: bool = True) -> bytes:
        try:
            data = text.encode(self.codec)
        except UnicodeEncodeError as error:
            raise GateError(
                "not_text",
                f"{text[error.start]!a} cannot be written in the encoding {self.codec}. Leave it "
                "out, or pass another `encoding`.",
            ) from None
        return self.mark + data if marked and self.mark else data


_PLAIN = Form()


def form_of(start: bytes, encoding: str | None) -> Form:
    """Return the form of a file with these first bytes. A byte order mark outranks `encoding`."""
    if encoding is None and not start.startswith(_MARKS):
        return _PLAIN
    mark = next(filter(start.startswith, _MARKS), b"")
    return Form(_library.decode(mark, _lookup(encoding or "utf-8"))[1].codec_info.name, mark)


def decode(data: bytes, encoding: str | None, name: str) -> tuple[str, Form]:
    """Return the text and its form. Raise `not_text` unless it would encode to the same bytes."""
    form = form_of(data[:3], encoding)
    try:
        text = str(memoryview(data)[len(form.mark) :], form.codec)
    except UnicodeDecodeError as error:
        raise not_text(name, form, error, len(form.mark)) from None
    if form.codec != "utf-8" and form.mark + text.encode(form.codec, "replace") != data:
        raise GateError(
            "not_text",
            f"{name} would not be saved as the same bytes in {form.codec}. Pass another "
            "`encoding`, or base64.",
        )
    return text, form


def as_text(data: bytes | None, encoding: str | None = None) -> str | None:
    """Decode bytes for a diff or a merge. Return None if they are not text."""
    if data is None or encoding == BASE64:
        return None
    try:
        return decode(data, encoding, "")[0]
    except GateError:
        return None


def not_text(name: str, form: Form, error: UnicodeDecodeError, offset: int) -> GateError:
    if offset <= len(form.mark) and is_binary(bytes(error.object[:8000]), form.codec):
        return GateError(
            "not_text",
            f"{name} is a binary file, and has no text. `encoding`: base64 gives its bytes.",
        )
    return GateError(
        "not_text",
        f"{name} is not {form.codec}: byte 0x{error.object[error.start]:02x} at offset "
        f"{offset + error.start}. Pass `encoding`, such as windows-1252, or base64 for any bytes.",
    )


def from_base64(content: str) -> bytes:
    try:
        return b64decode("".join(content.split()), validate=True)
    except (binascii.Error, ValueError) as error:
        raise GateError("invalid_arguments", f"`content` is not base64: {error}.") from None


def _lookup(label: str) -> Any:
    # Python's spellings, such as latin-1 and utf-16-le, differ from the web's by a hyphen.
    plain = label.lower().replace("_", "-").removesuffix("-sig")
    spellings = (label, plain, "".join(plain.rsplit("-", 1)))
    found = next((known for each in spellings if (known := _library.lookup(each))), None)
    if found is None or found.name in ("replacement", "x-user-defined"):
        raise GateError(
            "invalid_arguments",
            f"{label[:40]!r} is not an `encoding`. Examples: utf-8, windows-1252, shift_jis, "
            "base64.",
        )
    return found
