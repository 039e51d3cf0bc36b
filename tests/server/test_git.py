"""`casgate commit`, and the patches that `git apply` takes."""

import base64
import json
import os
import random

import commands_harness
import pytest
import repositories

from casgate.store.git import carrying, steps
from casgate.store.text.patch import make_patch

cli, here, git = commands_harness.cli, commands_harness.here, repositories.git

LINES = "".join(f"line {n}\n" for n in range(30))
KEYS = [{"a": 1}, {"a": 1, "ann": 2}, {"a": 1, "ann": 2, "bob": 3}]


def changed(*numbers, text=LINES):
    for number in numbers:
        text = text.replace(f"line {number}\n", f"LINE {number}\n")
    return text


def change(gate, number, agent, path="a.cfg"):
    result = gate.edit(path, f"line {number}\n", f"LINE {number}\n", agent=agent)
    assert not result.error, result.text
    return result["commit"]


def work(cli):
    return {e["agent"]: [f["path"] for f in e["files"]] for e in cli.ok("commit")["agents"]}


def commit(cli, agent):
    return cli.ok("commit", "--by", agent, "-m", f"Work by {agent}")


def tree(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and ".git" not in each.parts)
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in files}


def test_each_agent_gets_its_own_commit_and_the_rest_stays(local, here, git, folder):
    git.save(a_cfg=LINES, gone_txt="x\n", staged_txt="old\n")
    change(local, 3, "ann"), change(local, 4, "bob"), change(local, 20, "ann")
    local.put("new.txt", "new\n", agent="ann")
    version = local.read("gone.txt")["version"]
    local.ok("delete_file", path="gone.txt", expected_version=version, agent="bob")
    (folder / "a.cfg").write_bytes(changed(3, 4, 20, 28).encode())
    (folder / "staged.txt").write_bytes(b"staged\n")
    git("add", "staged.txt")
    before = tree(folder)
    assert work(here) == {
        "ann": ["a.cfg", "new.txt"],
        "bob": ["a.cfg", "gone.txt"],
        "outside": ["a.cfg", "staged.txt"],
    }
    assert here.ok("commit", "--by", "bob", "--dry-run")["commit"] is None
    assert commit(here, "bob")["commit"] == git("rev-parse", "HEAD").strip()
    assert git("show", "HEAD:a.cfg") == changed(4)
    assert git("log", "-1", "--format=%an|%cn|%s") == "bob|Owner|Work by bob\n"
    local.edit("a.cfg", "LINE 4\n", "Line 4\n", agent="bob")
    commit(here, "ann")
    assert git("show", "HEAD:a.cfg") == changed(3, 4, 20)
    commit(here, "bob")
    assert git("show", "HEAD:a.cfg") == changed(3, 4, 20).replace("LINE 4", "Line 4")
    assert git("status", "--porcelain") == " M a.cfg\nM  staged.txt\n"
    before["a.cfg"] = before["a.cfg"].replace(b"LINE 4", b"Line 4")
    assert tree(folder) == before and list(work(here)) == ["outside"]
    assert here("commit", "--by", "ann", "-m", "again").code == 4


@pytest.mark.parametrize("seed", range(6))
def test_interleaved_work_is_committed_exactly_in_any_order(local, here, git, seed):
    draw, agents = random.Random(seed), ["ann", "bob", "carl"]
    git.save(a_cfg=LINES)
    pending, done = {agent: [] for agent in agents}, []
    for number in draw.sample(range(30), 14):
        change(local, number, agent := draw.choice(agents))
        pending[agent].append(number)
        if draw.random() < 0.3:
            commit(here, agent := draw.choice([each for each in agents if pending[each]]))
            done, pending[agent] = done + pending[agent], []
            assert git("show", "HEAD:a.cfg") == changed(*done)
    assert set(work(here)) == {agent for agent in agents if pending[agent]}


def test_work_that_builds_on_anothers_waits_for_that(local, here, git):
    git.save(a_cfg=LINES)
    change(local, 3, "ann")
    local.edit("a.cfg", "LINE 3", "LINE three", agent="bob")
    head, refused = git("rev-parse", "HEAD"), here("commit", "--by", "bob", "-m", "x")
    assert refused.code == 3 and "cannot be separated" in refused.err and "ann" in refused.err
    assert git("rev-parse", "HEAD") == head
    commit(here, "ann")
    assert git("show", "HEAD:a.cfg") == changed(3)
    commit(here, "bob")
    assert git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("log.txt", ["a", "a\nann", "a\nann\nbob", "a\nbob"]),
        ("p.json", [*(json.dumps(each, indent=1) for each in KEYS), None]),
        ("one line.json", [*map(json.dumps, KEYS), ""]),
        (
            "m.py",
            [
                "import a\n",
                "import a\nimport b\n",
                "import a\nimport b\nimport c\n",
                "import a\nimport c\n",
            ],
        ),
        ("f.rules", ["x:\n", "x:\ny:\n  one\n", "x:\ny:\n  one\n  two\n", ""]),
    ],
)
def test_the_later_of_two_additions_at_one_place_goes_alone_if_it_can(
    local, here, git, name, texts
):
    git.save(**{name: texts[0]})
    local.put(name, texts[1], agent="ann"), local.put(name, texts[2], agent="bob")
    assert here("commit", "--by", "bob", "-m", "x").code == (3 if texts[3] == "" else 0)
    committed = git("show", f"HEAD:{name}")
    if texts[3] is None:
        assert json.loads(committed) == {"a": 1, "bob": 3}
    else:
        assert committed == (texts[3] or texts[0])


@pytest.mark.parametrize("start", ["# Notes\n", None])
def test_a_shared_log_is_split_with_no_merge_for_each_entry(local, here, git, monkeypatch, start):
    git.save(**{"notes.md" if start else "other": start or "x\n"})
    merges, merge = [], carrying.merge.transplant_bytes
    monkeypatch.setattr(
        carrying.merge, "transplant_bytes", lambda *a: merges.append(a) or merge(*a)
    )
    monkeypatch.setattr(steps, "_STEPS_MERGED", 0)
    for n in range(30):
        local.ok("append_file", path="notes.md", content=f"- {n}\n", agent=("ann", "bob")[n % 2])
    commit(here, "ann")
    assert git("show", "HEAD:notes.md") == (start or "") + "".join(
        f"- {n}\n" for n in range(0, 30, 2)
    )
    commit(here, "bob")
    assert not git("status", "--porcelain") and len(merges) <= 2


def test_a_log_entry_is_not_parted_from_the_one_that_it_stands_under(local, here, git):
    git.save(**{"notes.txt": "first:\n"})
    local.ok("append_file", path="notes.txt", content="second:\n  one\n", agent="ann")
    local.ok("append_file", path="notes.txt", content="  two\n", agent="bob")
    assert here("commit", "--by", "bob", "-m", "x").code == 3
    assert git("show", "HEAD:notes.txt") == "first:\n"


def test_work_that_has_left_the_folder_is_not_committed(local, here, git, folder):
    git.save(a_cfg=LINES)
    change(local, 3, "ann"), change(local, 9, "bob")
    local.ok("revert_changes", commit=change(local, 10, "ann"), agent="owner")
    change(local, 20, "carl")
    (folder / "a.cfg").write_bytes(changed(3, 9, 25).encode())
    assert list(work(here)) == ["ann", "bob", "outside"]
    commit(here, "ann")
    assert git("show", "HEAD:a.cfg") == changed(3)
    here.ok("recover")
    assert list(work(here)) == ["bob", "carl", "outside"]
    commit(here, "carl")
    assert git("show", "HEAD:a.cfg") == changed(3, 20)


@pytest.mark.parametrize("pull", [False, True])
def test_work_that_was_in_a_stash_is_still_its_agents(local, here, git, pull):
    git.save(a_cfg=LINES)
    change(local, 3, "ann"), change(local, 9, "bob")
    git("stash")
    if pull:
        git.save(a_cfg=changed(25))
    local.read("a.cfg")
    git("stash", "pop")
    assert list(work(here)) == ["ann", "bob"]
    commit(here, "bob")
    assert git("show", "HEAD:a.cfg") == changed(9, *[25] * pull)


def test_a_stash_between_edits_of_one_line_changes_nothing(local, here, git):
    git.save(a_cfg=LINES)
    change(local, 3, "ann"), change(local, 9, "bob")
    local.edit("a.cfg", "LINE 3", "Line 3", agent="ann")
    git("stash"), local.read("a.cfg"), git("stash", "pop")
    commit(here, "ann")
    assert git("show", "HEAD:a.cfg") == LINES.replace("line 3\n", "Line 3\n")


def test_a_line_that_a_save_replaced_unseen_is_not_committed(local, here, git, folder):
    git.save(a_cfg=LINES)
    local.ok("append_file", path="a.cfg", content="added by an agent\n", agent="ann")
    (folder / "a.cfg").write_bytes(LINES.encode() + b"typed in the editor\n")
    assert work(here) == {"outside": ["a.cfg"]}


@pytest.mark.parametrize("first", ["ann", "bob"])
def test_a_move_is_its_movers(local, here, git, first):
    git.save(a_cfg=LINES)
    change(local, 3, "ann")
    local.ok("move_file", source="a.cfg", destination="d/b.cfg", agent="bob")
    change(local, 9, "ann", "d/b.cfg")
    commit(here, first)
    name, text = ("a.cfg", changed(3, 9)) if first == "ann" else ("d/b.cfg", LINES)
    assert (git("ls-files"), git("show", f"HEAD:{name}")) == (name + "\n", text)
    commit(here, "bob" if first == "ann" else "ann")
    assert git("status", "--porcelain") == ""


@pytest.mark.parametrize("autocrlf", ["false", "input", "true"])
def test_crlf_files_are_committed_as_git_would(local, here, git, autocrlf):
    git("config", "core.autocrlf", autocrlf)
    git.save(a_cfg=LINES.replace("\n", "\r\n"))
    change(local, 3, "ann"), change(local, 9, "bob")
    assert list(work(here)) == ["ann", "bob"]
    commit(here, "bob")
    assert git("show", "HEAD:a.cfg") == changed(9).replace(
        "\n", "\r\n" if autocrlf == "false" else "\n"
    )


def test_what_is_staged_in_the_same_file_stays_staged(local, here, git, folder):
    git.save(a_cfg=LINES)
    (folder / "a.cfg").write_bytes(changed(25).encode())
    git("add", "a.cfg")
    change(local, 3, "ann")
    commit(here, "ann")
    assert (git("show", "HEAD:a.cfg"), git("show", ":a.cfg")) == (changed(3), changed(3, 25))


@pytest.mark.posix
def test_the_users_hooks_run_and_may_refuse(local, here, git, folder):
    local.put("first.txt", "one\n", agent="ann"), local.put("other.txt", "two\n", agent="bob")
    hook = folder / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_bytes(b"#!/bin/sh\necho Lint failed in $(git diff --cached --name-only)\nexit 1\n")
    hook.chmod(0o755)
    refused = here("commit", "--by", "ann", "-m", "x")
    assert refused.code == 1 and refused.err.endswith("Lint failed in first.txt\n")
    assert git("ls-files") == "" and not {"index.lock"} & set(os.listdir(folder / ".git"))
    hook.write_bytes(b"#!/bin/sh\necho made >made.txt\ngit add .\n")
    assert "made.txt" in commit(here, "ann")["warnings"][0]
    assert git("status", "--porcelain") == "?? other.txt\n"


def test_a_commit_is_refused_where_it_would_do_harm(local, here, git, folder):
    git.save(a_cfg=LINES)
    change(local, 3, "claude-code/aaaaaa"), change(local, 9, "claude-code/bbbbbb")
    one = ("commit", "--by", "claude-code/aaaaaa")
    assert len(here("commit", "--by", "claude-code", "-m", "x", "--json").json["agents"]) == 2
    assert here(*one).code == here("commit", "-m", "x").code == 2
    for name, code in (("index.lock", 5), ("MERGE_HEAD", 3)):
        (folder / ".git" / name).write_bytes(git("rev-parse", "HEAD").encode())
        assert here(*one, "-m", "x").code == code
        (folder / ".git" / name).unlink()
    assert git("rev-list", "--count", "HEAD") == "1\n"


@pytest.mark.posix
def test_listing_the_work_stores_no_private_file(local, here, git, folder):
    git.save(a_cfg=LINES)
    local.versions()
    (folder / "diary.txt").touch(mode=0o600)
    (folder / "diary.txt").write_bytes(b"private\n")
    local.versions()
    assert work(here) == {"outside": ["diary.txt"]}
    assert "diff" not in local.versions(diff=True)[0]


def test_without_git_an_agents_diff_is_all_that_stands_of_its_work(gate, cli):
    gate.put("a.cfg", LINES, agent="planner")
    assert "+line 3" in cli("diff", "--by", "planner").out
    assert cli("commit").code in (2, 4)


def test_an_agents_diff_applies_to_a_clean_checkout(local, here, git, folder):
    git.save(a_cfg=LINES)
    change(local, 3, "ann"), change(local, 4, "bob")
    local.put("sub/new file.txt", "no end", agent="bob")
    patch = here("diff", "--by", "bob").raw
    git("stash", "-u")
    git("apply", stdin=patch)
    assert tree(folder) == {"a.cfg": changed(4).encode(), "sub/new file.txt": b"no end"}


def test_every_diff_in_a_pipe_applies(local, here, git, folder):
    git.save(a_cfg=LINES, b_txt="b\n", c_txt="c\r\n")
    stale, start = local.read("a.cfg")["version"], tree(folder)
    binary = base64.b64encode(bytes(range(256))).decode()
    changes = [
        {
            "action": "edit",
            "path": "a.cfg",
            "edits": [{"old_text": "line 3", "new_text": "é" * 900}],
        },
        {"action": "move", "source": "b.txt", "destination": "d/b é.txt"},
        {"action": "delete", "path": "c.txt", "expected_version": local.read("c.txt")["version"]},
        {
            "action": "write",
            "path": "x.bin",
            "content": binary,
            "expected_version": "new",
            "encoding": "base64",
        },
    ]
    number = local.ok("commit_changes", changes=changes)["commit"]
    draft, end = local.write("a.cfg", changed(9), stale)["draft"], tree(folder)
    forward = [
        here(*words).raw for words in (["diff"], ["diff", "--commit", number], ["log", "-p"])
    ]
    back, one = here("revert", number, "--dry-run").raw, here("diff", "a.cfg").raw
    drafted = here("conflicts", "--draft", draft).raw
    for patch in forward:
        git("apply", stdin=back)
        assert tree(folder) == start
        git("apply", "--check", stdin=drafted), git("apply", "--check", stdin=one)
        git("apply", stdin=patch)
        assert tree(folder) == end


def test_random_patches_apply(git, folder):
    draw = random.Random(3)
    parts = [b"a\n", b"b\n", b"c\r\n", b"\n", b"d", b"\xe9\n", b"\x0c\n", b"-- x\n", b"\\ y\n"] * 6
    parts += [b"\x1b[0m", b"\r", b"\0"]

    def text():
        return None if draw.random() < 0.1 else b"".join(draw.choices(parts, k=draw.randrange(25)))

    files = {f"f {n}é": (text(), text()) for n in range(150)}
    for name, (old, _) in files.items():
        if old is not None:
            (folder / name).write_bytes(old)
    patch = b"".join(make_patch(name, name, *texts) for name, texts in files.items())
    assert b"\x1b" not in patch
    git("apply", stdin=patch)
    assert tree(folder) == {name: new for name, (_, new) in files.items() if new is not None}


def test_an_agent_is_told_once_that_the_branch_has_changed(local, git):
    git.save(a_cfg=LINES)
    local.read("a.cfg")
    git("checkout", "-qb", "feature")
    (notice,) = local.ok("append_file", path="log", content="x")["notices"]
    assert 'from "main" to "feature"' in notice
    assert "notices" not in local.ok("append_file", path="log", content="x")


@pytest.mark.parametrize("add", [("add",), ("add", "-N")], ids=["staged", "intended"])
def test_the_index_does_not_take_a_commit_back(local, here, git, folder, add):
    git.save(a_cfg=LINES)
    local.put("new.txt", "first\n", agent="ann"), change(local, 3, "ann")
    git(*add, "new.txt", "a.cfg")
    local.edit("new.txt", "first", "second", agent="ann")
    local.edit("a.cfg", "LINE 3", "third", agent="ann")
    warnings = commit(here, "ann")["warnings"]
    assert git("status", "--porcelain") == ""
    if add == ("add",):
        assert git("cat-file", "blob", warnings[-1].split()[-1].strip("`.")) == "first\n"


def test_a_new_file_stays_staged_with_others_later_work(local, here, git):
    local.put("a.cfg", LINES, agent="ann"), change(local, 3, "bob")
    git("add", "a.cfg")
    assert commit(here, "ann")["warnings"] == []
    assert (git("show", "HEAD:a.cfg"), git("show", ":a.cfg")) == (LINES, changed(3))


def test_a_commit_is_refused_while_the_index_has_conflicts(local, here, git, folder):
    git.save(a_cfg=LINES)
    (folder / "a.cfg").write_bytes(changed(3).encode())
    git("stash")
    git.save(a_cfg=LINES.replace("line 3\n", "other\n"))
    git("stash", "pop", check=False)
    change(local, 20, "ann")
    unmerged = git("ls-files", "--unmerged")
    assert here("commit", "--by", "ann", "-m", "x").code == 3
    assert unmerged and git("ls-files", "--unmerged") == unmerged


def test_gits_own_clearing_up_does_not_drop_what_is_staged(local, here, git, folder):
    for text in ("first\n", LINES):
        git.save(a_cfg=text), git("repack", "-q")
    (folder / "staged.txt").write_bytes(b"only in the index\n")
    git("add", "staged.txt")
    settings = {"autoPackLimit": "1", "autoDetach": "false", "pruneExpire": "now"}
    for name, value in settings.items():
        git("config", f"gc.{name}", value)
    change(local, 3, "ann")
    commit(here, "ann")
    assert git("show", ":staged.txt") == "only in the index\n"
