"""Adapts the hooks of Claude Code."""

import os
from collections.abc import Iterator

from ...store.base.requests import Edit
from ...store.workspace import Call, CellEdit, Guard
from .adapter import Adapter
from .events import Answer, Json, object_in, text_in, value_in

_FOUND_STALE = "<tool_use_error>File has been modified since read"
_FOUND_UNREAD = "<tool_use_error>File has not been read yet"


class ClaudeCode(Adapter):
    client = "claude-code"
    one_conversation = True

    def handle(self, guard: Guard, name: str, event: Json) -> Answer:
        if name == "PostToolBatch":
            guard.finished()
            refusals = list(self._own_refusals(guard, event))
            return self.telling(guard.notices(), *refusals)
        if (tool := event["tool_name"]).startswith("mcp__"):
            self.namer.expect(guard.agent, text_in(event, "tool_use_id"))
            guard.also_called(text_in(object_in(event, "tool_input"), "agent"))
        elif tool == "Read":
            _read(guard, object_in(object_in(event, "tool_response"), "file"))
        elif call := _call(event, event["cwd"]):
            if name == "PreToolUse":
                return self.refusing(guard.before(call))
            _after(guard, call, event, failed=name == "PostToolUseFailure")
        return Answer()

    def _own_refusals(self, guard: Guard, event: Json) -> Iterator[str]:
        """Claude Code refuses some stale writes before any hook, and only this event shows them."""
        for each in value_in(event, "tool_calls") or ():
            said = text_in(each, "tool_response")
            call = said.startswith((_FOUND_STALE, _FOUND_UNREAD)) and _call(each, event["cwd"])
            if call and (refusal := guard.refused_by_client(call)):
                if said.startswith(_FOUND_UNREAD):
                    # The user may have forbidden it to read this file.
                    refusal.fields.pop("diff", None)
                yield self.refusing(refusal).refusal.removeprefix("casgate: ")


def _after(guard: Guard, call: Call, event: Json, *, failed: bool) -> None:
    response = object_in(event, "tool_response")
    # Of a long output, the model gets only the start and the name of a file.
    printed = "" if response.get("persistedOutputPath") else text_in(response, "stdout")
    milliseconds = str(event.get("duration_ms"))
    seconds = int(milliseconds) / 1000 + 0.1 if milliseconds.isdecimal() else None
    output = text_in(event, "error") if failed else printed
    guard.after(call, output=output, failed=failed, seconds=seconds)


def _read(guard: Guard, file: Json) -> None:
    if "content" in file:
        guard.read(file["filePath"], file["content"], max(1, file["startLine"]))
    elif "cells" in file:
        cells, part = [cell["source"] for cell in file["cells"]], object_in(file, "part")
        guard.read(file["filePath"], cells, part.get("firstCell", 1))


def _call(event: Json, folder: str) -> Call | None:
    tool, given = event["tool_name"], object_in(event, "tool_input")
    call = Call(text_in(event, "tool_use_id"), tool)
    path = os.path.join(folder, text_in(given, "file_path") or text_in(given, "notebook_path"))
    if tool in ("Bash", "PowerShell", "Monitor") and "command" in given:
        call = call.running(given["command"], folder, in_powershell=tool == "PowerShell")
        later = tool == "Monitor" or given.get("run_in_background") is True
        return call._replace(in_background=later)
    if tool == "NotebookEdit":
        what = (text_in(given, key) for key in ("cell_id", "edit_mode", "new_source"))
        return call._replace(cell=CellEdit(path, *what))
    if tool == "Write":
        return call.writing(path, given["content"])
    if tool not in ("Edit", "MultiEdit"):
        return None
    edits = (
        Edit(each["old_string"], each["new_string"], bool(each.get("replace_all")))
        for each in given.get("edits") or [given]
    )
    return call.editing(path, *edits)
