"""Runs the real git on real repositories."""

import os
import shutil
import subprocess

import pytest

# Each commit would otherwise start a second git, to see whether the repository needs tidying.
_SETTINGS = "[user]\nname = Owner\nemail = owner@example.com\n[maintenance]\nauto = false\n"


class Git:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *words, stdin=None, check=True):
        done = subprocess.run(["git", *words], cwd=self.folder, input=stdin, capture_output=True)
        assert not (check and done.returncode), done
        return done.stdout.decode(errors="replace")

    def save(self, **files):
        """Write the files, and commit all that is in the folder."""
        for name, text in files.items():
            (self.folder / name.replace("_", ".")).write_bytes(text.encode())
        self("add", "-A")
        self("commit", "-qm", "save")


def git_in(folder, *words):
    Git(folder)(*words)


@pytest.fixture
def git(folder, tmp_path, monkeypatch):
    """Make the folder a repository, which no setting of the machine reaches."""
    if not shutil.which("git"):
        pytest.skip("needs git on the PATH")
    for name in [each for each in os.environ if each.startswith("GIT_")]:
        monkeypatch.delenv(name)
    (tmp_path / "gitconfig").write_text(_SETTINGS)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    run = Git(folder)
    run("init", "-qb", "main")
    return run
