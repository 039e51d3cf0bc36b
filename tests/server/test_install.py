import json
import os
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casgate.server.cli import main
from casgate.server.demo.wire import Wire
from casgate.server.install import config_file, json_config
from casgate.server.install.clients import CLIENTS
from casgate.server.install.installation import command_of
from casgate.store.base.release import RELEASE

ROOT = Path(__file__).parents[2]
OTHER = '"other": {"command": "x", "args": ["http://a//b", "/* , ]"]}'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "my wörk").mkdir(parents=True)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    for name in ("XDG_CONFIG_HOME", "APPDATA", "LOCALAPPDATA", "CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    for name in ("GEMINI_CLI_HOME", "PI_CODING_AGENT_DIR", "CASGATE_STORE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def install(capsys):
    def run(client, *options):
        assert main(["install", client, "my wörk", "--json", *map(str, options)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refusal(capsys):
    def run(*words):
        assert main(["install", *map(str, words)]) != 0
        return capsys.readouterr().err

    return run


def saved(client, content):
    config = CLIENTS[client].locate()
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_bytes(content if isinstance(content, bytes) else content.encode())
    return config


def servers_in(client, text):
    load = tomllib.loads if client == "codex" else json_config.load
    return load(text.removeprefix("\ufeff"))[CLIENTS[client].section]


def only_adds(before, after):
    rest = iter(after)
    return all(character in rest for character in before)


def assert_serves(entry, folder):
    with Wire(command_of(entry), {"HOME": str(Path.home())}) as server:
        server.greet()
        server.call("write_file_if_version", path="a.txt", content="a", expected_version="new").ok()
    assert (folder / "a.txt").read_text() == "a"


@pytest.mark.parametrize(
    ("client", "platform", "place"),
    [
        (
            "claude-desktop",
            "darwin",
            "Library/Application Support/Claude/claude_desktop_config.json",
        ),
        ("claude-desktop", "win32", "AppData/Roaming/Claude/claude_desktop_config.json"),
        ("claude-desktop", "linux", ".config/Claude/claude_desktop_config.json"),
        ("vscode", "darwin", "Library/Application Support/Code/User/mcp.json"),
        ("vscode", "win32", "AppData/Roaming/Code/User/mcp.json"),
        ("vscode", "linux", ".config/Code/User/mcp.json"),
        ("claude-code", "linux", ".claude.json"),
        ("cursor", "win32", ".cursor/mcp.json"),
        ("codex", "darwin", ".codex/config.toml"),
    ],
)
def test_each_client_has_its_place(home, monkeypatch, client, platform, place):
    monkeypatch.setattr(sys, "platform", platform)
    assert CLIENTS[client].locate() == home / place


@pytest.mark.parametrize(
    ("client", "variable", "name"),
    [("codex", "CODEX_HOME", "config.toml"), ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json")],
)
def test_a_moved_configuration_folder_is_followed(home, monkeypatch, client, variable, name):
    monkeypatch.setenv(variable, str(home / "moved"))
    assert CLIENTS[client].locate() == home / "moved" / name


def test_a_packaged_claude_desktop_gets_the_file_that_it_reads(home, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    usual = saved("claude-desktop", "{}")
    private = home / "AppData/Local/Packages/Claude_abc/LocalCache/Roaming/Claude" / usual.name
    private.parent.mkdir(parents=True)
    assert CLIENTS["claude-desktop"].locate() == usual
    private.write_text("{}")
    assert CLIENTS["claude-desktop"].locate() == private
    private.unlink()
    usual.unlink()
    assert CLIENTS["claude-desktop"].locate() == private


@pytest.mark.parametrize("client", CLIENTS)
def test_a_first_install_makes_the_file_and_a_second_changes_nothing(home, install, client):
    first = install(client)
    config = Path(first["config"])
    text = config.read_text("utf-8")
    entry = (tomllib if client == "codex" else json).loads(text)[CLIENTS[client].section]["casgate"]
    assert Path(command_of(entry)[0]).is_absolute()
    assert command_of(entry)[-2:] == ["serve", str(home / "my wörk")]
    assert (first["changed"], first["backup"]) == (True, None)
    second = install(client)
    assert (second["changed"], second["backup"]) == (False, None)
    assert config.read_text("utf-8") == text


SAVED_FILES = [
    *(
        ("vscode", text)
        for text in [
            "",
            " \n",
            "// nothing yet",
            "{}",
            "{ // none\n}",
            '{"inputs":[],"servers":{' + OTHER + "}}",
            '{\n\t"servers": {}\n}\n',
            '{\n  "servers": {\n    // "casgate": {}\n  }\n}\n',
            '/* } */ {\n  "servers": {\n    ' + OTHER + " // mine\n  }\n}\n// end\n",
            '{\n  "servers": {\n    ' + OTHER + ' /* , */, // mine\n  },\n  "inputs": [1,],\n}\n',
            '{"servers": {"gone": {}}, "servers": {' + OTHER + "}}",
            '{"a": {"servers": {"casgate": 1}}, "n": [1.0e+5, NaN], "é": "\\u00e9\\"\\\\"}\n',
        ]
    ),
    *(
        ("codex", text)
        for text in [
            "",
            '# mine\nmodel = "a" # why',
            '[mcp_servers.other]\ncommand = "x"\n\n# about this\n[tui]\nx = 1\n',
            "[mcp_servers]\n",
            'mcp_servers.other.command = "x"\n',
            'mcp_servers = { other = { command = "x" } } # inline\n',
            '[[a]]\n[b]\n[[a]]\ntext = """\n[mcp_servers.casgate]\n"""\n',
        ]
    ),
]


@pytest.mark.parametrize("style", ["plain", "crlf", "marked"])
@pytest.mark.parametrize(("client", "text"), SAVED_FILES)
def test_the_rest_of_the_file_stays(install, client, text, style):
    text = {"plain": text, "crlf": text.replace("\n", "\r\n"), "marked": "\ufeff" + text}[style]
    config = saved(client, text)
    report = install(client)
    after = config.read_bytes().decode()
    assert only_adds(text, after)
    assert after.startswith("\ufeff") == (style == "marked")
    assert after.count("\r\n") == (after.count("\n") if "\r\n" in text else 0)
    assert servers_in(client, after)["casgate"] == report["entry"]
    assert Path(report["backup"]).read_bytes() == text.encode()
    assert not install(client)["changed"]
    install(client, "--read-only")
    folder = json.dumps(report["entry"]["args"][-1], ensure_ascii=False)
    assert config.read_bytes().decode() == after.replace(folder, folder + ', "--read-only"')


def test_a_new_entry_is_laid_out_like_its_neighbours():
    before = '{\n\t"servers": {\n\t\t"a": {} // mine\n\t}\n}\n'
    assert json_config.put(before, ["servers", "b"], {"x": 1, "y": ["z"]}, "\n") == (
        '{\n\t"servers": {\n\t\t"a": {}, // mine\n'
        '\t\t"b": {\n\t\t\t"x": 1,\n\t\t\t"y": ["z"]\n\t\t}\n\t}\n}\n'
    )


words = st.text('ab"\\/*,}] é\n', max_size=4)
values = st.recursive(
    st.none() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.dictionaries(words, values, max_size=3),
    st.dictionaries(words, values, max_size=3),
    st.sampled_from(["\n", ' // "}\n', "/* ,\n{ */", ""]),
)
def test_strict_json_stays_strict_and_comments_stay_whatever_surrounds_them(top, servers, gap):
    text = json.dumps({"servers": servers, **top}, indent=1).replace("\n", gap)
    after = json_config.put(text, ["servers", "casgate"], {"args": ["x"]}, "\n")
    load = json_config.load if gap.strip() else json.loads
    assert load(after) == {"servers": servers | {"casgate": {"args": ["x"]}}, **top}
    assert only_adds(text, after)


@pytest.mark.parametrize(
    ("client", "text"),
    [
        (
            "claude-desktop",
            '{"mcpServers": {"casgate": {\r\n"command": "old", // mine\r\n'
            '"args": ["old"], "env": {"A": "1"}}}}\r\n',
        ),
        (
            "codex",
            '[mcp_servers.casgate]\r\ncommand = "old" # mine\r\nargs = ["old"]\r\n'
            "required = false\r\nstartup_timeout_sec = 5\r\n\r\n[tui]\r\n"
            '[mcp_servers.casgate.env]\r\nA = "1"\r\n',
        ),
    ],
)
def test_installing_again_replaces_only_the_command_and_its_arguments(install, client, text):
    config = saved(client, text)
    report = install(client)
    command, arguments = (
        json.dumps(report["entry"][key], ensure_ascii=False) for key in ("command", "args")
    )
    expected = text.replace('["old"]', arguments).replace('"old"', command)
    assert config.read_bytes().decode() == expected
    assert report["previous"] == ["old"]


def test_each_change_keeps_its_own_backup(install):
    config = saved("cursor", "{}")
    first = install("cursor")
    between = config.read_bytes()
    second = install("cursor", "--read-only")
    assert [Path(r["backup"]).read_bytes() for r in (first, second)] == [b"{}", between]


@pytest.mark.posix
@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes and links")
def test_a_linked_file_keeps_its_link_and_its_mode(home, install):
    real = home / "dotfiles" / "mcp.json"
    real.parent.mkdir()
    real.write_text("{}")
    real.chmod(0o640)
    os.utime(real, (1, 1))
    link = home / "link.json"
    link.symlink_to("dotfiles/mcp.json")
    backup = Path(install("cursor", "--config", "link.json")["backup"])
    assert link.is_symlink()
    assert "casgate" in json.loads(real.read_bytes())["mcpServers"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (real, backup)] == [0o640, 0o640]
    assert real.stat().st_mtime > 1
    assert list(real.parent.iterdir()) == [real]


@pytest.mark.parametrize(
    ("client", "content", "cause"),
    [
        ("cursor", '{\n"a": 1\n"b": 2}', "line 3"),
        ("cursor", "{,}", "not valid JSON"),
        ("cursor", "{} /* open", "not valid JSON"),
        ("cursor", "[]", "top level"),
        ("cursor", '{"mcpServers": null}', "mcpServers must hold"),
        ("cursor", '{"mcpServers": {"casgate": {"url": "x"}}}', "--name"),
        ("cursor", "{}".encode("utf-16"), "not UTF-8"),
        pytest.param("cursor", "[" * 100_000, "nested", id="deep"),
        ("codex", "a = 1\na = 2\n", "line 2"),
        ("codex", "[[mcp_servers]]\n", "mcp_servers must hold"),
    ],
)
def test_a_file_that_cannot_be_edited_is_left_alone(refusal, client, content, cause):
    config = saved(client, content)
    before = config.read_bytes()
    assert cause in refusal(client, ".")
    assert config.read_bytes() == before
    assert list(config.parent.iterdir()) == [config]


@pytest.mark.posix
def test_a_read_only_file_is_left_alone(refusal):
    config = saved("cursor", "{}")
    config.chmod(0o444)
    assert "read-only" in refusal("cursor", ".")
    assert config.read_text() == "{}"


def test_a_save_by_the_running_client_is_not_overwritten(refusal, monkeypatch):
    config = saved("cursor", "{}")
    monkeypatch.setattr(config_file.os, "fsync", lambda _: config.write_text('{"theirs": 1}'))
    assert "meanwhile" in refusal("cursor", ".")
    assert config.read_text() == '{"theirs": 1}'
    assert not list(config.parent.glob(".*"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing"], "missing is not a folder"),
        ([], "at least one folder"),
        ([".", "--name", "a b"], "--name"),
        ([".", "--exclude", "caf\udce9"], "not UTF-8"),
        ([".", "--config", "."], "not a regular file"),
        (["--store", "postgresql://me:secret@db/files"], ".pgpass"),
        ([".", "--store", "postgresql://db/files"], "name no folder"),
        ([".", "--store", "."], "must be a file"),
        ([".", "--agent", "outside"], "other than outside"),
    ],
)
def test_bad_arguments_write_nothing(home, refusal, words, cause):
    assert cause in refusal("cursor", *words)
    assert os.listdir(home) == ["my wörk"]


@pytest.mark.parametrize("client", CLIENTS)
def test_print_shows_the_entry_and_writes_nothing(home, capsys, client):
    assert main(["install", client, "~/my wörk", "--print"]) == 0
    entry = servers_in(client, capsys.readouterr().out)["casgate"]
    assert command_of(entry)[-1] == str(home / "my wörk")
    assert os.listdir(home) == ["my wörk"]


def test_the_shells_store_is_written_down(home, install, monkeypatch):
    monkeypatch.setenv("CASGATE_STORE", "s.db")
    assert install("codex")["entry"]["args"][-2:] == ["--store", str(home / "s.db")]


def test_install_does_not_import_the_sdk():
    script = (
        "import sys; from casgate.server.cli import main\n"
        "assert main(['install', 'codex', '.']) == 0 and 'mcp' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_entry_starts_with_its_options_from_any_folder_and_no_path(home, install, monkeypatch):
    (home / "my wörk" / "-secret").write_text("hidden")
    options = ["--read-only", "--exclude=-secret", "--tools", "core", "--store", "store/s.db"]
    entry = install("claude-desktop", *options, "--agent", "desk")["entry"]
    monkeypatch.chdir(home.parent)
    with Wire([entry["command"], *entry["args"]], {"HOME": str(home)}) as server:
        assert server.greet().tool_names() == ["read_file", "list_versions"]
        assert server.call("read_file", path="-secret").fields["error"] == "not_allowed"
    assert (home / "store" / "s.db").exists()


def test_without_its_script_the_entry_starts_python(home, install, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    (home / "argparse.py").write_text("raise SystemExit('imported from the working folder')")
    assert_serves(install("cursor")["entry"], home / "my wörk")


def test_the_example_configuration_starts(home):
    example = json.loads((ROOT / "claude_desktop_config.example.json").read_text())
    entry = example["mcpServers"]["casgate"]
    real = {
        "/absolute/path/to/.venv/bin/casgate": str(Path(sys.executable).with_name("casgate")),
        "/absolute/path/to/your/folder": str(home / "my wörk"),
    }
    arguments = [real.get(word, word) for word in entry["args"]]
    assert_serves({"command": real[entry["command"]], "args": arguments}, home / "my wörk")


def test_the_bundle_has_this_releases_number():
    assert json.loads((ROOT / "examples/mcpb/manifest.json").read_text())["version"] == RELEASE
