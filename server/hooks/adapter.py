"""Holds the part of an adapter that is the same for every client."""

import json
import re
import shlex
from typing import ClassVar, NamedTuple

from ...store.base.errors import GateError
from ...store.base.launcher import launcher
from ...store.workspace import Guard, Workspace
from ...tools.tool import Reply
from ..naming import Namer
from .events import Answer, Json, explained, text_in

_CALL = re.compile(
    r"(?:[Cc]all \w+ |(?<=\} and ))with "
    r'(\{(?:"\w+": \w+, )?"path": "(?:[^"\\]|\\.)*"(?:, "at": \d+)?\})'
)


class Sender(NamedTuple):
    session: str
    subagent: str | None = None
    crowd: bool = False
    """It stands for several subagents, which their client does not tell apart."""


class Adapter:
    """Turns one client's events into calls of the guard. It holds no rules."""

    client: ClassVar[str]
    one_conversation = False
    """The client's server has one conversation at a time, so a new one ends the one before."""
    turn_starts, asks_permission = "UserPromptSubmit", "PermissionRequest"
    turn_ends: tuple[str, ...] = ("Stop", "Interrupt")

    def __init__(self, workspace: Workspace, namer: Namer) -> None:
        self.workspace, self.hooks = workspace, workspace.hooks
        self.namer = namer

    def reply(self, event: Json, meta: Json) -> Reply:
        """The reply's text is what the hook prints."""
        session, subagent, crowd = self.sender(event, meta)
        agent = self.namer.of_hook(self.client, session, subagent)
        guard, answer = self.hooks.guard(agent, crowd=crowd), Answer()
        self.hooks.conversations.acts(agent, self.client, session, subagent)
        if (name := event["hook_event_name"]) == self.turn_starts:
            answer = self._start_turn(guard, text_in(event, "prompt"), text_in(event, "cwd"))
        elif name in self.turn_ends:
            self.end_turn(guard)
        elif name == self.asks_permission:
            guard.prompted()
        else:
            answer = self.handle(guard, name, event)
        text = json.dumps(self.output(name, answer)) if any(answer) else ""
        return Reply({}, text, learn=guard.lessons.learn)

    def sender(self, event: Json, meta: Json) -> Sender:
        return Sender(event["session_id"], event.get("agent_id") or None)

    def handle(self, guard: Guard, name: str, event: Json) -> Answer:
        """Answer an event that comes before or after a tool."""
        raise NotImplementedError

    def end_turn(self, guard: Guard) -> None:
        guard.finished()
        self.hooks.conversations.ends_turn(guard.agent)

    def output(self, name: str, answer: Answer) -> Json:
        """Return an answer in the form that Claude Code and Codex read."""
        fields = {"additionalContext": answer.context}
        if answer.refusal:
            fields = {"permissionDecision": "deny", "permissionDecisionReason": answer.refusal}
        return {"hookSpecificOutput": {"hookEventName": name, **fields}}

    def telling(self, notices: list[str], *first: str) -> Answer:
        lines = [*first, *(_CALL.sub(self._within_reach, each) for each in notices)]
        return Answer(context="casgate: " + "\n".join(lines)) if lines else Answer()

    def refusing(self, refusal: GateError | None) -> Answer:
        if refusal is None:
            return Answer()
        files: list[Json] = refusal.fields.get("files") or [refusal.fields]
        if not all(self.hooks.tools_reach(each.get("path", "")) for each in files):
            refusal.fields.pop("draft", None)  # No tool could land it.
        return Answer(refusal=explained(refusal))

    def _start_turn(self, guard: Guard, prompt: str, folder: str) -> Answer:
        if folder := folder and self.workspace.real_path(folder):
            self.workspace.wait_for_scans(folder)  # What they find belongs to the turn before.
        undone, alone = guard.undone_turns(), self.one_conversation
        self.hooks.conversations.starts_turn(guard.agent, prompt, folder, alone=alone)
        return self.telling(undone)

    def _within_reach(self, call: re.Match[str]) -> str:
        """Turn a call into a command, if it is for a file that only the hooks reach."""
        given = json.loads(call[1])
        if self.hooks.tools_reach(path := given["path"]):
            return call[0]
        if "commit" in given:
            words = ["revert", str(given["commit"]), "--path", path]
        else:
            words = ["show", path, str(given["at"])] if "at" in given else ["recover", path]
        return f"run `{shlex.join([*launcher(), *words, '--store', self.hooks.store])}`"
