"""Guards agents against each other where their client does not tell them apart.

They share one memory, so one member's read may pass for another's. A rewrite must therefore keep
everything that has been done to a file since any of them first met it.
"""

from collections.abc import Iterable

from ..commit.refusals import Refusal
from ..knowledge.memory import Memory
from ..losses import was_lost
from ..text.encoding import as_text
from ..view import View
from .running import Running


class SharedIdentityGuard:
    def __init__(self) -> None:
        self._first_seen: dict[str, int] = {}

    def note_sights(self, memory: Memory, paths: Iterable[str]) -> None:
        for path in paths:
            if sight := memory.sight(path):
                self._first_seen.setdefault(path, sight.number)

    def check(self, view: View, memory: Memory, running: Running) -> None:
        """Raise a `Refusal` if the call would undo what another member may have done."""
        texts = running.whole_texts()
        for path in running.checked:
            state = view.state(path)
            first = self._first_seen.setdefault(path, state.number)
            if path not in texts or first == state.number:
                continue
            # Where the first text is not kept, all of the file counts as a change since.
            old, now = (as_text(view.bytes_at(state, n)) or "" for n in (first, state.number))
            name, text = view.access.show(path), texts[path]
            if lost := was_lost(path, old, now, text).parts if text else ["any of them"]:
                which = f": {'; '.join(lost[:3])}" if memory.has_read(path) else ""
                raise Refusal(
                    "stale_content",
                    f"This would undo changes to {name} that another subagent may have made"
                    f"{which}. If you mean that, edit the passage.",
                )
