"""Holds what the adapters share whose events come from a plugin of casgate's own.

A plugin is `relay.js` followed by its client's file, and all plugins send events of one form.
"""

from typing import ClassVar

from ...store.base.names import Agent
from ...store.workspace import Call, Workspace
from ..naming import Namer
from .adapter import Adapter
from .events import Answer, Json, object_in, text_in


class Plugin(Adapter):
    client: ClassVar[str]

    def __init__(self, workspace: Workspace, namer: Namer) -> None:
        super().__init__(workspace, namer)
        self._open: dict[str, Agent] = {}
        """This maps the id of each call that is under way to its agent."""

    def describe(self, call: Call, given: Json, folder: str) -> Call | None:
        """Fill in a call of a tool that may change files."""
        raise NotImplementedError

    def page(self, given: Json, output: str, folder: str) -> tuple[str, str, int] | None:
        """Return the path that the tool `read` has shown, its text, and that text's first line."""
        raise NotImplementedError

    def handle(self, event: Json, meta: Json) -> Answer:
        agent = self.identify(self.client, event["session_id"], event.get("agent_id"))
        name, given, folder = event["hook_event_name"], object_in(event, "tool_input"), event["cwd"]
        if name == "prompt":
            return self.start_turn(agent, text_in(event, "prompt"), folder)
        if name == "idle":
            self._open = {key: who for key, who in self._open.copy().items() if who != agent}
            return self.end_turn(agent)
        if name == "permission":
            self.guard.prompted(agent)
            return Answer()
        call = Call(event["tool_use_id"], event["tool_name"], in_parallel=True)
        call = self.describe(call, given, folder)
        if name != "before":
            return self._after(agent, call, event)
        if not call:
            if "_" in event["tool_name"]:  # It is an MCP tool, whose call will carry no id.
                self.namer.expect(agent, "")
                self.note_own_tool(agent, given)
            return Answer()
        if (refusal := self.guard.before(agent, call)) is None:
            self._open[call.id] = agent
        return self.refusing(refusal)

    def output(self, event: Json, answer: Answer) -> Json:
        return answer._asdict()

    def _after(self, agent: Agent, call: Call | None, event: Json) -> Answer:
        """With `hidden`, neither the result nor a notice would reach the model."""
        hidden, failed = bool(event.get("hidden")), bool(event.get("failed"))
        output = "" if hidden else text_in(event, "output")
        has_read = event["tool_name"] == "read" and not (hidden or failed)
        if call:
            try:
                self.guard.after(agent, call, output=output, failed=failed)
            finally:
                self._open.pop(call.id, None)
        elif has_read and (page := self.page(event["tool_input"], output, event["cwd"])):
            self.guard.read(agent, *page)
        # Of calls side by side, the last takes the notices, since by then all changes are its own.
        is_last = agent not in self._open.copy().values()
        return self.notices(agent) if is_last and not hidden else Answer()
