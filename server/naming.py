"""Works out which conversation, and which subagent in it, a call or a hook comes from."""

import os
import secrets
from collections.abc import Mapping
from typing import Any

from ..store.base.limits import MAX_AGENT_CHARS
from ..store.base.names import Agent, derive
from ..store.base.records import OUTSIDE

_CLAUDE_CODE = "claude-code"
_CALL_ID = "claudecode/toolUseId"
_MOST_EXPECTED = 256


class Namer:
    """Gives an agent's MCP calls and its hooks the same name. A server has one."""

    def __init__(self, chosen: str | None = None) -> None:
        """`chosen` is the name from `--agent`, which stands for every conversation."""
        self._chosen = chosen
        self._own_session = secrets.token_hex(16)
        self._hooked_session: str | None = None
        self._hooked_agent: Agent | None = None
        self._expected: dict[str, Agent] = {}

    def of_call(self, client: str, meta: Mapping[str, Any]) -> Agent:
        """Identify a tool call by its client's name and its `_meta`."""
        if expected := self._expected.pop(_text(meta, _CALL_ID) or "", None):
            return expected
        # Gemini's calls carry no id, but each comes straight after its own hook.
        has_ids = client == _CLAUDE_CODE or "sessionId" in meta or "threadId" in meta
        if self._hooked_agent and not has_ids:
            return self._hooked_agent
        client = client[: MAX_AGENT_CHARS // 2]
        if not client or not client.isprintable() or client == OUTSIDE:
            client = "agent"
        # Any program that Claude Code's shell starts inherits the variable, so only it may use it.
        inherited = os.environ.get("CLAUDE_CODE_SESSION_ID") if client == _CLAUDE_CODE else None
        session = _text(meta, "sessionId") or self._hooked_session or inherited
        return self._agent(client, session or self._own_session, _text(meta, "threadId"))

    def of_hook(self, client: str, session: str, subagent: str | None = None) -> Agent:
        """Identify a hook's event. Later calls that carry no id belong to its agent."""
        self._hooked_session = session
        agent = self._hooked_agent = self._agent(client, session, subagent)
        return agent

    def expect(self, agent: Agent, call_id: str) -> None:
        """Note whose call is coming, where only hooks tell subagents apart. It may have no id."""
        self._expected[call_id] = agent
        if len(self._expected) > _MOST_EXPECTED:
            del self._expected[next(iter(self._expected))]

    def _agent(self, client: str, session: str, subagent: str | None) -> Agent:
        agent = derive(client, session, subagent)
        return agent._replace(name=self._chosen) if self._chosen else agent


def _text(meta: Mapping[str, Any], key: str) -> str | None:
    value = meta.get(key)
    return value if isinstance(value, str) else None
