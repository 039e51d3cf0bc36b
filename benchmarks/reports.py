"""How long the commands that only look take as whole processes, with a short and a long history."""

import contextlib
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from casgate.store.base.digest import digest_of
from casgate.store.base.records import Draft, VersionRow
from casgate.store.base.requests import Batch, Change
from casgate.store.db.tables import audit, blobs, codec, drafts, versions
from casgate.store.db.tables.sql import Sql
from casgate.store.workspace import Workspace

from . import harness
from .servers import CASGATE

_SIZES = (1000, 1_000_000)
_FILES = 200
_AGENTS = 8
_DAYS = 60
_MOST_MS = 120


def main() -> None:
    sizes = [harness.scaled(size) for size in _SIZES]
    with contextlib.ExitStack() as stack:
        folders = {size: stack.enter_context(harness.scratch()) for size in sizes}
        for size, folder in folders.items():
            _fill(folder, size)
        harness.table(
            f"Medians. The audit rows span {_DAYS} days and {_FILES} files in no repository. A "
            "tenth are conflicts with drafts, and the rest are versions.",
            ("command", "audit rows", *harness.TARGET),
            _rows(folders),
        )


def _rows(folders: dict[int, Path]) -> Iterator[Sequence[str]]:
    for command in ("log", "status", "diff 0.txt"):
        actions = {size: partial(_run, command, folder) for size, folder in folders.items()}
        for size, took in harness.in_turns(actions, turns=3).items():
            yield f"`{command}`", f"{size:,}", *harness.at_most(took * 1000, _MOST_MS, " ms")


def _run(command: str, folder: Path) -> None:
    words = [*CASGATE, *command.split(), "--store", harness.store_of(folder)]
    subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def _fill(top: Path, rows: int) -> None:
    """By the ledger's own calls, but in one transaction: a million real commits take an hour."""
    draw, numbers = random.Random(rows), dict[str, int]()
    workspace = Workspace.open([str(top)], str(harness.store_of(top)))
    with contextlib.closing(workspace), workspace.backend.transaction() as sql:
        start = time.time() - _DAYS * 86400
        for row in range(rows):
            # A few files get most of the writes.
            path = f"{top}/{int(_FILES * draw.random() ** 3)}.txt"
            when, agent = start + _DAYS * 86400 * row / rows, f"agent-{draw.randrange(_AGENTS)}"
            event = audit.Event(when, agent, "write_file_if_version", audit.WRITTEN, path, 2000)
            if draw.random() < 0.1:
                _refuse(sql, event._replace(outcome="conflict", draft=f"d-{row}"))
            else:
                numbers[path] = numbers.get(path, 0) + 1
                _write(sql, event, numbers[path])
        for path, number in numbers.items():
            Path(path).write_bytes(_text(number))


def _text(number: int) -> bytes:
    return f"counter: {number}\n".encode()


def _write(sql: Sql, event: audit.Event, number: int) -> None:
    text = _text(number)
    digest = digest_of(text)
    held = (len(text), digest, blobs.save(sql, digest, len(text), blobs.pack(text)), None)
    commit = audit.add(sql, event)
    versions.add(
        sql,
        VersionRow(0, event.path, number, commit, event.time, event.agent, "write", None, *held),
    )


def _refuse(sql: Sql, event: audit.Event) -> None:
    body = codec.pack_batch(Batch((Change("write", event.path, "new", "late\n"),)))
    draft = Draft(event.draft or "", event.agent, event.outcome, None, 2000, [event.path], body)
    drafts.add(sql, draft, event.time)
    audit.add(sql, event)
