"""Reads what a git repository's settings say of ignored files and of hooks.

It reads the settings itself: git may be missing, and a subprocess for each write would be slow.
Where git would take the last of several values, or include a file only on a condition, all count.
"""

import os
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ..base.git import Repository
from ..base.paths import join, parent
from . import browse, names

_MAX_CONFIG_FILES = 50
_LINE = re.compile(
    r"""^[ \t]* (?: \[ (?P<section>[\w.-]+) (?:"(?:\\.|[^"\\\n])*"|[^\]\n])* \] [ \t]* )?
        (?: (?P<key>[\w-]+) [ \t]*=[ \t]* (?P<value>(?:"(?:\\.|[^"\\\n])*"|\\.|[^#;\n])*) )?""",
    re.MULTILINE | re.VERBOSE,
)
_QUOTING = re.compile(r'\\(.)|"')


class GitSettings(NamedTuple):
    """All of these are absolute paths, and need not exist."""

    own: list[str]
    """These are git's own folders, and the files that hold its settings."""
    ignore_files: list[str]
    """These apply besides the `.gitignore` files. The strongest comes first."""
    hook_folders: list[str]


def settings_of(repository: Repository) -> GitSettings:
    home = os.path.expanduser("~")
    user = join(os.environ.get("XDG_CONFIG_HOME") or join(home, ".config"), "git")
    top, folders = repository.top, list(dict.fromkeys((repository.git_dir, repository.common_dir)))
    configs = [
        *(join(each, "config") for each in folders),
        *(join(each, "config.worktree") for each in folders[:1]),
        os.environ.get("GIT_CONFIG_GLOBAL") or join(home, ".gitconfig"),
        join(user, "config"),
        os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
    ]
    ignores = [join(each, "info/exclude") for each in folders]
    hooks = [join(each, "hooks") for each in folders]
    included: list[str] = []
    for config in configs:  # It grows as includes are found.
        for name, value in _parsed(_text(config)):
            if name == "core.excludesfile":
                ignores.append(_located(top, value))
            elif name == "core.hookspath":
                hooks.append(_located(top, value))
            elif name in ("include.path", "includeif.path") and len(configs) < _MAX_CONFIG_FILES:
                included.append(_located(parent(config), value))
                configs.append(included[-1])
    return GitSettings([*folders, *included], [*ignores, join(user, "ignore")], hooks)


def _located(folder: str, name: str) -> str:
    return names.real_path(os.path.join(folder, os.path.expanduser(name)))


@lru_cache(64)
def _parsed(text: str) -> list[tuple[str, str]]:
    section, entries = "", list[tuple[str, str]]()
    for line in _LINE.finditer(text.replace("\r\n", "\n").replace("\\\n", "")):
        section = line["section"] or section
        if line["key"] and (value := _QUOTING.sub(r"\1", line["value"].strip())):
            entries.append((f"{section}.{line['key']}".lower(), value))
    return entries


def _text(path: str) -> str:
    """Return the text of a small file of git's, or nothing. It may be a link."""
    if os.access(path, os.R_OK):
        with suppress(OSError):
            if isinstance(data := browse.contents(names.real_path(path)), bytes):
                return data.decode("utf-8-sig", "replace").replace("\0", "")
    return ""
