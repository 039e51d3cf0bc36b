"""Reads a shell command, to tell which files it will overwrite or change before it runs.

This is no sandbox. What it cannot follow makes the command `open_ended`, and its changes are then
found afterwards, by a look at the whole folder.
"""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from ..base.parse_trial import parses_in_time
from ..base.requests import Change
from .patch import changes_in
from .powershell import as_bash

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_MOST_BYTES = 2 * 1024 * 1024
_MOST_NAMES = 200
_MOST_WORD_CHARS = 1000
_MOST_NOTED = 4
_MOST_ROUNDS = 12
_WRITES_NOTHING = re.compile(
    r"cat|bat|head|tail|nl|less|more|[ef]?grep|rg|ls|tree|wc|echo|printf|pwd|sleep|test|\[|true|:"
    r"|false|exit|set|read|wait|diff|cmp|stat|file|which|type|cut|tr|jq|seq|date|du|ps|mkdir|chmod"
    r"|basename|dirname|realpath"
)
_WRITES_WITH = {
    "find": re.compile(r"-(delete|exec|ok|fprint|fls).*"),
    "sed": re.compile(r"(.*[^\w ])?[\dgpI ]*[wW] .*", re.DOTALL),
    "sort": re.compile(r"-\w*o.*|--output.*"),
    "awk": re.compile(r"-[if].*|.*(\bprintf?\b[^;}]*[>|]|system).*", re.DOTALL),
}
_GIT_LOOKS = {"status", "diff", "log", "show", "blame", "grep", "ls-files", "rev-parse", "add"}
_GIT_BRINGS = {"pull", "merge", "rebase", "cherry-pick", "am"}
_GIT_AROUND_A_PULL = {"fetch", "stash", "branch", "checkout", "switch", "push"}
_GIT_SURPRISES = {"commit", "push"}
"""These run the repository's own scripts."""
_FILE_NAME = re.compile(r"\w[\w@+./-]*[./][\w@+-]*[^\W\d][\w@+-]*")
_WRAPPERS = {"sudo", "env", "time", "command", "nice", "nohup", "exec", "timeout"}
_WRAPPER_WORD = re.compile(r"-.*|[^=]+=.*|[\d.]+[smh]?", re.DOTALL)
_IN_PLACE = re.compile(r"-[nErsuzp]*i.*|--in-place.*")
_POWERSHELL = re.compile(r"(pwsh|powershell)(\.exe)?", re.IGNORECASE)
_DEVICE = re.compile(r"/dev/(fd/)?[^/]+")
_OVERWRITING, _APPENDING = (">", ">|", "&>"), (">>", "&>>")
UNKNOWN = "\0"
"""This stands in a word for a part whose value is only known when the command runs."""
PATTERN = UNKNOWN + "\1"
"""A pattern follows its present matches, as a word that starts with this."""


class Step(NamedTuple):
    """Is one program's call."""

    folder: str
    words: list[str]


@dataclass(slots=True)
class Command:
    """Says what a command does to files. The paths are absolute, with links not yet followed."""

    overwrites: dict[str, str | None] = field(default_factory=dict[str, str | None])
    """This maps each file that is replaced whole to its new text, where the command spells it."""
    changes: set[str] = field(default_factory=set[str])
    """These are edited in place, appended to, moved away or removed."""
    edits: list[Change] = field(default_factory=list[Change])
    """A patch makes these changes to some of them."""
    folders: set[str] = field(default_factory=set[str])
    """These are moved away or removed, with all that is in them."""
    names: list[str] = field(default_factory=list[str])
    """These files exist, and are named anywhere in the command."""
    missing: list[str] = field(default_factory=list[str])
    """These relative paths look like those of files, but lead to nothing."""
    outputs: set[str] = field(default_factory=set[str])
    """These overwritten files take what a program prints."""
    in_background: bool = False
    programs: list[str] = field(default_factory=list[str])
    steps: list[Step] = field(default_factory=list[Step])
    open_ended: bool = False
    """It may change other files too."""
    scope: set[str] = field(default_factory=set[str])
    """Each program that may do so was given some of these folders to work on."""
    runs_scripts: bool = False
    """It runs a program whose effect on files its name does not tell, or takes in others' work."""
    brings: bool = False
    """It has git bring in texts that are not its own work."""
    does_more: bool = False
    """It may also change files that it does not name in another way."""

    def note(self) -> str:
        """Name the programs for the history. A word that is no program may be a password."""
        run_as = (os.path.join(at, w[0]) if "/" in w[0] else w[0] for at, w in self.steps)
        words = list(dict.fromkeys(run_as))[:_MOST_NAMES]
        found = (os.path.basename(w)[:30] for w in words if w.isprintable() and shutil.which(w))
        return ": ".join(filter(None, ["shell", ", ".join(islice(found, _MOST_NOTED))]))


def read_command(text: str, folder: str, *, in_powershell: bool = False) -> Command:
    if len(text.encode(errors="replace")) > _MOST_BYTES:
        return Command(open_ended=True)
    reader = _Reader(folder)
    try:
        reader.script((as_bash(text) if in_powershell else text).encode(errors="replace"))
    except RecursionError:
        reader.command.open_ended = True
    command = reader.command
    if command.open_ended:
        command.scope.clear()
    command.open_ended |= bool(command.scope)
    command.changes -= command.overwrites.keys()
    command.names = list(dict.fromkeys(command.names))[:_MOST_NAMES]
    return command


@cache
def _bash() -> "Language":
    import tree_sitter_bash  # Most servers never see a shell command.
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


class _Reader:
    def __init__(self, folder: str) -> None:
        self.command = Command()
        self._folder = folder
        self._rounds_left = _MOST_ROUNDS
        self._variables = {"HOME": os.path.expanduser("~")}
        self._given: list[str] = []
        """The last program was given these folders."""
        self._made_from: dict[str, list[str]] = {}
        """This maps each file that output is sent to, to the files that its command named."""

    def script(self, source: bytes) -> None:
        from tree_sitter import Parser

        if not parses_in_time("tree_sitter_bash.language", source):
            self.command.open_ended = self.command.runs_scripts = True
            return
        root = Parser(_bash()).parse(source).root_node
        self.command.open_ended |= root.has_error
        self._visit(root)

    def _visit(self, node: "Node") -> None:
        self.command.in_background |= any(child.type == "&" for child in node.children)
        if node.type in ("command", "redirected_statement"):
            self._statement(node)
        elif node.type == "variable_assignment":
            self._assign(node)
        elif node.type in ("subshell", "command_substitution"):
            folder = self._folder
            self._visit_all(node.named_children)
            self._folder = folder
        elif node.type == "for_statement" and (name := node.child_by_field_name("variable")):
            self._loop(node, _text(name))
        else:
            self._visit_all(node.named_children)

    def _loop(self, node: "Node", variable: str) -> None:
        """Read the body for each word that is spelled out, while there are rounds left."""
        self._name(words := self._words(node.children_by_field_name("value")))
        self._rounds_left -= len(words)
        is_known = words and self._rounds_left >= 0 and UNKNOWN not in "".join(words)
        for word in words if is_known else [UNKNOWN]:
            self._variables[variable] = word
            self._visit_all(node.named_children)

    def _visit_all(self, nodes: Sequence["Node"]) -> None:
        for node in nodes:
            self._visit(node)

    def _assign(self, node: "Node") -> None:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if name and value:
            self._visit(value)
            self._variables[_text(name)] = self._value(value)

    def _statement(self, node: "Node") -> None:
        redirects = [each for each in node.named_children if each.type.endswith("_redirect")]
        heredocs = [each for each in redirects if each.type == "heredoc_redirect"]
        # The grammar puts all that follows `<<EOF` on its line inside that redirect.
        inner = [child for each in heredocs for child in each.named_children]
        redirects += (each for each in inner if each.type == "file_redirect")
        # It also hangs the redirect in `a && b > f` on the whole list, though it is only b's.
        body = node.child_by_field_name("body") or node
        while body.type in ("list", "pipeline"):
            *earlier, body = body.named_children
            self._visit_all(earlier)
        named_before, content = len(self.command.names), None
        if body.type == "command":
            self._visit_all([each for each in body.named_children if each not in redirects])
            name, arguments = (body.children_by_field_name(each) for each in ("name", "argument"))
            # It also takes the words after a redirect's file for more of its files.
            arguments += (w for r in redirects for w in r.children_by_field_name("destination")[1:])
            words = self._words([*name, *arguments])
            given = self._heredoc(heredocs[0]) if heredocs else None
            self._run(words, given)
            content = given if words == ["cat"] else None
        elif body != node:
            self._visit(body)
        sources = self.command.names[named_before:]
        for redirect in redirects:
            if redirect.type == "file_redirect":
                self._redirect(redirect, content, sources)
        self._visit_all([each for each in inner if each not in redirects])

    def _heredoc(self, node: "Node") -> str | None:
        """Return a here-document's text, unless the shell would change it."""
        parts = {child.type: child for child in node.children}
        if "<<" not in parts or not {"heredoc_start", "heredoc_body"} <= parts.keys():
            return None
        body = parts["heredoc_body"]
        # The grammar leaves the first line's indentation and any blank lines out of the body.
        before = (node.text or b"")[: body.start_byte - node.start_byte].decode(errors="replace")
        text = before.partition("\n")[2] + _text(body)
        quoted = re.search(r"""['"\\]""", _text(parts["heredoc_start"]))
        return text if quoted or not re.search(r"[$`\\]", text) else None

    def _redirect(self, node: "Node", content: str | None, sources: list[str]) -> None:
        operator = next(child.type for child in node.children if not child.is_named)
        words = self._words(node.children_by_field_name("destination"))[:1]
        self._name(words)
        if operator in _APPENDING:
            self._change(words)
        elif operator in _OVERWRITING or (operator == ">&" and "".join(words).strip("-0123456789")):
            for path in self._targets(words):
                self._overwrite(path, None if node.child_by_field_name("descriptor") else content)
                self._made_from[path] = sources
                self.command.outputs.add(path)

    def _run(self, words: list[str], given: str | None) -> None:
        while words and os.path.basename(words[0]) in _WRAPPERS:
            words = words[1:]
            while words and _WRAPPER_WORD.fullmatch(words[0]):
                words = words[1:]
        if not words:
            return
        program, arguments = os.path.basename(words[0]), words[1:]
        options = [word for word in arguments if word.startswith("-")]
        operands = [word for word in arguments if not word.startswith("-")]
        self._name(operands)
        self.command.programs.append(program)
        self.command.steps.append(Step(self._folder, words))
        if program != "xargs":  # It works on what the program before it has found.
            self._given = [w for w in operands[:_MOST_NAMES] if w and os.path.isdir(self._path(w))]
        if program in ("cd", "pushd", "popd"):
            self._folder = self._path(operands[0]) if operands else UNKNOWN
        elif program == "tee" and _has(options, "a", "--append"):
            self._change(operands)
        elif program == "tee":
            for path in self._targets(operands):
                self._overwrite(path, given)
                self.command.outputs.add(path)
        elif program in ("cp", "mv"):
            self._copy(options, operands, moves=program == "mv")
        elif program in ("rm", "touch"):
            self._change(operands)
        elif program in ("sed", "perl") and any(map(_IN_PLACE.fullmatch, options)):
            self._change([word for word in operands if os.path.isfile(self._path(word))])
            self.command.open_ended |= any(UNKNOWN in word for word in operands)
            self.command.open_ended |= not self.command.changes
        elif program in ("bash", "sh", "zsh") and _has(options, "c") and operands:
            self._inner(operands[0])
        elif _POWERSHELL.fullmatch(program) and (code := _after_command_option(arguments)):
            self._inner(as_bash(code))
        elif program in ("apply_patch", "applypatch") and (patch := given or "".join(operands)):
            self._patch(patch)
        elif (program, *arguments[:1]) == ("casgate", "pull") or (
            program == "git" and self._brings(arguments)
        ):
            self.command.open_ended = self.command.brings = self.command.runs_scripts = True
        elif _may_write(program, arguments):
            self.command.scope.update(map(self._path, self._given))
            self.command.open_ended |= not self._given
            self.command.does_more |= program != "git" or _GIT_AROUND_A_PULL.isdisjoint(
                operands[:1]
            )
            self.command.runs_scripts |= program != "git" or bool(_GIT_SURPRISES & {*operands})

    def _inner(self, script: str) -> None:
        folder = self._folder
        self.script(script.encode())
        self._folder = folder

    def _patch(self, patch: str) -> None:
        changes = changes_in(patch, self._folder)
        self.command.open_ended |= not changes
        for change in changes:
            if change.action in ("write", "delete"):
                for path in self._targets([change.path]):
                    self._overwrite(path, change.content if change.action == "write" else None)
            else:
                self._change([change.path])
                self.command.edits += [change] * bool(change.edits and UNKNOWN not in change.path)
                for path in self._targets([change.destination] if change.destination else []):
                    self._overwrite(path, None)

    def _brings(self, arguments: list[str]) -> bool:
        """Tell a pull, a merge, a change of branch or a stash's return from other git commands."""
        while arguments and arguments[0].startswith("-"):
            arguments = arguments[2 if arguments[0] in ("-C", "-c") else 1 :]
        options = [word for word in arguments if word.startswith("-")]
        verb, *rest = [word for word in arguments if not word.startswith("-")] or [""]
        if verb in ("checkout", "switch"):
            wipes = "--" in options or _has(options, "f", "--force") or any(map(self._exists, rest))
            return len(rest) > any(_has(options, letter) for letter in "bBcC") and not wipes
        return verb in _GIT_BRINGS or (verb == "stash" and rest[:1] in (["pop"], ["apply"]))

    def _exists(self, word: str) -> bool:
        return (path := self._path(word)) == UNKNOWN or os.path.exists(path)

    def _copy(self, options: list[str], operands: list[str], *, moves: bool) -> None:
        if _has(options, "t"):
            operands = [*operands[1:], *operands[:1]]
        if len(operands) < 2 or any(each.startswith("--target") for each in options):
            self.command.open_ended = True
            return
        if moves:
            self._change(operands[:-1])
        last = self._path(operands[-1])
        into_folder = os.path.isdir(last) or operands[-1].endswith("/")
        for source in map(self._path, operands[:-1]):
            self.command.open_ended |= os.path.isdir(source)
            target = os.path.join(last, os.path.basename(source)) if into_folder else last
            # `jq . f > tmp && mv tmp f` is an edit of the file as it is now.
            if _has(options, "n", "--no-clobber") or target in self._made_from.get(source, ()):
                self._change([target])
            else:
                for path in self._targets([target]):
                    self._overwrite(path, None)

    def _overwrite(self, path: str, content: str | None) -> None:
        once = path not in self.command.overwrites and path not in self.command.changes
        self.command.overwrites[path] = content if once else None

    def _change(self, words: list[str]) -> None:
        self.command.folders.update(filter(os.path.isdir, map(self._path, words[:_MOST_NAMES])))
        for path in self._targets(words):
            self.command.changes.add(path)
            if path in self.command.overwrites:
                self.command.overwrites[path] = None

    def _targets(self, words: list[str]) -> list[str]:
        """Return the files that the words name. A folder or an unknown name could be any."""
        paths = [path for path in map(self._path, words) if not _DEVICE.fullmatch(path)]
        files = [path for path in paths if UNKNOWN not in path and not os.path.isdir(path)]
        self.command.open_ended |= len(files) < len(paths) or len(files) > _MOST_NAMES
        return files[:_MOST_NAMES]

    def _name(self, words: list[str]) -> None:
        for word in (word for word in words[:_MOST_NAMES] if len(word) < _MOST_WORD_CHARS):
            if os.path.isfile(path := self._path(word)):
                self.command.names.append(path)
            elif len(word) < _MOST_NAMES and _FILE_NAME.fullmatch(word) and not os.path.isdir(path):
                self.command.missing.append(word)

    def _path(self, word: str) -> str:
        path = os.path.join(self._folder, word)
        return UNKNOWN if UNKNOWN in path else os.path.normpath(path)

    def _words(self, nodes: Sequence["Node"]) -> list[str]:
        words: list[str] = []
        for node in nodes:
            word = self._value(node)
            bare = [node] if node.type == "word" else node.children
            is_pattern = any(
                each.type == "word" and re.search("[*?]", _text(each)) for each in bare
            )
            if is_pattern and UNKNOWN not in word + self._folder:
                found = sorted(islice(glob.iglob(word, root_dir=self._folder), _MOST_NAMES + 1))
                # Files that the command itself makes may match as well.
                words += [*found, PATTERN + word]
            elif node.type == "command_name" and _text(node).startswith("$"):
                words += word.split()
            else:
                words.append(word)
        return words

    def _value(self, node: "Node") -> str:
        text = _text(node)
        if node.type in ("word", "number"):
            return UNKNOWN if "{" in text else os.path.expanduser(re.sub(r"\\(.)", r"\1", text))
        if node.type == "raw_string":
            return text[1:-1]
        if node.type == "string" and not re.search("[$`]", text):
            return "".join(shlex.split(text)) if not node.has_error else UNKNOWN
        if node.type == "string_content":
            return text
        if node.type in ("string", "concatenation", "command_name"):
            return "".join(map(self._value, node.named_children))
        if node.type in ("simple_expansion", "expansion"):
            name = text.strip("${}")
            return self._folder if name == "PWD" else self._variables.get(name, UNKNOWN)
        return UNKNOWN


def _after_command_option(arguments: list[str]) -> str:
    starts = (at for at, word in enumerate(arguments, 1) if word.lower() in ("-c", "-command"))
    return " ".join(arguments[next(starts, len(arguments)) :])


def _has(options: list[str], letter: str, long: str = "") -> bool:
    return any(each == long or (each[:2] != "--" and letter in each) for each in options)


def _may_write(program: str, arguments: list[str]) -> bool:
    if program == "git":
        return not arguments or arguments[0] not in _GIT_LOOKS or "--output" in "".join(arguments)
    if program in _WRITES_WITH:
        return any(map(_WRITES_WITH[program].fullmatch, arguments))
    return not _WRITES_NOTHING.fullmatch(program)
