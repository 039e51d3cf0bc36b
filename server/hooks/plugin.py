"""Holds what the adapters share whose events come from a plugin of casgate's own.

A plugin is `relay.js` followed by its client's file, and all plugins send events of one form.
"""

from ...store.base.names import Agent
from ...store.workspace import Call, Guard, Workspace
from ..naming import Namer
from .adapter import Adapter
from .events import Answer, Json, object_in, text_in


class Plugin(Adapter):
    turn_starts, turn_ends, asks_permission = "prompt", ("idle",), "permission"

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

    def handle(self, guard: Guard, name: str, event: Json) -> Answer:
        given, tool = object_in(event, "tool_input"), event["tool_name"]
        call = Call(event["tool_use_id"], tool, in_parallel=True)
        call = self.describe(call, given, event["cwd"])
        if name != "before":
            return self._after(guard, call, event)
        if not call:
            if "_" in tool:  # It is an MCP tool, whose call will carry no id.
                self.namer.expect(guard.agent, "")
                guard.also_called(text_in(given, "agent"))
            return Answer()
        if (refusal := guard.before(call)) is None:
            self._open[call.id] = guard.agent
        return self.refusing(refusal)

    def end_turn(self, guard: Guard) -> None:
        self._open = {key: who for key, who in self._open.copy().items() if who != guard.agent}
        super().end_turn(guard)

    def output(self, name: str, answer: Answer) -> Json:
        return answer._asdict()

    def _after(self, guard: Guard, call: Call | None, event: Json) -> Answer:
        """With `hidden`, neither the result nor a notice would reach the model."""
        hidden, failed = bool(event.get("hidden")), bool(event.get("failed"))
        output = "" if hidden else text_in(event, "output")
        has_read = event["tool_name"] == "read" and not (hidden or failed)
        if call:
            try:
                guard.after(call, output=output, failed=failed)
            finally:
                self._open.pop(call.id, None)
        elif has_read and (page := self.page(event["tool_input"], output, event["cwd"])):
            guard.read(*page)
        # Of calls side by side, the last takes the notices, since by then all changes are its own.
        is_last = guard.agent not in self._open.copy().values()
        return self.telling(guard.notices() if is_last and not hidden else [])
