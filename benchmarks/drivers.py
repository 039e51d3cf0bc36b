"""One way to read and to write on each server, by the tools that its own docs give for it."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from casgate.server.demo.wire import Wire, serve_command
from casgate.store.base.release import RELEASE

from .environments import Installed, from_npm, from_pypi
from .harness import read_whole, store_of

Change = Callable[[str], str]


class Driver(ABC):
    name: str
    installed: Installed

    def start(self, folder: Path) -> Wire:
        return Wire(self.installed.command)

    @abstractmethod
    def update(self, server: Wire, file: Path, change: Change) -> bool:
        """Reads the whole file and writes it back changed. True if that was acknowledged."""


class Editor(Driver):
    @abstractmethod
    def edit(self, server: Wire, file: Path, old: str, new: str) -> None: ...


class Casgate(Editor):
    name = "casgate"

    def __init__(self) -> None:
        self.installed = Installed([], RELEASE)

    def start(self, folder: Path) -> Wire:
        return Wire(serve_command(folder, store_of(folder)))

    def update(self, server: Wire, file: Path, change: Change) -> bool:
        text, held = read_whole(server, file.name)
        write = {"path": file.name, "content": change(text), "expected_version": held}
        return not server.call("write_file_if_version", **write).failed

    def edit(self, server: Wire, file: Path, old: str, new: str) -> None:
        server.call("edit_file", path=file.name, edits=[{"old_text": old, "new_text": new}]).ok()


class OneForm(Casgate):
    """Sends a result once, as casgate does for the clients that it knows."""

    name = "casgate, one result form"

    def start(self, folder: Path) -> Wire:
        return Wire([*serve_command(folder, store_of(folder)), "--results", "structured"])


class Filesystem(Editor):
    name = "filesystem"

    def __init__(self) -> None:
        self.installed = from_npm("@modelcontextprotocol/server-filesystem")

    def start(self, folder: Path) -> Wire:
        return Wire([*self.installed.command, folder])

    def update(self, server: Wire, file: Path, change: Change) -> bool:
        text = server.call("read_text_file", path=str(file)).ok().text
        return not server.call("write_file", path=str(file), content=change(text)).failed

    def edit(self, server: Wire, file: Path, old: str, new: str) -> None:
        server.call("edit_file", path=str(file), edits=[{"oldText": old, "newText": new}]).ok()


class TextEditor(Driver):
    """It has no whole write, so this is one patch over every line, with both of its hashes."""

    name = "mcp-text-editor"

    def __init__(self) -> None:
        self.installed = from_pypi(self.name, f"{self.name}>=1.2", self.name, python="3.13")

    def update(self, server: Wire, file: Path, change: Change) -> bool:
        wanted = [{"file_path": str(file), "ranges": [{"start": 1}]}]
        read = json.loads(server.call("get_text_file_contents", files=wanted).ok().text)[str(file)]
        (whole,) = read["ranges"]
        patch: dict[str, Any] = {key: whole[key] for key in ("start", "end", "range_hash")}
        patch["contents"] = change(whole["content"])
        write = {"file_path": str(file), "file_hash": read["file_hash"], "patches": [patch]}
        reply = server.call("patch_text_file_contents", **write)
        return not reply.failed and json.loads(reply.text)["result"] == "ok"


class Coherence(Driver):
    """Its loopback coordinator is a thread of the first server on a folder, and ends with it."""

    name = "agent-coherence"

    def __init__(self) -> None:
        self.installed = from_pypi(self.name, f"{self.name}[mcp]", "stale-write-guard-fs")

    def start(self, folder: Path) -> Wire:
        return Wire(self.installed.command, os.environ | {"SWG_ROOT": str(folder)})

    def update(self, server: Wire, file: Path, change: Change) -> bool:
        read = server.call("swg_read", path=file.name)
        if read.failed:
            server.call("swg_reacquire", path=file.name)
            return False
        content, held = change(read.fields["content"]), read.fields["version"]
        write = {"path": file.name, "new_content": content, "expected_version": held}
        return not server.call("swg_write_cas", **write).failed


class BareSdk(Driver):
    name = "bare SDK"

    def __init__(self) -> None:
        script = Path(__file__).with_name("bare_server.py")
        self.installed = Installed([sys.executable, "-P", script], version("mcp"))

    def update(self, server: Wire, file: Path, change: Change) -> bool:
        text = server.call("read", path=str(file)).ok().text
        return not server.call("write", path=str(file), content=change(text)).failed


DRIVERS = (Casgate, Filesystem, TextEditor, Coherence, BareSdk)
