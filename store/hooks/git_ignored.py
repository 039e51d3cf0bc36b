"""Finds the files that git ignores and that no tool would make again, such as `.env`."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import translate
from functools import cached_property

from ..base.git import Repository
from ..base.paths import join, parent, upwards

_TOOLS_FOLDERS = """
    node_modules bower_components vendor deps Pods .venv venv .tox .nox .eggs *.egg-info .terraform
    build [._]build build[-_]* cmake-build-* CMakeFiles dist dist-* out target bin obj lib es esm
    cjs gen generated __generated__ site _site public storybook-static zig-out DerivedData _
    .next .nuxt .output .svelte-kit .astro .turbo .vite .angular .docusaurus .expo .gradle .deps
    .libs .dart_tool .stack-work *[Cc]ache* .hypothesis .benchmarks .ipynb_checkpoints
    coverage htmlcov .nyc_output test-results playwright-report log logs
"""
_TOOLS_FILES = """
    *.py[cod] *.[oad] *.l[oa] *.so *.so.[0-9]* *.dylib *.dll *.exe *.class *.jar *.whl *.wasm
    *.map *.min.js *.min.css *.d.ts *.tsbuildinfo *.lock *-lock.json *-lock.yaml _version.py *cache
    .coverage .coverage.* coverage.* junit.xml lcov.info *.gcda *.gcno *.out *.aux *.toc
    *.log *.log.[0-9]* *.pid *.tmp *.orig *.rej *.sw[op] *~ .DS_Store Thumbs.db
"""
_PLACEHOLDERS = (".gitignore", ".gitkeep", ".keep")
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe")


class IgnoredFiles:
    """Tools' output is known by its usual names. git does not even enter their folders."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def matching(self, folder: str, pathspecs: Sequence[str]) -> set[str]:
        """A repository inside this one comes as a whole, and ends in `/`."""
        words = (
            "ls-files",
            "-z",
            "--others",
            "--full-name",
            *(f"-x{each}" for each in self._of_tools),
        )
        names = self._repository._replace(top=folder).names(*words, "--", *pathspecs)
        paths = (join(self._repository.top, name) for name in names)
        return {path for path in paths if path not in self._unignored and not _is_compiled(path)}

    def outermost(self, path: str) -> str:
        """Return the largest folder around a file that holds only ignored ones, or the file."""
        return next(each for each in upwards(path) if parent(each) in self._sources)

    def pattern_for(self, path: str) -> str:
        """Return the line of a `.gitignore` that matches just this path."""
        name = self._repository.name_of(path)
        return "/" + "".join(f"\\{each}" if each in "\\*?[ " else each for each in name)

    @cached_property
    def _unignored(self) -> set[str]:
        words = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return {join(self._repository.top, name) for name in self._repository.names(*words)}

    @cached_property
    def _sources(self) -> set[str]:
        """Return the folders that hold a file which is not ignored."""
        folders = {parent(path) for path in self._unignored if not path.endswith(_PLACEHOLDERS)}
        return {above for each in (self._repository.top, *folders) for above in upwards(each)}

    @cached_property
    def _of_tools(self) -> list[str]:
        """Return the lines of a `.gitignore` for tools' output, of which the last match counts."""
        folders = _TOOLS_FOLDERS.split()
        is_alike = re.compile("|".join(map(translate, folders))).match
        inside = self._sources.difference(upwards(self._repository.top))
        return [
            *_TOOLS_FILES.split(),
            "!*/",  # `*.d` must not take the folder `conf.d`.
            *(f"{each}/" for each in folders),
            # A `lib` that holds the project's own files is no tool's.
            *(f"!{self.pattern_for(each)}/" for each in inside if is_alike(os.path.basename(each))),
        ]


def _is_compiled(path: str) -> bool:
    with suppress(OSError):
        if os.access(path, os.X_OK) and os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(4) in _COMPILED
    return False
