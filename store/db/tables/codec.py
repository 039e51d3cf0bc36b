"""Encodes every stored value in one way: as JSON with named fields.

A field that has its default is left out. So adding a field with a default changes no fingerprint,
and older rows still load. A stored field's name and default are part of the format.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping
from functools import cache
from hashlib import sha256
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from ...base.requests import Batch, Copy, Request, Resolve, Revert
from . import format_1
from .deltas import compress, decompress

T = TypeVar("T")

_REQUEST_NAMES: dict[type, str] = {
    Batch: "batch",
    Resolve: "resolve",
    Revert: "revert",
    Copy: "copy",
}
_SCALARS = frozenset((str, int, float, bool, NoneType))
_REQUIRED = object()
_type_of: Callable[[object], Any] = type
_JSON = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False)


def dumps(value: object) -> str:
    """Return a named tuple or a dataclass as JSON, which is the same for equal values."""
    return _JSON.encode(_encode(value))


def loads(kind: type[T], text: str) -> T:
    """Return the value that `dumps` wrote."""
    return decode(kind, json.loads(text))


def decode(kind: Any, data: Any) -> Any:
    """Turn parsed JSON into a value of the type `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    if data is None:
        return None
    if origin in (Union, UnionType):
        options = [part for part in parts if part is not NoneType]
        return decode(options[0], data) if len(options) == 1 else data
    if origin in (list, tuple, set, frozenset):
        return cast(Any, origin)(decode(parts[0], item) for item in data)
    if origin in (dict, Mapping):
        return {key: decode(parts[1], item) for key, item in data.items()}
    if kind is bytes:
        return bytes.fromhex(data)
    if origin or not _defaults(kind):
        return data
    types = _types(kind)
    return kind(**{name: decode(types[name], data[name]) for name in data if name in types})


def pack_batch(batch: Batch) -> bytes:
    """Return the body of a draft."""
    outline, texts = _without_texts(batch)
    head = dumps({"batch": outline, "sizes": [len(text) for text in texts]})
    return compress(b"".join([head.encode(), b"\n", *texts]))


def unpack_batch(body: bytes) -> Batch:
    data = decompress(body)
    start = data.index(b"\n") + 1
    head: Any = json.loads(data[:start])
    batch: Batch = decode(Batch, head["batch"])
    changes = list(batch.changes)
    for index, (change, size) in enumerate(zip(batch.changes, head["sizes"], strict=True)):
        text = str(memoryview(data)[start : start + size], "utf-8", "surrogatepass")
        changes[index] = change._replace(content=text)
        start += size
    return batch._replace(changes=tuple(changes))


def fingerprint(request: Request, note: str | None) -> bytes:
    """Return a hash of all that a request asks for, which is kept with its idempotency key."""
    outline, texts = _without_texts(request) if isinstance(request, Batch) else (request, [])
    if isinstance(outline, Batch):
        outline = outline._replace(shown={}, started={})  # A draft adds these to what was asked.
    head = {_REQUEST_NAMES[type(request)]: outline, "note": note, "sizes": list(map(len, texts))}
    digest = sha256(dumps(head).encode())
    for text in texts:
        digest.update(text)
    return digest.digest()


def has_format_1_fingerprint(request: Request, note: str | None, stored: bytes) -> bool:
    """Tell whether this request is the one that casgate 0.1 stored that fingerprint for."""
    return format_1.fingerprint(_REQUEST_NAMES[type(request)], _encode(request), note) == stored


def _without_texts(batch: Batch) -> tuple[Batch, list[bytes]]:
    """Take the texts out of a batch, since escaping them would cost more than compressing them."""
    outline = batch._replace(changes=tuple(each._replace(content="") for each in batch.changes))
    return outline, [each.content.encode(errors="surrogatepass") for each in batch.changes]


def _encode(value: Any) -> Any:
    kind = _type_of(value)
    if kind in _SCALARS:
        return value
    if kind is bytes:
        return value.hex()
    if kind is list:
        return list(map(_encode, value))
    if defaults := _defaults(kind):
        named: dict[str, Any] = {}
        for name, default in defaults.items():
            if (item := getattr(value, name)) != default:
                named[name] = item if type(item) in _SCALARS else _encode(item)
        return named
    if kind is dict or issubclass(kind, Mapping):
        return {key: _encode(item) for key, item in value.items()}
    return list(map(_encode, sorted(value) if kind in (set, frozenset) else value))


@cache
def _defaults(kind: Any) -> dict[str, object]:
    """Return the fields of a record with their defaults, and nothing for any other type."""
    if dataclasses.is_dataclass(kind):
        return {each.name: _default(each) for each in dataclasses.fields(kind) if each.init}
    names = getattr(kind, "_fields", ())
    return {name: kind._field_defaults.get(name, _REQUIRED) for name in names}


def _default(field: "dataclasses.Field[Any]") -> object:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return _REQUIRED if field.default is dataclasses.MISSING else field.default


@cache
def _types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {name: hints[name] for name in _defaults(kind)}
