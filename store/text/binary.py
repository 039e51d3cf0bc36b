"""Tells documents and other binary files from text in an unknown encoding."""

import codecs

SAMPLE_BYTES = 8000
_SIGNATURES = (
    b"%PDF-",
    b"PK\x03\x04",  # Office documents, like many other formats, are ZIP archives.
    b"\xd0\xcf\x11\xe0",
    b"\x89PNG\r\n",
    b"\xff\xd8\xff",
    b"\x1f\x8b\x08",
    b"SQLite format 3\0",
)


def is_binary(data: bytes, codec: str = "utf-8") -> bool:
    """Judge a file by its first bytes. In UTF-16, and now and then in UTF-8, text has NULs too."""
    if data.startswith(_SIGNATURES):
        return True
    nuls = data.count(b"\0", 0, SAMPLE_BYTES)
    if not nuls or codec.startswith("utf-16"):
        return False
    sample = data[:SAMPLE_BYTES]
    if _is_unmarked_utf16(sample):
        return False
    try:
        codecs.utf_8_decode(sample)
    except UnicodeDecodeError:
        return True
    return nuls > 16 and nuls * 10 > len(sample)


def _is_unmarked_utf16(sample: bytes) -> bool:
    """Latin letters have a NUL for every second byte, and for no other."""
    fewer, more = sorted(sample[start::2].count(0) for start in (0, 1))
    return not fewer and more * 4 > len(sample)
