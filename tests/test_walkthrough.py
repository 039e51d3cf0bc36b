"""The walk-through's calls and commands print what its page says."""

import json
import os
import re
import subprocess
import sysconfig

import pytest
import repositories
from harness import REPOSITORY

git = repositories.git

PAGE = (REPOSITORY / "docs" / "walkthrough.md").read_text()
TRANSCRIPT = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL))
PROMPT = r"^(\$|alice>|bob>) (.*)\n"
# These differ in every run: signatures, drafts' ids, git's hashes and times.
VARYING = re.compile(
    r"(?:(?<=\bv\d-)|(?<=\bd-)|(?<=#)|(?<=^git commit ))\w+|\d{4}-\d\d-\d\d [\d:]{8}", re.MULTILINE
)


def words(output):
    """The page wraps long lines, so the spaces between words do not count."""
    return VARYING.sub("?", output).split()


@pytest.mark.posix
def test_the_walkthrough_prints_what_it_shows(serve, git, folder, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    agents = {f"{name}>": serve("--agent", name) for name in ("alice", "bob")}
    _, *steps = re.split(PROMPT, TRANSCRIPT, flags=re.MULTILINE)
    real = {}
    for prompt, line, shown in zip(steps[::3], steps[1::3], steps[2::3], strict=True):
        if prompt == "$":
            output = subprocess.check_output(line, shell=True, cwd=folder, text=True)
        else:
            tool, arguments = VARYING.sub(lambda found: real[found[0]], line).split(" ", 1)
            output = agents[prompt].call(tool, **json.loads(arguments)).text
        assert words(output) == words(shown), line
        real.update(zip(VARYING.findall(shown), VARYING.findall(output), strict=True))
    assert git("rev-list", "--count", "HEAD") == "3\n" and not git("status", "--porcelain")
