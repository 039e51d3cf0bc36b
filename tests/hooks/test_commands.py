"""The rules for shell commands, through real servers."""

import json
import os
import re

import pytest
from hook_clients import ClaudeCode, Codex, Gemini

from casgate.store.hooks.shell import read_command

pytestmark = pytest.mark.posix

OLD = "".join(f"row {n} old\n" for n in range(12))
BY_A, BY_B = OLD.replace("2 old", "2 by a"), OLD.replace("9 old", "9 by b")


@pytest.fixture
def stale(claude, codex, place):
    """Gives a file that Codex has read, and Claude Code has edited since."""
    (path := place / "f").write_text(OLD)
    (place / "old").write_text(BY_B)
    codex.read("f")
    claude.edit("f", "row 2 old", "row 2 by a")
    return path


@pytest.mark.parametrize(
    ("command", "overwrites", "changes", "open_ended"),
    [
        ("cat > f <<'E'\n\n  $x\nE", {"f": "\n  $x\n"}, "", False),
        ("cat <<E > f\n$x\nE", {"f": None}, "", False),
        ("cd d && echo 1 >| f; echo 2 >> g", {"d/f": None}, "d/g", False),
        ("(cd d; ls) && make 2>&1 | sudo tee f >/dev/null", {"f": None}, "", True),
        ('n=f; bash -lc "echo > $n"', {"f": None}, "", False),
        ("cp -f f d; mv f 'g h'", {"d/f": None, "g h": None}, "f", False),
        ("tee >/dev/null f; cp 2>&1 f g; ls >& h", {"f": None, "g": None, "h": None}, "", False),
        ("sed -n '1,5p;/new /p' f", {}, "", False),
        ("sed -n '/a/w g' f", {}, "", True),
        ("git diff --output=g", {}, "", True),
        ("cp -n g f; tee -a g", {}, "f g", False),
        ("jq . f > t && mv t f", {"t": None}, "f", False),
        ("sed -i.bak s/a/b/ f", {}, "f", False),
        ("echo 'a > b' | grep -c . # > f", {}, "", False),
        ("git diff && find . -name x | sort", {}, "", False),
        ("echo $(make) > $UNKNOWN", {}, "", True),
        ("rm -r d", {}, "", True),
        ("find . -delete", {}, "", True),
        ("echo 'unclosed", {}, "", True),
        pytest.param("(" * 5000 + "ls" + ")" * 5000, {}, "", True, id="deep"),
    ],
)
def test_a_command_is_read_without_being_run(tmp_path, command, overwrites, changes, open_ended):
    (tmp_path / "d").mkdir()
    (tmp_path / "f").touch()
    found = read_command(command, str(tmp_path))
    assert {os.path.relpath(p, tmp_path): t for p, t in found.overwrites.items()} == overwrites
    assert sorted(os.path.relpath(path, tmp_path) for path in found.changes) == changes.split()
    assert found.open_ended == open_ended


@pytest.mark.parametrize("command", ["cat old > f", "tee f < old", "cp old f", "mv old f"])
def test_overwriting_a_stale_file_is_refused_until_it_is_read(codex, stale, command):
    assert "+row 2 by a" in codex.shell(command).refusal
    assert codex.shell(command).refusal and stale.read_text() == BY_A
    codex.shell("nl -ba f")
    assert not codex.shell(command).refusal and stale.read_text() == BY_B


def test_output_that_is_not_the_file_counts_as_no_read(codex, stale):
    for command in ("wc -l f", "head -1 f", "cat f > /dev/null", "cat old; ls f"):
        codex.shell(command)
        assert codex.shell("cp old f").refusal


@pytest.mark.parametrize("gone", [0, 5, 11])
def test_a_printed_copy_does_not_show_a_removal_from_the_file(codex, place, gone):
    for name in ("f", "old"):
        (place / name).write_text(OLD)
    codex.read("f")
    (place / "f").write_text(OLD.replace(f"row {gone} old\n", ""))
    for command in ("cat old; wc f", "wc f; nl old"):
        codex.shell(command)
        assert codex.shell("cp old f").refusal
    codex.shell("cat f old")
    assert not codex.shell("cp old f").refusal


def test_an_unread_file_may_be_overwritten_unless_it_is_another_agents(claude, codex, place):
    (place / "log").write_text("from last week\n")
    assert not codex.shell("echo 1 > log").refusal and not codex.shell("echo 2 > log").refusal
    assert "codex" in claude.shell("echo 3 > log").refusal


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
def test_a_scripts_changes_stand_under_its_agent_and_can_be_undone(start, kind, place, tools):
    before = {"changed": b"one\r\ntwo\r\n", "removed": b"three\n", "by a person": b"four\n"}
    for name, data in before.items():
        (place / name).write_bytes(data)
    (place / "job").write_text("echo more >> changed; rm removed; echo new > made\n")
    agent = start(kind)
    agent.shell("sh -e /dev/null")
    (place / "by a person").write_text("saved\n")

    assert agent.shell("TOKEN=hunter2 sh job --key hunter2").told == ""
    newest = tools.versions(place)[0]
    assert newest["agent"].startswith(kind.client_name) and newest["note"] == "shell: sh"
    tools.ok("revert_changes", by=newest["agent"])
    assert not (place / "made").exists()
    assert {n: (place / n).read_bytes() for n in before} == before | {"by a person": b"saved\n"}


def test_a_script_that_takes_back_unseen_work_tells_both(claude, codex, stale, place, tools):
    (place / "job").write_text("cp old f\n")
    told = codex.shell("sh job").told
    assert '"recover": true' in told and "claude-code/" in told
    assert '"recover": true' in claude.shell("ls").told


def test_undoing_what_it_has_seen_is_the_agents_own_choice(codex, stale, place):
    (place / "job").write_text("cp old f\n")
    codex.read("f")
    assert codex.shell("sh job").told == ""


@pytest.mark.parametrize("prompted", [False, True])
def test_a_persons_save_is_not_the_work_of_an_idle_command(codex, place, tools, prompted):
    (path := place / "f").write_text(OLD)
    codex.read("f")
    step = codex.running("sh -e /dev/null" if prompted else "sleep 0").ask()
    if prompted:
        codex.open_prompt(step)
    path.write_text(BY_A)
    step.finish()
    assert codex.write("f", BY_B).refusal and tools.versions(path)[0]["agent"] == "outside"


@pytest.mark.parametrize("command", ["sh -e /dev/null", "git pull --nothing"])
def test_a_save_during_a_quick_script_is_not_undone_by_a_whole_write(codex, place, tools, command):
    (path := place / "f").write_text(OLD)
    codex.read("f")
    step = codex.running(command).ask()
    path.write_text(BY_A)
    step.finish()
    refusal = codex.write("f", BY_B).refusal
    assert "+row 2 by a" in refusal and codex.write("f", BY_B).refusal
    assert not codex.write("f", BY_A.replace("9 old", "9 by b")).refusal


def test_a_scripts_change_is_in_the_way_of_nothing_that_keeps_it(codex, place):
    (place / "f").write_text(OLD)
    (place / "old").write_text(OLD)
    (place / "job").write_text("echo more >> f\n")
    codex.read("f")
    codex.shell("sh job")
    assert not codex.edit("f", "more", "most").refusal
    assert not codex.write("f", OLD + "most\n").refusal
    codex.shell("sh job")
    codex.read("f")
    assert not codex.write("f", OLD).refusal
    codex.shell("sh job")
    assert "perhaps by a person" in codex.shell("cp old f").told


@pytest.mark.parametrize("gone", [0, 5, 11])
def test_a_search_does_not_show_a_removal_and_pages_do(codex, claude, place, gone):
    (place / "f").write_text(OLD)
    for agent in (codex, claude):
        agent.read("f")
    (place / "f").write_text(OLD.replace(f"row {gone} old\n", ""))
    codex.shell(f"grep 'row {abs(gone - 1)} ' f")
    assert codex.write("f", BY_B).refusal
    claude.read("f", 1, 5)
    claude.read("f", 6, 12)
    assert not claude.write("f", BY_B).refusal


def test_pages_show_a_change_whose_blank_line_ends_one_of_them(claude, place):
    (place / "f").write_text("a\nb\nc\nd\n")
    claude.read("f")
    (place / "f").write_text("a\nB\n\nC\nd\n")
    claude.read("f", 1, 3)
    claude.read("f", 4, 5)
    assert not claude.write("f", "new\n").refusal


@pytest.mark.parametrize("by_patch", [False, True])
def test_a_move_does_not_show_a_files_unseen_changes(codex, stale, place, by_patch):
    if by_patch:
        body = "*** Update File: f\n*** Move to: g\n"
        codex.patching(body, lambda: str(stale.rename(place / "g"))).run()
    else:
        codex.shell("mv f g")
    codex.shell("mv g f; mv f i")
    codex.shell("mv i g")
    assert codex.shell("cp old g").refusal and codex.write("g", BY_B).refusal
    codex.read("g")
    codex.shell("mv g h")
    assert not codex.write("h", "new\n").refusal


def test_codex_is_followed_into_a_folder_that_its_events_leave_out(claude, codex, place, tools):
    def in_sub(command):
        step = codex.running(command)
        step.action = lambda: codex.output_of(f"cd sub; {command}")
        return step.run()

    (place / "sub").mkdir()
    claude.write("sub/far.txt", OLD)
    in_sub("cat far.txt")
    claude.edit("sub/far.txt", "row 2 old", "row 2 by a")
    assert "+row 2 by a" in in_sub("echo new > far.txt").refusal
    in_sub("cat far.txt")
    assert not in_sub("echo new > far.txt").refusal
    assert tools.versions(place / "sub/far.txt")[0]["agent"].startswith("codex")


def test_a_command_that_touches_unseen_lines_does_not_show_them(codex, stale):
    codex.shell("sed -i s/row/ROW/ f")
    assert "2 by a" in codex.write("f", BY_B.replace("row", "ROW")).refusal


def test_removing_a_stale_file_names_the_call_that_brings_it_back(codex, stale, tools):
    told = codex.shell("rm f").told
    tools.ok("revert_changes", **json.loads(re.search(r'\{"commit".*?\}', told)[0]))
    assert stale.read_text() == BY_A


def test_files_that_run_into_each_other_or_are_blank_count_as_read(codex, place):
    files = {"f": "one\ntwo", "g": "three\nfour\n", "blank": "\n"}
    for name, text in files.items():
        (place / name).write_text(text)
    codex.shell("cat f g blank")
    assert not any(codex.write(name, "new\n").refusal for name in files)


@pytest.mark.parametrize("ending", ["&", ""])
def test_a_background_programs_log_may_be_started_afresh(codex, place, ending):
    start = f"sh -c 'expr 1' > server.log 2>&1 {ending}\nwait"
    codex.shell(start)
    codex.shell("cat server.log")
    with open(place / "server.log", "a") as log:
        log.write("a request\n")
    again = codex.shell(start)
    assert bool(again.refusal) == (not ending) and again.told == ""
