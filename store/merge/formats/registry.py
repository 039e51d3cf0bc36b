"""Picks the splitter and the check that a file's name calls for."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..code.languages import language_of
from ..outcome import Budget
from ..units import Splitter, as_lines, as_prose

_PROSE = re.compile(
    r".*\.(txt|text|log|log\.\d+)"
    r"|readme|notes|todo|changelog|changes|history|news|authors|contributors|log"
)
_READ_BY_PROGRAMS = re.compile(
    r"requirements|constraints|/(cmakelists|cmakecache|robots|conanfile|meson_options)\.txt$"
)


class Format(NamedTuple):
    name: str
    split: Splitter
    duplicate_keys: Callable[[str, Budget], Counter[str]] | None = None
    """It raises ValueError if the text is not valid."""
    split_validates: bool = False
    """True means that whole units always join into valid text."""
    same_once: bool = False
    """Whether the same change on both sides counts once."""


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

        return Format(language.name, partial(split, language), same_once=True)
    match name.rpartition(".")[2].lower():
        case "json" | "jsonc" | "geojson" | "ipynb" | "webmanifest":
            from . import json as json_units

            return Format("JSON", json_units.split, json_units.duplicate_keys, True)
        case "jsonl" | "ndjson":
            from .json import duplicate_record_keys, split_records

            return Format("JSON Lines", split_records, duplicate_record_keys, True)
        case "yaml" | "yml":
            from . import yaml as yaml_units

            return Format("YAML", yaml_units.split, yaml_units.duplicate_keys)
        case "toml":
            from . import toml as toml_units

            return Format("TOML", toml_units.split, toml_units.duplicate_keys)
        case "md" | "markdown" | "mdx" | "mdc":
            from . import markdown as markdown_units

            return Format("Markdown", markdown_units.split)
        case "csv" | "tsv" | "psv":
            from . import rows

            return Format("CSV", rows.split, rows.duplicate_keys)
        case _:
            return Format("text", as_prose if is_prose(name) else as_lines)
