"""Real server processes, driven over bare JSON-RPC."""

import json
import subprocess
import sys
from pathlib import Path

import warm

CASGATE = [sys.executable, "-m", "casgate.server"]
REPOSITORY = Path(__file__).parents[2]


class Result(dict):
    """A call's structured content, with its `text` and its content `blocks`."""

    text = ""
    blocks = ()

    @property
    def error(self):
        return self.get("error")


class Died(Exception):
    pass


class Calls:
    """Shorthands over `call`, the same for a server process and for tools called in process."""

    def call(self, tool, /, **arguments):
        raise NotImplementedError

    def ok(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result.error is None, result.text
        return result

    def read(self, path, **arguments):
        return self.ok("read_file", path=str(path), **arguments)

    def write(self, path, content, version="new", **arguments):
        """Returns the error too, unlike the others."""
        arguments |= {"path": str(path), "content": content, "expected_version": version}
        return self.call("write_file_if_version", **arguments)

    def put(self, path, content, **arguments):
        """Make a file hold this text, whatever it held."""
        found = self.call("read_file", path=str(path), max_chars=10**8)
        result = self.write(path, content, found.get("version", "new"), **arguments)
        assert result.error is None, result.text
        return result

    def text_of(self, path):
        return self.read(path, max_chars=10**8)["content"]

    def edit(self, path, old, new, **arguments):
        edits = [{"old_text": old, "new_text": new}]
        return self.call("edit_file", path=str(path), edits=edits, **arguments)

    def versions(self, path=None, **arguments):
        return self.ok("list_versions", path=path and str(path), **arguments)["versions"]


class Server(Calls):
    def __init__(self, *arguments, command=CASGATE, env=None, name="tester", fresh=False):
        """A `fresh` server shares nothing with others, not even the seed of its hashes."""
        self.process = (subprocess.Popen if fresh else warm.popen)(
            [*command, "serve", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
        )
        self.notifications = []
        self._replies = {}
        self._last_id = 0
        client = {"name": name, "version": "1"}
        params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self._opening = self.request("initialize", params)
        self._hello = None

    @property
    def hello(self):
        """The handshake ends on first use, so that several servers start side by side."""
        if self._hello is None:
            self._hello = self.reply(self._opening)["result"]
            self.notify("notifications/initialized")
        return self._hello

    def send_line(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def notify(self, method, params=None):
        self.send_line(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}}).encode()
        )

    def request(self, method, params=None):
        if method != "initialize":
            assert self.hello
        self._last_id += 1
        message = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params or {}}
        self.send_line(json.dumps(message).encode())
        return self._last_id

    def receive(self):
        """Take in one message."""
        line = self.process.stdout.readline()
        if not line:
            raise Died(self.process.wait())
        message = json.loads(line)
        if "method" in message:
            self.notifications.append(message)
        else:
            self._replies[message["id"]] = message

    def reply(self, request):
        while request not in self._replies:
            self.receive()
        return self._replies.pop(request)

    def start(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def finish(self, request):
        return result_of(self.reply(request)["result"])

    def call(self, tool, /, **arguments):
        return self.finish(self.start(tool, **arguments))

    def tools(self):
        return self.reply(self.request("tools/list"))["result"]["tools"]

    def close(self):
        try:
            self.process.stdin.close()
            self.process.wait(10)
        except (OSError, subprocess.TimeoutExpired):
            self.process.kill()
            self.process.wait()
        self.process.stdout.close()


class InProcess(Calls):
    """The same tools with no transport, for the many tests that are about the rules."""

    def __init__(self, workspace, portal, agent="tester", **options):
        from casgate.server.scheduler import Scheduler
        from casgate.tools.tool import Caller
        from casgate.tools.toolbox import Toolbox

        self.workspace = workspace
        self._portal = portal
        self._scheduler = Scheduler(Toolbox(**options), workspace.parallel_calls)
        self._caller = Caller(workspace, agent)

    def start(self, tool, /, **arguments):
        from casgate.tools.tool import ToolCall

        call = ToolCall(tool, arguments, self._caller)
        return self._portal.start_task_soon(delivered, self._scheduler, call)

    def finish(self, future):
        reply = future.result(60)
        blocks = [{"type": "text", "text": reply.text}]
        data = json.loads(json.dumps(reply.data, ensure_ascii=False).encode())
        return result_of({"content": blocks, "structuredContent": data, "isError": reply.is_error})

    def call(self, tool, /, **arguments):
        return self.finish(self.start(tool, **arguments))


async def delivered(scheduler, call):
    reply = await scheduler.call(call)
    reply.learn()
    return reply


def result_of(wire):
    result = Result(wire["structuredContent"])
    result.blocks = wire["content"]
    result.text = wire["content"][0]["text"]
    assert wire.get("isError", False) == ("error" in result)
    if result.error:
        assert result.text.startswith(result.error) and len(result.text) < 9000
    return result


def leftovers(folder):
    return list(Path(folder).rglob(".casgate-*"))
