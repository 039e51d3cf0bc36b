"""Picks the splitter and the check that a file's name calls for."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..code.languages import language_of
from ..outcome import Breach, Budget
from ..units import Splitter, as_lines, as_prose
from .records import repeated_ids

_PROSE = re.compile(
    r".*\.(txt|text|log|log\.\d+)"
    r"|readme|notes|todo|changelog|changes|history|news|authors|contributors|log"
)
_READ_BY_PROGRAMS = re.compile(
    r"requirements|constraints|/(cmakelists|cmakecache|robots|conanfile|meson_options)\.txt$"
)
_SETTINGS = re.compile(
    r"(?P<INI>\.(?:ini|cfg|editorconfig|gitconfig|gitmodules|flake8|coveragerc)$|[./]pylintrc$)"
    r"|(?P<properties>\.(?:properties|env|npmrc)$|/\.env\.[^/]+$)"
    r"|(?P<patterns>/\.\w*ignore$)"
    r"|(?P<requirements>(?:requirements|constraints)(?:[^/]*|/[^/]+)\.(?:txt|in)$)"
)
_JSON = ("json", "jsonc", "geojson", "webmanifest", "code-workspace", "eslintrc", "babelrc")
_MSBUILD = ("csproj", "fsproj", "vbproj", "props", "targets")
_XML = ("xml", "svg", "xsd", "plist", "xaml", "resx", "xlf", "xliff", *_MSBUILD)


class Format(NamedTuple):
    name: str
    split: Splitter
    duplicate_keys: Callable[[str, Budget], Counter[str]] | None = None
    """It raises ValueError if the text is not valid."""
    split_validates: bool = False
    """True means that whole units always join into valid text."""
    same_once: bool = False
    """Whether the same change on both sides counts once."""
    lenient: Callable[[str, Budget], Counter[str]] | None = None
    """It takes the place of `duplicate_keys` if a side is not valid by that."""
    repeated_ids: Callable[[str, Budget], Counter[str]] | None = None
    """It finds ids such as `T3` that stand twice, in whichever lists."""
    declarations: Callable[[Sequence[str], Budget], Iterator[Breach]] | None = None
    """It checks the names and the syntax of merged source code, given all four texts."""


def is_prose(path: str) -> bool:
    """Tell whether a file is plain prose or a log, whose lines no program gives a syntax."""
    folder, _, name = path.lower().rpartition("/")
    last_two = f"{folder.rpartition('/')[2]}/{name}"
    listed = name.endswith(".txt") and _READ_BY_PROGRAMS.search(last_two)
    return bool(_PROSE.fullmatch(name)) and not listed


def format_of(name: str) -> Format:
    """Return a file's format. Only its own module is imported, since PyYAML is slow to load."""
    if language := language_of(name):
        from ..code.split import SourceFile

        code = SourceFile(language)
        return Format(language.name, code.split, same_once=True, declarations=code.breaches)
    match name.rpartition(".")[2].lower():
        case extension if extension in _JSON:
            from .json import duplicate_keys, duplicate_keys_among_comments, split

            strict = Format("JSON", split, duplicate_keys, split_validates=True)
            return strict._replace(lenient=duplicate_keys_among_comments, repeated_ids=repeated_ids)
        case "ipynb":
            from . import json, notebook

            return Format("JSON", notebook.split, json.duplicate_keys, split_validates=True)
        case "jsonl" | "ndjson":
            from .json import duplicate_record_keys, split_records

            return Format("JSON Lines", split_records, duplicate_record_keys, split_validates=True)
        case "yaml" | "yml":
            from . import yaml

            return Format("YAML", yaml.split, yaml.duplicate_keys, repeated_ids=repeated_ids)
        case "toml":
            from . import toml

            return Format("TOML", toml.split, toml.duplicate_keys, repeated_ids=repeated_ids)
        case "md" | "markdown" | "mdx" | "mdc":
            from . import markdown as md

            return Format("Markdown", md.split, md.duplicate_keys, repeated_ids=md.repeated_ids)
        case "csv" | "tsv" | "psv":
            from . import rows

            return Format("CSV", rows.split, rows.duplicate_keys)
        case extension if extension in _XML:
            from . import xml

            return Format("XML", xml.split, xml.duplicate_keys)
        case _:
            return _settings(name) or Format("text", as_prose if is_prose(name) else as_lines)


def _settings(path: str) -> Format | None:
    found = _SETTINGS.search("/" + path.lower())
    if not found or not found.lastgroup:
        return None
    from . import settings

    return Format(found.lastgroup, partial(settings.split, settings.DIALECTS[found.lastgroup]))
