"""Every tool by every route, and every command, on both backends and at two sizes."""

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
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from casgate.client import Client, Error, InProcess
from casgate.server.demo.wire import Wire
from casgate.store.workspace import Workspace

from .harness import WHOLE, scaled, scratch, store_of, table
from .http_client import MODERN, Connection
from .servers import CASGATE, SERVE_HTTP, http_server, postgres

SCALES = (1, 10)
RECORDS, FILES, VERSIONS = 150, 200, 50

Call = Callable[..., dict[str, Any]]
Times = dict[str, list[float]]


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


def write(path: str, content: str, version: str = "new") -> dict[str, str]:
    return {"action": "write", "path": path, "content": content, "expected_version": version}


def fill(call: Call, scale: int) -> None:
    paths = [f"src/part{n % 20}/unit{n}.py" for n in range(FILES * scale)]
    for start in range(0, len(paths), 500):
        changes = [
            write(path, f"# {path}\n" + "value = 1\n" * 150) for path in paths[start : start + 500]
        ]
        call("commit_changes", changes=changes)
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
    with contextlib.closing(
        Workspace.open(place.folders, place.store, name=place.workspace)
    ) as opened:
        token = opened.tokens.create("benchmark")[1]
    arguments = [*place.folders, *place.options()]
    with (
        Wire([*CASGATE, "serve", *arguments]) as wire,
        http_server([*SERVE_HTTP, *arguments], place.store) as (_, port),
        asyncio.Runner() as runner,
        Client(InProcess(*place.folders, store=place.store, workspace=place.workspace)) as client,
    ):
        connection = runner.run(Connection(port, token, MODERN).__aenter__())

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


def run_every_command(place: Place, spare: Path) -> Iterator[tuple[str, float]]:
    commands = [
        *("log", "show notes.md 9", "diff notes.md", "restore notes.md 9", "revert 1", "conflicts"),
        *("recover", "stats", "verify", "token list"),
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


def main() -> None:
    tools: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    commands: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    with postgres() as url:
        for backend, scale in itertools.product(("SQLite", "PostgreSQL")[: 1 + bool(url)], SCALES):
            with scratch() as folder:
                place = Place([str(folder)], str(store_of(folder)), None)
                if url and backend == "PostgreSQL":
                    place = Place([], url, f"scale{scale}")
                with routes(place) as calls:
                    fill(calls["stdio"], scale)
                    times: dict[str, Times] = defaultdict(lambda: defaultdict(list))
                    for turn, route in itertools.product(range(1 + scaled(10)), calls):
                        use_every_tool(calls[route], scale, f"{route}{turn}", times[route])
                for route, label in itertools.product(times, times["stdio"]):
                    median = statistics.median(times[route][label][1:])
                    tools[label][f"{backend}, {route}"][scale] = median
                for command, elapsed in run_every_command(place, folder.parent):
                    commands[command][backend][scale] = elapsed
    size = f"a plan of {RECORDS} records, {FILES} files and {VERSIONS} notes"
    for title, figures in (("Tools, medians", tools), ("Commands, as whole processes", commands)):
        columns = list(dict.fromkeys(column for row in figures.values() for column in row))
        table(
            f"{title}. Milliseconds with {size}, then with ten times each.",
            ("", *columns),
            ([name, *(_cell(row[column]) for column in columns)] for name, row in figures.items()),
        )


def _cell(seconds: dict[int, float]) -> str:
    return " / ".join(f"{each * 1000:,.{each < 0.01:d}f}" for each in seconds.values())
