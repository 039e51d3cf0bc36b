"""Takes a request along the commit path without applying it, for a client that writes by itself."""

from ..access import Access
from ..agents.memory import Memory
from ..base.errors import GateError
from ..base.records import Actor
from ..base.requests import Batch, Committed, Resolve
from ..view import View
from .planner import Planner
from .refusals import Refusal
from .run import Commit
from .staging import Staging


class Check(Commit):
    """Unlike a dry run, this meets claims, and its refusal is stored with a draft."""

    def __init__(
        self, access: Access, batch: Batch, actor: Actor, memory: Memory, *, keep_draft: bool
    ) -> None:
        super().__init__(access, batch, actor, None, lambda: None, memory)
        self._keep_draft = keep_draft
        self.planned: dict[str, bytes] = {}
        """After `run`, this has the bytes that each written or edited file would get."""

    def _plan(self, view: View, batch: Batch, landing: Resolve | None) -> Planner:
        """Keep a file's text out of the refusal, unless the client has let its agent read it."""
        planner = super()._plan(view, batch, landing)
        for stale in planner.refused:
            paths = (stale.state.path, stale.moved_to or stale.state.path)
            has_read = self._memory and all(map(self._memory.has_read, paths))
            if not has_read and stale.code in ("conflict", "stale_content"):
                stale.base_source, stale.reason, stale.disputes = None, "", []
                if stale.code == "stale_content":
                    stale.reason = "you have not read the file"
        return planner

    def _ready(
        self, staging: Staging, result: Committed, batch: Batch | None, started: float
    ) -> Committed:
        self.planned = {path: f.data for path, f in staging.files.items() if f.data is not None}
        return result

    def _can_keep(self, batch: Batch) -> bool:
        return self._keep_draft and super()._can_keep(batch)

    def _record_refusal(self, error: GateError) -> None:
        # With any other error the client's tool goes ahead, and reports its own faults.
        if isinstance(error, Refusal):
            super()._record_refusal(error)
