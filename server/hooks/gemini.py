"""Adapts the hooks of Gemini CLI.

Its events name no subagent. But the main agent waits for its subagents, so the calls that come
while one is at work are that one's. Several at once cannot be told apart, and count as a crowd.
"""

import json
import os
import re
import secrets
import threading
from hashlib import sha256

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
_BEFORE_OUTPUT = re.compile(r"^Output: ", re.MULTILINE)
_EXIT_CODE = re.compile(r"^Exit Code: [1-9]", re.MULTILINE)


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
        call = _call(event, given)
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
            self._after(agent, call, event, crowd)
            return self.notices(agent)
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

    def _after(self, agent: Agent, call: Call | None, event: Json, crowd: bool) -> None:
        response = object_in(event, "tool_response")
        text, failed = text_in(response, "llmContent"), bool(response.get("error"))
        if call:
            output = _BEFORE_OUTPUT.sub("", text, count=1)
            failed |= call.command is not None and bool(_EXIT_CODE.search(text))
            self.guard.after(agent, call, output=output, failed=failed, crowd=crowd)
        elif event["tool_name"] == "read_file" and text and not failed:
            path = _path(event, "file_path")
            page = _PAGE.match(text)
            line, text = (int(page[1]), text[page.end() :]) if page else (1, text)
            self.guard.read(agent, path, text, line, crowd=crowd)


def _path(event: Json, key: str) -> str:
    return os.path.join(text_in(event, "cwd"), text_in(object_in(event, "tool_input"), key))


def _call(event: Json, given: Json) -> Call | None:
    tool = text_in(event, "tool_name")
    if tool not in ("run_shell_command", "write_file", "replace"):
        return None
    call = Call(sha256(json.dumps(given, sort_keys=True).encode()).hexdigest(), tool)
    if tool == "run_shell_command":
        folder, later = _path(event, "dir_path"), given.get("is_background") is True
        return call._replace(command=given["command"], folder=folder, in_background=later)
    path = _path(event, "file_path")
    if tool == "write_file" or not given["old_string"]:
        text = given["content" if tool == "write_file" else "new_string"]
        return call._replace(changes=(Change("write", path, content=text),))
    edit = Edit(given["old_string"], given["new_string"], bool(given.get("allow_multiple")))
    return call._replace(changes=(Change("edit", path, edits=(edit,)),))
