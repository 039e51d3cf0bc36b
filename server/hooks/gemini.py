"""Adapts the hooks of Gemini CLI.

Its events name no subagent. But the main agent waits for its subagents, so the calls that come
while one is at work are that one's. Several at once cannot be told apart, and count as a crowd.
"""

import json
import os
import re
import secrets
import threading
from contextlib import suppress
from hashlib import sha256
from urllib.parse import unquote

from ...store.base.requests import Edit
from ...store.workspace import Call, Guard, Workspace
from ..naming import Namer
from .adapter import Adapter, Sender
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


class Gemini(Adapter):
    client = "gemini-cli-mcp-client"
    one_conversation = True
    turn_starts, turn_ends, asks_permission = "BeforeAgent", ("AfterAgent",), "Notification"

    def __init__(self, workspace: Workspace, namer: Namer) -> None:
        super().__init__(workspace, namer)
        self._subagents: dict[str, tuple[int, Sender]] = {}
        """By session, this many are at work, and send as one."""
        self._mutex = threading.Lock()

    def sender(self, event: Json, meta: Json) -> Sender:
        session, name = event["session_id"], event["hook_event_name"]
        with self._mutex:
            at_work, group = self._subagents.pop(session, (0, Sender(session)))
            if event.get("tool_name") == "invoke_agent":
                if name == "BeforeTool":
                    # A count would start again in a resumed conversation.
                    group = Sender(session, group.subagent or secrets.token_hex(8), at_work > 0)
                at_work += 1 if name == "BeforeTool" else -1
            # A cancelled subagent has no end but that of the turn.
            if at_work <= 0 or name in (self.turn_starts, *self.turn_ends):
                return Sender(session)
            self._subagents[session] = at_work, group
            return group

    def handle(self, guard: Guard, name: str, event: Json) -> Answer:
        call = self._call(event, given := object_in(event, "tool_input"))
        if name == "AfterTool":
            return self._after(guard, call, event)
        if name == "BeforeTool" and call:
            return self.refusing(guard.before(call))
        if event["tool_name"].startswith("mcp_"):
            guard.also_called(text_in(given, "agent"))
        return Answer()

    def output(self, name: str, answer: Answer) -> Json:
        if answer.refusal:
            return {"decision": "deny", "reason": answer.refusal}
        return super().output(name, answer)

    def _after(self, guard: Guard, call: Call | None, event: Json) -> Answer:
        response, is_command = object_in(event, "tool_response"), bool(call and call.command)
        whole, failed = text_in(response, "llmContent"), bool(response.get("error"))
        text = _reaching_the_model(whole, is_command=is_command)
        if call:
            output = _BEFORE_OUTPUT.sub("", text, count=1)
            failed |= is_command and bool(_EXIT_CODE.search(text))
            guard.after(call, output=output, failed=failed)
        elif event["tool_name"] == "read_file" and text and not failed:
            if whole.endswith("\n--- End Project Context ---"):
                text = text[: whole.rfind(_INSTRUCTIONS)]
            page = _PAGE.match(text)
            line, text = (int(page[1]), text[page.end() :]) if page else (1, text)
            guard.read(_path(event), text, line)
        # A notice would be cut off, or push out lines that count as read. It can wait.
        is_long = len(whole.encode(errors="replace")) > _TAIL_UNITS
        return self.telling([] if is_long else guard.notices())

    def _call(self, event: Json, given: Json) -> Call | None:
        tool = text_in(event, "tool_name")
        if tool not in ("run_shell_command", "write_file", "replace"):
            return None
        call = Call(sha256(json.dumps(given, sort_keys=True).encode()).hexdigest(), tool)
        if tool == "run_shell_command":
            folder = os.path.join(event["cwd"], text_in(given, "dir_path"))
            call = call.running(given["command"], folder)
            return call._replace(in_background=given.get("is_background") is True)
        path = _path(event)
        if tool == "write_file" or not given["old_string"]:
            return call.writing(path, given["content" if tool == "write_file" else "new_string"])
        if not (os.path.isabs(name := _name(event)) or os.path.exists(path)):
            # It searches the folders below for a file to edit.
            path = self.hooks.nearest_named(event["cwd"], name.replace("\\", "/")) or path
        edit = Edit(given["old_string"], given["new_string"], bool(given.get("allow_multiple")))
        return call.editing(path, edit)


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
