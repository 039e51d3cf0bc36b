"""Hashes a file's bytes in such a way that an append need not read the file again.

A digest is the running SHA-256 of the whole blocks (absent below one block), then the SHA-256 of
the bytes after them.
"""

from hashlib import sha256

BLOCK = 256 * 1024
_HASH_BYTES = 32


def digest_of(data: bytes) -> bytes:
    return _hash_onto(b"", data)


def extend_digest(digest: bytes, last_block: bytes, added: bytes) -> bytes:
    """Return the digest after an append. `last_block` is the old last `size % BLOCK` bytes."""
    return _hash_onto(whole_blocks_hash(digest), last_block + added)


def whole_blocks_hash(digest: bytes) -> bytes:
    return digest[:-_HASH_BYTES]


def _hash_onto(running: bytes, data: bytes) -> bytes:
    view = memoryview(data)
    whole = len(data) - len(data) % BLOCK
    for start in range(0, whole, BLOCK):
        block = sha256(running)
        block.update(view[start : start + BLOCK])
        running = block.digest()
    return running + sha256(view[whole:]).digest()
