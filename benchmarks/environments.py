"""Installs each peer from its package, once, in an environment of its own under the cache."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .harness import CACHE


class Unavailable(Exception):
    """This machine cannot install or run the peer. The message says why."""


class Installed(NamedTuple):
    command: list[str | Path]
    version: str


def from_pypi(name: str, requirement: str, script: str, python: str | None = None) -> Installed:
    home = CACHE / name
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    done = home / "installed-version"
    if not done.exists():
        print(f"Installing {requirement} in {home}", file=sys.stderr)
        _run(_find_python(python) if python else sys.executable, "-m", "venv", "--clear", home)
        _run(programs / "python", "-m", "pip", "install", "--quiet", requirement)
        query = f"import importlib.metadata as m; print(m.version({name!r}))"
        done.write_text(_run(programs / "python", "-c", query))
    return Installed([programs / script], done.read_text())


def from_npm(package: str) -> Installed:
    home = CACHE / package.rpartition("/")[2]
    folder = home / "node_modules" / package
    # npm writes this file last.
    if not (home / "package-lock.json").exists():
        print(f"Installing {package} in {home}", file=sys.stderr)
        _run("npm", "install", "--no-audit", "--no-fund", "--prefix", home, package)
    manifest = json.loads((folder / "package.json").read_bytes())
    (script,) = manifest["bin"].values()
    # Not through npx or a shim, whose start-up and memory are not the server's.
    return Installed([_run("node", "-p", "process.execPath"), folder / script], manifest["version"])


def _find_python(version: str) -> str:
    for question in _ways_to_find_python(version):
        try:
            return _run(*question)
        except Unavailable:
            continue
    raise Unavailable(f"it needs Python {version}, which neither PATH, pyenv nor uv has")


def _ways_to_find_python(version: str) -> Iterator[list[str | Path]]:
    # A pyenv shim is on the PATH even when it cannot run, so each candidate is tried.
    where = ["-c", "import sys; print(sys.executable)"]
    yield [f"python{version}", *where]
    if shutil.which("pyenv"):
        for program in Path(_run("pyenv", "root")).glob(f"versions/*/bin/python{version}"):
            yield [program, *where]
    yield ["uv", "python", "find", "--system", version]


def _run(program: str | Path, *arguments: str | Path) -> str:
    if not (found := shutil.which(program)):
        raise Unavailable(f"{program} is not installed")
    result = subprocess.run([found, *arguments], capture_output=True, text=True, check=False)
    if result.returncode:
        raise Unavailable(f"{program} failed: {result.stderr.strip()[-500:]}")
    return result.stdout.strip()
