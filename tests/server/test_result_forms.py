"""A known client gets the one form that it uses, in pages that it takes whole."""

import json

import pytest

from casgate.tools.clients import client_named

RUSSIAN = "".join(f"{n}: съешь же ещё этих мягких французских булок\n" for n in range(560))


def wire(server, tool, **arguments):
    return server.reply(server.start(tool, **arguments))["result"]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("claude-code", "text"),
        ("claude-ai", "text"),
        ("gemini-cli-mcp-client", "text"),
        ("cursor-vscode", "text"),
        ("Visual Studio Code - Insiders", "text"),
        ("python", "both"),
    ],
)
def test_each_client_has_its_form(name, form):
    assert client_named(name).results == form


def test_codex_gets_text_alone_and_never_more_than_it_shows(serve, folder):
    (folder / "a.txt").write_bytes(RUSSIAN.encode())
    codex = serve(name="codex-mcp-client")
    chosen = serve("--results", "structured", name="codex-mcp-client")
    for tool, arguments in [
        ("read_file", {"path": "a.txt"}),
        ("read_file", {"path": "a.txt", "max_chars": 100_000}),
        ("read_file", {"path": "a.txt", "max_chars": 100_000, "since": "new"}),
        ("read_files", {"paths": ["a.txt"], "max_chars": 100_000}),
    ]:
        result = wire(codex, tool, **arguments)
        assert "structuredContent" not in result
        assert len(json.dumps(result, ensure_ascii=False).encode()) < 38_000
        assert "partial" in result["content"][0]["text"].partition("\n")[0]
    result = wire(chosen, "read_file", path="a.txt", head=1)
    assert result["content"] == [] and result["structuredContent"]["lines"] == [1, 1]


def test_a_page_is_sized_in_bytes_for_any_client(local):
    local.write("a.txt", RUSSIAN)
    first = local.read("a.txt")
    last = local.read("a.txt", cursor=first["cursor"])
    assert 29_000 < len(first["content"].encode()) <= 30_000 and not first["complete"]
    assert first["content"] + last["content"] == RUSSIAN and last["complete"]
