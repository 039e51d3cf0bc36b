"""Each conversation and subagent has a name of its own, unless its caller chose one."""

import os
import re

import pytest

from casgate.client import Client, InProcess
from casgate.server.naming import Namer
from casgate.store.base.names import derive


def test_conversations_and_subagents_get_names_over_the_wire(serve):
    def append(server, meta, **more):
        arguments = {"path": "log", "content": "x\n", **more}
        params = {"name": "append_file", "arguments": arguments, "_meta": meta}
        assert "commit" in str(server.reply(server.request("tools/call", params))["result"])

    inherited = os.environ | {"CLAUDE_CODE_SESSION_ID": "one"}
    claude, codex, sdk = (
        serve(name=name, env=inherited) for name in ("claude-code", "codex-mcp-client", "mcp")
    )
    append(claude, {})
    append(codex, {"sessionId": "s", "threadId": "s"})
    append(codex, {"sessionId": "s", "threadId": "t"})
    append(codex, {"sessionId": "s", "threadId": "t"}, agent="reviewer")
    append(sdk, {})
    names = [each["agent"] for each in reversed(sdk.versions("log"))]
    assert names[0] == derive("claude-code", "one").name
    assert re.fullmatch(r"codex-mcp-client/\w{6}", names[1]) and names[2].startswith(names[1] + ".")
    assert names[3] == "reviewer"
    assert names[4].startswith("mcp/") and names[4] != derive("mcp", "one").name


def test_hooks_and_calls_of_one_agent_share_a_name():
    namer = Namer()
    assert namer.of_call("claude-code", {}) != Namer().of_call("claude-code", {"sessionId": "x"})
    main, helper = (namer.of_hook("claude-code", "session", each) for each in (None, "helper"))
    namer.expect(helper, "toolu_1")
    assert namer.of_call("claude-code", {"claudecode/toolUseId": "toolu_2"}) == main != helper
    assert namer.of_call("claude-code", {"claudecode/toolUseId": "toolu_1"}) == helper
    gemini = namer.of_hook("gemini-cli-mcp-client", "session", "1")
    assert namer.of_call("gemini-cli-mcp-client", {"progressToken": 1}) == gemini


def test_a_chosen_name_stays_but_its_conversations_do_not_share_a_memory():
    assert Namer().of_call("my-planner", {}).name == "my-planner"
    one, two = (Namer("lead").of_call("claude-code", {"sessionId": each}) for each in "12")
    assert one.name == two.name == "lead" and one.conversation != two.conversation


def test_python_clients_have_their_own_names_and_get_notices(folder):
    with Client(InProcess(folder)) as first, Client(InProcess(folder)) as second:
        first.write("a", "1\n", "new")
        second.append("a", "2\n")
        names = [each.agent for each in first.history("a", agent="python").versions]
        assert len(set(names)) == 2
        assert names[0] in first.append("b", "x").notices[0]


def test_a_bare_name_filters_for_all_but_reverts_only_one(gate):
    one, two = (derive("claude-code", each).name for each in "12")
    gate.put("a", "1\n", agent=one)
    gate.put("b", "1\n", agent=f"{one}#0123abcd")
    gate.put("c", "1\n", agent=two)
    gate.put("d", "1\n", agent="team/ann")
    assert len(gate.versions(agent="claude-code")) == 3 and len(gate.versions(agent=one)) == 2
    assert len(gate.versions("c", agent="claude-code")) == 1 and gate.versions(agent="team") == []
    refused = gate.call("revert_changes", by="claude-code")
    assert refused["agents"] == [two, one] and one in refused.text and two in refused.text
    gate.ok("revert_changes", by="claude-code", path="c")
    gate.ok("revert_changes", by=one)
    assert [each["path"] for each in gate.ok("list_files")["entries"]] == ["d"]


@pytest.mark.parametrize(
    ("resolution", "note"),
    [({"take": "yours"}, "why"), ({"text": "c\n"}, "why | with text from cy")],
)
def test_a_landed_draft_keeps_its_writer_and_note(gate, resolution, note):
    version = gate.put("a", "0\n")["version"]
    gate.put("a", "1\n")
    refused = gate.write("a", "2\n", version, agent="ann", note="why")
    resolutions = [{"clash": refused["clashes"][0]["clash"], **resolution}]
    gate.ok("resolve_conflict", draft=refused["draft"], resolutions=resolutions, agent="cy")
    newest = gate.versions("a")[0]
    assert (newest["agent"], newest["note"]) == ("ann", note)
