"""Whether `log`, `stats` and the page's first view slow down as the store's history grows."""

import contextlib
import io
import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from starlette.datastructures import QueryParams

from casgate.server import cli
from casgate.server.ui.answers import overview, scan
from casgate.server.ui.query import Arguments
from casgate.store.base.digest import digest_of
from casgate.store.base.records import Draft, VersionRow
from casgate.store.base.requests import Batch, Change
from casgate.store.db.tables import audit, blobs, codec, drafts, versions
from casgate.store.db.tables.sql import Sql
from casgate.store.workspace import Workspace

from . import harness

_SIZES = (100_000, 1_000_000)
_FILES = 200
_AGENTS = 8
_DAYS = 60
_QUIET_ROWS = 100
_FOLDERS = {
    "busy": "has the newer half of the rows",
    "dormant": "has the older half",
    "quiet": f"has the oldest {_QUIET_ROWS}",
}


def main() -> None:
    small, large = sizes = [harness.scaled(size) for size in _SIZES]
    with contextlib.ExitStack() as stack:
        tops = {size: stack.enter_context(harness.scratch()) for size in sizes}
        for size, top in tops.items():
            _fill(top, size)

        def row(
            report: str, folder: str, action: Callable[[Path], object], turns: int
        ) -> list[str]:
            actions = {size: lambda top=top: action(top / folder) for size, top in tops.items()}
            took = harness.in_turns(actions, turns)
            times = [harness.ms(took[size]) for size in sizes]
            return [report, folder, *times, *harness.at_most(took[large] / took[small], 2)]

        reports = {
            "`log`": lambda folder: _command("log", folder),
            "`stats`": lambda folder: _command("stats", folder),
            "the page's first view": _first_view,
        }
        header = ("report", "folder", f"{small:,} rows", f"{large:,} rows", *harness.TARGET)
        harness.table(
            f"Audit rows over {_DAYS} days, a tenth of them conflicts with drafts and the rest "
            f"versions; {_FILES} files a folder. "
            + "; ".join(f"{name} {what}" for name, what in _FOLDERS.items())
            + ". Each opens the store anew, without Python's start-up.",
            header,
            (row(name, f, action, 10) for name, action in reports.items() for f in _FOLDERS),
        )
        harness.table(
            "The same as a process.",
            header,
            (row(f"`{c}`", "busy", lambda f, c=c: _process(c, f), 2) for c in ("log", "stats")),
        )


def _words(name: str, folder: Path) -> list[str]:
    return [name, str(folder), "--store", str(harness.store_of(folder.parent))]


def _command(name: str, folder: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert cli.main(_words(name, folder)) == 0 and "agent-" in printed.getvalue()


def _process(name: str, folder: Path) -> None:
    command = [sys.executable, "-m", "casgate.server", *_words(name, folder)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _first_view(folder: Path) -> None:
    workspace = Workspace.open([str(folder)], str(harness.store_of(folder.parent)))
    with contextlib.closing(workspace):
        scan(workspace, nothing := Arguments(QueryParams()))
        assert len(overview(workspace, nothing)["timeline"]["items"]) == 50


def _fill(top: Path, rows: int) -> None:
    """By the ledger's own calls, but in one transaction: a million real commits take an hour."""
    for name in _FOLDERS:
        (top / name).mkdir()
    draw, numbers = random.Random(rows), dict[str, int]()
    workspace = Workspace.open([str(top)], str(harness.store_of(top)))
    with contextlib.closing(workspace), workspace.backend.transaction() as sql:
        start = time.time() - _DAYS * 86400
        for row in range(rows):
            folder = "quiet" if row < _QUIET_ROWS else "dormant" if row < rows // 2 else "busy"
            # A few files get most of the writes.
            path = f"{top}/{folder}/{int(_FILES * draw.random() ** 3)}.txt"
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


if __name__ == "__main__":
    main()
