"""A real client's commands get their author, and can be undone."""

import json

from benchmarks.agents.clients import CLAUDE_CODE


def test_a_codemod_a_move_and_a_wipe_are_undone(lab, place):
    (place / "api").mkdir()
    (place / "api/one").write_text("old name\n")
    lab.run("sh", "-c", f"cd {place} && git init -q && git add -A && git commit -qm start")
    unread = {"api/one": b"old name\nunsaved\n", "photo": b"\0\xff" * 1000}
    for name, data in unread.items():
        (place / name).write_bytes(data)

    agent = lab.start(CLAUDE_CODE)
    for command in (
        "grep -rl name api | xargs sed -i s/old/new/",
        "git stash -u",
        "git stash pop",
        "git mv api backend",
        "git reset --hard && git clean -fd",
    ):
        agent.shell(f"(cd {place} && {command})")
    assert not (place / "photo").exists()

    name = json.loads(lab.casgate("log", place, "--json"))["versions"][0]["agent"]
    lab.casgate("revert", "--by", name, "--path", place)
    assert {name: (place / name).read_bytes() for name in unread} == unread
    assert not (place / "backend/one").exists()
