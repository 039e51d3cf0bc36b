"""Drives casgate with the MCP Inspector's CLI: list the tools, write, read, and conflict.

The arguments are the Inspector's command, such as: npx @modelcontextprotocol/inspector@2
"""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

TOOL_COUNT = 15


def inspect(scratch: Path, era: str, *options: str) -> dict:
    """Each call starts a new server, and versions hold across them."""
    server = [shutil.which("casgate"), "serve", str(scratch / "work")]
    settings = ["-e", f"CASGATE_STORE={scratch / 'store' / 'versions.db'}", "--protocol-era", era]
    settings += ["--connect-timeout", "60000", "--format", "json"]
    # The Inspector would otherwise keep its own files under the home folder.
    own = {"MCP_CATALOG_PATH": "catalog.json", "MCP_CLIENT_CONFIG_PATH": "client.json"}
    done = subprocess.run(
        [*sys.argv[1:], "--cli", *server, *settings, *options],
        env=os.environ | {name: str(scratch / file) for name, file in own.items()},
        capture_output=True,
        text=True,
    )
    result = json.loads(done.stdout or "{}").get("result")
    if result is None or bool(done.returncode) != result.get("isError", False):
        sys.exit(f"The Inspector exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    if "--strict" in options and done.stderr.strip():
        sys.exit(f"The Inspector finds fault with a schema:\n{done.stderr}")
    return result


def call(scratch: Path, era: str, tool: str, **arguments: str) -> dict:
    pairs = [f"{name}={value}" for name, value in arguments.items()]
    options = ["--method", "tools/call", "--tool-name", tool, "--tool-arg", *pairs]
    return inspect(scratch, era, *options)["structuredContent"]


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"Expected {wanted!r}, and got {found!r}.")


def check(scratch: Path, era: str) -> None:
    (scratch / "work").mkdir()
    expect(len(inspect(scratch, era, "--method", "tools/list", "--strict")["tools"]), TOOL_COUNT)
    write = partial(call, scratch, era, "write_file_if_version", path="note.txt")
    first = write(content="one", expected_version="new")
    read = call(scratch, era, "read_file", path="note.txt")
    expect((read["content"], read["version"]), ("one", first["version"]))
    second = write(content="two", expected_version=read["version"])
    stale = write(content="three", expected_version=read["version"])
    expect((stale["error"], stale["current_number"]), ("conflict", second["number"]))
    expect((scratch / "work" / "note.txt").read_text(), "two")
    print(f"{era} protocol: {TOOL_COUNT} tools, a write, a read and a conflict.")


if len(sys.argv) < 2:
    sys.exit(__doc__)
for protocol_era in ("legacy", "modern"):
    with TemporaryDirectory() as folder:
        check(Path(folder), protocol_era)
