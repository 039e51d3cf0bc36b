"""Holds the rules for lists and mappings that all data formats share."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from ..outcome import Budget
from ..units import GUESS, HEAD, Parts, Split, Splitter, Way, is_guess
from .records import (
    NO_FIELDS,
    STATE,
    Record,
    id_rank,
    record_keys,
    records_of,
    unless_displaced,
)

_SETTING = re.compile(r"(-{0,2}[\w.-]+)(?:=(?!=)|: )")
_REQUIREMENT = re.compile(r"([\w.-]+)(?:\[[\w,. -]*\])? *(?:[=!~]=|[<>;(]|@ |$)")
_TAGGED = re.compile(r"(@?[\w./:-]+)[@:](?:[v^~]?\d[\w.+-]*|latest)")
_ANY_TAG = re.compile(r"(@?[\w./-]++)[@:][\w.+-]++")
_MOUNT = re.compile(r"[^:\s]+:(/(?!/)[^:\s]*)(?::\w+)?")
_PORT = re.compile(r"([\d.:]+):\d+/tcp")
_SETS = re.compile(r"(dependencies|deps|requires?|requirements)$", re.IGNORECASE)
_COMMANDS = re.compile(r"(args|argv|arguments|commands?|cmds?|entrypoint|(?<![a-z])script)$", re.I)
_PLURAL = re.compile(r"([^isu]s|^env|^environment)$", re.IGNORECASE)
_SETTINGS = re.compile(r"(options|settings|defaults|preferences)$", re.IGNORECASE)
_RECORD_FIELDS = frozenset(("type", "kind", "title", "url", "command", "$ref"))
_HOLDERS = re.compile(r"owner|assignee|lock|claim(ed.by)?", re.IGNORECASE)
_CATCH_ALL = re.compile(r"""^"default": *"\./|["' ]/(?:\*\*?|\(?\.\*\)?)(?:["'\s]|$)""")
_SEVERITIES = ("off", "warn", "error")  # A linter's rule has one, and then its own arguments.
_SUBJECTS = ("uses", "run", "containerPort", "mountPath")
_SIBLINGS = 20


def entry_name(entry: str) -> str:
    """Return what `PORT=80`, `httpx>=0.27`, `react@18` or a mount sets, or else the whole entry."""
    if len(entry) > 500:
        return entry
    whole = (pattern.fullmatch(entry) for pattern in (_TAGGED, _MOUNT, _PORT))
    if found := _SETTING.match(entry) or next(filter(None, whole), None):
        return found[1]
    if (found := _REQUIREMENT.match(entry)) and found[1] != entry:
        return package_name(found[1])
    return entry


def package_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_set(name: str) -> bool:
    """Tell whether a container of this name lists what is needed, which cannot count twice."""
    return _SETS.search(name) is not None


def with_keys(split: Split, keys: Sequence[Sequence[str | None]]) -> Split:
    """Give the units their keys. A HEAD unit keeps its own."""
    versions = [
        units._replace(keys=[*units.keys[: len(units.keys) - len(own)], *own])
        for units, own in zip(split.versions, keys, strict=True)
    ]
    return replace(split, versions=versions)


def as_list(
    split: Split,
    name: str,
    values: Sequence[Sequence[object]],
    budget: Budget,
    *,
    positional: bool = True,
) -> Split:
    """Key a list's items by their `values`, and decide how far their places matter.

    `positional` says that items which are neither strings nor records with ids may form a tuple.
    """
    kinds = {kind for own in values for kind in map(type, own)}
    if kinds == {str}:
        return _as_strings(split, name, cast(Sequence[Sequence[str]], values), budget)
    if kinds == {dict} and _add_one_subject(values, budget):
        return replace(split, only_appends=True, appends=False)
    if kinds == {dict} and positional and _appends_a_stranger(values):
        return replace(split, only_appends=True, appends=False)
    split = replace(split, builds_on=name == "steps")
    if kinds == {dict} and (keyed := as_records(split, values, budget)):
        return keyed
    # Two values for one empty list are rivals, but two first entries of a log are not.
    appends = bool(values[0]) or (kinds == {dict} and max(map(len, values)) == 1)
    if positional or not appends:
        alike = len(kinds) == 1 or kinds == {int, float}
        return replace(split, only_appends=True, appends=appends and alike)
    return with_keys(split, [list(map(_loose_key, own)) for own in values])


def _add_one_subject(values: Sequence[Sequence[object]], budget: Budget) -> bool:
    """Tell whether both sides added a record for one subject, whatever each of them named it."""
    budget.spend(sum(map(len, values)) / 10)
    actions = (map(_subject, records_of(own)) for own in values)
    base, *sides = ({a.partition("@v")[0] for a in own if isinstance(a, str)} for own in actions)
    return len(sides) == 2 and bool(sides[0] & sides[1] - base)


def _appends_a_stranger(values: Sequence[Sequence[object]]) -> bool:
    """Tell whether both sides appended, and one closed the list with a record such as a total."""
    if len(values) < 3 or any(len(own) <= len(values[0]) for own in values[1:]):
        return False
    common = common_fields(values[0])
    first, second = (is_stranger(own[-1], common) for own in values[1:])
    return first != second


def common_fields(values: Sequence[object]) -> set[str]:
    """Return the fields that all of a list's last records have."""
    records = records_of(values[-_SIBLINGS:])
    return set(records[0]).intersection(*records) if records else set()


def is_stranger(value: object, common: set[str]) -> bool:
    """Tell whether a record lacks half of the fields that its siblings have in common."""
    return 2 * len(common.difference(records_of([value])[0])) >= len(common) > 0


def _subject(record: Record) -> object:
    """Return what a record is for, such as a step's action or the page in `API: api.md`."""
    if len(record) == 1 and str(page := next(iter(record.values()))).endswith(".md"):
        return page
    fields = (*_SUBJECTS, "label") if "command" in record else _SUBJECTS
    return next(filter(None, map(record.get, fields)), None)


def as_records(split: Split, values: Sequence[Sequence[object]], budget: Budget) -> Split | None:
    """Key the units by the field that tells their `values` apart, if one does."""
    records = list(map(records_of, values))
    if not (found := record_keys(records, budget)):
        return None
    field, keys = found

    def record(version: int, index: int) -> Record:
        index -= len(split.versions[version].texts) - len(records[version])
        fields = records[version][index] if index >= 0 else NO_FIELDS
        return {name: value for name, value in fields.items() if name != field}

    same_record = unless_displaced(split.versions, record, budget)
    return replace(with_keys(split, keys), same_record=same_record, any_spelling=True, kind=_kind)


def _kind(text: str) -> str:
    """Set apart an entry that matches everything, since nothing below it would be tried."""
    return "catch-all" if _CATCH_ALL.search(text, 0, 200) else ""


def _loose_key(value: object) -> str | None:
    if isinstance(value, str):
        return f"{GUESS}[{entry_name(value)}]"
    fields = list(record := records_of([value])[0])
    if isinstance(action := record.get("uses"), str):
        return f"{GUESS}[uses={action.partition('@')[0]}]"
    return f"{GUESS}[{fields[0]}]" if len(fields) == 1 else None


def _as_strings(split: Split, name: str, values: Sequence[Sequence[str]], budget: Budget) -> Split:
    budget.spend(2 * sum(map(len, values)))
    base, *sides = values
    names = {entry: entry_name(entry) for own in values for entry in own}
    if any(_TAGGED.fullmatch(entry) for entry in base):
        # Beside `redis:7`, any word after a colon or an at sign is a tag.
        names |= {e: tag[1] for e in names if names[e] == e and (tag := _ANY_TAG.fullmatch(e))}
    if is_set(name):
        names = {e: package_name(e) if n == e else n for e, n in names.items()}
    elif _COMMANDS.search(name) or any(entry.startswith("-") for entry in names):
        # A word of a command gets its meaning from those before it, unless it is an option.
        added = [own[len(base) :] for own in sides]
        options = [names[entry] for own in added for entry in own if entry.startswith("-")]
        opens = all(own and own[0].startswith("-") for own in added)
        appends = bool(base) and opens and len(set(options)) == len(options)
        return replace(split, only_appends=True, appends=appends)
    elif base[0] in _SEVERITIES if base else any(e == n for e, n in names.items()):
        return replace(split, only_appends=True, appends=False)
    keys = [[f"{GUESS}[{names[entry]}]" for entry in own] for own in values]
    return replace(with_keys(split, keys), same_once=is_set(name), appends=False, any_spelling=True)


def as_mapping(split: Split, name: str, budget: Budget) -> Split:
    """Let two new members of one key merge, if they are collections and not rival records."""

    def members(text: str) -> set[str] | None:
        return _members(split.inner([text], budget), budget)

    def joins(key: str, texts: Sequence[str]) -> bool:
        *outer, own = [name, *key.split(".")]
        in_collection = _PLURAL.search(outer[-1]) and not _SETTINGS.search(outer[-1])
        if in_collection or key == HEAD or STATE.fullmatch(own) or re.search(r"[\d\[]", own):
            return False
        first, second = map(members, texts)
        if first is None or second is None:
            return False
        if is_set(own):
            return True
        fields = first | second
        # Any other name might be that of a record, such as a person or a service.
        if not (_PLURAL.search(own) or (outer[1:2] == ["tool"] and first.isdisjoint(second))):
            return False
        siblings = [text for text in split.versions[0].texts[:_SIBLINGS] if text not in texts]
        return all(fields.isdisjoint(members(text) or ()) for text in siblings)

    if len(split.versions) > 1 and not any(key != HEAD for key in split.versions[0].keys):
        fields = {key for units in split.versions for key in units.keys if key}
        is_record = name and not _PLURAL.search(name) and _names_record(fields)
        if is_record or _HOLDERS.fullmatch(name):
            return replace(split, only_appends=True, appends=False)  # Two fillings are rivals.
    same_once = name.lower().endswith("dependencies")
    return replace(split, joins=joins, same_once=same_once, any_spelling=True, kind=_kind)


def _names_record(fields: set[str]) -> bool:
    return any(field in _RECORD_FIELDS or id_rank(field) is not None for field in fields)


def _members(way: Way, budget: Budget) -> set[str] | None:
    """Return the keys of a mapping, no keys for a list, and None for anything else."""
    if isinstance(way, Parts):
        pairs = zip(way.inner, way.versions[0], strict=True)
        found = (_members(splitter([part], budget), budget) for splitter, part in pairs)
        return next((each for each in found if each is not None), None)
    if not isinstance(way, Split):
        return None
    keys = way.versions[0].keys
    return {key for key in keys if key and not is_guess(key) and key[0] not in (HEAD, "[")}


def from_opening(texts: Sequence[str], splitter: Splitter, budget: Budget) -> Way:
    """Split a container that one version lacks, as if it had the others' opening lines alone."""
    present = splitter([text for text in texts if text], budget)
    if isinstance(present, Split):
        openings = {units.texts[0] if HEAD in units.keys else "" for units in present.versions}
        if len(openings) == 1 and (opening := openings.pop()):
            return Parts([[text or opening] for text in texts], [splitter])
    return "whole"
