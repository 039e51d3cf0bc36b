"""Stands in for coding agents: sends the hooks that they send, and writes as their tools do.

The events go through the entries that `casgate install` writes. tests/agents has the real clients.
"""

import json
import re
import subprocess
import uuid
from contextlib import contextmanager

from casgate.server.hooks.settings import entries


class Step:
    """Is one tool call. It has `refusal` once it is asked for, and `told` once it is done."""

    def __init__(self, agent, tool, given, action):
        self.agent, self.action, self.told = agent, action, ""
        self.fields = {"tool_name": tool, "tool_input": given, "tool_use_id": uuid.uuid4().hex}
        self.refusal = None

    def ask(self):
        answer = self.agent.fire(self.agent.before, **self.fields)
        inner = answer.get("hookSpecificOutput", {})
        assert {answer.get("decision"), inner.get("permissionDecision")} <= {None, "deny"}
        self.refusal = answer.get("reason") or inner.get("permissionDecisionReason")
        return self

    def finish(self):
        answers = self.agent.finish(self.fields, self.action())
        self.told = "".join(a["hookSpecificOutput"]["additionalContext"] for a in answers if a)
        return self

    def run(self):
        return self if self.ask().refusal else self.finish()


class Client:
    before, after, prompt = "PreToolUse", "PostToolUse", "PermissionRequest"
    turn_starts, turn_ends = "UserPromptSubmit", "Stop"
    delegates_with = "Agent"

    def __init__(self, server, folder, session=None, subagent=None):
        self.server, self.folder = server, folder
        self.session, self.subagent = session or uuid.uuid4().hex, subagent

    def spawn(self):
        return type(self)(self.server, self.folder, self.session, uuid.uuid4().hex)

    @contextmanager
    def delegating(self):
        """Give a subagent, and the call that waits for it."""
        step = Step(self, self.delegates_with, {}, str).ask()
        yield self.spawn(), step
        step.finish()

    @contextmanager
    def turn(self, prompt):
        self.fire(self.turn_starts, prompt=prompt)
        yield
        self.fire(self.turn_ends)

    def fire(self, name, **fields):
        event = {"hook_event_name": name, "session_id": self.session, "cwd": str(self.folder)}
        for group in entries(self.name).get(name, ()):
            if re.search(group.get("matcher", ""), fields.get("tool_name", "")):
                text = self.send(group["hooks"][0], event | fields)
                return json.loads(text) if text else {}
        return {}

    def call_hook(self, hook, arguments, meta):
        params = {"name": hook["tool"], "arguments": hook["input"] | arguments, "_meta": meta}
        result = self.server.reply(self.server.request("tools/call", params))["result"]
        assert not result.get("isError")
        return result["content"][0]["text"]

    def finish(self, fields, response):
        return [self.fire(self.after, **fields, tool_response=response)]

    def open_prompt(self, step):
        self.fire(self.prompt, **step.fields)

    def read(self, name, first=1, last=None):
        return self.reading(self.folder / name, first, last).run()

    def write(self, name, text):
        return self.writing(self.folder / name, text).run()

    def edit(self, name, old, new):
        return self.editing(self.folder / name, old, new).run()

    def shell(self, command):
        return self.running(command).run()

    def output_of(self, command):
        done = subprocess.run(["bash", "-c", command], cwd=self.folder, capture_output=True)
        return done.stdout.decode(errors="replace")


def _page(path, first, last):
    return "\n".join(path.read_text("utf-8-sig", "replace").split("\n")[first - 1 : last])


def _put(path, text):
    path.write_bytes(text.encode())
    return ""


def _replace(path, old, new):
    return _put(path, path.read_bytes().decode().replace(old, new, 1))


class ClaudeCode(Client):
    name = client_name = "claude-code"

    def send(self, hook, event):
        """Objects go as strings of JSON, and missing fields as empty ones."""
        event |= {"agent_id": self.subagent or ""}
        values = {key: event.get(key, "") for key in hook["input"] if key != "casgate"}
        strings = {k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
        return self.call_hook(hook, strings, {})

    def finish(self, fields, response):
        first = super().finish(fields, response)
        return [*first, self.fire("PostToolBatch", tool_calls=[fields | {"tool_response": ""}])]

    def reading(self, path, first, last):
        file = {"filePath": str(path), "content": _page(path, first, last), "startLine": first}
        return Step(self, "Read", {"file_path": str(path)}, lambda: {"type": "text", "file": file})

    def writing(self, path, text):
        given = {"file_path": str(path), "content": text}
        return Step(self, "Write", given, lambda: _put(path, text))

    def editing(self, path, old, new):
        given = {"file_path": str(path), "old_string": old, "new_string": new}
        return Step(self, "Edit", given, lambda: _replace(path, old, new))

    def running(self, command):
        return Step(self, "Bash", {"command": command}, lambda: {"stdout": self.output_of(command)})


class Codex(Client):
    name, client_name = "codex", "codex-mcp-client"

    def send(self, hook, event):
        values = {key: event[key] for key in hook["input"] if key != "casgate"}
        return self.call_hook(hook, values, {"threadId": self.subagent or self.session})

    def reading(self, path, first, last):
        return self.running(f"sed -n '{first},{last or '$'}p' '{path}'")

    def patching(self, body, action=lambda: ""):
        given = {"command": f"*** Begin Patch\n{body}*** End Patch\n"}
        return Step(self, "apply_patch", given, action)

    def writing(self, path, text):
        return self.patching(f"*** Add File: {path}\n{marked('+', text)}", lambda: _put(path, text))

    def editing(self, path, old, new):
        body = f"*** Update File: {path}\n@@\n{marked('-', old)}{marked('+', new)}"
        return self.patching(body, lambda: _replace(path, old, new))

    def running(self, command):
        return Step(self, "Bash", {"command": command}, lambda: self.output_of(command))


def marked(mark, text):
    return "".join(f"{mark}{line}\n" for line in text.splitlines())


class Gemini(Client):
    name, client_name = "gemini", "gemini-cli-mcp-client"
    before, after, prompt = "BeforeTool", "AfterTool", "Notification"
    turn_starts, turn_ends = "BeforeAgent", "AfterAgent"
    delegates_with = "invoke_agent"

    def send(self, hook, event):
        event.pop("tool_use_id", None)
        done = subprocess.run(
            ["bash", "-c", hook["command"]],
            input=json.dumps(event).encode(),
            cwd=self.folder,
            env=self.server.env,
            capture_output=True,
        )
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    def finish(self, fields, response):
        return super().finish(fields, {"llmContent": response})

    def reading(self, path, first, last):
        text = _page(path, first, last)
        if last:
            text = (
                "\nIMPORTANT: The file content has been truncated.\nStatus: Showing lines "
                f"{first}-{last} of 99 total lines.\n\n--- FILE CONTENT (truncated) ---\n{text}"
            )
        return Step(self, "read_file", {"file_path": str(path)}, lambda: text)

    def writing(self, path, text):
        given = {"file_path": str(path), "content": text}
        return Step(self, "write_file", given, lambda: _put(path, text))

    def editing(self, path, old, new):
        given = {"file_path": str(path), "old_string": old, "new_string": new}
        return Step(self, "replace", given, lambda: _replace(path, old, new))

    def running(self, command):
        given = {"command": command}
        return Step(self, "run_shell_command", given, lambda: f"Output: {self.output_of(command)}")
