"""Picks the splitter and the check that a file's name calls for."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ..code.languages import language_of
from ..difference import Difference
from ..entries import Namer, defined_twice_in_notebook, in_code, in_prose
from ..outcome import Budget
from ..units import Splitter, as_lines, as_prose
from .links import (
    IN_DATA,
    IN_MARKDOWN,
    IN_MARKUP,
    IN_NOTEBOOK,
    IN_PROSE,
    IN_TABLE,
    IN_TEXT,
    IN_XML,
    Link,
)
from .records import repeated_ids

_PROSE = re.compile(
    r".*\.(txt|text|log|log\.\d+)"
    r"|readme|notes|todo|changelog|changes|history|news|authors|contributors|log"
)
_LOG = re.compile(r"\blog(\.\d+|\.txt)?$", re.IGNORECASE)
_READ_BY_PROGRAMS = re.compile(
    r"requirements|constraints|/(cmakelists|cmakecache|robots|conanfile|meson_options)\.txt$"
)
_SETTINGS = re.compile(
    r"(?P<INI>\.(?:ini|cfg|editorconfig|gitconfig|gitmodules|flake8|coveragerc)$|[./]pylintrc$)"
    r"|(?P<properties>\.(?:properties|env|npmrc)$)"
    r"|(?P<requirements>(?:requirements|constraints)(?:[^/]*|/[^/]+)\.(?:txt|in)$)"
)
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
    repeated_names: Callable[[str, Budget], Counter[str]] | None = None
    """It finds names whose repeats leave the file valid, so that a resolution may repeat them."""
    listed_twice: Callable[[Sequence[Difference]], set[str]] | None = None
    """It finds entries that both sides added, each to another list."""
    has_keys: bool = False
    """Whether a program reads the keys of its units, so that a new one must be new only once."""
    fallback: Splitter | None = None
    """It is tried, on a new budget, if `split` meets a limit."""
    entries: Namer | None = None
    """It names what a line sets, where the units do not reach every line."""
    links: Sequence[Link] = ()
    """They show how a text defines names and refers to them."""


def is_prose(path: str) -> bool:
    """Tell whether a file is plain prose or a log, whose lines no program gives a syntax."""
    folder, _, name = path.lower().rpartition("/")
    last_two = f"{folder.rpartition('/')[2]}/{name}"
    listed = name.endswith(".txt") and _READ_BY_PROGRAMS.search(last_two)
    return bool(_PROSE.fullmatch(name)) and not listed


def format_of(name: str) -> Format:
    """Return a file's format. Only its own module is imported, since PyYAML is slow to load."""
    if language := language_of(name):
        from ..code.split import split

        by_units = partial(split, language)
        return Format(language.name, by_units, same_once=True, fallback=as_lines, entries=in_code)
    match name.rpartition(".")[2].lower():
        case (
            "json" | "jsonc" | "geojson" | "webmanifest" | "code-workspace" | "eslintrc" | "babelrc"
        ):
            from .json import duplicate_keys, duplicate_keys_among_comments, split

            return Format(
                "JSON",
                split,
                duplicate_keys,
                True,
                lenient=duplicate_keys_among_comments,
                repeated_names=repeated_ids,
                has_keys=True,
                links=IN_DATA,
            )
        case "ipynb":
            from .json import duplicate_keys
            from .notebook import split

            return Format(
                "JSON",
                split,
                duplicate_keys,
                True,
                repeated_names=defined_twice_in_notebook,
                links=IN_NOTEBOOK,
            )
        case "jsonl" | "ndjson":
            from .json import duplicate_record_keys, split_records

            return Format("JSON Lines", split_records, duplicate_record_keys, True, links=IN_DATA)
        case "yaml" | "yml":
            from . import yaml as yaml_units

            return Format(
                "YAML",
                yaml_units.split,
                yaml_units.duplicate_keys,
                repeated_names=repeated_ids,
                has_keys=True,
                links=IN_DATA,
            )
        case "toml":
            from . import toml as toml_units

            return Format(
                "TOML",
                toml_units.split,
                toml_units.duplicate_keys,
                has_keys=True,
                repeated_names=repeated_ids,
                links=IN_DATA,
            )
        case "md" | "markdown" | "mdx" | "mdc":
            from . import markdown, markdown_repeats

            return Format(
                "Markdown",
                markdown.split,
                markdown.duplicate_keys,
                repeated_names=markdown_repeats.repeated_ids,
                listed_twice=markdown_repeats.listed_twice,
                links=IN_MARKDOWN,
            )
        case "csv" | "tsv" | "psv":
            from . import rows

            return Format("CSV", rows.split, rows.duplicate_keys, links=IN_TABLE)
        case extension if extension in _XML:
            from . import xml

            return Format("XML", xml.split, xml.duplicate_keys, has_keys=True, links=IN_XML)
        case _ if is_prose(name) and _LOG.search(name):  # A log may well mention one id twice.
            return Format("text", as_prose)
        case _ if is_prose(name):
            return Format("text", as_prose, entries=in_prose, links=IN_PROSE)
        case "rst" | "rdoc" | "adoc" | "org":  # Their words are prose, and define nothing.
            return Format("text", as_lines, links=IN_MARKUP)
        case _:
            return _settings(name) or Format("text", as_lines, links=IN_TEXT)


def _settings(path: str) -> Format | None:
    found = _SETTINGS.search("/" + path.lower())
    if not found or not found.lastgroup:
        return None
    from . import settings

    dialect = settings.DIALECTS[found.lastgroup]
    split, check = partial(settings.split, dialect), partial(settings.repeated_keys, dialect)
    return Format(found.lastgroup, split, repeated_names=check, has_keys=True, links=IN_DATA)
