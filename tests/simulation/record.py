"""Gathers what a run has left: its calls, its files, and its history as new servers tell it."""

import base64
import os
from dataclasses import dataclass
from pathlib import Path

from .server import Server
from .texts import PATHS, marks_in


@dataclass(eq=False)
class Version:
    path: str
    number: int
    commit: int | None
    agent: str
    action: str
    notes: set[str]
    text: str | None
    before: "Version | None"

    def __str__(self):
        return f"{self.path} number {self.number}"


class Record:
    def __init__(self, world, agents, stores):
        self.weather, self.outsider = world.weather, world.outsider
        self.calls = [call for agent in agents for call in agent.calls]
        self.histories = {}
        """The versions in each store, by path and number."""
        self.drafts = {}
        """The dry run of the draft of each refused call."""
        # A server may change files as it starts, so all start before any is asked.
        servers = {store: Server(world.folder, store) for store in stores}
        for store, server in servers.items():
            history = self.histories[store] = _history(server)
            for v in history.values():
                world.log(f"{v}, commit {v.commit}: {v.action} by {v.agent} {v.notes} {v.text!r}")
            for call in self.calls:
                if call.agent.store == store and call.error and (draft := call.reply.get("draft")):
                    self.drafts[call] = server.ask(
                        "resolve_conflict", draft=draft, dry_run=True
                    ).text
        found = [path for path in Path(world.folder).rglob("*") if path.is_file()]
        names = {os.path.relpath(path, world.folder): path for path in sorted(found)}
        self.files = {
            name: path.read_bytes().decode(errors="replace") for name, path in names.items()
        }
        self.modes = {name: path.stat().st_mode & 0o777 for name, path in names.items()}
        spares = Path(world.disk.root).glob("*.work/.casgate-*")
        self.spares = [path.read_text(errors="replace") for path in spares]
        self.versions = [each for history in self.histories.values() for each in history.values()]
        world.log(f"finds {self.files}")

    def versions_by(self, call):
        return [each for each in self.versions if call.mark in each.notes]


def _history(server):
    # A read has each file's last change from outside recorded with its text.
    files = server.ask("read_files", paths=list(PATHS)).data["files"]
    present = [file["path"] for file in files if "error" not in file]
    listed = server.ask("list_versions", limit=1000).data["versions"]
    rows = {(row["path"], row["number"]): row for row in listed}
    # The listing leaves out the version in which a file was first seen.
    for path in {*(path for path, _ in rows), *present}:
        first = rows.get(min((key for key in rows if key[0] == path), default=None), {})
        if "moved_from" not in first:
            rows.setdefault((path, 1), {"agent": "outside", "action": "seen"})
    history, last = {}, {}
    for (path, number), row in sorted(rows.items()):
        reply = server.ask("read_file", path=path, at=number, encoding="base64")
        if not reply.is_error:
            text = base64.b64decode(reply.data["content"]).decode(errors="replace")
        elif row["action"] == "seen":
            continue
        else:
            assert "is its removal" in reply.text, reply.text
            text = None
        facts = (
            row.get("commit"),
            row["agent"],
            row["action"],
            marks_in((row.get("note") or "").lower()),
        )
        history[path, number] = last[path] = Version(path, number, *facts, text, last.get(path))
    return history
