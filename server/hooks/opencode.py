"""Adapts the plugin of OpenCode, which cuts a result before any hook sees it."""

import os
import re
import sys

from ...store.base.requests import Change, Edit
from ...store.workspace import Call, changes_in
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
            call = call._replace(command=text_in(given, "command"), folder=folder)
            return call._replace(in_powershell=sys.platform == "win32")
        if call.tool == "apply_patch":
            return call._replace(changes=tuple(changes_in(text_in(given, "patchText"), folder)))
        if call.tool not in ("write", "edit"):
            return None
        path = os.path.join(folder, text_in(given, "filePath"))
        new = text_in(given, "content" if call.tool == "write" else "newString")
        if call.tool == "edit" and (old := text_in(given, "oldString")):
            edit = Edit(old, new, bool(given.get("replaceAll")))
            return call._replace(changes=(Change("edit", path, edits=(edit,)),))
        return call._replace(changes=(Change("write", path, content=new),))

    def page(self, given: Json, output: str, folder: str) -> tuple[str, str, int] | None:
        if not (page := _PAGE.match(output)):
            return None
        first = _NUMBER.match(page[2])
        return page[1], _NUMBER.sub("", page[2]), int(first[1]) if first else 1
