"""Splits a long run of items into short lists."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def chunks(items: Iterable[T], most: int) -> Iterator[list[T]]:
    """Yield lists of up to `most` items, taking no item before it is needed."""
    remaining = iter(items)
    while chunk := list(islice(remaining, most)):
        yield chunk


def chunks_by_size(
    items: Iterable[T], most: int, size_of: Callable[[T], int], most_bytes: int
) -> Iterator[list[T]]:
    """Like `chunks`, but also end a list once the sizes of its items reach `most_bytes`."""
    chunk: list[T] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += size_of(item)
        if len(chunk) == most or size >= most_bytes:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
