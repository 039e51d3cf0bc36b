"""Adapts the hooks of Codex, which writes with patches and reads through its shell."""

import re
import sys

from ...store.workspace import Call, changes_in
from .adapter import Adapter
from .events import Answer, Json, object_in, text_in

_FAILURE = re.compile(r"(?<!\b0 )\b(FAIL|fail(ed|ing|ures?)\b|not ok|error[:\[])|Error\b")
"""Codex tells no exit status, so a command's words have to do."""


class Codex(Adapter):
    def handle(self, event: Json, meta: Json) -> Answer:
        thread = text_in(meta, "threadId") or None
        agent = self.identify("codex-mcp-client", event["session_id"], thread)
        name, call = event["hook_event_name"], _call(event)
        if name == "PreToolUse":
            if call and call.changes:
                # Codex turns a command that is only a patch into this call, and never ends it.
                self.guard.drop_command(agent, event["tool_input"]["command"].strip())
            if call:
                return self.refusing(self.guard.before(agent, call))
            self.note_own_tool(agent, object_in(event, "tool_input"))
        elif name == "PermissionRequest":
            self.guard.prompted(agent)
        elif name == "PostToolUse":
            if call:
                output = text_in(event, "tool_response")
                failed = call.command is not None and bool(_FAILURE.search(output))
                self.guard.after(agent, call, output=output, failed=failed)
            return self.notices(agent)
        elif name == "UserPromptSubmit":
            return self.start_turn(agent, text_in(event, "prompt"), text_in(event, "cwd"))
        elif name in ("Stop", "Interrupt"):
            return self.end_turn(agent)
        return Answer()


def _call(event: Json) -> Call | None:
    call = Call(text_in(event, "tool_use_id"), text_in(event, "tool_name"))
    if call.tool not in ("Bash", "apply_patch"):
        return None
    text, folder = text_in(object_in(event, "tool_input"), "command"), event["cwd"]
    if call.tool == "Bash":
        # The event leaves out the call's `workdir`.
        call = call._replace(command=text, folder=folder, may_start_elsewhere=True)
        return call._replace(in_powershell=sys.platform == "win32")
    return call._replace(changes=tuple(changes_in(text, folder)))
