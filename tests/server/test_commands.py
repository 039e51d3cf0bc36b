import contextlib
import os
import random
import shutil
import subprocess
import sys
import time

import commands_harness
import pytest
from commands_harness import Commands
from harness import CASGATE

from casgate.store.db.tables import audit, history, tallies
from casgate.store.history.stats import statistics

NAMES = [
    *("log", "show", "diff", "restore", "revert", "recover", "resolve", "release", "commit"),
    *("conflicts", "stats", "verify", "prune", "forget", "ui"),
]
ON_A_STORE = [
    *("log", "show a 1", "diff", "restore a 1", "revert 1", "conflicts", "stats", "verify"),
    *("prune --yes", "forget a --yes", "token list", "token revoke ci"),
    *("recover", "resolve d-aaaaaaaa", "release a", "commit"),
]
PLAN = "".join(f"task {n}: open\n" for n in range(12))
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b1m\u202e"

cli, here = commands_harness.cli, commands_harness.here


def on_terminal(*words, typed=b"", **env):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    with subprocess.Popen([*CASGATE, *words], stdin=theirs, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 65536):
                shown += more
    os.close(ours)
    return shown.decode()


def refuse_a_write(gate, path="plan.md", agent="slow"):
    version = gate.put(path, PLAN, agent="planner")["version"]
    gate.edit(path, "task 1: open", "task 1: done", agent="quick")
    return gate.write(path, PLAN.replace("task 9: open", "task 9: mine"), version, agent=agent)


def test_log_gives_what_list_versions_gives(gate, cli):
    refuse_a_write(gate)
    gate.ok("move_file", source="plan.md", destination="docs/plan.md", note="tidy")
    listed, logged = gate.ok("list_versions"), cli.ok("log")
    assert (logged["versions"], logged["conflicts"]) == (listed["versions"], listed["conflicts"])
    assert "docs/plan.md from plan.md" in cli("log").out
    assert [each["number"] for each in cli.ok("log", "docs/plan.md")["versions"]] == [3, 2, 1]
    assert [each["agent"] for each in cli.ok("log", "--agent", "quick")["versions"]] == ["quick"]
    assert "+task 1: done" in cli("log", "-p").out


def test_a_folders_log_is_whole_and_in_order_however_far_back_it_lies(gate, cli, monkeypatch):
    monkeypatch.setattr(history, "_STRETCH", 7)
    draw, made = random.Random(5), []
    for n in range(70):
        path = f"{draw.choice('ab') if n < 55 else 'b'}/{draw.randrange(4)}.txt"
        if n % 11 == 0:
            path = f"a/dir{n}"
            done = gate.ok("commit_changes", changes=[{"action": "mkdir", "path": path}])
        else:
            done = gate.ok("append_file", path=path, content="x", agent=f"agent{n % 2}")
        made.append((done["commit"], path, n % 11 and n % 2))
    for more in ([], ["--agent", "agent1"]):
        found, page = [], cli.ok("log", "a", "-n", 4, *more)
        while True:
            found += [each["commit"] for each in page["versions"]]
            if "before" not in page:
                break
            page = cli.ok("log", "a", "-n", 4, "--before", page["before"], *more)
        assert found == [c for c, path, odd in made[::-1] if path[0] == "a" and (odd or not more)]


def test_show_gives_exact_bytes_and_json_gives_text_or_base64(gate, cli):
    gate.put("a.bin", "//4AGw0K/w==", encoding="base64")
    gate.put("a.txt", "é\r\n" + ESCAPES)
    assert cli("show", "a.bin", 1).raw == b"\xff\xfe\x00\x1b\r\n\xff"
    assert cli("show", "a.txt", 1).out == cli.ok("show", "a.txt", 1)["content"] == "é\r\n" + ESCAPES
    assert cli.ok("show", "a.bin", 1)["content"] == "//4AGw0K/w=="


def test_diff_compares_numbers_commits_and_the_last_change(gate, cli):
    for text in ("one\n", "two\n", "three\n"):
        commit = gate.put("a.txt", text)["commit"]
    assert "-two\n+three" in cli.ok("diff", "a.txt")["diff"]
    assert "-one\n+three" in cli.ok("diff", "a.txt", 1)["diff"]
    assert "-two\n+one" in cli.ok("diff", "a.txt", 2, 1)["diff"]
    assert "-two\n+three" in cli("diff").out
    assert "-one\n+two" in cli("diff", "--commit", commit - 1).out


def test_restore_is_a_write_like_any_other(gate, cli):
    gate.put("a.txt", "one\n")
    held = gate.put("a.txt", "two\n")["version"]
    assert "+one" in cli("restore", "a.txt", 1, "--dry-run").out
    assert gate.text_of("a.txt") == "two\n"
    assert cli.ok("restore", "a.txt", 1, "--agent", "owner")["number"] == 3
    assert gate.text_of("a.txt") == "one\n"
    assert gate.write("a.txt", "mine\n", held)["changed_by"] == "owner"
    gate.ok("claim_files", paths=["a.txt"], seconds=60)
    refused = cli("restore", "a.txt", 2, "--json")
    assert (refused.code, refused.json["error"]) == (3, "claimed")


def test_revert_keeps_later_edits_or_shows_the_clash(gate, cli):
    gate.put("plan.md", PLAN)
    first = gate.edit("plan.md", "task 1: open", "task 1: wrong", agent="bad")["commit"]
    second = gate.edit("plan.md", "task 9: open", "task 9: done")["commit"]
    gate.edit("plan.md", "task 9: done", "task 9: checked")
    clash = cli("revert", second)
    assert clash.code == 3 and "checked" in clash.err
    assert cli.ok("revert", first)["commit"]
    assert gate.text_of("plan.md") == PLAN.replace("task 9: open", "task 9: checked")
    assert cli.ok("revert", "--by", "bad")["nothing_landed"]


@pytest.mark.parametrize(("side", "left"), [("--yours", "open"), ("--current", "checked")])
def test_revert_settles_a_clash_by_its_printed_name(gate, cli, side, left):
    gate.put("plan.md", PLAN)
    commit = gate.put("plan.md", PLAN.replace("2: open", "2: done").replace("9: open", "9: done"))
    gate.edit("plan.md", "task 9: done", "task 9: checked")
    shown = cli("revert", commit["commit"]).err.splitlines()
    (name,) = (line.removeprefix("clash ") for line in shown if line.startswith("clash "))
    assert cli("revert", commit["commit"], "--yours", name, "--current", name).code == 2
    cli.ok("revert", commit["commit"], side, name)
    assert gate.text_of("plan.md") == PLAN.replace("9: open", f"9: {left}")


def test_a_refused_revert_makes_no_folder_a_hot_file(gate, cli):
    commit = gate.put("a.txt", "one\n")["commit"]
    gate.put("a.txt", "two\n")
    assert gate.call("revert_changes", commit=commit).error == "conflict"
    assert cli("revert", commit).code == 3  # A person's own attempt does not count.
    figures = cli.ok("stats")
    assert figures["conflicts"] == 1
    assert {each["path"] for each in figures["hot_files"]} <= {"a.txt"}


def test_a_draft_is_shown_beside_its_own_file_after_a_move(gate, cli):
    draft = refuse_a_write(gate)["draft"]
    gate.ok("move_file", source="plan.md", destination="old.md")
    gate.put("plan.md", "another file\n")
    (change,) = cli.ok("conflicts", "--draft", draft)["changes"]
    assert (change["moved_to"], change["current_number"]) == ("old.md", 3)
    assert "-task 9: open\n+task 9: mine" in change["diff_from_current"]
    assert "moved to old.md" in cli("conflicts", "--draft", draft).out


def test_a_mistyped_commit_does_not_reach_another_folder(connect, tmp_path, here):
    (other := tmp_path / "other").mkdir()
    commit = connect([other]).put("a.txt", "keep\n")["commit"]
    assert here("revert", commit).code == 4 and (other / "a.txt").exists()
    assert here("revert", commit, "--path", other).code == 0 and not (other / "a.txt").exists()


def test_a_folder_that_is_gone_still_has_its_history(connect, tmp_path, here):
    (other := tmp_path / "other").mkdir()
    connect([other]).put("deep/a.txt", "precious\n")
    shutil.rmtree(other)
    assert [each["action"] for each in here.ok("log", "../other")["versions"]] == [
        "delete",
        "write",
    ]
    assert here.ok("stats", other)["writes"] == 1
    assert here("show", other / "deep/a.txt", 1).out == "precious\n"
    here.ok("restore", other / "deep/a.txt", 1)
    assert (other / "deep/a.txt").read_text() == "precious\n"


def test_conflicts_lists_drafts_claims_and_undone_work(gate, cli):
    draft = refuse_a_write(gate)["draft"]
    gate.put("plan.md", PLAN, agent="careless")
    gate.ok("claim_files", paths=["tasks/3"], seconds=60, agent="worker", note="on it")
    found = cli.ok("conflicts")
    assert [each["draft"] for each in found["conflicts"]] == [draft]
    assert [(each["path"], each["note"]) for each in found["claims"]] == [("tasks/3", "on it")]
    assert [(u["agent"], u["undid"][0]["agent"]) for u in found["undone"]] == [
        ("careless", "quick")
    ]
    assert all(word in cli("conflicts").out for word in (draft, "tasks/3", "careless"))
    assert "+task 9: mine" in cli("conflicts", "--draft", draft).out
    gate.ok("resolve_conflict", draft=draft)
    assert cli.ok("conflicts")["conflicts"] == []


def test_stats_counts_by_folder_file_and_agent_and_gives_advice(gate, cli):
    drafts = [refuse_a_write(gate, "hot/plan.md")["draft"] for _ in range(3)]
    gate.ok("resolve_conflict", draft=drafts[-1])
    gate.put("hotel.txt", "calm\n")
    found = cli.ok("stats", "hot")
    assert (found["writes"], found["conflicts"], found["resolved"]) == (7, 3, 1)
    assert found["estimated_tokens_wasted"] >= 3 * len(PLAN) // 4 > found["estimated_tokens_saved"]
    assert sum(each["conflicts"] for each in found["over_time"]) == 3
    assert [(each["path"], each["rising"]) for each in found["hot_files"]] == [
        ("hot/plan.md", True)
    ]
    assert {each["agent"]: each["conflicts"] for each in found["agents"]}["slow"] == 3
    assert cli.ok("stats")["writes"] == 8
    assert "edit_file" in cli("stats").out and "estimated" in cli("stats").out


def test_the_sums_agree_with_the_audit_table_even_when_rows_commit_out_of_order(gate):
    access, draw = gate.workspace.access, random.Random(1)
    root = access.roots[0].rstrip("/")
    outcomes = ["written", "merged", "conflict", "claimed", "no_match"]
    events = [
        audit.Event(
            time.time() - draw.randrange(200) * 86400,
            f"agent{draw.randrange(3)}",
            "tool",
            draw.choice(outcomes),
            f"{root}/{draw.choice(['a', 'a/b', 'ab'])}/{draw.randrange(5)}",
        )
        for _ in range(2500)
    ]
    late = {5, 255, 1500}

    def insert(rows):
        with access.backend.transaction() as sql:
            for row in rows:
                sql.run("INSERT INTO audit VALUES (?,?,?,?,?,?,?,?,?)", [row + 1, *events[row]])

    def check(rows):
        inner = [events[row] for row in rows if events[row].path.startswith(f"{root}/a/")]
        found = statistics(access, [f"{root}/a"])
        conflicts = [each.path for each in inner if each.outcome in tallies.CONFLICTS]
        assert found["writes"] == sum(each.outcome in outcomes[:2] for each in inner)
        assert found["conflicts"] == len(conflicts)
        assert found["hot_files"][0]["conflicts"] == max(map(conflicts.count, set(conflicts)))

    for row in late:
        events[row] = events[row]._replace(path=f"{root}/a/0", outcome="conflict")
    insert(early := [row for row in range(2500) if row not in late])
    check(early)
    insert(late)
    check(range(2500))
    with access.backend.transaction() as sql:
        assert tallies.roll_up(sql) == len(late)
    check(range(2500))


def test_writes_keep_the_sums_up_to_date(gate, cli, monkeypatch):
    monkeypatch.setattr(tallies, "BATCH", 4)
    for _ in range(3):
        refuse_a_write(gate)
    with gate.workspace.backend.tables() as sql:
        assert tallies.read_mark(sql).upto == 8
    assert (cli.ok("stats")["writes"], cli.ok("stats")["conflicts"]) == (6, 3)


@pytest.mark.parametrize(
    ("words", "code", "error"),
    [
        ("log typo", 4, "not_found"),
        ("stats typo", 4, "not_found"),
        ("forget typo --yes", 4, "not_found"),
        ("show a.txt 9", 4, "not_found"),
        ("diff a.txt 9", 4, "not_found"),
        ("restore a.txt 9", 4, "not_found"),
        ("conflicts --draft d-nothing", 4, "not_found"),
        ("token revoke nobody", 4, "not_found"),
        ("demo --agents 0", 2, "invalid_arguments"),
        ("install cursor", 2, "invalid_arguments"),
        ("import .", 2, "invalid_arguments"),
        ("revert", 2, "invalid_arguments"),
        ("log --since nonsense", 2, "invalid_arguments"),
        ("diff a.txt --encoding nonsense", 2, "invalid_arguments"),
    ],
)
def test_errors_have_an_exit_code_and_a_json_form(local, here, words, code, error):
    local.put("a.txt", "one\n")
    plain, as_json = here(*words.split()), here(*words.split(), "--json")
    assert (plain.code, plain.out, as_json.code, as_json.json["error"]) == (code, "", code, error)
    assert as_json.json["message"] in plain.err


@pytest.mark.parametrize("words", ["show a x", "token create", "install nothing", "log --typo"])
def test_a_usage_error_is_json_too(here, words):
    ran = here(*words.split(), "--json")
    assert (ran.code, ran.json["error"]) == (2, "invalid_arguments")


def test_only_a_command_that_adds_to_a_store_makes_one(here, store):
    for words in ON_A_STORE:
        ran = here(*words.split(), "--json")
        assert (ran.code, ran.json["error"]) == (4, "not_found"), words
    assert not store.parent.exists()
    here.ok("token", "create", "ci")
    assert here.ok("verify")["ok"]


def test_a_mistyped_workspace_is_not_made(postgres, workspace_name, tmp_path):
    cli = Commands("--store", postgres.url, "--workspace", workspace_name)
    for words in [*ON_A_STORE, "ui", f"export {tmp_path / 'out'}", "log"]:
        ran = cli(*words.split())
        assert ran.code == 4 and f"no workspace {workspace_name}" in ran.err, words


def test_no_command_replaces_a_damaged_store(here, store):
    store.parent.mkdir()
    store.write_bytes(damaged := b"not a database" * 1000)
    for words in [*ON_A_STORE, "token create ci"]:
        assert here(*words.split()).code == 1, words
    assert store.read_bytes() == damaged and not list(store.parent.glob("*.damaged-*"))


@pytest.mark.posix
def test_nothing_from_agents_acts_on_a_terminal(local, here):
    name = f"a{ESCAPES}\n.txt"
    version = local.put(name, ESCAPES + "\n", note=ESCAPES)["version"]
    local.put(name, "next\r" + ESCAPES)
    draft = local.write(name, ESCAPES * 2, version, note=ESCAPES)["draft"]
    local.ok("claim_files", paths=["x" + ESCAPES], seconds=60, note=ESCAPES)
    shown = on_terminal("show", name, "1").replace("\r\n", "\n")
    for words in (
        ["log", "-p"],
        ["log", "--json"],
        ["diff"],
        ["stats"],
        ["conflicts"],
        ["conflicts", "--draft", draft],
        ["restore", name, 1, "--dry-run"],
        ["revert", 1],
        ["show", name, 9],
        ["forget", name, "--dry-run"],
    ):
        ran = here(*words)
        assert "0;title" in ran.out + ran.err, words
        shown += ran.out + ran.err
    assert not set(shown) & set("\x1b\x07\x9b\u202e\r")


@pytest.mark.posix
def test_diffs_are_coloured_on_a_terminal_unless_no_color_is_set(local, here):
    local.put("a.txt", "one\n")
    assert "\x1b[32m+one\x1b[0m" in on_terminal("diff")
    assert "\x1b" not in on_terminal("diff", NO_COLOR="1")


@pytest.mark.posix
def test_forget_asks_on_a_terminal(local, here):
    local.put("a.txt", "one\n")
    local.put("a.txt", "two\n")
    assert "Nothing was changed" in on_terminal("forget", "a.txt", typed=b"\n")
    assert here("show", "a.txt", 1).code == 0
    assert "Removed" in on_terminal("forget", "a.txt", typed=b"y\n")
    assert here("show", "a.txt", 1).code == 4


def test_a_broken_pipe_is_quiet(local, here):
    local.put("a.txt", "line\n" * 200_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CASGATE, "show", "a.txt", "1"], **pipes) as process:
        process.stdout.read(5)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_these_commands_do_not_import_the_sdk():
    imports = "; ".join(f"import casgate.server.commands.{name}" for name in NAMES)
    code = f"{imports}; import casgate.server.ui.app, sys; assert 'mcp' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", NAMES)
def test_help_has_examples(name):
    ran = Commands()(name, "--help")
    assert ran.code == 0 and f"\n  casgate {name}" in ran.out


def test_an_agent_without_hooks_has_a_name_and_no_turns(gate, cli):
    gate.put("a.md", "a\n", agent="ann")
    gate.ok("claim_files", paths=["a.md"], seconds=60, agent="ann")
    (ann,) = cli.ok("status")["conversations"]
    assert (ann["name"], ann["state"], ann["turns"]) == ("ann", None, 0)
    assert "casgate release a.md" in cli("status").out
    assert "only hooks tell of them" in cli("undo", "--by", "ann").err
    assert gate.call("revert_changes", turns=1, agent="ann").error == "not_found"
