"""Public repositories, cloned once into the cache. None of their text is in this project."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from . import harness
from .environments import Unavailable
from .harness import CACHE

NAMES = (
    "pallets/flask",
    "python-trio/trio",
    "mochajs/mocha",
    "colinhacks/zod",
    "clap-rs/clap",
    "gin-gonic/gin",
    "google/gson",
    "sinatra/sinatra",
    "guzzle/guzzle",
)
_MODIFIED = re.compile(r":100\d+ 100\d+ (\w+) (\w+) M\0([^\0]+)\0")


class Repository:
    def __init__(self, name: str) -> None:
        self.name = name
        self.path = CACHE / "repositories" / name.replace("/", "+")
        if not self.path.exists():
            print(f"Cloning {name} into {self.path}", file=sys.stderr)
            clone = ["git", "clone", "--quiet", "--bare", f"https://github.com/{name}", self.path]
            if subprocess.run(clone, check=False).returncode:
                raise Unavailable(f"{name} could not be cloned")

    def git(self, *arguments: str | Path) -> bytes:
        command = ["git", "-C", self.path, *arguments]
        return subprocess.run(command, capture_output=True, check=True).stdout

    def changes(self) -> list[tuple[str, str, str]]:
        """Return the old blob, the new one and the path of each change outside merges."""
        recent = ["-n", "100"] if harness.quick else []
        log = self.git("log", "--raw", "-z", "--no-abbrev", "--no-renames", "--format=", *recent)
        return list(dict.fromkeys(_MODIFIED.findall(log.decode(errors="replace"))))

    def blobs(self, names: list[str]) -> Iterator[bytes | None]:
        """Yield the bytes of each object, or None if the clone lacks it."""
        command = ["git", "-C", self.path, "cat-file", "--batch"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
            assert git.stdin and git.stdout
            for name in names:
                git.stdin.write(name.encode() + b"\n")
                git.stdin.flush()
                size = git.stdout.readline().split()[-1]
                yield git.stdout.read(int(size) + 1)[:-1] if size.isdigit() else None
