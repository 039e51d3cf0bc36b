"""Parses source text, and finds where it fails to parse."""

import re
import time
from bisect import bisect_right
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from itertools import accumulate
from typing import Any, cast

import tree_sitter
from tree_sitter import Node, Tree

from ...base.parse_trial import Trial, abandon
from ..outcome import Budget, GiveUp
from .edits import Stretch, bridges, edits_between, stretches
from .python import python_error_line
from .table import Language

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
    # Most brackets are innermost pairs. Without those, the depth is at most one less.
    steps = memoryview(data.translate(_BRACKETS, _NO_BRACKETS).replace(b"\1\xff", b"")).cast("b")
    if max(accumulate(steps), default=0) >= _MAX_BRACKETS:
        return True
    return language.indented and len(set(re.findall(rb"\n([ \t]{16,})", data))) > _MAX_INDENTS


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
        if _nests_too_deeply(data, language):
            raise GiveUp("too_deep", "The file nests too deeply to be parsed.")
        self.like = like = like if like and not like.root.has_error else None
        edits = edits_between(like.data, data) if like else []
        self.stretches = stretches(edits, len(data)) if like else []
        if like and language.indented:
            edits = [*bridges(like.root, like.data, edits), *edits]
        old = [like._tree.copy()] if like else []
        for edit in edits:
            old[0].edit(*edit)
        self._trial = Trial(language.grammar, data, like and like._trial, edits)
        with closing(self._trial):
            self._tree = self._parse(old, budget)
        self.root = self._tree.root_node

    def _parse(self, old_trees: list[Tree], budget: Budget) -> Tree:
        data, may_go_on = self.data, self._trial.may_go_on
        deadline = time.thread_time() + _RECOVERY_SECONDS
        parser: Any = tree_sitter.Parser(_grammar(self.language.grammar))

        def read(offset: int, _point: object) -> bytes:
            return data[offset : offset + _CHUNK]

        def is_spent(_offset: int, has_failed: bool) -> bool:
            budget.steps -= _STEPS_PER_REPORT
            is_late = has_failed and time.thread_time() > deadline
            return budget.steps < 0 or is_late or not may_go_on()

        if may_go_on():
            with suppress(ValueError):
                return parser.parse(read, *old_trees, progress_callback=is_spent)
            abandon(parser)
        raise GiveUp("too_costly", "The file is too costly to parse.")

    def unchanged(self, start: int, end: int) -> list[Stretch]:
        """Return the stretches that reach into a span, and that `like` has too."""
        first = bisect_right(self.stretches, start, key=lambda each: each.end)
        last = bisect_right(self.stretches, end, key=lambda each: each.start)
        return self.stretches[first:last]

    def between(self, start: int, end: int) -> str:
        return self.data[start:end].decode("utf-8", "surrogatepass")

    def text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode("utf-8", "surrogatepass")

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
