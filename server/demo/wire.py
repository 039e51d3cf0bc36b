"""Speaks MCP as a bare client, in JSON-RPC lines on a server process's standard streams.

It uses no SDK, so it starts at once and adds little to what is timed through it.
"""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self, cast

from ...store.base.errors import GateError
from ...store.base.release import RELEASE

_PROTOCOL = "2025-06-18"
_SECONDS_TO_EXIT = 10


@dataclass(frozen=True)
class Reply:
    failed: bool
    text: str
    fields: dict[str, Any]

    def ok(self) -> Self:
        """Return this reply, or raise if the call failed."""
        if self.failed:
            raise GateError("io_error", f"A call was refused: {self.text}")
        return self


class Wire:
    """Talks to one server process. Several calls may be sent before the first `receive`."""

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=env,
            bufsize=1 << 20,
        )
        self._input = cast(IO[bytes], self.process.stdin)
        self._output = cast(IO[bytes], self.process.stdout)
        self._ids = itertools.count(1)
        self._answers: dict[int, dict[str, Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hang_up()
        try:
            self.process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._output.close()
        self._log.close()

    def hang_up(self) -> None:
        """Tell the server to exit, without waiting for it."""
        with contextlib.suppress(OSError):
            self._input.close()

    def greet(self) -> Self:
        client = {"name": "casgate-wire", "version": RELEASE}
        hello = {"protocolVersion": _PROTOCOL, "capabilities": {}, "clientInfo": client}
        self._result(self._request("initialize", hello))
        self._write({"method": "notifications/initialized"})
        return self

    def tool_names(self) -> list[str]:
        return [tool["name"] for tool in self._result(self._request("tools/list", {}))["tools"]]

    def send(self, tool: str, /, **arguments: Any) -> int:
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    def receive(self, request: int) -> Reply:
        result = self._result(request)
        text = "".join(block.get("text", "") for block in result["content"])
        return Reply(bool(result.get("isError")), text, result.get("structuredContent") or {})

    def answered(self, request: int) -> bool:
        """Tell whether the answer came while others were being received."""
        return request in self._answers

    def call(self, tool: str, /, **arguments: Any) -> Reply:
        return self.receive(self.send(tool, **arguments))

    def _request(self, method: str, params: Mapping[str, Any]) -> int:
        request = next(self._ids)
        self._write({"id": request, "method": method, "params": params})
        return request

    def _write(self, message: Mapping[str, Any]) -> None:
        try:
            self._input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._input.flush()
        except OSError as error:
            raise self._stopped() from error

    def _result(self, request: int) -> dict[str, Any]:
        while request not in self._answers:
            if not (line := self._output.readline()):
                raise self._stopped()
            message = json.loads(line)
            if "method" not in message:
                # An error without an id is about a line that the server could not parse.
                self._answers[message.get("id") or request] = message
        answer = self._answers.pop(request)
        if "error" in answer:
            raise GateError("io_error", f"A server answered: {answer['error']['message']}")
        return answer["result"]

    def _stopped(self) -> GateError:
        self._log.seek(0)
        last_words = self._log.read()[-2000:].decode(errors="replace").strip()
        return GateError("io_error", f"A server stopped. It said: {last_words or 'nothing'}")


def serve_command(folder: Path, store: Path) -> list[str | Path]:
    """Return the command line of this installation's `casgate serve`."""
    return [sys.executable, "-P", "-m", "casgate.server", "serve", folder, "--store", store]


@contextlib.contextmanager
def started(commands: Iterable[Sequence[str | Path]]) -> Generator[list[Wire]]:
    """Start servers side by side, and stop them so too. Each still needs its `greet`."""
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(Wire(command)) for command in commands]
        for wire in wires:
            stack.callback(wire.hang_up)
        yield wires
