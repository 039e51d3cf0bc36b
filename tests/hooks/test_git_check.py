"""Plain git in a shared folder, through real servers, shells and git."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
import repositories
from git_spellings import SPELLINGS, THEIRS, is_harmful, make_history
from hook_clients import ClaudeCode, Codex

from casgate.store.base import git as git_module
from casgate.store.base.launcher import launcher
from casgate.store.base.limits import MAX_COPY_BYTES
from casgate.store.base.names import Agent
from casgate.store.workspace import Call, Workspace

pytestmark = pytest.mark.posix
git = repositories.git

MARK = " # casgate: include others"


@pytest.fixture
def start(serve, git, folder):
    make_history(git)
    return lambda kind: kind(serve("--results", "both", name=kind.client_name), folder)


@pytest.fixture
def a(start):
    agent = start(ClaudeCode)
    change(agent, "lib/response.js", THEIRS["lib/response.js"])
    agent.write("test/res.noContent.js", THEIRS["test/res.noContent.js"])
    return agent


@pytest.fixture
def b(start):
    agent = start(Codex)
    change(agent, "lib/request.js", "by B\n")
    agent.write("lib/id.js", "new by B\n")
    return agent


@pytest.fixture
def person(folder):
    def run(line):
        done = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done
        return done.stdout

    return run


def change(agent, name, text, line=1):
    told = agent.read(name).told
    assert not agent.edit(name, f"line {line}\n", text).refusal
    return told


def advice(refusal):
    return re.search(r":\n  (.*)\nIf ", refusal, re.DOTALL)[1]


def follow(agent, told):
    calls = re.findall(r"with (\{.*?\})", told)
    assert calls and "\n" not in told
    for call in calls:
        agent.server.ok("revert_changes", **json.loads(call))


def wrong_verdicts(spellings, b, start, folder, person):
    c = ClaudeCode(start(ClaudeCode).server, folder)
    change(c, "Readme.md", THEIRS["Readme.md"])
    assert not c.shell("git add Readme.md").refusal
    person("mkdir ideas coverage node_modules && echo x | tee ideas/a coverage/a node_modules/a")
    wrong = {}
    for command in spellings:
        refusal = b.running(command).ask().refusal
        b.fire("Stop")
        if bool(refusal) != is_harmful(folder, folder.with_name("copy"), command):
            wrong[command] = refusal or "missed"
    return wrong


def test_a_command_is_refused_just_if_it_would_harm_others(a, b, start, folder, person):
    assert wrong_verdicts(SPELLINGS, b, start, folder, person) == {}


def test_the_refusal_has_a_command_that_commits_only_the_agents_work(a, b, person):
    refusal = b.shell('git add -A && git commit -m "it\'s an id"').refusal
    assert re.match(
        r"casgate: not run\. This would (stage|commit) uncommitted work by claude-code/\w+ "
        r"\(lib/response\.js, test/res\.noContent\.js\)",
        refusal,
    )
    assert advice(refusal).startswith("/") and refusal.endswith(MARK)
    assert "somebody else's" not in b.shell(advice(refusal)).told
    assert person("git show --name-only --format=%s") == "it's an id\n\nlib/id.js\nlib/request.js\n"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("git add .", ["A  lib/id.js", "M  lib/request.js"]),
        ("git stash -u", []),
        ("git reset --hard", ["?? lib/id.js"]),
        ("git clean -fd", [" M lib/request.js"]),
        ("git checkout -b mine", [" M lib/request.js", "?? lib/id.js"]),
        ("git checkout HEAD~1 -- lib", ["?? lib/id.js"]),
        ("git rebase --autostash side", [" M lib/request.js", "?? lib/id.js"]),
    ],
)
def test_the_offered_command_does_the_same_for_own_work(a, b, person, command, status):
    offered = advice(b.shell(command).refusal)
    assert not b.running(offered).ask().refusal
    person(offered)
    theirs = [" M lib/response.js", "?? test/res.noContent.js"]
    assert sorted(person("git status -s").splitlines()) == sorted(theirs + status)


def test_the_offered_commit_keeps_to_the_paths_that_were_given(a, b, person):
    change(b, "lib/response.js", "by B\n", 3)
    person(advice(b.shell("git commit -m x lib/response.js").refusal))
    assert re.findall("by .$", person("git show"), re.MULTILINE) == ["by B"]


def test_with_nothing_of_its_own_to_do_an_agent_is_offered_a_copy(a, b):
    for command in ("git checkout HEAD~1", "git restore lib/response.js"):
        assert " run " in advice(b.shell(command).refusal)


def test_an_odd_name_stays_a_name(a, b, folder, person):
    a.write("a\nb", "by A\n")
    b.write("*it's $(x).js", "by B\n")
    refusal = b.shell("git add .").refusal
    assert '"a\\nb"' in refusal
    person(advice(refusal))
    staged = person("git diff --cached --name-only").splitlines()
    assert staged == ["*it's $(x).js", "lib/id.js", "lib/request.js"]


def test_in_a_shared_file_only_the_agents_own_lines_are_wiped(a, b, folder, person):
    change(b, "lib/response.js", "by B\n", 3)
    person(advice(b.shell("git checkout lib/response.js").refusal))
    text = (folder / "lib/response.js").read_text()
    assert "by A" in text and "by B" not in text and "by B" in person("cat lib/request.js")


def test_the_mark_lets_it_through_and_the_others_are_told(a, b):
    assert b.shell(f"git stash -u -m '{MARK}'").refusal
    assert not b.shell("git stash -u" + MARK).refusal
    told = a.shell("true").told
    assert "stashed your changes to " in told and "res.noContent.js" in told
    assert "overwritten" not in told and "stash" not in a.shell("true").told
    assert not b.shell("git stash pop && git add -A && git commit -m all" + MARK).refusal
    assert "have gone into somebody else's commit" in a.shell("true").told
    assert "commit" not in a.shell("true").told + b.shell("true").told


def test_a_subagents_work_is_the_conversations_own(a, person):
    change(a.spawn(), "lib/view.js", "by a subagent\n")
    assert not a.shell("git add -A && git commit -m all").refusal
    assert person("git status -s") == ""


def test_earlier_work_and_the_persons_can_be_committed_and_brought_back(a, start, folder, person):
    a.server.close()
    person("echo mine >> lib/view.js && echo mine > notes")
    b, before = start(Codex), person("git diff; cat notes test/res.noContent.js")
    step = b.shell("git reset --hard && git clean -fd")
    assert not step.refusal and not (folder / "notes").exists()
    assert "the user (lib/view.js, notes)" in step.told and "claude-code/" in step.told
    follow(b, step.told)
    assert person("git diff; cat notes test/res.noContent.js") == before
    assert not b.shell("git add -A && git commit -m everything").refusal
    assert person("git status -s") == ""


def test_a_conversation_that_ended_after_this_one_began_still_counts(b, a):
    a.server.close()
    assert "claude-code/" in b.shell("git commit -am all").refusal


def test_an_agent_without_hooks_counts_once_it_has_written(b, serve):
    serve("--results", "both").write("plan.md", "plan\n", agent="planner")
    assert "planner (plan.md)" in b.shell("git add -A").refusal


def test_a_claimed_file_is_not_wiped(b, start, person):
    start(ClaudeCode).server.ok("claim_files", paths=["lib/view.js"], agent="holder", seconds=60)
    assert not b.shell("git checkout -- lib/view.js").refusal
    assert "holder has claimed (lib/view.js)" in b.shell("git checkout side -- lib").refusal
    assert b.shell("git rm lib/view.js").refusal
    person("echo more >> lib/view.js")
    assert "holder has claimed" in b.shell("git checkout -- lib/view.js").refusal
    assert not b.shell("git commit -am all").refusal


def test_what_has_no_copy_is_not_swept_away(b, folder):
    for name in ("data/large", "node_modules/large", "data/__pycache__/large"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"x" * (MAX_COPY_BYTES + 1))
    (folder / ".env").write_text("KEY=1\n")
    assert "has a copy: .env, data/large." in b.shell("git clean -fd").refusal
    for command in ("rm -r data", "rm -f data/l*", "rm -rf .git", "rm -r ../work", "rm -r .git/*"):
        assert b.running(command).ask().refusal.endswith(MARK), command
    for command in ("rm -r node_modules", "rm data/large", "git clean -fd" + MARK):
        assert not b.shell(command).refusal, command
    assert not b.shell("git clone -q . scratch").refusal and not b.shell("rm -rf scratch").refusal


PRECIOUS = (".env", "data/sub/app.db", "lib/local [é].json", "a.d/notes", "kept/key.pem")
OUTPUT = ("node_modules/a/key.pem", "build/a", "dist/a.js", "env9/pyvenv.cfg", "lib/a.pyc", "prog")


@pytest.fixture
def ignoring(start, folder, person):
    """Gives an agent in a folder with tools' output. `kept` is ignored, but has a file of git's."""
    patterns = ".env data/ local* notes kept/ build/ dist/* env9 *.pyc prog node_modules"
    (folder / ".gitignore").write_text(patterns.replace(" ", "\n"))
    plant(folder, [*OUTPUT, "kept/README", "dist/.gitkeep"])
    person("cp /bin/sh prog && chmod +x prog && git add -f .gitignore kept dist/.gitkeep")
    person("git commit -m x")
    return start(Codex)


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text("hunter2\n")


def remaining(folder, names):
    return tuple(name for name in names if (folder / name).exists())


def test_a_sweep_is_refused_just_if_it_would_take_an_ignored_file_that_no_tool_makes(
    ignoring, folder
):
    plant(folder, [*PRECIOUS, "a.d/a.js"])
    commands = (
        *("git clean -fx", "git clean -fX", "git clean -fd", "git clean -fdx build dist test"),
        *("git clean -fdx ':!data/sub/app.db' data", "git clean -fdx -e app.db data"),
        *("git clean -fdX -e '!app.db' data", "cd lib && git clean -fx", "git -C test clean -fdx"),
        *("git stash -a", "git stash --all && git stash drop", "git stash -u", "rm -rf *"),
        *("rm -rf data", "rm -r lib", "rm -rf node_modules build dist env9", "rm -f *", "rm .e*"),
        *("rm -rf dist/* test", "rm data/*/*.db", "find . -name '*.pyc' -delete"),
        *("find . -name '*.o' -o -name '*.db' -delete", "find a.d -mindepth 1 -delete"),
        *("find . -type d -name sub -exec rm -rf {} +", "find . -maxdepth 1 -name '*.db' -delete"),
    )
    for command in commands:
        refusal = ignoring.running(command).ask().refusal
        ignoring.fire("Stop")
        copy = shutil.copytree(folder, folder.with_name("copy"))
        subprocess.run(["bash", "-c", command], cwd=copy, capture_output=True)
        assert bool(refusal) == (remaining(copy, PRECIOUS) != PRECIOUS), command
        shutil.rmtree(copy)
    assert not ignoring.shell("rm .env data/sub/app.db && rm -r data").refusal


@pytest.mark.parametrize("flags", ["-fdx", "-fdX"])
def test_the_offered_clean_takes_only_what_tools_make(ignoring, folder, flags):
    plant(folder, PRECIOUS)
    offered = advice(ignoring.shell(f"git clean {flags}").refusal)
    assert not ignoring.shell(offered).refusal
    assert remaining(folder, PRECIOUS + OUTPUT) == PRECIOUS


def test_powershell_does_not_sweep_a_folder_away_either(ignoring, folder):
    plant(folder, PRECIOUS)
    assert "app.db" in ignoring.running("pwsh -c 'Remove-Item -Recurse data'").ask().refusal


def test_an_ignored_clone_is_safe_from_a_clean_that_would_take_it(ignoring, person):
    person("git clone -q . data")
    assert not ignoring.shell("git clean -fdx").refusal
    assert not ignoring.shell(advice(ignoring.shell("git clean -ffdx").refusal)).refusal
    assert person("git -C data status -s") == ""


def test_tools_output_is_cleaned_in_silence(ignoring, folder):
    step = ignoring.shell("git clean -fdx")
    assert not (step.refusal or step.told or remaining(folder, OUTPUT))


def test_an_undo_names_the_ignored_files_that_have_gone_for_good(ignoring, folder, store, person):
    plant(folder, PRECIOUS)
    with ignoring.turn("clean up"):
        assert not ignoring.shell("git clean -fdx" + MARK).refusal
    said = person(shlex.join([*launcher(), "undo", "--store", str(store)]))
    assert all(f"left {name}: " in said for name in PRECIOUS)
    assert all(
        "hunter2" not in ignoring.server.call("read_file", path=n, at=1).text for n in PRECIOUS
    )


@pytest.mark.parametrize("repair", ["undo", "recover"])
def test_what_a_script_wipes_is_told_of_and_comes_back(a, b, folder, store, person, repair):
    a.shell("echo 'by A' > made.txt")
    (folder / ".git/clean.sh").write_text("git checkout -q . && git clean -fdq")
    with b.turn("clean up"):
        step = b.shell("sh .git/clean.sh")
    told = a.shell("true").told
    assert not step.refusal and "claude-code/" in step.told
    names = ("lib/response.js", "test/res.noContent.js", "made.txt")
    assert all(name in told for name in names)
    person(shlex.join([*launcher(), repair, "--store", str(store)]))
    assert all("by A" in (folder / name).read_text() for name in names)


def test_a_commit_on_a_branch_that_another_has_chosen_is_refused_once(b, person):
    assert not b.shell("git switch -c mine").refusal
    assert not b.shell("git commit -am one").refusal
    person("git switch -c theirs")
    assert "branch has changed" in b.shell("git add lib").told
    assert 'from "mine" to "theirs"' in b.shell("git commit -m two").refusal
    assert not b.shell("git commit -m two").refusal
    person("git switch mine")
    assert "has switched" in b.shell("casgate commit --by me -m three").refusal


def test_an_agent_hears_of_run_once_and_only_when_it_matters(a, b, start, person):
    assert b.read("lib/view.js").told == b.shell("python3 -c 'print(\"0 failed\")'").told == ""
    told = b.read("lib/response.js").told
    assert "claude-code/" in told and "\n" not in told
    command = told.rpartition(": ")[2].replace("COMMAND", "cat lib/response.js lib/request.js")
    assert re.findall("by .", person(command)) == ["by B"]
    assert b.read("test/res.noContent.js").told == ""
    assert "casgate run" in start(Codex).shell("python3 -c 'print(\"1 failed\")'").told
    b.server.close()
    assert a.read("lib/request.js").told == ""


def test_the_check_runs_none_of_the_projects_programs(a, b, folder, tmp_path, person):
    ran = tmp_path / "ran"
    for key in ("core.fsmonitor", "filter.f.clean", "filter.f.smudge", "diff.external"):
        person(f"git config {key} 'touch {ran}; cat'")
    person(f"git config alias.mine '!touch {ran}; git stash' && touch lib/view.js")
    (folder / ".git/info/attributes").write_text("* filter=f\n")
    for command in ("git mine", f"git restore --source=--output={ran} .", "git commit -am x"):
        assert b.running(command).ask().refusal
    assert "casgate run" in b.read("lib/response.js").told
    (folder / "lib/response.js").write_text("".join(f"line {n}\n" for n in range(12)))
    assert "overwritten" in a.shell("true").told
    b.server.ok("revert_changes", commit=b.server.versions("lib/request.js")[0]["commit"])
    assert not ran.exists()


def test_an_agent_alone_starts_no_git_to_add_or_commit(git, folder, monkeypatch):
    make_history(git)
    workspace = Workspace.open([str(folder)], os.environ["CASGATE_STORE"])
    guard = workspace.hooks.guard(Agent("solo", "solo"))
    try:
        guard.before(first := Call("1", "Bash", command="make", folder=str(folder)))
        guard.after(first)
        started = []
        monkeypatch.setattr(git_module, "command", lambda *words: started.append(words))
        call = first._replace(command="git add -A && git commit -m x && git stash")
        assert guard.before(call) is None and started == []
    finally:
        workspace.hooks.close()
        workspace.close()


def test_a_pull_that_would_stash_is_offered_one_that_works(a, b, person):
    assert not b.shell(f"{launcher()[0]} commit --by codex --branch done -m x").refusal
    assert " run " in advice(b.shell("git commit -am x").refusal)
    person(
        "git worktree add ../w done && cd ../w && echo x | tee -a lib/id.js && git commit -am fix"
    )
    person("git remote add origin . && git fetch -q && git branch -u origin/done")
    for command in ("git pull --autostash", "git stash -u && git pull && git stash pop"):
        offered = advice(b.shell(command).refusal)
    failed = a.running("git pull").ask()
    told = a.fire("PostToolUseFailure", **failed.fields, error="Exit code 1")
    assert offered in str([told, a.shell("true").told])
    assert "somebody else's" not in b.shell(offered).told
    assert person("git status -s") == " M lib/response.js\n?? test/res.noContent.js\n"


def test_empty_files_that_are_removed_have_gone_into_no_commit(a, person):
    person("mkdir pkg && touch pkg/__init__.py && git add pkg && git commit -m pkg")
    a.read("lib/view.js")
    person("git commit --allow-empty -m later")
    assert "somebody else's" not in a.shell("rm -rf pkg").told


def test_a_stash_with_the_only_copy_of_a_secret_is_not_dropped(b, person, folder):
    (folder / "server.pem").write_text("-----BEGIN PRIVATE KEY-----\ndummy\n")
    assert "server.pem" in b.shell("git stash -u && git stash drop").refusal
    assert not b.shell("git stash -u").refusal
    for command in ("git stash drop", "git stash drop stash@{0}", "git stash clear"):
        assert "server.pem" in b.shell(command).refusal
    assert not b.running("git stash apply && git stash drop").ask().refusal
    person("git stash apply")
    assert not b.shell("git stash drop").refusal and not person("git stash list")
