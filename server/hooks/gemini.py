"""Adapts the hooks of Gemini CLI.

Its events name no subagent. But the main agent waits for its subagents, so the calls that come
while one is at work are that one's. Several at once cannot be told apart, and count as a crowd.
"""

import json
import os
import re
import secrets
import sys
import threading
from contextlib import suppress
from hashlib import sha256
from urllib.parse import unquote

from ...store.base.names import Agent
from ...store.base.requests import Change, Edit
from ...store.workspace import Call, Workspace
from ..naming import Namer
from .adapter import Adapter
from .events import Answer, Json, object_in, text_in

_PAGE = re.compile(
    r"\nIMPORTANT: The file content has been truncated\.\nStatus: Showing lines (\d+)-.*?"
    r"--- FILE CONTENT \(truncated\) ---\n",
    re.DOTALL,
)
_INSTRUCTIONS = "\n\n--- Newly Discovered Project Context ---\n"
_BEFORE_OUTPUT = re.compile(r"^Output: ", re.MULTILINE)
_EXIT_CODE = re.compile(r"^Exit Code: [1-9]", re.MULTILINE)

# Gemini CLI cuts a result after the hook, and counts a command's output in UTF-16 units.
_MOST_BYTES, _CUT_MARK_BYTES = 64 * 1024, 400
_HEAD_UNITS, _TAIL_UNITS = 8_000, 32_000


class _Subagents:
    def __init__(self) -> None:
        self.at_work = 0
        self.latest = ""
        self.crowd = False


class Gemini(Adapter):
    one_conversation = True

    def __init__(self, workspace: Workspace, namer: Namer) -> None:
        super().__init__(workspace, namer)
        self._subagents: dict[str, _Subagents] = {}
        self._mutex = threading.Lock()

    def handle(self, event: Json, meta: Json) -> Answer:
        name, given = event["hook_event_name"], object_in(event, "tool_input")
        agent, crowd = self._identify(event)
        call = self._call(event, given)
        if name == "BeforeTool":
            if call:
                return self.refusing(self.guard.before(agent, call, crowd=crowd))
            if event["tool_name"].startswith("mcp_"):
                self.note_own_tool(agent, given)
        elif name == "BeforeAgent":
            return self.start_turn(agent, text_in(event, "prompt"), text_in(event, "cwd"))
        elif name == "AfterAgent":
            return self.end_turn(agent)
        elif name == "Notification":
            self.guard.prompted(agent)
        elif name == "AfterTool":
            return self._after(agent, call, event, crowd)
        return Answer()

    def output(self, event: Json, answer: Answer) -> Json:
        if answer.refusal:
            return {"decision": "deny", "reason": answer.refusal}
        return super().output(event, answer)

    def _identify(self, event: Json) -> tuple[Agent, bool]:
        session, name = event["session_id"], event["hook_event_name"]
        with self._mutex:
            group = self._subagents.setdefault(session, _Subagents())
            if name in ("BeforeAgent", "AfterAgent"):  # A cancelled subagent has no end.
                group.at_work = 0
            elif event.get("tool_name") == "invoke_agent" and name == "BeforeTool":
                group.crowd = group.at_work > 0
                # A count would start again in a resumed conversation.
                group.latest = group.latest if group.crowd else secrets.token_hex(8)
                group.at_work += 1
            elif event.get("tool_name") == "invoke_agent":
                group.at_work = max(0, group.at_work - 1)
            subagent = group.latest if group.at_work else None
            agent = self.identify("gemini-cli-mcp-client", session, subagent)
            return agent, bool(subagent) and group.crowd

    def _after(self, agent: Agent, call: Call | None, event: Json, crowd: bool) -> Answer:
        response, is_command = object_in(event, "tool_response"), bool(call and call.command)
        whole, failed = text_in(response, "llmContent"), bool(response.get("error"))
        text = _reaching_the_model(whole, is_command=is_command)
        if call:
            output = _BEFORE_OUTPUT.sub("", text, count=1)
            failed |= is_command and bool(_EXIT_CODE.search(text))
            self.guard.after(agent, call, output=output, failed=failed, crowd=crowd)
        elif event["tool_name"] == "read_file" and text and not failed:
            if whole.endswith("\n--- End Project Context ---"):
                text = text[: whole.rfind(_INSTRUCTIONS)]
            page = _PAGE.match(text)
            line, text = (int(page[1]), text[page.end() :]) if page else (1, text)
            self.guard.read(agent, _path(event), text, line, crowd=crowd)
        # A notice would be cut off, or push out lines that count as read. It can wait.
        return (
            Answer() if len(whole.encode(errors="replace")) > _TAIL_UNITS else self.notices(agent)
        )

    def _call(self, event: Json, given: Json) -> Call | None:
        tool = text_in(event, "tool_name")
        if tool not in ("run_shell_command", "write_file", "replace"):
            return None
        call = Call(sha256(json.dumps(given, sort_keys=True).encode()).hexdigest(), tool)
        if tool == "run_shell_command":
            folder = os.path.join(event["cwd"], text_in(given, "dir_path"))
            call = call._replace(in_powershell=sys.platform == "win32", folder=folder)
            return call._replace(
                command=given["command"], in_background=given.get("is_background") is True
            )
        path = _path(event)
        if tool == "write_file" or not given["old_string"]:
            text = given["content" if tool == "write_file" else "new_string"]
            return call._replace(changes=(Change("write", path, content=text),))
        if not (os.path.isabs(name := _name(event)) or os.path.exists(path)):
            # It searches the folders below for a file to edit.
            path = self.workspace.hooks.nearest_named(event["cwd"], name.replace("\\", "/")) or path
        edit = Edit(given["old_string"], given["new_string"], bool(given.get("allow_multiple")))
        return call._replace(changes=(Change("edit", path, edits=(edit,)),))


def _reaching_the_model(text: str, *, is_command: bool) -> str:
    """Return the whole lines that are left of a result after Gemini CLI's cuts."""
    units = text.encode("utf-16-le", "replace") if is_command else b""
    if len(units) > 2 * (_HEAD_UNITS + _TAIL_UNITS):
        head = units[: 2 * _HEAD_UNITS].decode("utf-16-le", "ignore").rpartition("\n")[0]
        tail = units[-2 * _TAIL_UNITS :].decode("utf-16-le", "ignore").partition("\n")[2]
        text = f"{head}\n{tail}"
    if len(data := text.encode(errors="replace")) > _MOST_BYTES:
        return data[: _MOST_BYTES - _CUT_MARK_BYTES].decode(errors="ignore").rpartition("\n")[0]
    return text


def _name(event: Json) -> str:
    """A leading `@` is dropped, unless the folder has something of that name."""
    name = text_in(object_in(event, "tool_input"), "file_path").replace("\0", "")
    first = re.split(r"[/\\]", name)[0]
    if name.startswith("@") and not os.path.exists(os.path.join(event["cwd"], first)):
        return name[1:].lstrip("/\\")
    return name


def _path(event: Json) -> str:
    path = os.path.normpath(os.path.join(event["cwd"], _name(event)))
    # It decodes all escapes, or none if one is malformed.
    with suppress(UnicodeError):
        return path if re.search("%(?![0-9A-Fa-f]{2})", path) else unquote(path, errors="strict")
    return path
