"""Compresses a text with zstd, alone or against one that is like it."""

import threading

import zstandard

_SMALLEST_DICTIONARY = 64
_LARGE = 128 * 1024


class _Codecs(threading.local):
    """Making a context costs more than compressing a small file, and threads cannot share one."""

    def __init__(self) -> None:
        self.thorough = zstandard.ZstdCompressor(level=3)
        self.quick = zstandard.ZstdCompressor(level=1)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


def compress(data: bytes, like: bytes = b"") -> bytes:
    if len(like) < _SMALLEST_DICTIONARY or not data:
        return (_codecs.quick if len(data) > _LARGE else _codecs.thorough).compress(data)
    # The default tables are too small to find matches far back in a large dictionary.
    bits = max(10, (len(like) + len(data)).bit_length())
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=1, window_log=bits, hash_log=max(8, bits - 4), min_match=7
    )
    return zstandard.ZstdCompressor(
        dict_data=_dictionary(like), compression_params=parameters
    ).compress(data)


def decompress(data: bytes, like: bytes = b"") -> bytes:
    if len(like) < _SMALLEST_DICTIONARY:
        return _codecs.decompressor.decompress(data)
    return zstandard.ZstdDecompressor(dict_data=_dictionary(like)).decompress(data)


def _dictionary(like: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(like, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
