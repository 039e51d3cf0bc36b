"""Holds the part of an adapter that is the same for every client."""

from ...store.base.names import Agent
from ...store.workspace import Workspace
from ..naming import Namer
from .events import Answer, Json, telling, text_in


class Adapter:
    """Turns one client's events into calls of the guard. It holds no rules."""

    def __init__(self, workspace: Workspace, namer: Namer) -> None:
        self.workspace = workspace
        self.namer = namer
        self.guard = workspace.hooks.guard

    def handle(self, event: Json, meta: Json) -> Answer:
        raise NotImplementedError

    def output(self, event: Json, answer: Answer) -> Json:
        """Return an answer in the form that Claude Code and Codex read."""
        fields = {"additionalContext": answer.context}
        if answer.refusal:
            fields = {"permissionDecision": "deny", "permissionDecisionReason": answer.refusal}
        return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}

    def notices(self, agent: Agent, *first: str) -> Answer:
        return telling([*first, *self.workspace.notices(self.workspace.memory(agent))])

    def note_own_tool(self, agent: Agent, arguments: Json) -> Answer:
        if name := text_in(arguments, "agent"):
            self.guard.also_called(agent, name)
        return Answer()
