"""JSON splits into members by key and into items, and JSON Lines into records."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, cast

from ...text.diff import Block, trim
from ..outcome import MAX_DEPTH, TOO_DEEP, Budget, GiveUp, once
from ..units import Split, Units, Way, as_whole, dotted
from . import brackets
from .records import as_list, as_mapping, as_records, records_of, sure_id
from .rows import line_units

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_KEY = re.compile(rf"({_STRING})[ \t\r\n]*:[ \t\r\n]*")
_SPACE = re.compile(r"[ \t\r\n]*")
_GAP = re.compile(r"[ \t\r\n]*(?:,[ \t\r\n]*|([\]}]))")
_LITERALS = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_LAYOUT = re.compile(rf"({_STRING})|\s+")
_WINDOW = 200_000  # The decoder holds the GIL, so one call gets only this many characters.
_STRIDE = 32
_WHOLE_RECORDS = 5000

_scan: Callable[[str, int], tuple[object, int]] = cast(Any, json.JSONDecoder()).scan_once


@dataclass
class _Container:
    """Holds the members or items of one object or array, each with the gap after it."""

    source: str
    end: int = 0
    starts: list[int] = field(default_factory=list[int])
    texts: list[str] = field(default_factory=list[str])
    gaps: list[str] = field(default_factory=list[str])
    keys: list[str] = field(default_factory=list[str])
    values: list[object] = field(default_factory=list[object])


class _Reader:
    """Splits the versions of one document, decoding what they share only once."""

    def __init__(self) -> None:
        # Containers are kept by their text, with their offset.
        self._containers: dict[str, tuple[_Container, int]] = {}
        # A sample of units is kept by their text, with the index of the unit after each.
        self._seen: dict[str, tuple[_Container, int]] = {}
        self.lines: dict[str, object] = {}  # the value of each line of JSON Lines
        # Records that were cut down to their id are shared between the versions.
        self._ids: dict[str, dict[object, object]] = {}

    def split(self, texts: Sequence[str], budget: Budget) -> Way:
        """Split values, or members by their values. Raise ValueError unless they are JSON."""
        starts = [value_start(text) for text in texts]
        kinds = {text[at : at + 1] for text, at in zip(texts, starts, strict=True)} - {""}
        if kinds not in ({"{"}, {"["}):
            return "whole"
        versions: list[Units] = []
        values: list[list[object]] = []
        for text, at in zip(texts, starts, strict=True):
            if at == len(text):  # The file or the member did not exist yet.
                versions.append(Units([], ["{}" if "{" in kinds else "[]"], []))
                values.append([])
                continue
            if (value := text[at:]) not in self._containers:
                self._containers[value] = self._read(text, at, 0, budget), at
            found, origin = self._containers[value]
            rest = text[found.end - origin + at :]
            if rest.strip(" \t\r\n"):
                raise ValueError("text after the value")
            gaps = [text[: found.starts[0] - origin + at], *found.gaps] if found.texts else [text]
            gaps[-1] += rest if found.texts else ""
            versions.append(Units(found.texts, gaps, found.keys or [None] * len(found.texts)))
            values.append(found.values)
        opening = next((units.gaps[0] for units in versions if units.texts), "")
        indent = opening[len(opening.rstrip()) :]
        split = Split(
            versions,
            self.split,
            dotted,
            glue="," + (indent or " " * any('": ' in text[:200] for text in texts)),
            tidy=_tidy_member if "{" in kinds else _tidy_item,
            by_lines=False,
            plain=plain,
        )
        name = key_of(max(texts, key=len))
        if "{" in kinds:
            return as_mapping(split, name)
        return as_list(split, name, values, budget)

    def _read(self, text: str, at: int, depth: int, budget: Budget) -> _Container:
        if depth > MAX_DEPTH:
            raise GiveUp("too_deep", TOO_DEEP)
        found, closer = _Container(text), "}" if text[at] == "{" else "]"
        at = _skip(text, at + 1)
        if text[at : at + 1] == closer:
            found.end = at + 1
            return found
        window, origin, limit = "", at, 0
        copied, id_field = False, None
        while True:
            start = at
            if closer == "}":
                if not (key := _KEY.match(text, at)):
                    raise ValueError("no key")
                found.keys.append(json.loads(key[1]) if "\\" in key[1] else key[1][1:-1])
                at = key.end()
            value, end = _try_scan(window, at - origin)
            if not 0 < end <= limit:
                window, origin = text[at : at + _WINDOW], at
                # A number at the window's edge may go on beyond it.
                limit = len(window) - 400 * (len(window) == _WINDOW)
                budget.spend(len(window) / 150)
                value, end = _try_scan(window, 0)
                if not 0 < end <= limit:
                    value, end = self._read_large(text, at, depth, budget)
            end += origin
            if not (gap := _GAP.match(text, end)):
                raise ValueError("no comma")
            found.starts.append(start)
            found.texts.append(unit := text[start:end])
            found.gaps.append(gap[0])
            found.values.append(self._only_id(value, id_field) if id_field else value)
            if id_field is None and len(found.values) >= _WHOLE_RECORDS and closer == "]":
                id_field = sure_id(records_of(found.values[:_WHOLE_RECORDS]), budget) or ""
            at = gap.end()
            if gap[1]:
                break
            budget.spend(1.5)
            if self._seen and unit in self._seen:
                at, copied = self._copy(found, at, *self._seen[unit], budget), True
        if gap[1] != closer:
            raise ValueError("wrong bracket")
        found.end = at
        if len(found.texts) > 4 * _STRIDE and not copied:
            for index in range(0, len(found.texts) - 1, _STRIDE):
                self._seen.setdefault(found.texts[index], (found, index + 1))
        return found

    def _only_id(self, value: Any, name: str) -> object:
        """Keep only a record's id, since whole records take ten times their text's memory."""
        try:
            known, key = self._ids.setdefault(name, {}), value[name]
            if type(key) in (str, int):
                return known.get(key) or known.setdefault(key, {name: key})
        except (KeyError, TypeError):
            pass
        return value

    def _read_large(self, text: str, at: int, depth: int, budget: Budget) -> tuple[object, int]:
        """Read a value that does not fit a window, and return it with its length."""
        if text[at : at + 1] not in ("{", "["):
            value, end = _try_scan(text, at)
            if not end:
                raise ValueError("no value")
            return value, end - at
        if len(text) - at < _WINDOW:
            raise ValueError("no value")
        inner = self._read(text, at, depth + 1, budget)
        budget.spend((inner.end - at) / 500)
        self._containers[text[at : inner.end]] = inner, at
        return dict(zip(inner.keys[:100], inner.values, strict=False)), inner.end - at

    @staticmethod
    def _copy(found: _Container, at: int, known: _Container, index: int, budget: Budget) -> int:
        """Take over the units that `known` has from `index` on, while the texts agree."""
        start = known.starts[index]
        reach = min(known.end - start, len(found.source) - at)
        same = trim(known.source, found.source, Block(start, start + reach, at, at + reach))
        # The first character of the next unit must agree too, or the gap might be longer.
        stop = max(bisect_right(known.starts, same.old_start - 1) - 1, index)
        budget.spend(10 + (stop - index) / 10)
        found.starts += [old + at - start for old in known.starts[index:stop]]
        found.texts += known.texts[index:stop]
        found.gaps += known.gaps[index:stop]
        found.keys += known.keys[index:stop]
        found.values += known.values[index:stop]
        return at + known.starts[stop] - start


@once
def _reader(_budget: Budget) -> _Reader:
    return _Reader()


def _try_scan(text: str, at: int) -> tuple[object, int]:
    """Return the value at an offset and its end, which is 0 if there is no value."""
    try:
        return _scan(text, at)
    except (StopIteration, ValueError):
        return None, 0


def _skip(text: str, at: int) -> int:
    return cast(re.Match[str], _SPACE.match(text, at)).end()


def value_start(text: str) -> int:
    return key.end() if (key := _KEY.match(text)) else _skip(text, 0)


def key_of(member: str) -> str:
    """Return a member's key as it is spelled, and nothing for any other text."""
    return key[1][1:-1] if (key := _KEY.match(member)) else ""


def plain(text: str) -> str:
    """Return JSON without its spaces, and with one spelling for each string."""

    def spell(found: re.Match[str]) -> str:
        string = found[1] or ""
        decoded = _try_scan(string, 0)[0] if "\\" in string else None
        return string if decoded is None else json.dumps(decoded, ensure_ascii=False)

    return _LAYOUT.sub(spell, text) if len(text) < _WINDOW else text


def _tidy_item(text: str, _like: str) -> str:
    return text.strip(" \t\r\n,")


def _tidy_member(text: str, like: str) -> str:
    text, key = _tidy_item(text, like), _KEY.match(like)
    return key[0] + text if text and key and not _KEY.match(text) else text


def _loads_loosely(text: str) -> object:
    return json.loads(_LAST_COMMA.sub(r"\1", text))


_WITH_COMMENTS = brackets.Syntax(_LITERALS, _KEY, _loads_loosely)


def split(texts: Sequence[str], budget: Budget) -> Way:
    """Split JSON, which may have comments and trailing commas. Anything else goes by lines."""
    try:
        if all(text.lstrip()[:1] in "[{" for text in texts):
            return _reader(budget).split(texts, budget)
    except ValueError:
        pass
    try:
        for text in filter(None, texts):
            duplicate_keys_among_comments(text, budget)
    except ValueError:
        return "lines"
    return brackets.split(_WITH_COMMENTS, texts, budget)


def split_strictly(texts: Sequence[str], budget: Budget) -> Way:
    """Split JSON that has no comments. Anything else stays whole."""
    try:
        opens = all(text.lstrip()[:1] in "[{" for text in texts)
        return _reader(budget).split(texts, budget) if opens else "whole"
    except ValueError:
        return "whole"


def split_records(texts: Sequence[str], budget: Budget) -> Split:
    """Split JSON Lines into records."""
    versions = [line_units(text, budget) for text in texts]
    values = [_records(text, budget) for text in texts]
    keyed = as_records(Split(versions, split_strictly, dotted, plain=plain), values, budget)
    return keyed or Split(versions, as_whole, dotted, prose=True)


@once
def _records(text: str, budget: Budget) -> list[object]:
    lines, decoded = line_units(text, budget).texts, _reader(budget).lines
    fresh = list(filterfalse(decoded.__contains__, lines))
    budget.spend(len(fresh) + sum(map(len, fresh)) / 150)
    decoded.update({line: _try_scan(line, 0)[0] for line in fresh})
    return list(map(decoded.get, lines))


def duplicate_keys(text: str, budget: Budget) -> Counter[str]:
    """Count repeated keys. Raise ValueError unless `text` is JSON."""
    budget.spend(len(text) / 50)
    found: Counter[str] = Counter()

    def note(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            keys = Counter(key for key, _ in pairs)
            found.update(keys - Counter(set(keys)))

    json.loads(text, object_pairs_hook=note)
    return found


@once
def duplicate_keys_among_comments(text: str, budget: Budget) -> Counter[str]:
    """Do as `duplicate_keys`, but allow comments and trailing commas."""
    budget.spend(len(text) / 10)
    return duplicate_keys(_LAST_COMMA.sub(r"\1", _WITH_COMMENTS.without_comments(text)), budget)


def duplicate_record_keys(text: str, budget: Budget) -> Counter[str]:
    """Count repeated keys. Raise ValueError unless each line is JSON."""
    found: Counter[str] = Counter()
    for line in dict.fromkeys(line_units(text, budget).texts):
        budget.spend(4)
        if line.strip():
            found += duplicate_keys(line, budget)
    return found
