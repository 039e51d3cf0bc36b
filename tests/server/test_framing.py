"""A message that is too large is refused as it arrives, and the server goes on."""

import json
import subprocess

import pytest
from harness import CASGATE

from casgate.server import framing
from casgate.server.framing import MAX_MESSAGE_BYTES


def test_a_huge_message_is_refused_before_it_ends(serve):
    server = serve()
    assert server.hello
    pipe, megabyte = server.process.stdin, b"x" * 2**20
    pipe.write(b'{"jsonrpc":"2.0","id":"big","method":"tools/call","params":{"name":"')
    for _ in range(MAX_MESSAGE_BYTES // len(megabyte) + 1):
        pipe.write(megabyte)
    pipe.flush()
    assert server.reply("big")["error"]["message"].startswith("too_large")
    server.send_line(megabyte + b'"}}')
    assert server.write("a", "text").error is None


@pytest.mark.parametrize("step", [1, 7, 10_000])
def test_the_refusal_finds_an_id_at_either_end_and_none_inside(monkeypatch, step):
    monkeypatch.setattr(framing, "MAX_MESSAGE_BYTES", 2000)
    params = {"id": 1, "content": "x" * 3000, "more": {"a": 0, "id": 2}}
    messages = [
        {"jsonrpc": "2.0", "id": 7, "params": params},
        {"method": "tools/call", "params": params, "id": "last", "jsonrpc": "2.0"},
        {"method": "notifications/x", "params": params},
    ]
    data = "".join(json.dumps(each) + "\r\n" for each in messages).encode() + b"{}\n"
    splitter, found = framing.Splitter(), []
    for start in range(0, len(data), step):
        found += splitter.feed(data[start : start + step])
        assert len(splitter.partial) <= 2000
    assert [each.message.id for each in found[:-1]] == [7, "last", None] and found[-1] == b"{}"


def test_input_that_is_no_pipe_is_bounded_too(folder, tmp_path):
    with open(tmp_path / "input", "w+b") as file:
        file.write(b'{"id":1,"params":"')
        file.seek(MAX_MESSAGE_BYTES + 1)
        file.write(b'"}\n')
        file.seek(0)
        done = subprocess.run([*CASGATE, "serve", folder], stdin=file, capture_output=True)
    assert json.loads(done.stdout)["id"] == 1, done.stderr
