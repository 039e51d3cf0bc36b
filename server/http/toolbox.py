"""The tools as a busy server runs them: in lanes, and counted."""

import time
from typing import Any

from ...tools.tool import Caller, Reply
from ...tools.toolbox import Toolbox
from .lanes import Lane
from .metrics import Metrics


class BusyToolbox(Toolbox):
    def __init__(
        self, metrics: Metrics, reads: Lane, writes: Lane, *, core: bool, read_only: bool
    ) -> None:
        super().__init__(core=core, read_only=read_only)
        self._metrics = metrics
        self._known = {
            name: (reads if tool.effect == "reads" else writes).adopt(tool)
            for name, tool in self._known.items()
        }

    async def call(self, name: str, arguments: dict[str, Any], caller: Caller) -> Reply:
        started = time.perf_counter()
        reply = await super().call(name, arguments, caller)
        self._metrics.count(self.offered.get(name), arguments, reply, time.perf_counter() - started)
        return reply
