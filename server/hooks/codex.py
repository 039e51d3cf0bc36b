"""Adapts the hooks of Codex, which writes with patches and reads through its shell."""

import re

from ...store.workspace import Call, Guard
from .adapter import Adapter, Sender
from .events import Answer, Json, object_in, text_in

_FAILURE = re.compile(r"(?<!\b0 )\b(FAIL|fail(ed|ing|ures?)\b|not ok|error[:\[])|Error\b")
"""Codex tells no exit status, so a command's words have to do."""


class Codex(Adapter):
    client = "codex-mcp-client"

    def sender(self, event: Json, meta: Json) -> Sender:
        return Sender(event["session_id"], text_in(meta, "threadId") or None)

    def handle(self, guard: Guard, name: str, event: Json) -> Answer:
        given = object_in(event, "tool_input")
        call = _call(event, text := text_in(given, "command"))
        if name == "PostToolUse":
            if call:
                output = text_in(event, "tool_response")
                failed = call.command is not None and bool(_FAILURE.search(output))
                guard.after(call, output=output, failed=failed)
            return self.telling(guard.notices())
        if not call:
            guard.also_called(text_in(given, "agent"))
            return Answer()
        if call.changes:
            # Codex turns a command that is only a patch into this call, and never ends it.
            guard.drop_command(text.strip())
        return self.refusing(guard.before(call))


def _call(event: Json, text: str) -> Call | None:
    call = Call(event["tool_use_id"], event["tool_name"])
    if call.tool == "Bash":
        # The event leaves out the call's `workdir`.
        return call.running(text, event["cwd"])._replace(may_start_elsewhere=True)
    return call.patching(text, event["cwd"]) if call.tool == "apply_patch" else None
