"""Every tool, hook, page request and command, on both backends and at two sizes."""

import asyncio
import contextlib
import itertools
import json
import os
import random
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from casgate.client import Client, Error, InProcess
from casgate.server.demo.wire import Wire

from . import harness, shared_folder
from .harness import WHOLE, git_init, ms, scaled, scratch, seconds, store_of, table
from .http_client import Connection
from .servers import CASGATE, SERVE_HTTP, http_server, page, postgres, stored_token

RECORDS, FILES, VERSIONS = 150, 200, 50
MANY_FILES = 50_000

Call = Callable[..., dict[str, Any]]
Times = dict[str, list[float]]
Figures = defaultdict[str, dict[str, dict[int, float]]]


class Place(NamedTuple):
    folders: list[str]
    store: str
    workspace: str | None

    def options(self) -> list[str]:
        return ["--store", self.store, *(["--workspace", self.workspace] if self.workspace else [])]


def plan(count: int) -> list[dict[str, Any]]:
    """JSON with accents and other scripts, unlike the ASCII prose of the other suites."""
    draw, words = (
        random.Random(count),
        ["größe", "café", "計画", "parser", "résumé", "cache", "очередь"],
    )
    return [
        {"id": f"T{n}", "title": " ".join(draw.choices(words, k=6)), "status": "todo"}
        for n in range(count)
    ]


def text_of(records: list[dict[str, Any]]) -> str:
    return json.dumps({"tasks": records}, indent=2, ensure_ascii=False).replace("\n", "\r\n")


def source(count: int) -> str:
    return "".join(f"def job{n}(size):\n    return size * {n}\n\n\n" for n in range(count))


def write(path: str, content: str, version: str = "new") -> dict[str, str]:
    return {"action": "write", "path": path, "content": content, "expected_version": version}


def fill(call: Call, scale: int) -> None:
    paths = [f"src/part{n % 20}/unit{n}.py" for n in range(FILES * scale)]
    for start in range(0, len(paths), 500):
        changes = [
            write(path, f"# {path}\n" + "value = 1\n" * 150) for path in paths[start : start + 500]
        ]
        call("commit_changes", changes=changes, agent="builder")
    for number in range(VERSIONS * scale):
        call(
            "append_file", path="notes.md", content=f"- note {number}\n", agent=f"agent{number % 3}"
        )


def use_every_tool(call: Call, scale: int, name: str, times: Times) -> None:
    def timed(label: str, tool: str = "", /, **arguments: Any) -> dict[str, Any]:
        start = time.perf_counter()
        result = call(tool or label, **arguments)
        times[label].append(time.perf_counter() - start)
        assert result.get("error") == ("conflict" if label == "a conflict" else None), result
        return result

    records, path = plan(RECORDS * scale), f"{name}.json"
    call("commit_changes", changes=[write(path, text_of(records))])
    held = timed("read_file", path=path, max_chars=WHOLE)["version"]
    theirs = text_of([records[0] | {"status": "done"}, *records[1:]])
    timed("write_file_if_version", path=path, content=theirs, expected_version=held)
    mine = {"path": path, "content": text_of([*records, {"id": "new"}]), "expected_version": held}
    timed("resolve_conflict", draft=timed("a conflict", "write_file_if_version", **mine)["draft"])
    edited = timed("edit_file", path=path, edits=[{"old_text": '"new"', "new_text": '"newer"'}])
    timed("wait_for_change", path=path, since=held)
    timed("revert_changes", commit=edited["commit"])
    timed("read_file, outline", "read_file", path=path, outline=True)
    address = "tasks[id=T3].status"
    shown = timed("read_file, unit", "read_file", path=path, unit=address)["version"]
    edits = [{"unit": address, "new_text": '"status": "doing"'}]
    timed("edit_file, unit", "edit_file", path=path, edits=edits, expected_version=shown)
    code, base = source(RECORDS * scale), {"path": f"{name}.py", "expected_version": "new"}
    base["expected_version"] = call("write_file_if_version", **base, content=code)["version"]
    first, last = (f"{code}def {each}():\n    pass\n" for each in ("first", "last"))
    timed("a write of source code", "write_file_if_version", **base, content=first)
    timed("a merge of source code", "write_file_if_version", **base, content=last, merge=True)
    timed("append_file", path="notes.md", content="- one more\n")
    timed("list_versions", path="src")
    timed("list_versions, diffs", "list_versions", path=path, diff=True)
    timed("list_files", path="src")
    timed("search_files", pattern=r"unit7\d\.py")
    several = [f"{name}/{n}.txt" for n in range(5 * scale)]
    timed("commit_changes", changes=[write(each, "text\n" * 50) for each in several])
    timed("read_files", paths=several)
    holder = timed("claim_files", paths=several, seconds=60)["holder"]
    call("claim_files", paths=several, seconds=0, agent=holder)
    moved = timed("move_file", source=path, destination=f"{name}.old")
    timed("delete_file", path=moved["path"], expected_version=moved["version"])


@contextlib.contextmanager
def routes(place: Place) -> Generator[dict[str, Call]]:
    token = stored_token(place.folders, place.store, place.workspace)
    arguments = [*place.folders, *place.options()]
    with (
        Wire([*CASGATE, "serve", *arguments]) as wire,
        http_server([*SERVE_HTTP, *arguments], place.store) as (_, port),
        asyncio.Runner() as runner,
        Client(InProcess(*place.folders, store=place.store, workspace=place.workspace)) as client,
    ):
        connection = runner.run(Connection(port, token).__aenter__())

        def in_process(tool: str, **values: Any) -> dict[str, Any]:
            try:
                return dict(client.call(tool, values))
            except Error as error:
                return {"error": error.code, "draft": getattr(error, "draft", None)}

        wire.greet()
        yield {
            "stdio": lambda tool, **values: wire.call(tool, **values).fields,
            "HTTP": lambda tool, **values: runner.run(connection.result(tool, **values))[
                "structuredContent"
            ],
            "client": in_process,
        }
        runner.run(connection.__aexit__())


def use_every_hook(call: Call, file: Path, scale: int, times: Times) -> None:
    """Sends Claude Code's events. The other clients' differ only in their adapters."""

    def hook(label: str, event: str, tool: str, given: object, response: object = "") -> None:
        fields = {"hook_event_name": event, "tool_name": tool, "tool_use_id": f"{file} {tool}"}
        fields |= {"tool_input": json.dumps(given), "tool_response": json.dumps(response)}
        fields |= {"casgate": "claude-code", "session_id": "benchmark", "cwd": str(file.parent)}
        times[label].append(seconds(lambda: call("hook", **fields)))

    file.write_bytes((text := source(RECORDS * scale)).encode())
    path = {"file_path": str(file)}
    page = {"file": {"filePath": str(file), "content": text, "startLine": 1}}
    hook("hook after a read", "PostToolUse", "Read", path, page)
    edit = path | {"old_string": "job7(", "new_string": "task7("}
    for what, tool, given, result in (
        ("an edit", "Edit", edit, text.replace("job7(", "task7(")),
        ("a write", "Write", path | {"content": text}, text),
        ("a command", "Bash", {"command": "make format"}, text.rstrip()),
    ):
        hook(f"hook before {what}", "PreToolUse", tool, given)
        file.write_bytes(result.encode())
        hook(f"hook after {what}", "PostToolUse", tool, given, {})
    hook("hook after a turn's calls", "PostToolBatch", "", {})
    # A hook that fails says nothing, so only the history shows that these did their work.
    versions = call("list_versions", path=file.name)["versions"]
    assert sum(each["agent"].startswith("claude-code") for each in versions) == 3, versions


def leave_work(call: Call, place: Place) -> str:
    """Leaves a claim, a draft and, in a folder, work that a stale save overwrote."""
    call("claim_files", paths=["claimed.md"], seconds=600)
    old = "".join(f"- item {n}\n" for n in range(RECORDS))
    base = {"path": "list.md", "expected_version": "new"}
    base["expected_version"] = call("write_file_if_version", **base, content=old)["version"]
    call("write_file_if_version", **base, content=f"- first\n{old}", agent="agent0")
    draft = call("write_file_if_version", **base, content=f"{old}- last\n")["draft"]
    for folder in place.folders:
        Path(folder, "list.md").write_bytes(old.replace("item 9\n", "nine\n").encode())
    return draft


def use_the_page(place: Place, draft: str) -> Iterator[tuple[str, float]]:
    """Asks each question and previews each action that needs no conversation."""
    given = {"path": "notes.md", "number": "9", "commit": "1", "name": "agent0", "text": "unit7"}
    questions = "pulse scan overview timeline undone agent files history diff text commit draft"
    requests = dict.fromkeys(questions.split(), given | {"draft": draft}) | {
        "undo-preview": {"commit": "1"},
        "resolve-preview": {"draft": draft},
        "restore-preview": given,
        "release-preview": {"path": "claimed.md"},
    }
    if place.folders:
        requests["recover-preview"] = {"path": "list.md"}
        requests["git-commit-preview"] = {"path": ".", "by": "builder"}
    with page([*place.folders, *place.options()]) as ask:
        for name, values in requests.items():
            yield name, statistics.median(seconds(partial(ask, name, **values)) for _ in range(3))


def run_every_command(place: Place, spare: Path, draft: str) -> Iterator[tuple[str, float]]:
    commands = [
        *(["commit --by builder -m Work"] if place.folders else []),
        *("log", "show notes.md 9", "diff notes.md", "restore notes.md 9", "revert 1", "conflicts"),
        "recover list.md" if place.folders else "recover",
        *(f"resolve {draft}", "release claimed.md", "stats", "verify", "token list"),
        *([f"export {spare}/out --to-store {spare}/out.db"] if place.workspace else []),
        *([f"import {spare}/out --from-store {spare}/out.db"] if place.workspace else []),
        *("forget notes.md --yes", "prune --older-than 1s --yes"),
    ]
    for command in commands:
        words = command.split()
        target = place._replace(workspace=f"{place.workspace}_copy") if "import" in words else place
        start = time.perf_counter()
        subprocess.run(
            [*CASGATE, *words, *target.options()],
            cwd=(*place.folders, spare)[0],
            check=True,
            capture_output=True,
            env=os.environ | {"NO_COLOR": "1"},
        )
        yield words[0], time.perf_counter() - start


def every_route(scales: Sequence[int]) -> None:
    tools, requests, commands = (Figures(lambda: defaultdict(dict)) for _ in range(3))
    with postgres() as url:
        for backend, scale in itertools.product(("SQLite", "PostgreSQL")[: 1 + bool(url)], scales):
            with scratch() as folder:
                place = Place([str(folder)], str(store_of(folder)), None)
                if url and backend == "PostgreSQL":
                    place = Place([], url, f"scale{scale}")
                else:
                    git_init(folder)
                with routes(place) as calls:
                    fill(calls["stdio"], scale)
                    times: dict[str, Times] = defaultdict(lambda: defaultdict(list))
                    for turn, route in itertools.product(range(1 + scaled(5)), calls):
                        use_every_tool(calls[route], scale, f"{route}{turn}", times[route])
                        if route == "stdio" and place.folders:
                            file = folder / f"hooked{turn}.py"
                            use_every_hook(calls[route], file, scale, times[route])
                    draft = leave_work(calls["stdio"], place)
                for route, by_label in times.items():
                    for label, samples in by_label.items():
                        tools[label][f"{backend}, {route}"][scale] = statistics.median(samples[1:])
                for request, elapsed in use_the_page(place, draft):
                    requests[request][backend][scale] = elapsed
                for command, elapsed in run_every_command(place, folder.parent, draft):
                    commands[command][backend][scale] = elapsed
    size = f"a plan of {RECORDS} records, {FILES} files and {VERSIONS} notes"
    for title, figures in (
        ("Tools and hooks, medians", tools),
        ("The page, medians", requests),
        ("Commands, as whole processes", commands),
    ):
        columns = list(dict.fromkeys(column for row in figures.values() for column in row))
        table(
            f"{title}. Milliseconds with {size}, then with {scales[1]} times each.",
            ("", *columns),
            ([name, *(_cell(row[column]) for column in columns)] for name, row in figures.items()),
        )


def in_a_shared_folder(scales: Sequence[int]) -> None:
    usual, large = (shared_folder.measure(scale) for scale in scales)
    rows = ((name, *(statistics.median(each[name]) for each in (usual, large))) for name in usual)
    table(
        f"Two conversations in a repository of {shared_folder.FILES} files, with "
        f"{shared_folder.TURNS} earlier turns each and codemods of {shared_folder.CHANGED} files, "
        f"then with {scales[1]} times each. Commands are whole processes.",
        ("", "usual", "large", "ratio"),
        ((name, ms(small), ms(big), f"{big / small:.1f}×") for name, small, big in rows),
    )
    found = dict(shared_folder.after_many_files(count := scaled(MANY_FILES)))
    usually = statistics.median(found["before"])
    table(
        f"Hooks around five commands, before and after another agent's made {count:,} files.",
        ("", *"12345", "over the median before"),
        (
            (when, *map(ms, times), f"{min(times) / usually:.1f} to {max(times) / usually:.1f}×")
            for when, times in found.items()
        ),
    )


def _cell(by_scale: dict[int, float]) -> str:
    return " / ".join(f"{each * 1000:,.{each < 0.01:d}f}" for each in by_scale.values())


def main() -> None:
    scales = (1, 2 if harness.quick else 10)
    every_route(scales)
    in_a_shared_folder(scales)
