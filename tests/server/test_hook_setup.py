"""Installing hooks, serving the client's project, uninstalling, and the doctor."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest
import warm
from harness import CASGATE
from hypothesis import given, settings
from hypothesis import strategies as st

from casgate.server.cli import main
from casgate.server.demo.wire import Wire
from casgate.server.hooks.settings import TOOL, entries, plugin
from casgate.server.install import checkup, json_config, switches

HOOK_FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
PLUGINS = {
    "opencode": (".config/opencode/opencode.jsonc", ".config/opencode/plugins/casgate.js"),
    "pi": (".pi/agent/mcp.json", ".pi/agent/extensions/casgate.js"),
}
THEIRS = """{
    // Mine.
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]} // Keep.
        ],
        "AfterTool": [{"hooks": [{"type": "command", "command": "ring"}]},],
    },
    "theme": "dark"
}
"""
CODEX = '# Mine.\nmodel = "x"\n\n[mcp_servers.other]\ncommand = "y"\n'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "project").mkdir(parents=True)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    moved = ("XDG_CONFIG_HOME", "APPDATA", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME")
    for name in (*moved, "PI_CODING_AGENT_DIR", "CASGATE_STORE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(home / "project")
    return home


@pytest.fixture
def command(capsys):
    def run(*words, code=0):
        assert main([*map(str, words), "--json"]) == code
        return json.loads(capsys.readouterr().out)

    return run


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def hooks_in(path):
    return json_config.load(path.read_text(encoding="utf-8-sig")).get("hooks", {})


@pytest.mark.parametrize("style", ["plain", "crlf with a mark"])
@pytest.mark.parametrize("client", HOOK_FILES)
def test_hooks_join_the_users_own_and_uninstall_gives_the_file_back(home, command, client, style):
    def styled(text):
        return text if style == "plain" else "\ufeff" + text.replace("\n", "\r\n")

    file = save(home / HOOK_FILES[client], styled(THEIRS))
    toml = save(home / ".codex/config.toml", styled(CODEX))
    theirs, report = hooks_in(file), command("install", client)
    assert report["entry"]["args"][-1] == "serve" and report["hooks_config"] == str(file)
    ours = entries(client)
    assert hooks_in(file) == {e: theirs.get(e, []) + ours.get(e, []) for e in theirs | ours}
    assert not command("install", client)["changed"]
    assert command("uninstall")["changed"] and not command("uninstall", client)["changed"]
    assert file.read_bytes() == styled(THEIRS).encode()
    assert toml.read_bytes() == styled(CODEX).encode()


@pytest.mark.parametrize("client", PLUGINS)
def test_a_plugin_is_installed_renewed_and_removed(home, command, client):
    config, file = (home / name for name in PLUGINS[client])
    save(config, theirs := '\ufeff{\r\n  // Mine.\r\n  "theme": "dark"\r\n}\r\n')
    assert command("install", client)["hooks_config"] == str(file)
    assert file.read_text() == plugin(client) and not command("install", client)["changed"]
    save(file, plugin(client) + "// Older.\n")
    [report] = command("doctor", client, code=1)["clients"]
    assert (report["starts"], report["hooks"]) == (True, "outdated")
    command("install", client, "--name", "second")
    command("uninstall", client, "--name", "second")
    assert file.read_text() == plugin(client)
    command("uninstall")
    assert not file.exists() and config.read_bytes() == theirs.encode()


def test_a_plugin_of_the_users_own_is_left_alone(home, command):
    config, file = (home / name for name in PLUGINS["pi"])
    save(file, "// Mine.\n")
    assert "not casgate's plugin" in command("install", "pi", code=1)["message"]
    assert not command("uninstall", "pi")["changed"]
    assert file.read_text() == "// Mine.\n" and not config.exists()


def test_a_projects_plugin_goes_where_opencode_looks(command):
    entry = command("install", "opencode", "--config", "opencode.json")["entry"]
    assert (entry["type"], entry["command"][-1]) == ("local", "serve")
    assert Path(".opencode/plugins/casgate.js").exists()


@pytest.mark.parametrize(
    ("client", "name", "text"),
    [
        ("claude-code", ".claude/settings.json", '{"disableAllHooks": true}'),
        ("claude-code", "project/.claude/settings.local.json", '{"disableAllHooks": true}'),
        ("claude-code", "project/.claude/settings.json", '{"env": {"CLAUDE_CODE_SIMPLE": "1"}}'),
        ("claude-code", "system/managed-settings.d/a.json", '{"allowManagedHooksOnly": true}'),
        ("codex", ".codex/config.toml", "[features]\nhooks = false\n"),
        ("codex", "project/.codex/config.toml", "features.hooks = false\n"),
        ("gemini", ".gemini/settings.json", '{"hooksConfig": {"enabled": false}}'),
        (
            "gemini",
            "project/.gemini/settings.json",
            '{"hooksConfig": {"disabled": ["casgate-relay"]}}',
        ),
        ("opencode", "project/opencode.json", '{"mcp": {"casgate": {"enabled": false}}}'),
        ("pi", "project/.pi/settings.json", '{"extensions": ["-builtin:mcp"]}'),
        ("pi", ".pi/agent/settings.json", '{"extensions": ["-extensions/casgate.js"]}'),
    ],
)
def test_the_doctor_finds_a_setting_that_turns_hooks_off(
    home, command, monkeypatch, client, name, text
):
    monkeypatch.setattr(switches, "_system_folder", lambda *_: home / "system")
    monkeypatch.setattr(checkup, "_start", lambda *_: 1)
    file = save(home / name, text)
    command("install", client)
    [report] = command("doctor", client, code=1)["clients"]
    [problem] = report["problems"]
    assert problem.endswith(f" in {file} turns its hooks off.")


def test_the_doctor_finds_a_single_hook_that_codex_has_turned_off(home, command):
    key = json.dumps(f"{home / '.codex' / 'hooks.json'}:pre_tool_use:0:0")
    save(home / ".codex/config.toml", f"[hooks.state.{key}]\nenabled = false\n")
    save(home / "project/.codex/config.toml", "not TOML")
    command("install", "codex")
    [report] = command("doctor", "codex", code=1)["clients"]
    assert report["starts"] and "pre_tool_use" in report["problems"][0]


@pytest.mark.parametrize("name", ["doctor", "uninstall"])
def test_a_command_that_finds_nothing_points_to_other_configs(home, command, capsys, name):
    command("install", "claude-code", ".", "--config", ".mcp.json")
    assert main([name]) == 0 and "--config" in capsys.readouterr().out


def test_a_project_may_turn_hooks_on_again(home, command):
    save(home / ".claude/settings.json", '{"disableAllHooks": true}')
    save(home / "project/.claude/settings.json", '{"disableAllHooks": false}')
    command("install", "claude-code")
    assert command("doctor", "claude-code")["ok"]


def test_uninstall_leaves_no_empty_hooks_file(home, command):
    command("install", "codex")
    assert (home / HOOK_FILES["codex"]).exists()
    command("uninstall", "codex")
    assert not (home / HOOK_FILES["codex"]).exists()


@pytest.mark.parametrize("option", ["--no-hooks", "--read-only"])
def test_hooks_can_be_left_out_and_taken_out(home, command, option):
    file = home / HOOK_FILES["claude-code"]
    assert command("install", "claude-code", option)["hooks"] is None and not file.exists()
    command("install", "claude-code")
    command("install", "claude-code", option)
    assert json.loads(file.read_text()) == {}


def test_older_hooks_are_replaced_and_another_servers_stay(home, command):
    file = home / HOOK_FILES["codex"]
    command("install", "codex")
    command("install", "codex", "--name", "second")
    old = json.loads(file.read_text())
    old["hooks"]["PreToolUse"][0]["matcher"] = "old"
    old["hooks"]["PreToolUse"][0]["hooks"].append(theirs := {"type": "command", "command": "x"})
    old["hooks"]["Stop"] = old["hooks"]["PostToolUse"][:1]
    file.write_text(json.dumps(old))
    command("install", "codex")
    command("uninstall", "codex", "--name", "second")
    wanted = entries("codex")
    wanted["PreToolUse"].insert(0, {"matcher": "old", "hooks": [theirs]})
    assert hooks_in(file) == wanted


def test_a_projects_own_file_gets_its_hooks_beside_it(home, command):
    command("install", "claude-code", "--config", ".mcp.json")
    assert hooks_in(Path(".claude/settings.local.json")) == entries("claude-code")
    assert [each.name for each in home.iterdir()] == ["project"]


def test_a_broken_hooks_file_stops_both_edits(home, command):
    save(home / HOOK_FILES["claude-code"], '{"hooks": {"PreToolUse": 3}}')
    assert "must be a list" in command("install", "claude-code", code=1)["message"]
    assert not (home / ".claude.json").exists()


def test_codex_waits_for_the_server_and_the_user_is_told_to_review(home, command, capsys):
    assert main(["install", "codex"]) == 0
    assert "/hooks" in capsys.readouterr().out
    file = home / ".codex/config.toml"
    assert tomllib.loads(file.read_text())["mcp_servers"]["casgate"]["required"] is True
    file.write_text(file.read_text().replace("required = true", "required = false"))
    assert command("install", "codex")["entry"]["required"] is False


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        (
            '[mcp_servers."casgate"]\nENTRY\n[mcp_servers.casgate.env]\nA = "b"\n# Next.\n[x]\n',
            None,
        ),
        ("[mcp_servers]\ncasgate = {INLINE}\nother = {command = 'y'}\n# Next.\n[x]\n", ["other"]),
        ("mcp_servers.casgate = {INLINE}\n# Next.\n[x]\n", None),
    ],
)
def test_uninstall_finds_an_entry_that_was_written_by_hand(home, command, text, rest):
    fields = ['command = "/bin/casgate"', 'args = [\n"serve",\n]']
    text = text.replace("ENTRY", "\n".join(fields)).replace("INLINE", ", ".join(fields))
    file = save(home / ".codex/config.toml", text)
    command("uninstall", "codex")
    left = tomllib.loads(file.read_text())
    assert list(left.get("mcp_servers", [])) == (rest or []) and "# Next.\n[x]" in file.read_text()


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=4),
    st.integers(0, 3),
    st.sampled_from([" ", "\n  ", " /* c, */ ", " // c,\n"]),
    st.booleans(),
)
def test_removing_an_item_keeps_the_others_and_the_comments(items, index, gap, trailing):
    index %= len(items)
    text = '{"a": [' + gap + f",{gap}".join(map(str, items)) + "," * trailing + gap + "]}"
    edited = json_config.remove(text, ("a", index))
    assert json_config.load(edited) == {"a": items[:index] + items[index + 1 :]}
    assert edited.count("c,") == text.count("c,")
    assert trailing or "c" in gap or json.loads(edited)


def test_with_no_folder_the_server_takes_the_project_but_never_a_home(home, serve, monkeypatch):
    server = serve(folders=())
    server.ok("append_file", path="a.txt", content="a")
    assert server.call("append_file", path="../b.txt", content="b").error
    assert (home / "project/a.txt").read_text() == "a"
    monkeypatch.chdir(home)
    with Wire([*CASGATE, "serve"]) as server:
        assert server.greet().tool_names() == [] and not server.call(TOOL).failed
        assert "home folder" in server.call("read_file", path="project/a.txt").text
    monkeypatch.chdir(home.anchor)
    done = warm.run([*CASGATE, "serve"])
    assert done.returncode == 2 and "no project" in done.stderr


def test_the_doctor_starts_each_server_and_makes_no_store(home, command, capsys):
    command("install", "claude-code")
    command("install", "cursor", ".")
    cursor = home / ".cursor/mcp.json"
    entry = {"command": str(home / "gone/casgate"), "args": ["serve", "."]}
    cursor.write_text(json.dumps({"mcpServers": {"casgate": entry}}))
    found = {each["client"]: each for each in command("doctor", code=1)["clients"]}
    good, bad = found["claude-code"], found["cursor"]
    assert (good["starts"], good["hooks"], good["hooks_last_ran"]) == (True, "installed", None)
    assert not bad["starts"] and "cannot be run" in bad["problems"][0]
    assert not found["codex"]["installed"] and not (home / ".casgate").exists()

    with Wire([*CASGATE, "serve"]) as server:
        event = {"hook_event_name": "PostToolBatch", "session_id": "s", "cwd": str(Path.cwd())}
        server.greet().call(TOOL, casgate="claude-code", tool_calls="[]", **event).ok()
    assert main(["doctor", "claude-code"]) == 0
    assert "hooks    last ran 20" in capsys.readouterr().out


@pytest.mark.posix
def test_cursors_hooks_record_its_edits_and_pass_on_notices(home, command, serve):
    file = save(home / ".cursor/hooks.json", '{"hooks": {"afterFileEdit": [{"command": "fmt"}]}}')
    plan = save(home / "project/plan.md", "one\ntwo\n")
    assert "untried" in command("install", "cursor", ".")["next_steps"][1]
    assert not command("install", "cursor", ".")["changed"]
    server = serve(folders=[plan.parent], name="cursor-vscode")
    reader = serve(folders=[plan.parent])
    assert server.tools() and reader.read("plan.md")

    def fire(name, **fields):
        event = json.dumps({"hook_event_name": name, "conversation_id": "c", **fields})
        line = hooks_in(file)[name][-1]["command"]
        options = {"shell": True, "cwd": file.parent, "text": True}
        return subprocess.check_output(line, input=event, **options)

    plan.write_text("one\n2\n")
    edits = [{"old_string": "two", "new_string": "2"}]
    assert fire("afterFileEdit", file_path=str(plan), edits=edits) == fire("postToolUse") == ""
    assert reader.versions("plan.md")[0]["agent"].startswith("cursor-vscode/")
    plan.write_text("1\ntwo\n")
    assert "overwritten" in json.loads(fire("postToolUse"))["additional_context"]
    command("uninstall", "cursor")
    theirs = {"afterFileEdit": [{"command": "fmt"}]}
    assert json.loads(file.read_text()) == {"hooks": theirs, "version": 1}
