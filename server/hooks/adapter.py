"""Holds the part of an adapter that is the same for every client."""

import json
import re
import shlex
import sys

from ...store.base.errors import GateError
from ...store.base.names import Agent
from ...store.workspace import Workspace
from ..naming import Namer
from .events import Answer, Json, explained, telling, text_in

_CALL = re.compile(
    r'[Cc]all \w+ with (\{(?:"\w+": \w+, )?"path": "(?:[^"\\]|\\.)*"(?:, "at": \d+)?\})'
)


class Adapter:
    """Turns one client's events into calls of the guard. It holds no rules."""

    one_conversation = False
    """The client's server has one conversation at a time, so a new one ends the one before."""

    def __init__(self, workspace: Workspace, namer: Namer) -> None:
        self.workspace = workspace
        self.namer = namer
        self.guard = workspace.hooks.guard

    def handle(self, event: Json, meta: Json) -> Answer:
        raise NotImplementedError

    def identify(self, client: str, session: str, subagent: str | None = None) -> Agent:
        agent = self.namer.of_hook(client, session, subagent)
        self.workspace.hooks.meet(agent)
        self.workspace.hooks.conversations.acts(agent, client, session, subagent)
        return agent

    def start_turn(self, agent: Agent, prompt: str, folder: str) -> Answer:
        hooks, folder = self.workspace.hooks, folder and self.workspace.real_path(folder)
        if folder:
            hooks.wait_for_scans(folder)  # What they find belongs to the turn before.
        undone = hooks.undone_turns(agent)
        hooks.conversations.starts_turn(agent, prompt, folder, alone=self.one_conversation)
        return telling(undone)

    def end_turn(self, agent: Agent) -> Answer:
        self.guard.finished(agent)
        self.workspace.hooks.conversations.ends_turn(agent)
        return Answer()

    def output(self, event: Json, answer: Answer) -> Json:
        """Return an answer in the form that Claude Code and Codex read."""
        fields = {"additionalContext": answer.context}
        if answer.refusal:
            fields = {"permissionDecision": "deny", "permissionDecisionReason": answer.refusal}
        return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}

    def notices(self, agent: Agent, *first: str) -> Answer:
        told = self.workspace.hooks.notices(agent)
        return telling([*first, *(_CALL.sub(self._within_reach, each) for each in told)])

    def refusing(self, refusal: GateError | None) -> Answer:
        if refusal is None:
            return Answer()
        files: list[Json] = refusal.fields.get("files") or [refusal.fields]
        if not all(self.workspace.hooks.tools_reach(each.get("path", "")) for each in files):
            refusal.fields.pop("draft", None)  # No tool could land it.
        return Answer(refusal=explained(refusal))

    def note_own_tool(self, agent: Agent, arguments: Json) -> Answer:
        if name := text_in(arguments, "agent"):
            self.guard.also_called(agent, name)
        return Answer()

    def _within_reach(self, call: re.Match[str]) -> str:
        """Turn a call into a command, if it is for a file that only the hooks reach."""
        given, hooks = json.loads(call[1]), self.workspace.hooks
        if hooks.tools_reach(path := given["path"]):
            return call[0]
        if "commit" in given:
            words = ["revert", str(given["commit"]), "--path", path]
        else:
            words = ["show", path, str(given["at"])] if "at" in given else ["recover", path]
        program = [sys.executable, "-P", "-m", "casgate.server"]
        return f"run `{shlex.join([*program, *words, '--store', hooks.store])}`"
