"""Matches patterns in git's syntax. pathspec translates them, and they are tried many at once."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from unicodedata import normalize

from .chunks import chunks
from .errors import GateError
from .limits import MAX_PATH_CHARS
from .paths import printable
from .regex import Test, compile_test, translate

_MAX_ALTERNATIVES = 64
# Many more at once would outgrow the engine's cache of states, and slow it a hundredfold.
_PATTERNS_PER_TEST = 64
_BRACES = re.compile(r"(?<!\\)\{([^{},]*,[^{}]*)\}")
_ALL_INSIDE = re.compile(r"/\*\*(/?) *\Z")
# pathspec would strip these, and turn the usual pattern for macOS's `Icon\r` into `Icon`.
_LAST_CONTROL = re.compile(r"[\t\r]\Z")


class Patterns:
    """Matches a name itself, and never what is below it. A folder's name ends in `/`."""

    def __init__(self, lines: Iterable[str], *, any_case: bool = False) -> None:
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        regexes: list[tuple[bool, str]] = []
        for line in lines:
            # As in git, a malformed pattern matches nothing.
            with suppress(ValueError):
                line = _ALL_INSIDE.sub(r"/**/*\1", normalize("NFC", line[:MAX_PATH_CHARS]))
                line = _LAST_CONTROL.sub(r"[\g<0>]", line)
                regex, selects = GitIgnoreSpecPattern.pattern_to_regex(line)
                if regex:
                    regexes.append((bool(selects), translate(regex)))
        self._tests = [
            (test, selects)
            for selects, run in groupby(reversed(regexes), key=itemgetter(0))
            for chunk in chunks([regex for _, regex in run], _PATTERNS_PER_TEST)
            for test in _tests_for(chunk, "is" if any_case else "s")
        ]

    def __bool__(self) -> bool:
        return bool(self._tests)

    def verdict(self, name: str) -> bool | None:
        """Return whether the last pattern that matches selects the name, or None if none does."""
        if not name.isascii():
            name = normalize("NFC", printable(name))
        for test, selects in self._tests:
            if test(name):
                return selects
        return None


class Glob:
    """Matches names relative to a folder against a caller's pattern, which may have `{a,b}`."""

    def __init__(self, glob: str, folder_names: Iterable[str]) -> None:
        """A pattern may also start with one of the folder's own names."""
        self._negated = glob.startswith("!")
        forms = [re.sub(r"\A\./", "/", each) for each in _expand_braces(glob.removeprefix("!"))]
        stems = [name.rstrip("/") + "/" for name in folder_names]
        forms += [
            "/" + each[len(stem) :] for each in forms for stem in stems if each.startswith(stem)
        ]
        # Only in a .gitignore does `#` start a comment.
        self._names = Patterns(re.sub(r"\A#", r"\\#", each) for each in forms)
        self._folders = Patterns(above for each in forms for above in _folders_above(each))
        if not self._names:
            raise GateError(
                "invalid_arguments", "`glob` is malformed. Examples: *.py, src/**/*.{js,ts}."
            )

    def selects(self, name: str) -> bool:
        return bool(self._names.verdict(name)) != self._negated

    def may_select_below(self, folder: str) -> bool:
        if self._negated:
            return not self._names.verdict(folder)
        return bool(self._folders.verdict(folder))


def _tests_for(regexes: Sequence[str], flags: str) -> list[Test]:
    """Compile the patterns as one, or else each alone, without those that are malformed."""
    whole = "|".join(each if each.startswith("^") else ".*" + each for each in regexes)
    try:
        return [compile_test(f"^(?{flags}:{whole})$")]
    except ValueError:
        return [t for each in regexes if len(regexes) > 1 for t in _tests_for([each], flags)]


def _expand_braces(glob: str) -> list[str]:
    done: list[str] = []
    pending = [glob]
    while pending:
        if braces := _BRACES.search(each := pending.pop()):
            start, end = each[: braces.start()], each[braces.end() :]
            pending += (start + middle + end for middle in braces[1].split(","))
        else:
            done.append(each)
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            raise GateError("too_large", f"`glob` has over {_MAX_ALTERNATIVES} alternatives.")
    return done


def _folders_above(glob: str) -> list[str]:
    """Return patterns for the folders that may hold a pattern's matches."""
    if "/" not in glob.rstrip("/"):
        return ["*/"]
    parts = glob.strip("/").split("/")
    if len(parts) > 8:
        parts[7:] = ["**"]
    last = len(parts) if parts[-1] == "**" else len(parts) - 1
    return [f"/{'/'.join(parts[:count])}/" for count in range(1, last + 1)]
