"""`casgate run`, in projects whose installs point at the shared folder."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv

import commands_harness
import pytest
import repositories
import warm
from harness import CASGATE

pytestmark = pytest.mark.posix
here, git = commands_harness.here, repositories.git


@pytest.fixture
def run(folder):
    def run_by(agent, *words, cwd=folder, **env):
        command = [*CASGATE, "run", "--by", agent, "--", *map(str, words)]
        return warm.run(command, os.environ | env, cwd)

    return run_by


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def shared(folder, *words):
    return subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout


def both_edit(local, name):
    for agent, word in (("ann", "one"), ("bob", "two")):
        assert not local.edit(name, f'"{word}"', f'"{word.upper()}"', agent=agent).error


def test_an_editable_python_install_runs_the_copy(local, git, folder, run):
    put(folder, {".gitignore": ".venv\n", "src/shop/__init__.py": 'A = "one"\nB = "two"\n'})
    git.save()
    venv.create(folder / ".venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": ".venv"})
    script = f"#!{folder}/.venv/bin/python\nimport shop\nprint(shop.A, shop.B)\n"
    put(folder, {f"{packages}/__editable__.shop.pth": f"{folder}/src\n", ".venv/bin/shop": script})
    (folder / ".venv/bin/shop").chmod(0o755)
    both_edit(local, "src/shop/__init__.py")
    assert shared(folder, ".venv/bin/shop") == "ONE TWO\n"
    assert run("ann", folder / ".venv/bin/shop").stdout == "ONE two\n"
    assert run("bob", "shop", PATH=f"{folder}/.venv/bin:{os.environ['PATH']}").stdout == "one TWO\n"
    local.edit("src/shop/__init__.py", "ONE", "UNO", agent="ann")
    activated = run("ann", "sh", "-c", ". ../.venv/bin/activate && shop", cwd=folder / "src")
    assert (activated.stdout, activated.stderr) == ("UNO two\n", "")
    outside = run(
        "ann", sys.executable, "-c", "import shop", PYTHONPATH=f"{folder.parent}/./work/src"
    )
    assert "opened none of the files" in outside.stderr


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_an_npm_workspace_runs_the_copy(local, git, folder, run):
    test = "node -p \"require('shop').join(' ')\" --"
    files = {
        ".gitignore": "node_modules\n",
        "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": {"test": test}}),
        "packages/shop/package.json": '{"name": "shop", "version": "1.0.0"}',
        "packages/shop/index.js": 'module.exports = [\n  "one",\n  "two",\n];\n',
    }
    put(folder, files)
    shared(folder, "npm", "install", "--offline", "--no-audit", "--no-fund")
    git.save()
    both_edit(local, "packages/shop/index.js")
    assert run("ann", "npm", "test", "--silent", "--offline").stdout == "ONE two\n"


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_cargo_never_takes_the_shared_build_for_current(local, git, folder, run):
    main = 'const A: &str = "one";\nconst B: &str = "two";\nfn main() { println!("{} {}", A, B) }\n'
    manifest = '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'
    put(folder, {".gitignore": "target\nCargo.lock\n", "Cargo.toml": manifest, "src/main.rs": main})
    git.save()
    cargo = ("cargo", "run", "-q", "--offline")
    local.put("notes.txt", "x\n", agent="carl")
    assert run("carl", *cargo).stdout == "one two\n"
    both_edit(local, "src/main.rs")
    assert shared(folder, *cargo) == "ONE TWO\n"
    assert run("carl", *cargo).stdout == "one two\n"
    assert run("ann", *cargo).stdout == "ONE two\n"
    assert shared(folder, "target/debug/shop") == "ONE TWO\n"


def test_the_copy_follows_the_folder_and_never_writes_to_it(local, git, folder, run):
    put(folder, {".gitignore": "dist\n.env\n", "dist/a": "a", "dist/b/c": "c", "gone/x": "x"})
    git.save()
    (folder / "dist/link").symlink_to(folder / "dist/a")
    local.put("new.txt", "new", agent="ann"), local.put("other.txt", "other", agent="bob")
    local.ok("move_file", source="gone/x", destination="y", agent="ann")
    show = "grep -r '' * | sort | tr '\\n' ' '"
    first = run(
        "ann", "sh", "-c", f"{show}; echo no >dist/link; rm -r dist/b y; echo no >left; exit 7"
    )
    assert (first.stdout, first.returncode) == ("dist/a:a dist/b/c:c new.txt:new y:x ", 7)
    assert (folder / "dist/a").read_text() == "a" and not (folder / "left").exists()
    (folder / "dist/a").unlink(), (folder / "dist/d").write_text("d")
    assert run("ann", "sh", "-c", show).stdout == "dist/b/c:c dist/d:d new.txt:new y:x "
    assert run("ann", "echo", "--json", "--", "-h").stdout == "--json -- -h\n"
    assert run("ann", "no-such-program").returncode == 127 and run("ann").returncode == 2
    assert run("nobody", "true").returncode == 4


def test_forget_removes_the_copies_that_may_hold_a_text(local, here, git, folder, tmp_path, run):
    def copied():
        return list(tmp_path.glob("casgate-copies*/*/tree/*/.env"))

    put(folder, {".gitignore": ".env\n", ".env": "KEY=1\n"})
    git.save(a_txt="a\n")
    local.put("a.txt", "b\n", agent="ann")
    words = [*CASGATE, "run", "--by", "ann", "--", "sh", "-c", "cat a.txt; exec cat"]
    with subprocess.Popen(words, cwd=folder, stdin=-1, stdout=-1, text=True) as running:
        assert running.stdout.readline() == "b\n" and run("ann", "true").returncode == 0
        (folder / ".env").unlink()
        assert here("forget", ".evn", "--yes").code == 4
        assert here.ok("forget", ".env", "--dry-run")["copies"] == 1 and len(copied()) == 2
        told = here("forget", ".env", "--yes").out
        (left,) = copied()
        assert "and 1 private copy." in told and f"have ended: {left.parents[2]}" in told
    done = here.ok("forget", ".env", "--yes")
    assert (done["copies"], done["copies_in_use"], copied()) == (1, [], [])


def test_forget_removes_a_copy_under_an_earlier_name_and_no_other(
    local, here, git, folder, tmp_path, run
):
    git.save(a_txt="a\n")
    (folder / "inner").mkdir()
    for words in (["init"], ["commit", "--allow-empty", "-m", "Start"]):
        shared(folder / "inner", "git", "-c", "user.name=a", "-c", "user.email=a@b", *words)
    local.put("inner/key.txt", "secret\n", agent="ann")
    assert run("ann", "cat", "key.txt", cwd=folder / "inner").stdout == "secret\n"
    assert here.ok("forget", "a.txt", "--yes")["copies"] == 0
    local.ok("move_file", source="inner/key.txt", destination="key.txt")
    assert here.ok("forget", "key.txt", "--yes")["copies"] == 1
    assert not list(tmp_path.glob("casgate-copies*/*/tree"))


def test_a_copy_in_use_is_neither_shared_nor_pruned(local, here, git, folder, tmp_path, run):
    git.save(a_txt="a\n")
    local.put("a.txt", "b\n", agent="ann")
    words = [
        *CASGATE,
        "run",
        "--by",
        "ann",
        "--",
        "sh",
        "-c",
        "cat a.txt >/dev/null; pwd; exec cat",
    ]
    with subprocess.Popen(words, cwd=folder, stdin=-1, stdout=-1, text=True) as running:
        in_use, other = running.stdout.readline().strip(), run("ann", "pwd").stdout.strip()
        assert in_use != other and next(tmp_path.glob("casgate-copies*")).stat().st_mode & 0o77 == 0
        assert here.ok("prune", "--yes")["copies"] == 1
        assert os.path.isdir(in_use) and not os.path.exists(other)
        running.terminate()
        assert running.wait() == 128 + signal.SIGTERM
    assert here.ok("prune", "--yes")["copies"] == 1 and not os.path.exists(in_use)
