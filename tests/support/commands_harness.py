"""Runs the commands for people in this process, which spares each test Python's start-up."""

import contextlib
import io
import json
from dataclasses import dataclass

import pytest

from casgate.server.cli import main


@dataclass
class Ran:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)


class Commands:
    def __init__(self, *options):
        self._options = options

    def __call__(self, *words):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                code = main([*map(str, words), *self._options])
            except SystemExit as stop:
                code = stop.code
        out.flush()
        return Ran(code, out.buffer.getvalue(), err.getvalue())

    def ok(self, *words):
        ran = self(*words, "--json")
        assert ran.code == 0, ran
        return ran.json


@pytest.fixture
def here(folder, monkeypatch):
    """The commands for people, run in `folder`."""
    monkeypatch.chdir(folder)
    return Commands()


@pytest.fixture
def cli(gate, request, workspace_name):
    """The commands for people on the workspace of `gate`, on each backend in turn."""
    if gate.workspace.access.roots != ("/",):
        return request.getfixturevalue("here")
    url = request.getfixturevalue("postgres").url
    return Commands("--store", url, "--workspace", workspace_name)
