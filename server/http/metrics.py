"""Counts for Prometheus. Every label is from a fixed set: none is a path, an agent or a token."""

import os
import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from pydantic_core import to_json

from ...tools.tool import Reply, Tool, ToolCall
from ...tools.toolbox import Toolbox
from .groups import GroupingScheduler

MEDIA_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
_CONFLICTS = ("conflict", "stale_content")


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"casgate_{name}", text, labels, registry=registry)

        self.calls = counter("calls", "Tool calls, by ok or the error's code.", "tool", "outcome")
        self.writes = counter("writes", "Commits that landed.")
        self.conflicts = counter("conflicts", "Writes refused because another came first.")
        self.merges = counter("merges", "Commits that were merged with others' changes.")
        self.wasted = counter("wasted_bytes", "Bytes of arguments in writes that were refused.")
        self.refused = counter("refused_requests", "Requests that reached no tool.", "status")
        self.seconds = Histogram(
            "casgate_call_seconds",
            "How long tool calls took.",
            ["tool"],
            registry=registry,
            buckets=_SECONDS,
        )

    def count(
        self, tool: Tool | None, arguments: dict[str, Any], reply: Reply, seconds: float
    ) -> None:
        data, label = reply.data, tool.name if tool else "other"
        outcome = data["error"] if reply.is_error else "ok"
        self.seconds.labels(label).observe(seconds)
        self.calls.labels(label, outcome).inc()
        if tool is None or tool.effect == "reads" or outcome == "outcome_unknown":
            return
        if reply.is_error:
            self.wasted.inc(len(to_json(arguments)))
            self.conflicts.inc(outcome in _CONFLICTS)
        elif data.get("commit") and not (data.get("replayed") or data.get("nothing_landed")):
            self.writes.inc()
            self.merges.inc(bool(data.get("merged")))

    def render(self) -> bytes:
        """With several workers each counts in a file of its own, and any of them adds those up."""
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        registry = CollectorRegistry()
        MultiProcessCollector(registry)
        return generate_latest(registry)


class CountingScheduler(GroupingScheduler):
    def __init__(self, toolbox: Toolbox, width: int, metrics: Metrics) -> None:
        super().__init__(toolbox, width)
        self._metrics = metrics

    async def call(self, call: ToolCall) -> Reply:
        started = time.perf_counter()
        reply = await super().call(call)
        tool = self.toolbox.offered.get(call.name)
        self._metrics.count(tool, call.arguments, reply, time.perf_counter() - started)
        return reply
