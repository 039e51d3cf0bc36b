"""Rewrites a PowerShell command as the bash that would do the same to files. It is never run."""

import re
import shlex

# A string or comment that is never closed reaches to the end, which keeps the scan linear.
_TOKEN = re.compile(
    r"""@(['"])\r?\n.*?(?:\n\1@|\Z)|<#.*?(?:#>|\Z)|#[^\n]*|`\r?\n|&&|\|\||[\d*]?>&\d|[\d*]?>>?"""
    r"""|[;|(){}\n]|(?:'[^']*'?|"(?:[^"`]|`.)*+"?|`.|[^\s;|&(){},>'"`])++""",
    re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'?|"((?:[^"`]|`.)*+)"?""", re.DOTALL)
_DOT_NET = re.compile(r"\[(?:System\.)?IO\.File\]::WriteAll\w+\(", re.IGNORECASE)
_REDIRECT = re.compile(r"[\d*]?>>?")
_UNKNOWN = '"$_"'
_CMDLETS = {
    "tee": "set-content sc out-file tee-object tee clear-content clc export-csv",
    "tee -a": "add-content ac",
    "touch": "new-item ni",
    "cp": "copy-item copy cpi cp",
    "mv": "move-item move mi mv",
    "rm": "remove-item del erase ri rm rd rmdir",
    "cd": "set-location sl chdir cd push-location",
    "cat": "get-content gc cat type",
    "echo": "write-output write-host get-childitem gci dir select-string select-object",
}
_PROGRAMS = {name: program for program, names in _CMDLETS.items() for name in names.split()}
_PATHS = ("-path", "-literalpath", "-filepath")
_SWITCHES = ("-force", "-append", "-noclobber", "-nonewline", "-recurse", "-raw", "-passthru")


def as_bash(text: str) -> str:
    lines: list[str] = []
    taken_in: set[str] = set()
    nested: list[list[str]] = [[]]
    for token in [*(m[0] for m in _TOKEN.finditer(_DOT_NET.sub("(Set-Content ", text))), ";"]:
        if token in ("(", "{"):
            nested[-1].append(_UNKNOWN)
            nested.append([])
        elif token in (";", "\n", "|", "&&", "||", ")", "}"):
            lines.append(_statement(nested[-1], taken_in, passes_on=token in ("|", ")")))
            nested[-1] = []
            if token in (")", "}") and len(nested) > 1:
                nested.pop()
        elif _REDIRECT.fullmatch(token):
            nested[-1].append(token.lstrip("*0123456789"))
        elif not re.match(r"<?#|`\r?\n|[\d*]?>&", token):
            nested[-1].append(_word(token))
    return "\n".join(lines)


def _word(token: str) -> str:
    if token.lower() == "$null":
        return "/dev/null"
    if token.startswith(("@'", '@"')):
        return _UNKNOWN
    word = _QUOTED.sub(lambda found: found[1] or found[2] or "", token).replace("\\", "/")
    if "$" in word and not token.startswith("'"):
        return f'"{word}"' if re.fullmatch(r"[\w$ ./-]+", word) else _UNKNOWN
    return word if re.fullmatch(r"[\w./*?~:=-]+", word) else shlex.quote(word)


def _statement(words: list[str], taken_in: set[str], *, passes_on: bool) -> str:
    """`taken_in` has the files whose text has gone into a pipe or a variable."""
    if words[1:2] == ["="] and (variable := re.fullmatch(r'"\$(\w+)"', words[0])):
        if len(words) == 3 and words[2].lower() not in _PROGRAMS:
            return f"{variable[1]}={words[2]}"
        return f"{_statement(words[2:], taken_in, passes_on=True)}\n{variable[1]}={_UNKNOWN}"
    end = next((at for at, word in enumerate(words) if word in (">", ">>")), len(words))
    words, redirects = words[:end] or [":"], words[end:]
    if not (program := _PROGRAMS.get(words[0].lower())):
        # In quotes, a word such as `if` means nothing to bash.
        name = f"'{words[0]}'" if words[0].isalpha() else words[0]
        return " ".join([name, *words[1:], *redirects])
    switches, paths = _parameters(words[1:])
    paths = paths if program in ("cp", "mv", "rm", "cat", "echo") else paths[:1]
    if program == "cat" and passes_on:
        taken_in.update(paths)
    if program == "rm" and "-recurse" in switches:
        program = "rm -r"
    if program == "touch" and "-force" in switches:
        program = "tee"
    # A text that is made from the file as it is now is an edit of it.
    if program == "tee" and (switches & {"-append", "-noclobber"} or taken_in & {*paths}):
        program = "tee -a"
    return " ".join([program, *paths, *redirects])


def _parameters(words: list[str]) -> tuple[set[str], list[str]]:
    """Return a cmdlet's switches, and its paths with the destination last."""
    switches: set[str] = set()
    first, others, last = list[str](), list[str](), list[str]()
    rest = iter(words)
    for word in rest:
        name, _, value = word.partition(":")
        if not name.startswith("-"):
            others.append(word)
        # The start of a parameter's name is enough.
        elif any(each.startswith(name.lower()) for each in _PATHS):
            first.append(value or next(rest, _UNKNOWN))
        elif found := {each for each in _SWITCHES if each.startswith(name.lower())}:
            switches |= found
        else:
            value = value or next(rest, _UNKNOWN)
            last += [value] * "-destination".startswith(name.lower())
    return switches, [*first, *others, *last]
