"""Parses source text, and finds where it fails to parse."""

import re
import time
from functools import cache, cached_property
from importlib import import_module
from io import BytesIO
from itertools import accumulate
from typing import Any, cast

import tree_sitter
from tree_sitter import Node, Tree

from ...base.parse_trial import Edit, parses_in_time
from ...text.diff import changed_blocks
from ..outcome import Budget, GiveUp
from .names import name_of
from .python import python_error_line
from .table import Language, Name

_CHUNK = 8192  # Other threads can run each time that the parser asks for a chunk.
_STEPS_PER_REPORT = 20  # the cost of the work between two of the parser's progress reports
# Recovery from errors can take quadratic time. It is cut short only in text that does not parse.
_RECOVERY_SECONDS = 1
_MAX_BRACKETS = 1000
_MAX_INDENTS = 200
_BRACKETS = bytes.maketrans(b"([{)]}", b"\1\1\1\xff\xff\xff")
_NO_BRACKETS = bytes(set(range(256)) - set(b"([{)]}"))


def _nests_too_deeply(data: bytes, language: Language) -> bool:
    """Tell whether a text could overflow the parser's stack, which would end the process."""
    steps = memoryview(data.translate(_BRACKETS, _NO_BRACKETS)).cast("b")
    if max(accumulate(steps), default=0) > _MAX_BRACKETS:
        return True
    return language.indented and len(set(re.findall(rb"\n([ \t]{16,})", data))) > _MAX_INDENTS


@cache
def _grammar(name: str) -> tree_sitter.Language:
    module, _, function = name.partition(".")
    return tree_sitter.Language(cast(object, getattr(import_module(module), function)()))


def _edits(old_data: bytes, new_data: bytes) -> list[Edit]:
    """Return the edits that lead from one text to another, the last in the text first."""
    old, new = (cast(list[str], BytesIO(each).readlines()) for each in (old_data, new_data))
    before, after = (list(accumulate(map(len, lines), initial=0)) for lines in (old, new))
    return [
        (before[a], before[b], before[a] + after[d] - after[c], (a, 0), (b, 0), (a + d - c, 0))
        for a, b, c, d in reversed(changed_blocks(old, new))
    ]


class Source:
    """Holds one text and its syntax tree. Offsets count the bytes of `data`."""

    def __init__(
        self, language: Language, text: str, budget: Budget, like: "Source | None" = None
    ) -> None:
        """Parse `text`, reusing the tree of `like` for the lines that the two share."""
        self.language, self.whole = language, text
        self._names: dict[bytes, Name | None] = like._names if like else {}
        self.data = data = text.encode(errors="surrogatepass")
        if _nests_too_deeply(data, language):
            raise GiveUp("too_deep", "The file nests too deeply to be parsed.")
        like = like if like and not like.root.has_error else None
        edits = _edits(like.data, data) if like else []
        if not parses_in_time(language.grammar, data, like.data if like else b"", edits):
            raise GiveUp("too_costly", "The file is too costly to parse.")
        deadline = time.thread_time() + _RECOVERY_SECONDS
        parser: Any = tree_sitter.Parser(_grammar(language.grammar))

        def read(offset: int, _point: object) -> bytes:
            return data[offset : offset + _CHUNK]

        def is_spent(_offset: int, has_failed: bool) -> bool:
            budget.steps -= _STEPS_PER_REPORT
            return budget.steps < 0 or (has_failed and time.thread_time() > deadline)

        old = [like._tree.copy()] if like else []
        for edit in edits:
            old[0].edit(*edit)
        try:
            self._tree: Tree = parser.parse(read, *old, progress_callback=is_spent)
        except ValueError:
            raise GiveUp("too_costly", "The file is too costly to parse.") from None
        self.root = self._tree.root_node

    @cached_property
    def without_spaces(self) -> str:
        return "".join(self.whole.split())

    def between(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="surrogatepass")

    def text(self, node: Node) -> str:
        return self.between(node.start_byte, node.end_byte)

    def name(self, node: Node) -> Name | None:
        """Name a node. The versions of a file share the names of their longer nodes."""
        text = self.data[node.start_byte : node.end_byte]
        if b"\n" not in text:  # What a short one is can depend on where it stands.
            return name_of(node, self.language, self.text)
        if text not in self._names:
            self._names[text] = name_of(node, self.language, self.text)
        return self._names[text]

    def indent(self, offset: int) -> str:
        """Return what stands before `offset` on its line."""
        return self.between(self.data.rfind(b"\n", 0, offset) + 1, offset)

    def error_line(self) -> int | None:
        """Return the first line that fails to parse, if any."""
        if self.language.indented:
            return python_error_line(self.whole)
        node = self.root
        if not node.has_error:
            return None
        while child := next((child for child in node.children if child.has_error), None):
            node = child
        offset = min(node.start_byte, len(self.data.rstrip()))
        return self.data.count(b"\n", 0, offset) + 1
