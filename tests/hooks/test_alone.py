"""A hook refuses only to protect text that its agent has not seen, and tells only what is news."""

import json
import re
import subprocess
import time

import pytest
from hook_clients import ClaudeCode, Codex, Gemini

pytestmark = pytest.mark.posix

OLD = "".join(f"row {n} old\n" for n in range(12))
GIT = "git -c user.name=Test -c user.email=test@example.invalid"


def silent(*steps):
    return [step.refusal or step.told for step in steps] == [""] * len(steps)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.json", '{"done": false}\n', '{"done": true,}\n'),
        ("a.md", f"```js\n{OLD}```\n", "```js\nrow 0 old\n// ... rest of your app\n```\n"),
    ],
    ids=["syntax", "placeholder"],
)
def test_a_suspect_write_lands_with_the_call_that_undoes_it(claude, place, tools, name, old, new):
    claude.write(name, old)
    told = claude.write(name, new).told
    assert (place / name).read_text() == new and "\n" not in told and "accident" in told
    assert silent(claude.shell("true"))
    tools.ok("revert_changes", **json.loads(re.search(r'\{"commit".*?\}', told)[0]))
    assert (place / name).read_text() == old


def test_a_resumed_conversation_knows_what_it_knew(serve, folder):
    for name in ("read", "changed", "behind", "unread"):
        (folder / name).write_text(OLD)
    agent = ClaudeCode(serve(), folder)
    for name in ("read", "changed", "behind"):
        agent.read(name)
    agent.write("own", "one\n")
    (folder / "behind").write_text(OLD + "saved\n")
    agent.edit("behind", "row 1 old", "row 1 mine")
    agent.write("shared", OLD)
    with agent.delegating() as (child, _):
        child.edit("shared", "row 2 old", "row 2 by child")
    agent.shell("true")
    agent.server.close()
    (folder / "changed").write_text(OLD + "saved\n")

    agent.server = serve()
    assert "+saved" in agent.write("changed", "new\n").refusal
    assert not agent.edit("behind", "row 1 mine", "row 1 again").refusal
    assert silent(agent.write("own", "two\n"), agent.write("read", "new\n"))
    assert agent.write("unread", "new\n").refusal and agent.write("behind", OLD).refusal
    assert agent.write("shared", OLD).refusal
    assert ClaudeCode(agent.server, folder).write("own", "three\n").refusal


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
def test_a_subagents_work_is_no_news_and_is_not_undone_unseen(start, kind, place):
    parent = start(kind)
    parent.write("f", OLD)
    with parent.delegating() as (child, call):
        child.edit("f", "row 2 old", "row 2 by child")
        child.edit("f", "row 4 old", "row 4 by child")
    assert silent(call, parent.edit("f", "row 2 by child", "row 2 by parent"))
    assert parent.shell("echo new > f").refusal
    assert parent.write("f", OLD.replace("2 old", "2 by parent")).refusal
    assert silent(parent.write("f", (place / "f").read_text() + "more\n"))


def test_none_of_many_changes_by_a_subagent_goes_unguarded(claude):
    claude.write("f", "start\nend\n")
    with claude.delegating() as (child, _):
        for n in range(30):
            child.edit("f", "end", f"line {n}\nend")
    kept = "".join(f"line {n}\n" for n in range(1, 30))
    assert claude.write("f", f"start\n{kept}end\n").refusal


def test_an_unsure_change_is_in_the_way_only_of_a_write_that_undoes_it(claude, codex, place, tools):
    claude.write("f", OLD)
    claude.write("g", OLD)
    codex.read("f")
    step = claude.running("sh -e /dev/null").ask()
    time.sleep(1.2)  # A change near a command's start or end is surely its own.
    for name in "fg":
        (place / name).write_text(OLD.replace("2 old", "2 unsure"))
    time.sleep(1.2)
    step.finish()
    assert tools.versions(place / "f")[0]["agent"] == "outside"
    assert silent(step, claude.edit("f", "row 2 unsure", "row 2 mine"))
    assert claude.write("g", OLD + "more\n").refusal
    assert codex.edit("f", "row 2", "row two").refusal


@pytest.mark.parametrize(
    "old", ["total = add(", "    total = add(a,'b')", '    total = add(\n        a, "b",\n    )']
)
def test_an_edit_lands_after_a_format_on_save(claude, place, old):
    claude.write("a.py", "def f():\n    total = add(a,'b')\n    return total\n\nx = 1\n")
    formatted = 'def f():\n    total = add(\n        a, "b",\n    )\n    return total\n\nx = 1\n'
    (place / "a.py").write_text(formatted)
    assert silent(claude.shell("true"))
    (place / "a.py").write_text(formatted.replace("x = 1", "x = 2"))
    assert not claude.edit("a.py", old, old.replace("add", "plus")).refusal
    assert claude.edit("a.py", "x =", "y =").refusal


def test_a_loose_edit_does_not_pass_over_new_words(claude, place):
    claude.write("a.py", "x = f(a,b)\n")
    (place / "a.py").write_text("x = f(a, b) + 1\n")
    assert claude.edit("a.py", "x = f(a,b)", "x = 0").refusal


@pytest.mark.parametrize(
    ("name", "old", "new", "is_kept"),
    [
        ("a.py", "x = f(a,'b')", 'x = f(a, "b")\n', False),
        ("a.py", "    c()", "c()", True),
        ("a.py", "y = a + b * c", "y = (a + b) * c", True),
        ("a.py", "'b'", "' b'", True),
        ("a.txt", "b()\n    c()", "b() c()", True),
    ],
)
def test_a_whole_write_may_undo_only_layout_that_means_nothing(
    claude, place, name, old, new, is_kept
):
    claude.write(name, text := "x = f(a,'b')\ny = a + b * c\nif a:\n    b()\n    c()\n")
    (place / name).write_text(text.replace(old, new))
    claude.shell("true")
    assert bool(claude.write(name, text + "d()\n").refusal) == is_kept


@pytest.mark.parametrize("how", ["write", "loose edit", "only written"])
def test_a_change_that_a_refusal_has_named_gets_no_notice(claude, place, how):
    claude.write("f", OLD)
    if how != "only written":
        claude.read("f")
    (place / "f").write_text(OLD.replace("2 old", "2 saved"))
    step = claude.edit("f", "row  2  old", "x") if how == "loose edit" else claude.write("f", "x\n")
    assert step.refusal and silent(claude.shell("true"))
    (place / "f").write_text("again\n")
    assert "changed by outside" in claude.shell("true").told


def test_only_anothers_change_of_branch_is_news(serve, folder):
    agent = Codex(serve(), folder)
    agent.shell("git init -qb main")
    agent.write("f", OLD)
    agent.write("g", OLD)
    commands = (
        f"git add -A && {GIT} commit -qm start",
        f"git checkout -qb side && sed -i s/old/side/ f && {GIT} commit -qam side",
        "git checkout -q main",
        f"echo more >> g && {GIT} commit -qam more",
        f"git checkout -q side && {GIT} rebase -q main",
    )
    assert silent(*map(agent.shell, commands), agent.edit("f", "row 2 side", "row 2 new"))
    subprocess.run(["git", "checkout", "-qb", "third"], cwd=folder, check=True)
    assert '"side" to "third"' in agent.shell(f"{GIT} commit -qam new").refusal
