"""Adapts the plugin of OpenCode, which cuts a result before any hook sees it."""

import os
import re

from ...store.base.requests import Edit
from ...store.workspace import Call
from .events import Json, text_in
from .plugin import Plugin

# The project's instructions may follow the numbered lines.
_PAGE = re.compile(r"<path>(.*)</path>\n<type>file</type>\n<content>\n((?:\d+: .*\n)*)")
_NUMBER = re.compile(r"^(\d+): ", re.MULTILINE)


class OpenCode(Plugin):
    client = "opencode"

    def describe(self, call: Call, given: Json, folder: str) -> Call | None:
        if call.tool == "bash":
            folder = os.path.join(folder, text_in(given, "workdir"))
            return call.running(text_in(given, "command"), folder)
        if call.tool == "apply_patch":
            return call.patching(text_in(given, "patchText"), folder)
        path = os.path.join(folder, text_in(given, "filePath"))
        if call.tool == "edit":
            old, new = text_in(given, "oldString"), text_in(given, "newString")
            return call.editing(path, Edit(old, new, bool(given.get("replaceAll"))))
        return call.writing(path, text_in(given, "content")) if call.tool == "write" else None

    def page(self, given: Json, output: str, folder: str) -> tuple[str, str, int] | None:
        if not (page := _PAGE.match(output)):
            return None
        first = _NUMBER.match(page[2])
        return page[1], _NUMBER.sub("", page[2]), int(first[1]) if first else 1
