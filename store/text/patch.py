"""Writes exact patches, in the form that `git apply` takes."""

import re
import zlib
from base64 import b85encode
from collections.abc import Iterator
from hashlib import sha1

from .diff import Block, changed_blocks

_CONTEXT = 3
_BINARY_LINE_BYTES = 52
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# A pipe may end in a terminal, so text that would act on one is written as binary data is.
_ACTIVE = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def make_patch(
    old_name: str, new_name: str, old: bytes | None, new: bytes | None, *, executable: bool = False
) -> bytes:
    """Return the patch for one file, which is empty if nothing changes. None means no file."""
    if old == new and (old_name == new_name or old is None):
        return b""
    old_name, new_name = (
        new_name if old is None else old_name,
        old_name if new is None else new_name,
    )
    left, right = _quoted("a/" + old_name), _quoted("b/" + new_name)
    head = [f"diff --git {left} {right}"]
    if old is None or new is None:
        head.append(
            f"{'new' if old is None else 'deleted'} file mode 100{755 if executable else 644}"
        )
    elif old_name != new_name:
        head += (f"rename from {_quoted(old_name)}", f"rename to {_quoted(new_name)}")
    before, after = ((data or b"").decode(errors="surrogateescape") for data in (old, new))
    is_binary = before != after and ("\0" in before or "\0" in after)
    body = "" if is_binary else "".join(_hunks(_LINE.findall(before), _LINE.findall(after)))
    if is_binary or _ACTIVE.search(body):
        head += (f"index {_blob_id(old)}..{_blob_id(new)}", "GIT binary patch")
        body = _literal(new or b"") + _literal(old or b"")
    elif body:
        for sign, name, data in (("---", left, old), ("+++", right, new)):
            # A tab ends a name that has spaces.
            head.append(f"{sign} " + ("/dev/null" if data is None else name + "\t" * (" " in name)))
    return ("\n".join(head) + "\n" + body).encode(errors="surrogateescape")


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    groups: list[list[Block]] = []
    for block in changed_blocks(old, new):
        if not groups or block.old_start - groups[-1][-1].old_end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(block)
    for group in groups:
        first, last = group[0], group[-1]
        lead, tail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
        shown = first.old_start - lead
        old_range = _range(shown, last.old_end + tail)
        yield f"@@ -{old_range} +{_range(first.new_start - lead, last.new_end + tail)} @@\n"
        for a, b, c, d in group:
            yield from _marked(" ", old[shown:a])
            yield from _marked("-", old[a:b])
            yield from _marked("+", new[c:d])
            shown = b
        yield from _marked(" ", old[shown : shown + tail])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")


def _literal(data: bytes) -> str:
    """Write deflated bytes in lines of base 85, each after a letter that gives its length."""
    packed, lines = zlib.compress(data), [f"literal {len(data)}"]
    for start in range(0, len(packed), _BINARY_LINE_BYTES):
        part = packed[start : start + _BINARY_LINE_BYTES]
        length = chr(ord("A") + len(part) - 1 if len(part) <= 26 else ord("a") + len(part) - 27)
        lines.append(length + b85encode(part, pad=True).decode())
    return "\n".join(lines) + "\n\n"


def _blob_id(data: bytes | None) -> str:
    if data is None:
        return "0" * 40
    return sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()


def _quoted(name: str) -> str:
    if name.isprintable() and not set(name) & set('"\\'):
        return name
    data = name.encode(errors="surrogateescape")
    plain = range(0x20, 0x7F)
    return '"{}"'.format(
        "".join(chr(b) if b in plain and b not in b'"\\' else f"\\{b:03o}" for b in data)
    )
