"""Commits land once, whole and out of git's sight, while real programs work on the same files.

With CASGATE_ROUNDS=500 and `-s`, the races here print their counts.
"""

import os
import random
import shutil
import stat
import struct
import subprocess
import tempfile
import time
import uuid
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
import repositories
from changes import append, commit, edit, write
from commands_harness import Commands
from faults import intercepted
from harness import leftovers

git = repositories.git
pytestmark = pytest.mark.posix
ROUNDS = int(os.environ.get("CASGATE_ROUNDS", "30"))


@contextmanager
def looping(body, folder, tmp_path):
    """Run a shell's loop, in which $n counts from 1. The list then gets the number of turns."""
    stop, turns = tmp_path / "stop", []
    script = f'n=0; until [ -e "$1" ]; do n=$((n + 1)); {body}; done; echo $n'
    with subprocess.Popen(
        ["sh", "-c", script, "sh", stop], cwd=folder, stdout=subprocess.PIPE
    ) as sh:
        try:
            yield turns
        finally:
            stop.touch()
        turns.append(int(sh.stdout.read()))


def shell_at(call, count, script, folder):
    """Have a shell run to its end just before that call is made for the `count`th time."""
    seen = Counter()

    def before(name, _):
        seen[name] += 1
        if name == call and seen[name] == count:
            subprocess.run(script, shell=True, cwd=folder, check=True)

    return intercepted(before)


def texts(folder, *names):
    return [(folder / name).read_bytes().decode() for name in names]


@pytest.fixture
def other_disk(tmp_path):
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a second file system at /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as path:
        yield Path(path)


def test_commits_land_once_beside_a_shell_that_appends(serve, folder, tmp_path):
    server, errors = serve(), Counter()
    for name in ("f.md", "g.md"):
        server.put(name, "END\n")
    with looping("echo shell $n >> f.md; sleep 0.002", folder, tmp_path) as turns:
        for index in range(ROUNDS):
            changes = [edit(name, "END", f"agent {index}\nEND") for name in ("f.md", "g.md")]
            changes, key = changes[:: 1 if index % 2 else -1], str(uuid.uuid4())
            while error := commit(server, *changes, idempotency_key=key).error:
                errors[error] += 1
    server.close()
    f, g = (text.splitlines() for text in texts(folder, "f.md", "g.md"))
    wrong = sum((f.count(f"agent {n}"), g.count(f"agent {n}")) != (1, 1) for n in range(ROUNDS))
    lines = [int(line.split()[1]) for line in f if line.startswith("shell")]
    late = sum(one > other for one, other in pairwise(lines))
    print(f"\n{wrong} of {ROUNDS} not once, {dict(errors)}; of {turns[0]} lines,", end=" ")
    print(f"{turns[0] - len(set(lines))} gone, {len(lines) - len(set(lines))} twice, {late} late")
    assert not wrong and set(errors) <= {"busy"}
    assert sorted(lines) == list(range(1, turns[0] + 1))
    assert not leftovers(tmp_path) and Commands()("verify").code == 0


@pytest.mark.parametrize("moment", [("fsync", 1), ("exchange", 1), ("exchange", 2), ("fsync", 4)])
def test_a_line_that_is_appended_during_a_commit_stays_in_the_file(local, folder, moment):
    versions = [local.put(name, "old\n")["version"] for name in "ab"]
    with shell_at(*moment, "echo shell >> a; echo shell >> b", folder):
        done = commit(local, *(write(n, "new\n", v) for n, v in zip("ab", versions, strict=True)))
    assert not done.error and texts(folder, "a", "b") == ["new\nshell\n"] * 2


def test_a_commit_that_is_taken_back_leaves_the_appended_lines(local, folder):
    versions = [local.put(name, "old\n")["version"] for name in "ab"]
    with (
        shell_at("fsync", 1, "echo first >> a", folder),
        shell_at("exchange", 2, "echo second >> a; echo saved > b", folder),
    ):
        done = commit(local, *(write(n, "new\n", v) for n, v in zip("ab", versions, strict=True)))
    assert done.error == "conflict"
    assert texts(folder, "a", "b") == ["old\nfirst\nsecond\n", "saved\n"]


def test_a_commit_that_cannot_be_taken_back_lands_once(local, folder):
    for name in "abc":
        local.put(name, "old\n")
    changes, key = [edit(name, "old", "old new") for name in "abc"], str(uuid.uuid4())
    with shell_at("exchange", 2, "for f in a b c; do echo old saved > $f; done", folder):
        assert not commit(local, *changes, idempotency_key=key).error
    assert commit(local, *changes, idempotency_key=key)["replayed"]
    for name in "abc":
        numbers = [each["number"] for each in local.versions(name)]
        kept = {local.read(name, at=number)["content"] for number in numbers}
        assert kept == {"old\n", "old new\n", "old saved\n"}


def test_bytes_that_go_on_with_the_last_line_are_a_conflict(local, folder):
    version = local.put("a", "x = 1")["version"]
    with shell_at("exchange", 1, "printf 0 >> a", folder):
        assert local.write("a", "y = 2", version).error == "conflict"
    assert texts(folder, "a") == ["x = 10"]


def test_a_folder_that_is_renamed_at_any_moment_has_all_of_a_commit_or_none(serve, folder):
    server, draw, counts, took = serve(), random.Random(1), Counter(), 0.01
    names, loop = ("a", "sub/b", "log"), 'while read n; do mv "$n" "$n-moved"; echo; done'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["sh", "-c", loop], cwd=folder, **pipes) as mover:
        for n in range(ROUNDS):
            started = time.monotonic()
            made = commit(server, *(write(f"{n}/{name}", "old\n") for name in names))["files"]
            took = (took + time.monotonic() - started) / 2
            changes = [write(each["path"], "new\n", each["version"]) for each in made[:2]]
            changes.append(append(f"{n}/log", "new\n", made[2]["version"]))
            call = server.start("commit_changes", changes=changes)
            time.sleep(draw.uniform(0, took))
            mover.stdin.write(b"%d\n" % n)
            mover.stdout.readline()
            result, found = server.finish(call), texts(folder / f"{n}-moved", *names)
            expected = ["old\n"] * 3 if result.error else ["new\n", "new\n", "old\nnew\n"]
            is_right = found == expected and result.error != "outcome_unknown"
            is_clean = not leftovers(folder / f"{n}-moved") and not (folder / str(n)).exists()
            counts[result.error or "landed" if is_right and is_clean else "wrong"] += 1
        mover.stdin.close()
    print(f"\nOf {ROUNDS} renames: {dict(counts)}")
    assert not counts["wrong"]


@pytest.mark.parametrize("moment", [("exchange", 1), ("exchange", 2), ("rename_no_replace", 1)])
def test_a_commit_follows_its_project_through_a_rename(local, folder, moment):
    for name in ("a", "sub/b"):
        local.put(name, "old\n")
    changes = edit("a", "old", "new"), edit("sub/b", "old", "new"), write("x/y/c", "new\n")
    with shell_at(*moment, "mv work moved", folder.parent):
        assert not commit(local, *changes).error
    assert texts(folder.with_name("moved"), "a", "sub/b", "x/y/c") == ["new\n"] * 3
    assert not folder.exists() and not leftovers(folder.parent)


def test_a_project_that_is_renamed_before_the_commit_point_stays_as_it_is(local, folder):
    local.put("a", "old\n")
    with shell_at("fsync", 1, "mv work moved", folder.parent):
        assert commit(local, edit("a", "old", "new"), write("b", "new\n")).error == "not_found"
    assert texts(folder.with_name("moved"), "a") == ["old\n"] and not leftovers(folder.parent)


def test_a_served_folder_is_never_made_again(local, folder):
    local.put("log", "one\n")
    subprocess.run(["mv", folder, folder.with_name("moved")], check=True)
    for change in (append("log", "two\n"), write("x/new", "n\n"), {"action": "mkdir", "path": "."}):
        refused = commit(local, change)
        assert refused.error == "not_found" and f"{folder} has gone" in refused.text
    assert not folder.exists()
    folder.with_name("moved").rename(folder)
    assert local.ok("append_file", path="log", content="two\n")["number"] == 2


def test_a_served_folder_that_goes_after_the_plan_is_not_made_again(local, folder, monkeypatch):
    backend = local.workspace.backend
    apply = backend.apply
    monkeypatch.setattr(backend, "apply", lambda *given: shutil.rmtree(folder) or apply(*given))
    assert "has gone" in local.write("new", "text\n").text and not folder.exists()


@pytest.mark.parametrize("layout", ["one disk", "store elsewhere", "git elsewhere too"])
def test_git_never_sees_a_temporary_file(serve, folder, git, store, tmp_path, request, layout):
    if layout != "one disk":
        store = request.getfixturevalue("other_disk") / "versions.db"
    if layout == "git elsewhere too":
        shutil.move(folder / ".git", store.parent / "git")
        (folder / ".git").write_text(f"gitdir: {store.parent / 'git'}\n")
    (folder / ".gitignore").write_text(".env\n*.log\n")
    server, log = serve("--store", store), tmp_path / "git.out"
    server.put(".env", "KEY=0\n")
    with looping(f"git add -A -v >> {log} 2>&1", folder, tmp_path) as turns:
        for index in range(ROUNDS):
            server.put(".env", f"KEY={index + 1}\n")
            made = server.put(f"{index}.log", "text\n")
            server.ok("delete_file", path=f"{index}.log", expected_version=made["version"])
    said = [line for line in log.read_text().splitlines() if line != "add '.gitignore'"]
    staged, died = (sum(line.startswith(word) for line in said) for word in ("add", "fatal"))
    print(f"\nOf {turns[0]} runs of git add, {layout}: {staged} staged a file, {died} died")
    assert not said and git("ls-files").split() == [".gitignore"]
    excluded = Path(git("rev-parse", "--absolute-git-dir").strip(), "info", "exclude").read_text()
    assert (".casgate" in excluded) == (layout == "git elsewhere too")


def test_nothing_temporary_is_ever_in_the_working_tree(local, folder):
    version, seen = local.put("a", "old\n")["version"], set()
    with intercepted(lambda *_: seen.update(os.listdir(folder))):
        assert not commit(local, write("a", "new\n", version), write("b", "new\n")).error
        local.ok("delete_file", path="b", expected_version=local.read("b")["version"])
    assert seen == {"a", "b"}


@pytest.mark.linux
def test_a_new_file_takes_its_group_and_rights_from_its_own_folder(local, folder):
    group = 12345 if os.geteuid() == 0 else os.getgroups()[-1]
    for name in ("group", "acl"):
        (folder / name).mkdir()
    os.chown(folder / "group", -1, group)
    (folder / "group").chmod(0o2775)
    owner_and_group_write = [(1, 6, -1), (4, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in owner_and_group_write)
    os.setxattr(folder / "acl", "system.posix_acl_default", acl)
    assert not commit(local, write("group/sub/new", "x"), write("acl/new", "x")).error
    assert (folder / "group/sub/new").stat().st_gid == group
    assert stat.S_IMODE((folder / "acl/new").stat().st_mode) == 0o660


@pytest.mark.linux
def test_forget_leaves_no_displaced_copy(local, folder, tmp_path):
    for name in (".env", "open.txt"):
        local.put(name, "hunter2\n")
    with open(folder / "open.txt", "a"):
        with open(folder / ".env", "r+") as editor:
            local.put(".env", "clean\n")
            editor.write("hunter2 again\n")
        local.put("open.txt", "clean\n")
        assert "kept in" in local.versions(".env")[1]["note"]
        assert sorted(os.listdir(folder)) == [".env", "open.txt"]
        for name in (".env", "open.txt"):
            Commands().ok("forget", folder / name, "--yes")
        others = (p for p in tmp_path.rglob("*") if p.is_file() and p.parent.name != "store")
        assert not [path for path in others if b"hunter2" in path.read_bytes()]
