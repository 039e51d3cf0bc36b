"""Recognises the folders in which coding agents keep their transcripts, logins and caches."""

import os

_IN_HOME = (
    *("/.claude/", "/.codex/", "/.gemini/", "/.cursor/", "/.copilot/", "/.pi/"),
    *("/.local/share/opencode/", "/.cache/claude-cli-nodejs/"),
)


def is_clients_own(folder: str) -> bool:
    """The path ends in `/`. A project's folder of the same name is an ordinary one."""
    if not folder.endswith(_IN_HOME):
        return False
    home = os.path.realpath(os.path.expanduser("~")).replace(os.sep, "/")
    return folder.removeprefix(home.rstrip("/")) in _IN_HOME
