"""Counts the characters that a model sends and receives for whole jobs, here and with the peer.

The peer is the official filesystem server. It cannot search inside files, so it is told where the
work is, and reads only the shorter of the head and the tail that reaches it. Both servers must
leave the same bytes.
"""

import base64
import io
import json
import random
import re
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from casgate.server.demo.wire import Reply, Wire
from casgate.store.merge.outline import outline

from . import harness
from .drivers import Casgate, Filesystem
from .repositories import Repository

_SOURCES = {
    "pallets/flask": ("3.1.2", "src", "pyproject.toml"),
    "sinatra/sinatra": ("v4.1.1", "lib"),
}
_LONG_FILE = "lib/sinatra/base.rb"
_OLD_NAME, _NEW_NAME = "_split_blueprint_path", "_blueprint_name_chain"


class Model:
    """Makes calls, and counts each tool's name, its arguments and the text of its result."""

    def __init__(self, server: Wire, folder: Path) -> None:
        self._server, self.folder = server, folder
        self.chars = self.chars_to_change = 0

    def call(self, tool: str, /, **arguments: Any) -> Reply:
        reply = self._server.call(tool, **arguments).ok()
        sent = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        cost = len(tool) + len(sent) + len(reply.text)
        self.chars += cost
        self.chars_to_change += cost * (not tool.startswith(("read", "search")))
        return reply

    def knows(self, path: str) -> str:
        """Give the script a file's text for free, to play a model that makes no mistake."""
        return (self.folder / path).read_bytes().decode()


class Job(NamedTuple):
    name: str
    ours: Callable[[Model], object]
    peers: Callable[[Model], object]
    runs: int = 1
    max_share: float = 1.0
    max_chars: int | None = None


def peer_replaces(model: Model, path: str, old: str, new: str, start: int, end: int) -> None:
    """Read the least that shows a span, and replace each `old`, which the peer does one by one."""
    text = model.knows(path)
    if end <= len(text) - start:
        model.call("read_text_file", path=path, head=text.count("\n", 0, end - 1) + 1)
    else:
        model.call("read_text_file", path=path, tail=text.count("\n", start) + 1)
    edits = [{"oldText": old, "newText": new}] * text.count(old, start, end)
    model.call("edit_file", path=path, edits=edits)


def peer_replaces_once(model: Model, path: str, old: str, new: str) -> None:
    start = model.knows(path).index(old)
    peer_replaces(model, path, old, new, start, start + len(old))


def rename() -> Job:
    def ours(model: Model) -> None:
        matches = model.call("search_files", pattern=_OLD_NAME).fields["matches"]
        edits = [{"old_text": _OLD_NAME, "new_text": _NEW_NAME, "replace_all": True}]
        changes = [
            {"action": "edit", "path": path, "expected_version": version, "edits": edits}
            for path, version in {each["path"]: each["version"] for each in matches}.items()
        ]
        assert len(changes) == 3
        model.call("commit_changes", changes=changes)

    def peers(model: Model) -> None:
        for file in sorted(model.folder.rglob("*.py")):
            text = model.knows(path := file.relative_to(model.folder).as_posix())
            if _OLD_NAME in text:
                span = text.index(_OLD_NAME), text.rindex(_OLD_NAME) + len(_OLD_NAME)
                peer_replaces(model, path, _OLD_NAME, _NEW_NAME, *span)

    return Job("Rename a function in three files of Flask", ours, peers, max_chars=2500)


def rewrite_functions(text: str) -> Job:
    lines = text.split("\n")
    units = [each for each in outline(_LONG_FILE, text) if 8 <= each.last - each.first < 40]
    texts = {each.address: "\n".join(lines[each.first - 1 : each.last]) for each in units}
    addresses = [each.address for each in units]
    functions = [
        (address, old)
        for address, old in texts.items()
        if addresses.count(address) == 1
        and len(re.findall(r"^ *(?:def|class|module) ", old, re.M)) == 1
        and "def " in old
    ]
    chosen = functions[:: len(functions) // 10][:10]

    def rewritten(old: str) -> str:
        return "\n".join(line and f"{line} # new" for line in old.split("\n"))

    def ours(model: Model) -> None:
        for address, _ in chosen:
            read = model.call("read_file", path=_LONG_FILE, unit=address).fields
            edits = [{"unit": address, "new_text": rewritten(read["content"])}]
            model.call("edit_file", path=_LONG_FILE, edits=edits, expected_version=read["version"])

    def peers(model: Model) -> None:
        for _, old in chosen:
            peer_replaces_once(model, _LONG_FILE, old, rewritten(old))

    name = f"Rewrite one method of Sinatra's {len(lines) - 1:,}-line `base.rb`"
    return Job(name, ours, peers, len(chosen), 0.2)


def cell_source(number: int, verb: str) -> list[str]:
    return [f"part{number} = frame[frame.group == {number}]\n", f"part{number}.{verb}()"]


def notebook() -> str:
    draw = random.Random(1)
    cells: list[dict[str, Any]] = []
    for number in range(6):
        plot = {"image/png": base64.b64encode(draw.randbytes(44_000)).decode()}
        outputs = [{"data": plot, "metadata": {}, "output_type": "display_data"}] * (
            number in (2, 4)
        )
        cell = {"cell_type": "code", "execution_count": number, "id": f"{draw.getrandbits(32):08x}"}
        cells.append(
            cell | {"metadata": {}, "outputs": outputs, "source": cell_source(number, "plot")}
        )
    whole = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(whole, indent=1) + "\n"


def change_cells() -> Job:
    def ours(model: Model) -> None:
        for number in range(6):
            read = model.call("read_file", path="plots.ipynb", outline=True).fields
            new = "".join(cell_source(number, "hist"))
            edits = [{"unit": read["outline"][number]["unit"], "new_text": new}]
            model.call(
                "edit_file", path="plots.ipynb", edits=edits, expected_version=read["version"]
            )

    def peers(model: Model) -> None:
        for number in range(6):
            peer_replaces_once(model, "plots.ipynb", f"part{number}.plot", f"part{number}.hist")

    return Job("Change one cell of a notebook with two plots", ours, peers, 6, 0.2)


def plan() -> str:
    titles = harness.prose(40_000).splitlines()[:300]
    return "# Plan\n" + "".join(
        f"\n## Phase {n // 20 + 1}\n\n" * (n % 20 == 0) + f"- [ ] T{n + 1}: {title[13:]}\n"
        for n, title in enumerate(titles)
    )


def small_edits(name: str, path: str, edits: list[tuple[str, str, str]], max_share: float) -> Job:
    """Each edit has a pattern that finds its line, an old text and a new text."""

    def ours(model: Model) -> None:
        for pattern, old, new in edits:
            model.call("search_files", pattern=pattern, path=path)
            model.call("edit_file", path=path, edits=[{"old_text": old, "new_text": new}])

    def peers(model: Model) -> None:
        for _, old, new in edits:
            peer_replaces_once(model, path, old, new)

    return Job(name, ours, peers, len(edits), max_share)


def add_to_log() -> Job:
    def peers(model: Model) -> None:
        model.call("read_text_file", path="log.txt", tail=2)
        end = model.knows("log.txt")[-12:]
        model.call(
            "edit_file", path="log.txt", edits=[{"oldText": end, "newText": end + "Done.\n"}]
        )

    def ours(model: Model) -> None:
        model.call("append_file", path="log.txt", content="Done.\n")

    return Job("Add a line to a log", ours, peers)


def create() -> Job:
    new = {"path": "notes.md", "content": harness.prose(2000)}
    return Job(
        "Create a file of 2 KB",
        lambda model: model.call("write_file_if_version", **new, expected_version="new"),
        lambda model: model.call("write_file", **new),
    )


def fill(folder: Path) -> None:
    for name, parts in _SOURCES.items():
        with tarfile.open(fileobj=io.BytesIO(Repository(name).git("archive", *parts))) as archive:
            archive.extractall(folder, filter="data")
    made = {"plots.ipynb": notebook(), "plan.md": plan(), "log.txt": harness.prose(20_000)}
    for name, text in made.items():
        (folder / name).write_bytes(text.encode())


def jobs(model: Model) -> list[Job]:
    ticks = [(f"T{n}:", f"[ ] T{n}:", f"[x] T{n}:") for n in range(15, 300, 30)]
    setting = ("requires-python", '">=3.9"', '">=3.10"')
    return [
        rename(),
        rewrite_functions(model.knows(_LONG_FILE)),
        change_cells(),
        small_edits("Tick one task of a plan of 300", "plan.md", ticks, 0.2),
        small_edits("Change a setting in Flask's `pyproject.toml`", "pyproject.toml", [setting], 1),
        add_to_log(),
        create(),
    ]


def contents(folder: Path) -> dict[Path, bytes]:
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def rows(ours: Model, peer: Model) -> Iterator[list[object]]:
    for job in jobs(ours):
        before = contents(ours.folder)
        for model, work in ((ours, job.ours), (peer, job.peers)):
            model.chars = model.chars_to_change = 0
            work(model)
        assert before != contents(ours.folder) == contents(peer.folder), job.name
        share = ours.chars / peer.chars
        met = share <= job.max_share and ours.chars <= (job.max_chars or ours.chars)
        target = f"≤ {job.max_chars:,}" if job.max_chars else f"≤ {job.max_share:g}×"
        costs = (
            f"{each.chars // job.runs:,} ({each.chars_to_change // job.runs:,})"
            for each in (ours, peer)
        )
        yield [job.name, *costs, f"{share:.2f}×", target, harness.verdict(met)]


def main() -> None:
    peer = Filesystem()
    with harness.scratch() as one, harness.scratch() as other:
        for folder in (one, other):
            fill(folder)
        with Casgate().start(one) as gate, peer.start(other) as plain:
            harness.table(
                f"Characters sent and received, beside filesystem {peer.installed.version}. In "
                "brackets is the call that makes the change.",
                ("job", "casgate", "filesystem", *harness.TARGET),
                rows(Model(gate.greet(), one), Model(plain.greet(), other)),
            )
