"""Adapts the extension of pi, which cuts a result before any hook sees it."""

import os
import re
import sys
from collections.abc import Iterator
from unicodedata import normalize

from ...store.base.requests import Edit
from ...store.workspace import Call
from .events import Json, path_of_url, text_in
from .plugin import Plugin

_ADVICE = re.compile(r"\n\n\[(Showing lines |\d+ more lines ).*Use offset=\d+ to continue\.\]\Z")
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_BEFORE_HOUR = re.compile(r" (?=[AP]M\.)", re.IGNORECASE)
_DRIVE = re.compile(r"\A/(?:mnt/|cygdrive/)?([a-z])(?:/|\Z)", re.IGNORECASE)


class Pi(Plugin):
    client = "pi"
    one_conversation = True

    def describe(self, call: Call, given: Json, folder: str) -> Call | None:
        if call.tool in ("bash", "powershell"):
            return call.running(given["command"], folder, in_powershell=call.tool == "powershell")
        if call.tool == "write":
            return call.writing(_path(given["path"], folder), given["content"])
        if call.tool == "edit":
            edits = (Edit(each["oldText"], each["newText"]) for each in given["edits"])
            return call.editing(_existing(given["path"], folder), *edits)
        return None

    def page(self, given: Json, output: str, folder: str) -> tuple[str, str, int] | None:
        first = max(1, int(given.get("offset") or 1))
        return _existing(text_in(given, "path"), folder), _ADVICE.sub("", output), first


def _path(name: str, folder: str) -> str:
    if sys.platform == "win32":
        name = _DRIVE.sub(r"\1:/", name)
    if name.startswith(("~/", f"~{os.sep}")):
        name = os.path.expanduser(name)
    return os.path.normpath(os.path.join(folder, path_of_url(name)))


def _existing(name: str, folder: str) -> str:
    """Where a name leads to nothing, pi tries other ways to spell it."""
    paths = [_path(each, folder) for each in _spellings(path_of_url(name))]
    return next(filter(os.path.lexists, paths), paths[0])


def _spellings(name: str) -> Iterator[str]:
    for each in (name, _ODD_SPACE.sub(" ", name)):
        decomposed = normalize("NFD", each)
        yield from (each, _BEFORE_HOUR.sub("\u202f", each), decomposed)
        yield from (form.replace("'", "\u2019") for form in (each, decomposed))
