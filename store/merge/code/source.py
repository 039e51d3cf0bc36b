"""Parses source text, and finds where it fails to parse."""

from functools import cache, cached_property
from importlib import import_module
from io import BytesIO
from itertools import accumulate
from typing import Any, cast

import tree_sitter
from tree_sitter import Node, Tree

from ...text.diff import changed_blocks
from ..outcome import Budget
from .python import python_error_line
from .table import Language

_CHUNK = 8192  # Other threads can run each time that the parser asks for a chunk.
_STEPS_PER_REPORT = 20  # the cost of the work between two of the parser's progress reports


@cache
def _grammar(name: str) -> tree_sitter.Language:
    module, _, function = name.partition(".")
    return tree_sitter.Language(cast(object, getattr(import_module(module), function)()))


class Source:
    """Holds one text and its syntax tree. Offsets count the bytes of `data`."""

    def __init__(
        self, language: Language, text: str, budget: Budget, like: "Source | None" = None
    ) -> None:
        """Parse `text`, reusing the tree of `like` for the lines that the two share."""
        self.language, self.whole = language, text
        self.data = data = text.encode(errors="surrogatepass")
        parser: Any = tree_sitter.Parser(_grammar(language.grammar))

        def read(offset: int, _point: object) -> bytes:
            return data[offset : offset + _CHUNK]

        def is_spent(_offset: int, _failed: bool) -> bool:
            budget.steps -= _STEPS_PER_REPORT
            return budget.steps < 0

        old = (like._edited_into(data),) if like and not like.root.has_error else ()
        try:
            self._tree: Tree = parser.parse(read, *old, progress_callback=is_spent)
        except ValueError:
            budget.spend(0)
            raise
        self.root = self._tree.root_node

    def _edited_into(self, data: bytes) -> Tree:
        old, new = (cast(list[str], BytesIO(each).readlines()) for each in (self.data, data))
        before, after = (list(accumulate(map(len, lines), initial=0)) for lines in (old, new))
        tree = self._tree.copy()
        for a, b, c, d in reversed(changed_blocks(old, new)):
            offsets = before[a], before[b], before[a] + after[d] - after[c]
            tree.edit(*offsets, (a, 0), (b, 0), (a + d - c, 0))
        return tree

    @cached_property
    def without_spaces(self) -> str:
        return "".join(self.whole.split())

    def between(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="surrogatepass")

    def text(self, node: Node) -> str:
        return self.between(node.start_byte, node.end_byte)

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
