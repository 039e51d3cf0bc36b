"""`casgate undo` and `revert_changes` take back turns, and `casgate status` shows conversations."""

import os
import shlex
from contextlib import closing
from pathlib import Path

import pytest
import repositories
from commands_harness import Commands
from harness import Server
from hook_clients import ClaudeCode, Codex, Gemini

from casgate.server.commands.parts import InParts
from casgate.store.base.launcher import launcher
from casgate.store.base.names import derive

LINES = "".join(f"line {n}\n" for n in range(20))
git = repositories.git


@pytest.fixture
def folder(place):
    return place


@pytest.fixture
def run(servers, place, monkeypatch):
    monkeypatch.chdir(place)
    for name in ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "GEMINI_CLI"):
        monkeypatch.delenv(name, raising=False)
    return Commands("--store", servers[Codex].env["CASGATE_STORE"])


def name_of(agent):
    return derive(agent.client_name, agent.session).name


def write_in_turns(agent, *names):
    for name in names:
        with agent.turn(f"Write {name}"):
            agent.write(name, f"{name}\n")


def files_in(place):
    return "".join(sorted(each.name for each in place.iterdir()))


def test_an_undo_takes_subagents_and_commands_and_spares_later_work(run, place, claude, codex):
    (file := place / "f").write_text(LINES)
    write_in_turns(claude, "a")
    with claude.turn("Change things"):
        claude.read("f")
        claude.edit("f", "line 2\n", "by claude\n")
        claude.shell("mv a b && echo made > c")
        with claude.delegating() as (helper, _):
            helper.write("d", "by a subagent\n")
    with codex.turn("Change more"):
        codex.edit("f", "line 9\n", "by codex\n")
    file.write_text(changed := file.read_text().replace("line 15", "by hand"))

    listed = run("undo")
    assert listed.code == 2
    assert all(each in listed.err for each in (name_of(claude), "Change things", name_of(codex)))
    done = run("undo", "--by", name_of(claude)[-6:])
    assert (files_in(place), file.read_text()) == ("af", changed.replace("by claude", "line 2"))
    assert run(*shlex.split(done.out.partition("To redo it: ")[2])[1:]).code == 0
    assert (files_in(place), file.read_text()) == ("bcdf", changed)
    run.ok("undo", "--by", name_of(claude))
    assert files_in(place) == "af"


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
def test_each_undo_goes_further_back_and_the_agent_is_told_once(run, place, start, kind):
    write_in_turns(agent := start(kind), "a", "b", "c", "d")
    with agent.turn("Only look"):
        agent.shell("ls")
    assert f'1 turn of {name_of(agent)}: "Write d".' in run("undo").out
    assert files_in(place) == "abc"
    run.ok("undo", "--turns", 2)
    assert files_in(place) == "a"
    told = agent.fire(agent.turn_starts, prompt="Go on")["hookSpecificOutput"]["additionalContext"]
    assert all(f"/{name}'" in told for name in "bcd")
    assert "Write" not in told
    assert not agent.fire(agent.turn_starts, prompt="And on")
    run.ok("undo")
    assert run("undo").code == 4


@pytest.mark.parametrize("command", ["chmod +x a", "git commit -qam x", "echo >e; rm e", None])
def test_a_turn_with_nothing_to_undo_costs_no_earlier_one(run, git, place, claude, command):
    git.save(f=LINES)
    write_in_turns(claude, "z", "a")
    with claude.turn("The last one"):
        claude.shell(command or "echo more >> f")
    if not command:
        git("stash")
    refused = run("undo")
    assert (refused.code, files_in(place)) == (4, ".gitafz")
    assert '"The last one"' in refused.err and '"Write a"' in refused.err
    words = shlex.split(refused.err.splitlines()[-1])
    assert '"Write a"' in run(*words[words.index("undo") :]).out
    run.ok("undo")
    assert files_in(place) == ".gitf"


def test_the_chat_is_told_how_to_go_past_a_turn_with_nothing_to_undo(place, codex):
    write_in_turns(codex, "a")
    with codex.turn("Make it executable"):
        codex.shell("chmod +x a")
    with codex.turn("Undo that"):
        for turns, told, left in ((1, "`turns`: 2", "a"), (2, "deleted", "")):
            call = {"name": "revert_changes", "arguments": {"turns": turns}}
            call["_meta"] = {"sessionId": codex.session}
            reply = str(codex.server.reply(codex.server.request("tools/call", call)))
            assert told in reply and "executable" not in reply and files_in(place) == left


@pytest.mark.parametrize(
    ("command", "new"),
    [
        ("git mv d/f g", "g"),
        ("mv d/f .", "f"),
        ("git mv d/f .", "f"),
        ("mv d e", "e/f"),
        ("mv d/f $(echo g)", "g"),
    ],
)
def test_a_rename_by_a_command_is_undone_as_a_move(run, git, place, claude, command, new):
    (place / "d").mkdir()
    git.save(**{"d/f": LINES})
    with claude.turn("Rename"):
        claude.read("d/f")
        claude.edit("d/f", "line 2\n", "before\n")
        claude.shell(command)
        claude.read(new)
        claude.edit(new, "line 5\n", "after\n")
    (place / new).write_text(edited := (place / new).read_text().replace("line 15", "by hand"))
    for _ in range(2):
        redo = run.ok("undo")["redo"]
        assert (place / "d/f").read_text() == LINES.replace("line 15", "by hand")
        assert not (place / new).exists()
        assert run(*shlex.split(redo)[1:]).code == 0
        assert (place / new).read_text() == edited


@pytest.mark.parametrize("edits", [False, True])
def test_a_removed_file_comes_back_with_its_latest_mode(run, place, claude, edits):
    (place / "d").mkdir()
    write_in_turns(claude, "d/go")
    (file := place / "d/go").chmod(0o755)
    if edits:
        file.write_text("edited\n")
        claude.read("d/go")
    with claude.turn("Remove it"):
        claude.shell("rm -r d" if edits else "rm d/go")
    run.ok("undo")
    assert file.stat().st_mode & 0o777 == 0o755


def test_each_loss_has_its_own_command_and_can_be_dismissed(run, git, place, claude):
    git.save(f=LINES, g=LINES)
    write_in_turns(claude, "junk")
    with claude.turn("Work"):
        for name in "fg":
            claude.read(name)
            claude.edit(name, "line 2\n", "by claude\n")
    (place / "junk").unlink()
    for name in "fg":
        (place / name).write_text(LINES + "more\n")
    for name, more in (("f", []), ("junk", ["--dismiss"]), ("g", ["--dismiss"])):
        advice = run("status").out.partition(f"missing from {name} (")[2].splitlines()[1]
        assert run(*shlex.split(advice)[1:], *more).code == 0
    assert run.ok("recover")["nothing_landed"] and not run.ok("status")["undone"]
    assert files_in(place) == ".gitfg"
    assert ["by claude" in (place / name).read_text() for name in "fg"] == [True, False]
    run.ok("restore", "junk", 1)
    assert (place / "junk").read_text() == "junk\n"


def test_no_choice_leaves_wrapped_statements_in_both_places(run, place, claude):
    plain = "def f():\n    a = load()\n    save(a * 2)\n"
    wrapped = plain.replace("    ", " " * 8).replace(":", ":\n    try:") + "    finally: end()\n"
    (file := place / "f.py").write_text(plain)
    with claude.turn("Wrap it"):
        claude.read("f.py")
        claude.write("f.py", wrapped)
    file.write_text(edited := wrapped.replace("* 2", "* 3"))
    assert "--both" not in run("undo").err
    run.ok("undo", "--current")
    assert file.read_text() == edited


def test_in_the_chat_the_turn_that_asks_does_not_count(place, codex):
    write_in_turns(codex, "a", "b")
    for name, left in (("x", "ax"), ("y", "ay"), (None, "a"), (None, "")):
        with codex.turn("Undo that"):
            if name:
                codex.write(name, "new\n")
            call = {"name": "revert_changes", "arguments": {"turns": 1}}
            call["_meta"] = {"sessionId": codex.session}
            codex.server.reply(codex.server.request("tools/call", call))
        assert files_in(place) == left


def test_a_turn_of_many_files_is_undone_and_redone_whole_and_alone(run, place, claude):
    write_in_turns(claude, "a", "z")
    with claude.turn("Generate"):
        claude.shell("for n in $(seq 510); do echo $n > m$n; done")
    done = run.ok("undo", "--confirm", run.ok("undo", "--dry-run")["token"])
    assert files_in(place) == "az"
    assert run("revert", *done["commits"], 10**9).code == 4
    assert run(*shlex.split(done["redo"])[1:]).code == 0
    assert len(list(place.iterdir())) == 512
    run.ok("undo")
    assert files_in(place) == "az"


def test_an_interrupted_undo_goes_on_where_it_stopped(run, place, claude, monkeypatch):
    write_in_turns(claude, "a")
    with claude.turn("Generate"):
        claude.shell("echo secret > key.pem; for n in $(seq 500); do echo $n > m$n; done")
    land = InParts._land

    def interrupted(parts, *arguments):
        if parts.commits:
            raise KeyboardInterrupt
        return land(parts, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(InParts, "_land", interrupted)
        assert run("undo").code == 130
    run.ok("undo")
    assert files_in(place) == "akey.pem"
    run.ok("undo")
    assert files_in(place) == "key.pem"


def test_an_undo_names_the_links_that_it_leaves_and_does_the_rest(run, git, place, claude):
    for name in "de":
        (place / name).mkdir()
    (place / "d/gone").symlink_to("../f")
    git.save(f=LINES, replaced="text\n", **{"d/x": "x\n", "e/x": "x\n"})
    (place / "older").symlink_to("f")
    os.utime(place / "older", (0, 0), follow_symlinks=False)
    with claude.turn("Tidy up"):
        claude.shell("rm -rf d e; ln -s f new; ln -sf f replaced; ln -s .git e")
    left = {each["path"]: each["why"] for each in run.ok("undo")["left"]}
    assert list(left) == ["d/gone", "e", "e/x", "new", "replaced"]
    assert ((place / "d/x").read_text(), (place / "f").read_text()) == ("x\n", LINES)
    git(*shlex.split(left["d/gone"].partition(": git ")[2]))
    assert (place / "d/gone").read_text() == LINES


def test_an_undo_takes_a_removed_secret_from_git_and_names_the_others(run, git, place, claude):
    git.save(**{".npmrc": "walrus\n", "a.pem": "committed\n"})
    (place / "a.pem").write_text("changed\n")
    with claude.turn("Tidy up"):
        claude.shell("rm .npmrc a.pem")
    done = run("undo")
    assert (files_in(place), (place / ".npmrc").read_text()) == (".git.npmrc", "walrus\n")
    assert "left a.pem: it held a secret" in done.out and "walrus" not in done.out
    assert run("show", ".npmrc", 1).code == 4


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("kind", [ClaudeCode, Gemini])
def test_an_agents_shell_means_its_own_conversation(
    run, place, start, codex, kind, asks, monkeypatch
):
    write_in_turns(agent := start(kind), "a")
    write_in_turns(codex, "b")
    variable = ("GEMINI_CLI", "1") if kind is Gemini else ("CLAUDE_CODE_SESSION_ID", agent.session)
    monkeypatch.setenv(*variable)
    with agent.turn("Undo that"):
        agent.write("c", "new\n")
        step = agent.running(shlex.join([*launcher(), "undo"])).ask()
        if asks:
            agent.open_prompt(step)
        assert [each["path"] for each in run.ok("log", "--agent", "me")["versions"]] == ["c", "a"]
        run.ok("undo")
        step.finish()
    assert files_in(place) == "bc"


def test_an_agent_gets_no_notice_of_its_own_undo(run, place, claude, monkeypatch):
    (place / "f").write_text(LINES)
    with claude.turn("Work"):
        claude.edit("f", "line 2\n", "by claude\n")
        claude.write("new", "new\n")
        with claude.delegating() as (helper, _):
            helper.edit("f", "line 4\n", "by helper\n")
            helper.edit("new", "new\n", "newer\n")
        claude.read("f")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", claude.session)
    with claude.turn("Undo that"):
        step = claude.running(shlex.join([*launcher(), "undo"]))
        step.action = lambda: {"stdout": run("undo").out}
        assert step.run().told == "" and files_in(place) == "f"
        again = claude.edit("f", "line 2\n", "once more\n")
        assert not (again.refusal or again.told)
    assert not claude.fire(claude.turn_starts, prompt="Go on")


def test_a_repair_that_an_agent_runs_is_part_of_its_turn(run, git, place, claude, monkeypatch):
    git.save(f=LINES)
    with claude.turn("Work"):
        claude.edit("f", "line 2\n", "by claude\n")
        claude.write("new", "new\n")
    with claude.turn("Start again"), monkeypatch.context() as shell:
        shell.setenv("CLAUDE_CODE_SESSION_ID", claude.session)
        step = claude.running("rm new && casgate revert --by me --path f")
        step.action = lambda: (
            claude.output_of("rm new") + run("revert", "--by", "me", "--path", "f").out
        )
        assert not step.run().told
    assert (place / "f").read_text() == LINES
    assert "git has committed" not in run("undo").out
    (shown,) = (e for e in run.ok("status")["conversations"] if e["name"] == name_of(claude))
    assert shown["uncommitted"] == ["f", "new"]


def test_status_counts_work_on_its_own_branch_as_committed(run, git, claude):
    git.save(f=LINES)
    write_in_turns(claude, "a")
    run.ok("commit", "--by", name_of(claude), "--branch", "mine", "-m", "Add a")
    write_in_turns(claude, "b")
    (shown,) = (e for e in run.ok("status")["conversations"] if e["name"] == name_of(claude))
    assert (shown["uncommitted"], shown["branches"]) == (["b"], ["mine"])


def test_a_revert_in_a_subfolder_says_how_to_reach_the_rest(run, git, place, claude, monkeypatch):
    (place / "d").mkdir()
    write_in_turns(claude, "a", "d/b")
    monkeypatch.chdir(place / "d")
    words = ("revert", "--by", name_of(claude))
    run.ok(*words, *shlex.split(run(*words).err.partition(" add ")[2]))
    assert not (place / "a").exists()


def test_a_subfolder_shows_the_repositorys_files_from_there(run, git, place, claude, monkeypatch):
    (place / "d").mkdir()
    write_in_turns(claude, "a")
    monkeypatch.chdir(place / "d")
    assert "uncommitted: ../a\n" in run("status").out
    assert "\ndelete ../a" in run("undo").out
    assert ".." not in run("release", ".").err


def test_assign_refuses_a_name_that_nobody_has(run, place, claude, codex):
    write_in_turns(claude, "a")
    codex.fire(codex.turn_starts, prompt="Only look")
    refused = run("assign", "a", "--to", name_of(codex) + "x")
    assert refused.code == 4 and f"{name_of(codex)}, " in refused.err
    assert run.ok("log")["versions"][0]["agent"] == name_of(claude)
    assert run.ok("assign", "a", "--to", name_of(codex))["agent"] == name_of(codex)


def test_a_turn_that_the_person_has_interrupted_counts(run, place, claude, monkeypatch):
    write_in_turns(claude, "a")
    claude.fire(claude.turn_starts, prompt="Make a mess")
    claude.write("b", "mess\n")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", claude.session)
    run.ok("undo")
    assert files_in(place) == "a"


def test_conversations_that_share_a_chosen_name_are_not_undone_together(run, place, servers):
    server = Server(place, "--agent", "twin", env=servers[Codex].env, name=Codex.client_name)
    with closing(server):
        write_in_turns(Codex(server, place), "a")
        write_in_turns(Codex(server, place), "b")
        assert "cannot be told apart" in run("undo", "--by", "twin").err
    assert files_in(place) == "ab"


def test_a_chosen_name_is_undone_only_in_this_project(run, place, servers, tmp_path):
    for folder in (place, tmp_path):
        server = Server(folder, "--agent", "one", env=servers[Codex].env, name=Codex.client_name)
        with closing(server):
            write_in_turns(Codex(server, folder), "a")
    run.ok("undo")
    assert (files_in(place), (tmp_path / "a").exists()) == ("", True)


def test_status_shows_conversations_and_what_needs_the_person(run, git, place, claude, codex):
    git.save(f=LINES)
    codex.read("f")
    with claude.turn("Fix the rounding"):
        claude.read("f")
        claude.edit("f", "line 2\n", "by claude\n")
        claude.write("new.md", "new\n")
    codex.fire(codex.turn_starts, prompt="Rewrite it")
    assert codex.write("f", LINES + "more\n").refusal
    found = {each["name"]: each for each in run.ok("status")["conversations"]}
    facts = [[found[name_of(a)][k] for k in ("state", "uncommitted")] for a in (claude, codex)]
    assert facts == [["idle", ["f", "new.md"]], ["working", []]]
    (place / "f").write_text(LINES)
    shown = run("status").out
    for text in ("Fix the rounding", "missing from f", "casgate recover", "casgate resolve d-"):
        assert text in shown


@pytest.mark.parametrize("by_name", [True, False])
def test_forget_removes_titles_from_the_store(run, servers, claude, by_name):
    with claude.turn(title := f"Tell nobody of the walrus {by_name}"):
        claude.write("a", "text\n")
    run.ok("forget", *(["--titles", name_of(claude)[-6:]] if by_name else ["a"]), "--yes")
    store = Path(servers[Codex].env["CASGATE_STORE"])
    files = [each for each in store.parent.iterdir() if each.is_file()]
    assert not any(title.encode() in each.read_bytes() for each in files)
    assert run.ok("undo")["by"] == name_of(claude)


def test_prune_drops_only_closed_conversations(run, place, servers, codex):
    with closing(Server(place, env=servers[Codex].env, name=ClaudeCode.client_name)) as server:
        write_in_turns(ClaudeCode(server, place), "a")
    write_in_turns(codex, "b")
    run.ok("prune", "--older-than", "0s", "--yes")
    assert [e["name"] for e in run.ok("status")["conversations"] if e["title"]] == [name_of(codex)]
