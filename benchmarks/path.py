"""Counts what one warm write goes through, from the toolbox to the disk and back.

Run alone with --list, it also names each file, function and statement.
"""

import sys
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any

from casgate.store import workspace
from casgate.tools.tool import Caller, ToolCall
from casgate.tools.toolbox import Toolbox

from . import harness

_SOURCE = str(Path(workspace.__file__).parents[1])
_WARM_UP = 20


class _Trace:
    """Notes each entry into one of casgate's functions. A generator counts each time it resumes."""

    def __init__(self) -> None:
        self.on = False
        self.calls: Counter[tuple[str, str]] = Counter()
        self.statements: list[str] = []

    def __call__(self, frame: FrameType, event: str, called: Any) -> None:
        code = frame.f_code
        file = code.co_filename.removeprefix(_SOURCE).replace("\\", "/")
        if not self.on or not file.startswith(("/store/", "/tools/")):
            return
        if event == "call":
            self.calls[file[1:], code.co_qualname] += 1
        elif event == "c_call" and called.__qualname__ == "Connection.execute":
            self.statements.append(" ".join(frame.f_locals["query"].split()))


def _write(folder: Path, trace: _Trace) -> None:
    served = workspace.Workspace.open([str(folder)], str(harness.store_of(folder)))
    toolbox, text, version = Toolbox(), harness.prose(4 * harness.KB), "new"
    for count in range(_WARM_UP, -1, -1):
        arguments = {"path": "a.txt", "content": f"{count}\n{text}", "expected_version": version}
        caller = Caller(served, "writer")
        trace.on = not count
        reply = toolbox.call(ToolCall("write_file_if_version", arguments, caller))
        reply.learn()
        trace.on = False
        version = reply.data["version"]
    served.close()


def main() -> None:
    trace = _Trace()
    sys.setprofile(trace)
    try:
        with harness.scratch() as folder:
            _write(folder, trace)
    finally:
        sys.setprofile(None)
    files = {file for file, _ in trace.calls}
    counts = (len(files), len(trace.calls), trace.calls.total(), len(trace.statements))
    print(
        "\n| One warm write | Files | Functions | Calls | SQL statements |\n|---|---|---|---|---|"
    )
    print(f"| 4 KB | {' | '.join(map(str, counts))} |")
    if "--list" in sys.argv:
        for file in sorted(files):
            own = {name: count for (at, name), count in trace.calls.items() if at == file}
            print(file, sum(own.values()), *(f"{name}:{count}" for name, count in own.items()))
        print(*trace.statements, sep="\n")


if __name__ == "__main__":
    main()
