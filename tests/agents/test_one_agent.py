"""An agent that works alone is never refused, and hears nothing from casgate."""

import json
import sys

import pytest

from benchmarks.agents.clients import CLAUDE_CODE, CODEX, PI

FORMATTER = """import pathlib, sys
for file in pathlib.Path(sys.argv[1]).glob("mod*.py"):
    file.write_bytes(file.read_bytes().replace(b"x+", b"x + "))
"""


def module(count):
    return "".join(f"def f{n}(x):\n    return x+{n}  # é\n\n\n" for n in range(count)) + "END = 1\n"


@pytest.mark.parametrize(
    ("client", "ending"),
    [(CLAUDE_CODE, "\n"), (CLAUDE_CODE, "\r\n"), (CODEX, "\r\n"), (PI, "\r\n")],
    ids=["claude-code-lf", "claude-code-crlf", "codex-crlf", "pi-crlf"],
)
def test_a_long_job_meets_no_refusal(lab, place, client, ending):
    big, small, data, notes = (place / n for n in ("mod.py", "mod2.py", "data.json", "notes.md"))
    mark = "\ufeff" * (ending == "\r\n")
    for file, text in ((big, module(150)), (small, mark + module(3)), (data, '{\n"a": 1\n}\n')):
        file.write_bytes(text.replace("\n", ending).encode())
    (place / "format.py").write_text(FORMATTER)
    (place / ".gitignore").write_text("*.log\n__pycache__/\n")
    lab.run("git", "init", "-q", place)
    agent, told = lab.start(client), []

    def shell(command):
        told.append(agent.shell(f"(cd {place} && {command})"))

    def edit(file, old, new):
        told.append(agent.edit(file, old, new))
        assert new in file.read_text(), told[-1]

    def write(file, text):
        if client is CLAUDE_CODE and file.exists() and not file.samefile(big):
            told.append(agent.read(file))  # It insists on this after any command.
        told.append(agent.write(file, text))
        assert file.read_text("utf-8-sig") == text, told[-1]

    shell("git add -A && git commit -qm start")
    told += (agent.page(big, first, first + 199) for first in (1, 201))
    edit(big, "def f7(x):", "def f7(x=0):")
    told += (agent.page(big, first, first + 199) for first in (401, 601))
    write(big, module(151))
    told += (agent.read(small), agent.read(data))
    for step in range(3):
        edit(small, f"def f{step + 1}(x):", f"def f{step + 1}(x=1):")
        shell(f"{sys.executable} format.py .")
        shell(f"{sys.executable} -c 'import mod, mod2; print(mod.f1(1))' > test.log")
        write(small, module(4 + step))
        write(notes, f"# Notes\n\nStep {step}\n")
        shell("echo more >> notes.md && sed -i s/Step/Stage/ notes.md && git add -A")
        shell(f"git commit -qm step{step} && git status --short && git diff HEAD~1 --stat")
    edit(data, '"a": 1', '"a": 2')
    shell("git stash -q && git stash pop -q")
    shell("git checkout -q -b side HEAD~2; git checkout -q -")
    shell("git checkout -- data.json")
    write(data, '{"a": 3}\n')
    shell("cp mod2.py copy.py && mv copy.py mod3.py && rm notes.md")
    write(notes, "# Again\n")
    shell("cat > mod3.py <<'EOF'\nX = 1\nEOF\ntrue")
    shell("git reset -q --hard")
    write(small, module(2))
    if client is CODEX:
        told.append(
            agent.patch(f"*** Update File: {small}\n*** Move to: {place}/m.py\n@@\n+Y = 1\n")
        )
        told.append(agent.patch(f"*** Delete File: {place}/m.py\n*** Delete File: {data}\n"))
        assert not (small.exists() or data.exists() or (place / "m.py").exists())

    assert [text for text in told if "casgate:" in text] == []
    history = json.loads(lab.casgate("log", place, "--json", "--limit", "200"))["versions"]
    (name,) = {each["agent"] for each in history if each["action"] != "seen"} - {"outside"}
    assert name.startswith(client.agent)
    by_outside = [each for each in history if each["agent"] == "outside" and each["number"] > 1]
    assert by_outside == []
