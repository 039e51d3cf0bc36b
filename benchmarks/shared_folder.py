"""Times what conversations and a person do in one repository. Suite `wide` prints the tables.

Hooks go to real servers over stdio, and their times leave out the tool that they surround.
"""

import contextlib
import json
import os
import subprocess
import time
import uuid
from collections import defaultdict
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from casgate.server.demo.wire import Wire

from .harness import gates, git_init, scratch, store_of
from .servers import CASGATE, Page, page

FILES, CHANGED, TURNS = 500, 20, 10
_SETTLING_SECONDS = 3.1
"""A younger file is hashed again at each scan."""

Times = defaultdict[str, list[float]]


class Conversation:
    """Sends Claude Code's events, and files their times under a label, which may be empty."""

    def __init__(self, server: Wire, folder: Path, times: Times) -> None:
        self.server, self.folder, self.times = server, folder, times
        self._session = uuid.uuid4().hex

    def hook(self, label: str, event: str, **fields: object) -> str:
        sent = {"casgate": "claude-code", "session_id": self._session, "cwd": str(self.folder)}
        start = time.perf_counter()
        text = self.server.call("hook", **sent | fields, hook_event_name=event).ok().text
        self.times[label].append(time.perf_counter() - start)
        return text

    @contextlib.contextmanager
    def turn(self, title: str) -> Generator[None]:
        self.hook("hook at a turn's start", "UserPromptSubmit", prompt=title)
        yield
        self.hook("hook at a turn's end", "Stop")

    def shell(self, what: str, command: str, *, tool: str = "Bash", runs: str = "") -> bool:
        """Return whether the command was allowed. `runs` stands in for one that bash lacks."""
        call = {"tool_name": tool, "tool_use_id": uuid.uuid4().hex}
        call["tool_input"] = json.dumps({"command": command})
        if '"deny"' in self.hook(f"hook before {what}" * bool(what), "PreToolUse", **call):
            return False
        shell(self.folder, runs or command)
        self.hook(f"hook after {what}" * bool(what), "PostToolUse", **call, tool_response="{}")
        self.hook("", "PostToolBatch")
        return True

    def name(self, path: str) -> str:
        """Return its name, from a file that it was the last to change."""
        name = self.server.call("list_versions", path=path).ok().fields["versions"][0]["agent"]
        # A hook that fails says nothing, so only the history shows that it did its work.
        assert name.startswith("claude-code"), name
        return name


def shell(folder: Path, line: str) -> None:
    subprocess.run(["bash", "-c", line], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def module(name: str) -> str:
    jobs = (f"export function job{n}(size) {{\n  return size * {n + 2};\n}}\n" for n in range(30))
    return f"// {name}, größe\n\n" + "\n".join(jobs)


def plant(folder: Path, count: int) -> None:
    for number in range(count):
        file = folder / f"part{number // 25}" / f"m{number}.ts"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(module(f"{folder.name} {number}").encode())


@contextlib.contextmanager
def project(scale: int, times: Times) -> Generator[list[Conversation]]:
    """Give two conversations in a committed project. Each has a folder, and they share `common`."""
    with scratch() as folder:
        plant(folder / "lib", FILES * scale)
        for name in ("ann", "bob", "common"):
            plant(folder / name, CHANGED * scale // 2)
        git_init(folder)
        time.sleep(_SETTLING_SECONDS)
        with gates(folder, 2) as servers:
            both = [Conversation(server, folder, times) for server in servers]
            for each in both:
                each.shell("", "expr 1")
            yield both


def codemod(job: int, *folders: str) -> str:
    """Return a command that changes one function in each file, and names none of the files."""
    return f"grep -rl job {' '.join(folders)} | xargs perl -pi -e 's/job{job}\\(/task{job}(/'"


def use_hooks(ann: Conversation, bob: Conversation, scale: int) -> None:
    for number in range(TURNS * scale):
        for own, who in (("ann", ann), ("bob", bob)):
            with who.turn(f"Note step {number}"):
                assert who.shell("", f"echo '- step {number}' >> {own}/notes.md")
    with bob.turn("Rename job 20"):
        assert bob.shell("a codemod", codemod(20, "bob", "common"))
    with ann.turn("Try things"):
        assert ann.shell("`git status`", "git status")
        for command in ("git add -A", "git stash", "git reset --hard", "git clean -fd"):
            assert not ann.shell(f"a refused `{command}`", command)
        assert ann.shell("a copy of a folder", "cp -r ann spare")
        assert ann.shell("`rm -rf`", "rm -rf spare")
        for command in ("git stash -u", "git stash pop"):
            assert ann.shell(f"`{command}`", f"{command} # casgate: include others")
        lines = module("patched") * scale
        added = "".join(f"+{line}\n" for line in lines.splitlines())
        patch = f"*** Begin Patch\n*** Add File: ann/patched.ts\n{added}*** End Patch\n"
        save = f"cat > ann/patched.ts <<'END'\n{lines}END"
        command = f"apply_patch <<'END'\n{patch}END"
        assert ann.shell("`apply_patch` in a command", command, runs=save)
        cmdlet, same = "Copy-Item ann/patched.ts ann/copy.ts", "cp ann/patched.ts ann/copy.ts"
        assert ann.shell("a cmdlet", cmdlet, tool="PowerShell", runs=same)
        assert ann.shell("`Monitor`", "tail -n 1 ann/notes.md", tool="Monitor")
    with ann.turn("Rename job 3"):
        assert ann.shell("a codemod", codemod(3, "ann", "common"))


def use_plugins(server: Wire, folder: Path, scale: int, times: Times) -> None:
    """Sends what the plugins send, without their relay, which suite `agents` times."""
    text = module("plugged") * scale
    for client, key in (("opencode", "filePath"), ("pi", "path")):
        file, agent = folder / f"{client}.ts", Conversation(server, folder, times)
        call = {"casgate": client, "tool_name": "write", "tool_use_id": client}
        call["tool_input"] = json.dumps({key: str(file), "content": text})
        assert not agent.hook(f"hook before a write, {client}", "before", **call)
        file.write_bytes(text.encode())
        agent.hook(f"hook after a write, {client}", "after", **call)
        (newest,) = server.call("list_versions", path=file.name).ok().fields["versions"]
        assert newest["agent"].startswith(client), newest


def use_commands(ann: Conversation, bob: Conversation, name: str) -> None:
    folder = ann.folder
    env = os.environ | {"CASGATE_STORE": str(store_of(folder)), "TMPDIR": str(folder.parent)}

    def timed(label: str, words: str = "") -> str:
        command, start = [*CASGATE, *(words or label).split()], time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        ann.times[f"casgate {label}"].append(time.perf_counter() - start)
        assert done.returncode == 0, done
        return done.stdout

    for _ in range(5):
        for words in ("log", "status", "diff ann/notes.md", "commit"):
            timed(words)
    timed("diff --by", f"diff --by {name}")
    for label in ("run, at first", "run, again"):
        timed(label, f"run --by {name} -- true")
    timed("commit --branch", f"commit --by {name} --branch work -m Work")
    timed("undo --dry-run", f"undo --by {name} --dry-run")
    undo = json.loads(timed("undo", f"undo --by {name} --json"))["commit"]
    timed("revert, to redo a turn", f"revert {undo}")
    timed("assign", f"assign bob --to {(other := bob.name('bob/notes.md'))}")
    timed("revert --uncommitted --dry-run", f"revert --by {other} --uncommitted --dry-run")
    (folder / "ann/notes.md").write_bytes(b"- step 0\n- a late thought\n")
    timed("recover --base", "recover ann/notes.md --base 1")
    with ann.turn("Start again"):
        assert ann.shell("`git reset --hard`", "git reset --hard # casgate: include others")
    timed("undo of `git reset --hard`", f"undo --by {name}")


def use_the_page(ask: Page, name: str, times: Times) -> None:
    def timed(label: str, request: str, **given: object) -> dict[str, Any]:
        start = time.perf_counter()
        answer = ask(request, **given)
        times[f"page: {label}"].append(time.perf_counter() - start)
        return answer

    for _ in range(3):
        timed("the cards", "conversations")
        timed("uncommitted work", "uncommitted")
        turn = timed("a conversation", "conversation", name=name)["latest"][0]["turn"]
        timed("a turn", "turn", name=name, turn=turn)
    for label, action, given in (
        ("commit to a branch", "git-commit", {"branch": "page", "message": "Work"}),
        ("undo a turn", "undo", {"turn": turn}),
    ):
        token = timed(f"{label}, preview", f"{action}-preview", by=name, **given)["token"]
        timed(label, action, by=name, token=token, **given)


def measure(scale: int) -> Times:
    times = Times(list)
    with project(scale, times) as (ann, bob):
        use_hooks(ann, bob, scale)
        use_plugins(ann.server, ann.folder, scale, times)
        with bob.turn("Rename job 25"):
            assert bob.shell("a codemod", codemod(25, "bob", "common"))
        with page([str(ann.folder), "--store", str(store_of(ann.folder))]) as ask:
            use_the_page(ask, bob.name("bob/notes.md"), times)
        use_commands(ann, bob, ann.name("ann/patched.ts"))
    del times[""]
    return times


def after_many_files(count: int) -> Iterator[tuple[str, list[float]]]:
    """Yield the hooks' time for five commands, before and after another's has made many files."""
    with project(1, Times(list)) as (ann, bob):

        def five_commands() -> list[float]:
            bob.times = Times(list)
            for _ in range(5):
                assert bob.shell("it", "perl -pi -e '$_ .= $/ if eof' bob/part0/m0.ts")
            pairs = zip(bob.times["hook before it"], bob.times["hook after it"], strict=True)
            return [before + after for before, after in pairs]

        five_commands()
        yield "before", five_commands()
        script = '$d = "many/" . int($_ / 100); mkdir $d; open F, ">$d/$_"; print F'
        assert ann.shell("", f"mkdir many && perl -e 'for (1 .. {count}) {{ {script} }}'")
        yield "after", five_commands()
