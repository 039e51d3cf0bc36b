"""Finds a place for staged and displaced files, out of the sight of git and other tools.

They must be on their target's file system, so the places are tried in turn: beside the store, in
the repository's `.git`, and beside the target under a name that git is told to ignore.
"""

import os
from contextlib import suppress

from ..base.git import repository_of
from ..base.paths import join
from ..system import platform

_PATTERN = b".casgate-*.tmp*"


class Scratch:
    def __init__(self, store: str) -> None:
        self.folder = store + ".work"
        self._unreachable: set[tuple[str, str]] = set()

    def prepare(self) -> None:
        """Make the store's own folder, which git ignores even if the store is in a repository."""
        if not os.path.exists(ignore := join(self.folder, ".gitignore")):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            with open(ignore, "wb") as file:
                file.write(b"*\n")

    def place_for(self, folder: str, device: int, *, new_file: bool) -> str:
        """Return where to keep files on their way into a folder, or out of it."""
        if self._suits(self.folder, folder, device, new_file):
            return self.folder
        git_dir = (repository := repository_of(folder)) and repository.git_dir
        if git_dir and self._suits(git_dir, folder, device, new_file):
            return git_dir if os.access(git_dir, os.W_OK) else hidden_from_git(folder)
        return hidden_from_git(folder)

    def rule_out(self, place: str, folder: str) -> None:
        """Note that files cannot be renamed between the two, as between two mounts of one disk."""
        self._unreachable.add((place, folder))

    def _suits(self, place: str, folder: str, device: int, new_file: bool) -> bool:
        return (
            (place, folder) not in self._unreachable
            and os.stat(place).st_dev == device
            and (not new_file or platform.make_files_alike(place, folder))
        )


def hidden_from_git(folder: str) -> str:
    """Have git ignore the temporary names in a folder, and return the folder."""
    if repository := repository_of(folder):
        # Where this cannot be written, git cannot stage anything either.
        with suppress(OSError):
            os.makedirs(info := join(repository.common_dir, "info"), exist_ok=True)
            with open(join(info, "exclude"), "a+b") as exclude:
                exclude.seek(0)
                if _PATTERN not in (text := exclude.read()).splitlines():
                    exclude.write(b"\n" * (text[-1:] not in b"\n") + _PATTERN + b"\n")
    return folder
