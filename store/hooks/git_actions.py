"""Reads what a shell command's git and `rm` would do to uncommitted files, without running them."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, product, takewhile
from typing import Literal, NamedTuple

from ..base.git import Repository, repository_of
from ..base.paths import join, within
from .shell import PATTERN, UNKNOWN, Step, read_command

Effect = Literal[
    "stage", "unstage", "commit", "stash", "unstash", "drop", "wipe", "remove", "move", "switch"
]
States = frozenset[str]
STAGED, UNSTAGED, UNTRACKED = (frozenset([each]) for each in ("staged", "unstaged", "untracked"))
TRACKED = STAGED | UNSTAGED
ANY, NONE, IGNORED = TRACKED | UNTRACKED, frozenset[str](), frozenset(["ignored"])

_DEEPEST_ALIAS = 5
_MOST_ACTIONS = 200
_MOST_REMOVED = 1000
_NO_ALIASES = re.compile(r"status|diff|log|show|blame|grep|branch|fetch|push|(ls|rev)-[a-z]+|")
"""No alias can take the name of git's own verb, so these need no look at the settings."""
_MAKES_REPOSITORY = ("init", "clone", "worktree")
_TAKES_VALUE = {
    "": "-C -c --git-dir --work-tree --namespace",
    "commit": "-m -F -C -c -t --message --file --author --date --fixup --squash --trailer",
    "stash": "-m --message",
    "checkout": "-b -B --orphan",
    "switch": "-c -C --create --force-create --orphan",
    "restore": "-s --source",
    "clean": "-e --exclude",
    **dict.fromkeys(("pull", "merge", "rebase"), "-m -s -X -x --message --strategy --onto --exec"),
}


class Action(NamedTuple):
    effect: Effect
    repository: Repository
    folder: str
    pathspecs: tuple[str, ...] = ()
    """These start at `folder`. With none, it concerns the whole working tree."""
    states: States = ANY
    """It concerns the files that have a change of one of these kinds."""
    revision: str | None = None
    """It makes the files like this commit's, switches to this branch, or drops this stash."""
    with_index: bool = False
    """A commit takes all that is staged as well."""
    reach: Literal["files", "folders", "repositories"] = "folders"
    """`git clean` enters untracked folders, and the repositories in them, only if told to."""
    message: str | None = None
    pulls: tuple[str, ...] | None = None
    """`casgate pull` does its main job with these operands, and takes nobody's changes away."""
    clean: tuple[str, ...] = ()
    """A `git clean` has these arguments. All are flags, patterns or pathspecs."""

    @property
    def names(self) -> list[str]:
        """Return the paths that its pathspecs spell out."""
        names = (join(self.folder, each.removeprefix(":(literal)")) for each in self.pathspecs)
        return [os.path.normpath(each).replace(os.sep, "/") for each in names]

    @property
    def named(self) -> list[str]:
        """Return `names`, unless some of them may be what the shell has matched to a pattern."""
        return [] if any(each.startswith(":(glob)") for each in self.pathspecs) else self.names


class _Words:
    """Splits a verb's arguments into options and operands."""

    def __init__(self, verb: str, words: Sequence[str]) -> None:
        self.options: dict[str, list[str]] = {}
        self.operands: list[str] = []
        self.dashes: int | None = None
        """This many operands stand before `--`."""
        takes_value, rest = _TAKES_VALUE.get(verb, "").split(), iter(words)
        for word in rest:
            if word == "--":
                self.dashes = len(self.operands)
                self.operands += rest
            elif word == "-" or not word.startswith("-"):
                self.operands += [word] if verb else [word, *rest]
            elif word.startswith("--"):
                name, sign, value = word.partition("=")
                value = next(rest, "") if name in takes_value and not sign else value
                self.options.setdefault(name, []).append(value)
            else:
                for end, letter in enumerate(word[1:], 2):
                    values = self.options.setdefault(f"-{letter}", [])
                    if f"-{letter}" in takes_value:
                        values.append(word[end:] or next(rest, ""))
                        break
                    values.append("")
        if "--pathspec-from-file" in self.options:
            self.dashes = len(self.operands)
            self.operands.append(UNKNOWN)

    def values(self, names: str) -> list[str]:
        return [value for name in names.split() for value in self.options.get(name, ())]

    def has(self, names: str) -> bool:
        return bool(self.values(names))


def actions_in(steps: Sequence[Step], start: str) -> list[Action]:
    """`start` is the command's first folder, which stands in for one that is not known."""
    return list(islice(_Reader(_real(start)).read(steps, 0), _MOST_ACTIONS)) if steps else []


class _Reader:
    def __init__(self, start: str) -> None:
        self._start = start
        self._has_made_repository = False
        self._settings: Callable[[Repository], dict[str, str]] = cache(_settings)

    def read(self, steps: Sequence[Step], depth: int) -> Iterator[Action]:
        for folder, words in steps:
            if os.path.basename(words[0]) == "xargs" and "git" in words:
                words = [*words[words.index("git") :], UNKNOWN]
            program, arguments = os.path.basename(words[0]), words[1:]
            if program == "git":
                yield from self._git(folder, arguments, depth)
            elif program == "casgate" and arguments[:1] == ["commit"]:
                yield from self._own_commit(_Words(program, arguments))
            elif program == "rm":
                yield from self._removals(folder, _Words(program, [*map(_undotted, arguments)]))
            elif program == "find" and not {"-delete", "rm"}.isdisjoint(arguments):
                yield from self._removals(folder, _Words("rm", ["--", *_found(arguments)]))

    def _git(self, folder: str, arguments: Sequence[str], depth: int) -> Iterator[Action]:
        outer = _Words("", arguments)
        verb, *rest = outer.operands or [""]
        folder = os.path.join(folder, *outer.values("-C"))
        self._has_made_repository |= verb in _MAKES_REPOSITORY
        is_elsewhere = self._has_made_repository and (
            UNKNOWN in folder or _real(folder) != self._start
        )
        if is_elsewhere or _NO_ALIASES.fullmatch(verb) or depth > _DEEPEST_ALIAS:
            return
        folder = _real(self._start if UNKNOWN in folder else folder)
        if not (repository := os.path.isdir(folder) and repository_of(folder)):
            return
        given = {k.lower(): v for k, _, v in (each.partition("=") for each in outer.values("-c"))}

        def setting(key: str) -> str:
            return (self._settings(repository) | given).get(key, "")

        base, words = Action("wipe", repository, folder), _Words(verb, rest)
        if verb in _VERBS:
            if not words.has("-h --help --dry-run" + " -n" * (verb != "commit")):
                yield from _VERBS[verb](base, words)
        elif verb in ("pull", "merge", "rebase"):
            yield from _bring(base, verb, words, setting)
        elif (alias := setting(f"alias.{verb}".lower())).startswith("!"):
            script = read_command(f"{alias[1:]} {shlex.join(rest)}", repository.top)
            yield from self.read(script.steps, depth + 1)
        elif alias:
            with suppress(ValueError):
                yield from self._git(folder, [*shlex.split(alias), *rest], depth + 1)

    def _own_commit(self, words: _Words) -> Iterator[Action]:
        """It takes nobody else's work by mistake, but goes to the current branch too."""
        is_here = words.has("--by") and not words.has("--branch --dry-run")
        if is_here and (repository := repository_of(self._start)):
            yield Action("commit", repository, self._start, states=NONE)

    def _removals(self, folder: str, words: _Words) -> Iterator[Action]:
        """Unlike git, `rm` mostly gets a word that is not known for a temporary file."""
        found: dict[Repository, list[str]] = {}
        is_recursive = words.has("-r -R --recursive")
        sweeps = is_recursive or any(each.startswith(PATTERN) for each in words.operands)
        for word in words.operands[:_MOST_REMOVED]:
            if UNKNOWN in (path := os.path.join(folder, word.removeprefix(PATTERN))) or not word:
                continue
            above, name = os.path.split(path.rstrip("/"))
            path = _real(path) if name in (".", "..") else join(_real(above), name)
            stays = os.path.isdir(path) and not is_recursive
            # A folder above the project takes that along.
            inner = self._start if within(self._start, path) else path
            if not stays and (repository := repository_of(inner)):
                magic = "glob" if word.startswith(PATTERN) else "literal"
                found.setdefault(repository, []).append(f":({magic}){repository.name_of(path)}")
        for repository, pathspecs in found.items():
            states = ANY | IGNORED if sweeps else ANY
            yield Action("remove", repository, repository.top, tuple(pathspecs), states)


def _settings(repository: Repository) -> dict[str, str]:
    found = repository.ask("config", "-z", "--get-regexp", r"^alias\.|\.autostash$|^pull\.rebase$")
    rows = (row.partition("\n") for row in os.fsdecode(found or b"").split("\0"))
    return {key: value if sign else "true" for key, sign, value in rows}


def _undotted(word: str) -> str:
    """The shell's `*` matches no name that starts with a dot, but git's does."""
    return re.sub(r"(?<=[\1/])\*(?!\*)", "[!.]*", word) if word.startswith(PATTERN) else word


def _real(path: str) -> str:
    return os.path.realpath(path).replace(os.sep, "/")


def _on(base: Action, effect: Effect, words: Sequence[str], states: States) -> Action:
    """A part of a word that is not known may be anything."""
    pathspecs: list[str] = []
    for word in words:
        if word.startswith(PATTERN):
            pathspecs += (f":(glob){word.removeprefix(PATTERN)}{end}" for end in ("", "/**"))
        else:
            pathspecs.append(":/" if word.startswith(UNKNOWN) else word.replace(UNKNOWN, "*"))
    return base._replace(effect=effect, pathspecs=tuple(pathspecs), states=states)


def _split(base: Action, words: _Words) -> tuple[str | None, list[str]]:
    """Tell a revision from paths. Without `--`, git takes a word for a path if that exists."""
    first, *rest = words.operands or [""]
    if words.dashes is not None:
        return first if words.dashes else None, words.operands[words.dashes :]
    is_path = UNKNOWN in first or "*" in first or os.path.lexists(join(base.folder, first))
    is_deleted = not is_path and base.repository._replace(top=base.folder).objects([f":./{first}"])
    return (None, words.operands) if is_path or is_deleted else (first, rest)


def _add(base: Action, words: _Words) -> Iterator[Action]:
    if not words.has("-N --intent-to-add") and (
        words.operands or words.has("-A --all -u --update")
    ):
        yield _on(base, "stage", words.operands, TRACKED if words.has("-u --update") else ANY)


def _commit(base: Action, words: _Words) -> Iterator[Action]:
    states = TRACKED if words.operands or words.has("-a --all") else NONE
    is_only = (words.operands or words.has("-o --only")) and not words.has("-i --include")
    message = "\n\n".join(words.values("-m --message"))
    yield _on(base, "commit", words.operands, states)._replace(
        with_index=not is_only, message=message if message and UNKNOWN not in message else None
    )


def _stash(base: Action, words: _Words) -> Iterator[Action]:
    verb, *paths = words.operands if words.operands and words.dashes != 0 else ["", *words.operands]
    states = ANY if words.has("-u --include-untracked -a --all") else TRACKED
    states |= IGNORED if words.has("-a --all") else NONE
    if verb in ("", "push", "save"):
        paths = [] if verb == "save" else paths
        yield _on(base, "stash", paths, STAGED if words.has("-S --staged") else states)
    elif verb == "apply":
        yield base._replace(effect="unstash", states=NONE)
    elif verb in ("drop", "clear"):
        number = re.search(r"\d+", "".join(paths) or "0") if verb == "drop" else None
        yield base._replace(
            effect="drop", states=NONE, revision=number and f"stash@{{{number[0]}}}"
        )


def _reset(base: Action, words: _Words) -> Iterator[Action]:
    if words.has("--hard --merge"):
        states = TRACKED if words.has("--hard") else STAGED
        yield base._replace(states=states, revision=next(iter(words.operands), None))
    elif not words.has("--soft"):
        yield _on(base, "unstage", _split(base, words)[1], STAGED)


def _checkout(base: Action, words: _Words) -> Iterator[Action]:
    revision, paths = _split(base, words)
    if paths and not words.has(_TAKES_VALUE["checkout"]):
        yield _on(base, "wipe", paths, TRACKED if revision else UNSTAGED)._replace(
            revision=revision
        )
    else:
        yield from _switch(base, words)


def _switch(base: Action, words: _Words) -> Iterator[Action]:
    if words.has("-f --force --discard-changes"):
        yield base._replace(states=TRACKED)
    target, *_ = [*words.values(f"-b -B {_TAKES_VALUE['switch']}"), *words.operands, "HEAD"]
    if words.has("-d --detach") or target not in ("HEAD", base.repository.branch()):
        yield base._replace(effect="switch", revision=target)


def _restore(base: Action, words: _Words) -> Iterator[Action]:
    revision, is_staged = next(iter(words.values("-s --source")), None), words.has("-S --staged")
    if is_staged and not words.has("-W --worktree"):
        yield _on(base, "unstage", words.operands, STAGED)
    elif words.operands:
        states = TRACKED if revision or is_staged else UNSTAGED
        yield _on(base, "wipe", words.operands, states)._replace(revision=revision)


def _clean(base: Action, words: _Words) -> Iterator[Action]:
    if not (force := words.values("-f --force")):
        return
    states = IGNORED if words.has("-X") else UNTRACKED | IGNORED if words.has("-x") else UNTRACKED
    action = _on(base, "wipe", words.operands, states)
    patterns = [each for each in words.values("-e --exclude") if UNKNOWN not in each]
    flags = ["-f"] * len(force) + [each for each in ("-d", "-x", "-X") if words.has(each)]
    kept = (each.rstrip("/") for each in patterns)
    kept = (each.lstrip("/") if "/" in each else f"**/{each}" for each in kept)
    excluded = [f":(top,exclude,glob){each}{end}" for each in kept for end in ("", "/**")]
    reach = "repositories" if len(force) > 1 else "folders"
    yield action._replace(
        pathspecs=(*(action.pathspecs or ["."]), *excluded),
        clean=(*flags, *(f"--exclude={each}" for each in patterns), "--", *action.pathspecs),
        reach=reach if words.operands or words.has("-d") else "files",
    )


def _rm(base: Action, words: _Words) -> Iterator[Action]:
    if words.operands and not words.has("--cached"):
        # Without force, git refuses to remove a changed file.
        yield _on(
            base, "remove", words.operands, TRACKED if words.has("-f --force") else frozenset()
        )


def _mv(base: Action, words: _Words) -> Iterator[Action]:
    if len(words.operands) > 1:
        yield _on(base, "move", words.operands[:-1], ANY)


_VERBS: dict[str, Callable[[Action, _Words], Iterator[Action]]] = {
    "add": _add,
    "stage": _add,
    "commit": _commit,
    "stash": _stash,
    "reset": _reset,
    "checkout": _checkout,
    "switch": _switch,
    "restore": _restore,
    "clean": _clean,
    "rm": _rm,
    "mv": _mv,
}


def _bring(
    base: Action, verb: str, words: _Words, setting: Callable[[str], str]
) -> Iterator[Action]:
    def is_on(key: str, default: bool = False) -> bool:
        name = key.partition(".")[2]
        value = setting(key).lower() not in ("", "false", "no", "off", "0") or default
        return words.has(f"--{name}") or (value and not words.has(f"--no-{name}"))

    if words.has("--abort --skip"):
        yield base._replace(states=TRACKED if verb == "rebase" else STAGED)
    elif not words.has("--continue --quit"):
        rebases = verb == "rebase" or (verb == "pull" and is_on("pull.rebase", words.has("-r")))
        known = tuple(each for each in words.operands if UNKNOWN not in each)
        stashes = is_on("rebase.autostash" if rebases else "merge.autostash")
        yield base._replace(
            effect="stash", states=TRACKED if stashes else NONE, pulls=known[: 1 + (verb == "pull")]
        )


def _found(words: Sequence[str]) -> list[str]:
    """Return patterns for the files of a `find`, if it picks them by name, type and depth alone."""
    places = list(takewhile(lambda word: not word.startswith(("-", "!", "(")), words))
    tests = takewhile(lambda word: not word.startswith("-exec"), words[len(places) :])
    names, below, ends = list[str](), "**/", ("", "/**")
    for word in tests:
        if word == "-name":
            names.append(next(tests, ""))
        elif word == "-maxdepth":
            below = "" if next(tests, "") == "1" else below
        elif word == "-type":
            ends = {"f": ("",), "d": ("/**",)}.get(next(tests, ""), ())
        elif word == "-mindepth":
            next(tests, "")
        elif word not in ("-depth", "-print", "-delete", "-o", "(", ")"):
            return []
    # Only `rm` takes a folder with what is in it.
    ends = [each for each in ends if not each or "rm" in words]
    wanted = product(places or ["."], names or ["*"], ends)
    return [f"{PATTERN}{place}/{below}{name}{end}" for place, name, end in wanted]
