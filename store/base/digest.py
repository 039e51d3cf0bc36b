"""Hashes a file's bytes in such a way that an append need not read the file again.

A digest is the running SHA-256 of the whole blocks (absent below one block), then the SHA-256 of
the bytes after them.
"""

from hashlib import sha256

BLOCK = 256 * 1024
_HASH_BYTES = 32
_MOST_REMEMBERED = 64

_running_hashes: dict[bytes, list[bytes]] = {}
"""For the digests of a few recent large texts, this has the running hash after each block."""


def digest_of(data: bytes) -> bytes:
    return _hash_onto([b""], data)


def digest_after(data: bytes, old_digest: bytes | None, same: int) -> bytes:
    """Return the digest of a changed text, without hashing the `same` first bytes again."""
    hashes = [b"", *_running_hashes.get(old_digest or b"", ())[: same // BLOCK]]
    digest = _hash_onto(hashes, memoryview(data)[(len(hashes) - 1) * BLOCK :])
    if len(hashes) > 1:
        if len(_running_hashes) >= _MOST_REMEMBERED:
            _running_hashes.clear()
        _running_hashes[digest] = hashes[1:]
    return digest


def extend_digest(digest: bytes, last_block: bytes, added: bytes) -> bytes:
    """Return the digest after an append. `last_block` is the old last `size % BLOCK` bytes."""
    return _hash_onto([whole_blocks_hash(digest)], last_block + added)


def whole_blocks_hash(digest: bytes) -> bytes:
    return digest[:-_HASH_BYTES]


def _hash_onto(hashes: list[bytes], data: bytes | memoryview) -> bytes:
    """Go on from the last of the running hashes, and add one to them for each whole block."""
    view = memoryview(data)
    whole = len(data) - len(data) % BLOCK
    for start in range(0, whole, BLOCK):
        block = sha256(hashes[-1])
        block.update(view[start : start + BLOCK])
        hashes.append(block.digest())
    return hashes[-1] + sha256(view[whole:]).digest()
