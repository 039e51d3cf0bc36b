"""What the examples share: a temporary workspace, a stand-in for the model, and the final check.

Two agents read one plan, and each writes it back with its own task ticked. One of them gets a
conflict, and lands its draft.
"""

import asyncio
import json
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

TASKS = {"writer": "draft the report", "checker": "check the figures"}
PLAN = "# Plan\n\n- [ ] draft the report\n- [ ] book a room\n- [ ] check the figures\n"
DONE = "# Plan\n\n- [x] draft the report\n- [ ] book a room\n- [x] check the figures\n"


class Scenario:
    def __init__(self, scratch: Path) -> None:
        self.command = shutil.which("casgate") or sys.exit("Put the casgate command on PATH.")
        self._plan = scratch / "work" / "plan.md"
        self._plan.parent.mkdir()
        self._plan.write_text(PLAN)
        self._store = scratch / "store" / "versions.db"
        self._both_have_read = asyncio.Barrier(len(TASKS))
        self._conflicts = 0

    def arguments(self, agent: str) -> list[str]:
        # MCP clients pass on few environment variables, and $CASGATE_STORE is not among them.
        return ["serve", str(self._plan.parent), "--store", str(self._store), "--agent", agent]

    def prompt(self, agent: str) -> str:
        return f"Tick '{TASKS[agent]}' in plan.md."

    async def next_call(self, agent: str, results: list[str | dict]) -> tuple[str, dict] | None:
        """The model's next tool call, from the results that the framework has shown it so far."""
        if not results:
            return "read_file", {"path": "plan.md"}
        last = results[-1]
        text = last if isinstance(last, str) else json.dumps(last)
        print(f"{agent:>7} < {text.splitlines()[0][:88]}")
        if len(results) == 1:
            await asyncio.wait_for(self._both_have_read.wait(), 60)
            # A framework shows either the structured result, or a header line and then the file.
            content = last["content"] if isinstance(last, dict) else text.partition("\n")[2]
            return "write_file_if_version", {
                "path": "plan.md",
                "content": content.replace(f"[ ] {TASKS[agent]}", f"[x] {TASKS[agent]}"),
                "expected_version": re.search(r"v\d+-[\w-]+", text)[0],
            }
        if text.startswith(("conflict:", '{"error":"conflict"')):
            self._conflicts += 1
            return "resolve_conflict", {"draft": re.search(r"draft (d-\w+)", text)[1]}
        return None

    def check(self) -> None:
        plan = self._plan.read_text()
        if plan != DONE or self._conflicts != 1:
            sys.exit(f"Expected one conflict and two ticks. Got {self._conflicts}, and:\n{plan}")
        print("One conflict, and both changes landed.")


@contextmanager
def scenario() -> Iterator[Scenario]:
    with TemporaryDirectory() as scratch:
        running = Scenario(Path(scratch))
        yield running
        running.check()
