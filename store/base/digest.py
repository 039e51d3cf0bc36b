"""Hashes a file's bytes in such a way that an append need not read the file again.

A digest is the running SHA-256 of the whole blocks (absent below one block), then the SHA-256 of
the bytes after them.
"""

from hashlib import sha256

from .caches import Caches

BLOCK = 256 * 1024
_HASH_BYTES = 32


def digest_of(data: bytes) -> bytes:
    return _hash_onto([b""], data)


def digest_after(data: bytes, old_digest: bytes | None, same: int, caches: Caches) -> bytes:
    """Return the digest of a changed text, without hashing the `same` first bytes again."""
    known = caches.running_hashes.get(old_digest) if same >= BLOCK else None
    hashes = [b"", *(known or ())[: same // BLOCK]]
    digest = _hash_onto(hashes, memoryview(data)[(len(hashes) - 1) * BLOCK :])
    if len(hashes) > 1:
        caches.running_hashes.put(digest, hashes[1:])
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
