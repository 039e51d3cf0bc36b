"""Checks a picture before it is sent, since model APIs refuse all that follows a bad one."""

import struct
import zlib

from ..base.errors import GateError

MAX_SIDE = 8000
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_INFLATED_AT_ONCE = 1 << 20


def image_type(start: bytes) -> str | None:
    """Return the media type of a picture with these first 16 bytes."""
    if start[:1].isascii() and b"\0" not in start:
        return None  # A text may well start with GIF89a.
    if start[:4] == b"RIFF" and start[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for magic, kind in _SIGNATURES.items() if start.startswith(magic)), None)


def check_image(data: bytes, mime_type: str, name: str) -> None:
    """Raise unless the picture's structure is whole, and its size is one that models take."""
    measure = {"png": _png, "jpeg": _jpeg, "gif": _gif, "webp": _webp}[mime_type[6:]]
    try:
        width, height = measure(data)
    except (ValueError, LookupError, struct.error, zlib.error):
        width = height = 0
    advice = "`encoding`: base64 gives its bytes."
    if not (width and height):
        raise GateError("not_text", f"The image {name} is damaged, so it is not shown. {advice}")
    if max(width, height) > MAX_SIDE:
        raise GateError(
            "too_large",
            f"The image {name} has {width} by {height} pixels, and models take at most "
            f"{MAX_SIDE} a side. Scale it down; {advice}",
        )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _png(data: bytes) -> tuple[int, int]:
    kind, width, height, depth, colour = struct.unpack_from(">4sIIBB", data, 12)
    _require(kind == b"IHDR")
    if max(width, height) > MAX_SIDE:
        return width, height
    least = height * (1 + (width * depth * _PNG_CHANNELS[colour] + 7) // 8)
    inflater, inflated, at = zlib.decompressobj(), 0, 8
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        chunk, at = data[at + 4 : at + 8 + length], at + 12 + length
        _require(struct.unpack_from(">I", data, at - 4)[0] == zlib.crc32(chunk))
        pending = chunk[4:] if kind == b"IDAT" else b""
        while pending and not inflater.eof:
            inflated += len(inflater.decompress(pending, _INFLATED_AT_ONCE))
            pending = inflater.unconsumed_tail
            _require(inflated <= 4 * least + 1024)  # Interlacing adds a little, and a bomb a lot.
    _require(inflated + len(inflater.flush()) >= least and inflater.eof)
    return width, height


def _jpeg(data: bytes) -> tuple[int, int]:
    at, width, height = 2, 0, 0
    while (marker := data[at + 1]) != 0xDA:
        _require(data[at] == 0xFF)
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, at + 5)
        at += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    _require(data.find(b"\xff\xd9", at) > 0)
    return width, height


def _gif(data: bytes) -> tuple[int, int]:
    def table(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    width, height, flags = struct.unpack_from("<HHB", data, 6)
    at, frames = 13 + table(flags), 0
    while (block := data[at]) != 0x3B:
        _require(block in (0x21, 0x2C))
        frames += block == 0x2C
        at += 2 if block == 0x21 else 11 + table(data[at + 9])
        while data[at]:
            at += 1 + data[at]
        at += 1
    _require(frames)
    return width, height


def _webp(data: bytes) -> tuple[int, int]:
    end = 8 + struct.unpack_from("<I", data, 4)[0]
    _require(end <= len(data))
    chunks: dict[bytes, int] = {}
    at = 12
    while at < end:
        kind, length = struct.unpack_from("<4sI", data, at)
        _require(at + 8 + length <= end)
        chunks.setdefault(kind, at + 8)
        at += 8 + length + length % 2
    _require(chunks.keys() & {b"VP8 ", b"VP8L", b"ANMF"})
    if at := chunks.get(b"VP8X"):
        width, height = (int.from_bytes(data[at + n : at + n + 3], "little") for n in (4, 7))
        return width + 1, height + 1
    if at := chunks.get(b"VP8L"):
        mark, bits = struct.unpack_from("<BI", data, at)
        _require(mark == 0x2F)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    mark, width, height = struct.unpack_from("<3sHH", data, chunks[b"VP8 "] + 3)
    _require(mark == b"\x9d\x01\x2a")
    return width & 0x3FFF, height & 0x3FFF
