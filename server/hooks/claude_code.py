"""Adapts the hooks of Claude Code."""

import os
from collections.abc import Iterator

from ...store.base.names import Agent
from ...store.base.requests import Change, Edit
from ...store.workspace import Call, CellEdit
from .adapter import Adapter
from .events import Answer, Json, object_in, text_in, value_in

_FOUND_STALE = "<tool_use_error>File has been modified since read"
_FOUND_UNREAD = "<tool_use_error>File has not been read yet"


class ClaudeCode(Adapter):
    one_conversation = True

    def handle(self, event: Json, meta: Json) -> Answer:
        agent = self.identify("claude-code", event["session_id"], event.get("agent_id") or None)
        name, tool = event["hook_event_name"], text_in(event, "tool_name")
        if name == "UserPromptSubmit":
            return self.start_turn(agent, text_in(event, "prompt"), text_in(event, "cwd"))
        if name == "Stop":
            return self.end_turn(agent)
        if name == "PostToolBatch":
            self.guard.finished(agent)
            return self.notices(agent, *self._own_refusals(agent, event))
        if name == "PermissionRequest":
            self.guard.prompted(agent)
        elif tool.startswith("mcp__"):
            self.namer.expect(agent, text_in(event, "tool_use_id"))
            self.note_own_tool(agent, object_in(event, "tool_input"))
        elif tool == "Read":
            self._read(agent, object_in(object_in(event, "tool_response"), "file"))
        elif call := _call(event, event["cwd"]):
            if name == "PreToolUse":
                return self.refusing(self.guard.before(agent, call))
            self._after(agent, call, event)
        return Answer()

    def _after(self, agent: Agent, call: Call, event: Json) -> None:
        failed = event["hook_event_name"] == "PostToolUseFailure"
        response = object_in(event, "tool_response")
        # Of a long output, the model gets only the start and the name of a file.
        printed = "" if response.get("persistedOutputPath") else text_in(response, "stdout")
        milliseconds = str(event.get("duration_ms"))
        seconds = int(milliseconds) / 1000 + 0.1 if milliseconds.isdecimal() else None
        output = text_in(event, "error") if failed else printed
        self.guard.after(agent, call, output=output, failed=failed, seconds=seconds)

    def _read(self, agent: Agent, file: Json) -> None:
        if "content" in file:
            self.guard.read(agent, file["filePath"], file["content"], max(1, file["startLine"]))
        elif "cells" in file:
            cells, part = [cell["source"] for cell in file["cells"]], object_in(file, "part")
            self.guard.read(agent, file["filePath"], cells, part.get("firstCell", 1))

    def _own_refusals(self, agent: Agent, event: Json) -> Iterator[str]:
        """Claude Code refuses some stale writes before any hook, and only this event shows them."""
        for each in value_in(event, "tool_calls") or ():
            said = text_in(each, "tool_response")
            call = said.startswith((_FOUND_STALE, _FOUND_UNREAD)) and _call(each, event["cwd"])
            if call and (refusal := self.guard.refused_by_client(agent, call)):
                if said.startswith(_FOUND_UNREAD):
                    # The user may have forbidden it to read this file.
                    refusal.fields.pop("diff", None)
                yield self.refusing(refusal).refusal.removeprefix("casgate: ")


def _call(event: Json, folder: str) -> Call | None:
    tool, given = event["tool_name"], object_in(event, "tool_input")
    call = Call(text_in(event, "tool_use_id"), tool)
    path = os.path.join(folder, text_in(given, "file_path") or text_in(given, "notebook_path"))
    if tool in ("Bash", "PowerShell", "Monitor") and "command" in given:
        later = tool == "Monitor" or given.get("run_in_background") is True
        call = call._replace(in_powershell=tool == "PowerShell")
        return call._replace(command=given["command"], folder=folder, in_background=later)
    if tool == "NotebookEdit":
        what = (text_in(given, key) for key in ("cell_id", "edit_mode", "new_source"))
        return call._replace(cell=CellEdit(path, *what))
    if tool == "Write":
        return call._replace(changes=(Change("write", path, content=given["content"]),))
    if tool not in ("Edit", "MultiEdit"):
        return None
    edits = tuple(
        Edit(each["old_string"], each["new_string"], bool(each.get("replace_all")))
        for each in given.get("edits") or [given]
    )
    if not edits[0].old_text:  # This is how an edit makes a file.
        return call._replace(changes=(Change("write", path, content=edits[0].new_text),))
    return call._replace(changes=(Change("edit", path, edits=edits),))
