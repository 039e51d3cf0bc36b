"""Calls that HTTP answers without the SDK get the very answers that the SDK would give."""

import json
import shutil
import sys

import pytest
from http_harness import ERAS, MODERN, HttpServer

from casgate.store.workspace import Workspace

COUNTING = """
import atexit, sys
from casgate.server.cli import main
from casgate.server.http import direct
from casgate.server.plain_calls import Example

if sys.argv.pop(1) == "sdk":
    direct.plain_call = lambda *_: None
answer, answered = Example.answer, []
Example.answer = lambda *arguments: answered.append(1) or answer(*arguments)
atexit.register(lambda: print(len(answered), file=sys.stderr))
sys.exit(main())
"""


def conversation(server, era, tokens):
    def ask(name, token="writer", headers=(), meta=(), **arguments):
        client = server.client(tokens.get(token, token), era)
        body = client.body("tools/call", {"name": name, "arguments": arguments}, **dict(meta))
        with client.post(body, **{"name": name} | dict(headers)) as response:
            text = response.read()
        answer = json.loads(text) if text.startswith(b"{") else text
        return response.status, response.getheader("content-type"), answer

    deep = json.loads("[" * 300 + "]" * 300)
    later = {"io.modelcontextprotocol/protocolVersion": "1999"}
    return [
        ask("append_file", path="in/a.md", content="é 計\r\n"),
        ask("append_file", path="in/a.md", content="two\n"),
        ask("append_file", "narrow", path="in/a.md", content="three\n"),
        ask("append_file", "narrow", path="b.md", content="out of reach\n"),
        ask("append_file", "reader", path="in/a.md", content="read-only\n"),
        ask("append_file", "wrong", path="in/a.md", content="no token\n"),
        ask("read_file", path="in/a.md"),
        ask("read_file", path="in/a.md"),
        ask("read_file", colour="red"),
        *(ask("read_file", headers={"user_agent": "claude-code/2"}, path="in/a.md") for _ in "12"),
        *(ask("read_file", headers={"accept": "text/html"}, path="in/a.md") for _ in "12"),
        *(ask("read_file", headers={"content_type": "text/plain"}, path="in/a.md") for _ in "12"),
        *(ask("read_file", headers={"mcp_protocol_version": "1999"}, path="in/a.md") for _ in "12"),
        ask("read_file", meta={"deep": deep}, path="in/a.md"),
        ask("read_file", meta={"io.modelcontextprotocol/deep": deep}, path="in/a.md"),
        ask("append_file", path="in/a.md", content=deep),
        ask("append_file", headers={"name": "read_file"}, path="in/a.md", content="misnamed\n"),
        ask("read_file", meta={"progressToken": [7]}, path="in/a.md"),
        ask("read_file", meta={"io.modelcontextprotocol/clientInfo": 7, **later}, path="in/a.md"),
    ]


@pytest.mark.posix
@pytest.mark.parametrize("era", ERAS)
def test_answers_equal_the_sdks(tmp_path, folder, store, era):
    workspace = Workspace.open([str(folder)], str(store))
    reach = {"writer": {}, "reader": {"read_only": True}, "narrow": {"prefixes": [f"{folder}/in"]}}
    tokens = {name: workspace.tokens.create(name, **each)[1] for name, each in reach.items()}
    workspace.close()
    answers, counts = [], []
    for way in ("sdk", "direct"):
        copy = shutil.copytree(store.parent, tmp_path / way) / store.name
        with HttpServer(copy, folder, command=[sys.executable, "-c", COUNTING, way]) as server:
            answers.append(conversation(server, era, tokens))
        counts.append(int(server.log[-1]))
        shutil.rmtree(folder / "in")
    assert answers[0] == answers[1] and counts == [0, 6]
    assert (answers[1][-3][0] == 400) == (era == MODERN)
