"""What one `casgate install` gives the real clients."""

import pytest

from benchmarks.agents.clients import CLAUDE_CODE, CODEX, PI


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX, PI], ids=lambda client: client.name)
def test_a_client_that_starts_in_the_home_folder_works_unguarded(lab, client, monkeypatch):
    monkeypatch.setattr(lab, "project", lab.home)
    lab.run("git", "init", "-q")  # Codex wants a repository.
    file = lab.home / f"{client.name}.txt"
    told = str(lab.start(client).write(file, "x\n"))
    assert file.read_text() == "x\n" and "hook" not in told.lower()
