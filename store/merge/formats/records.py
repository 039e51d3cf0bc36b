"""Says what names the items of a list, whatever the format that spells them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

from ..outcome import Budget
from ..units import GUESS, Split

Record = Mapping[str, object]
NO_FIELDS: Record = {}

# These are ids such as T3, #12, REQ-AUTH-2 and T1.2b, and numbers such as 1.2.
CODE = (
    r"(?:[A-Za-z][A-Za-z\d]{0,11}[-_]){0,4}(?:[A-Za-z]{1,12}|(?<=[-_])|#)\d{1,12}(?:\.\d+)*[a-z]?"
)
DOTTED = r"\d+(?:\.\d+)+[a-z]?"
STATE = re.compile(
    r"status|state|owner|assignee|assigned.to|claim(ed.by)?|lock|agent|priority|due|done", re.I
)
"""Fields of these names change hands, so they say nothing of which record is which."""

_CODE = re.compile(CODE)
_ID_VALUE = re.compile(rf"{CODE}|{DOTTED}|\d+")
_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.](?:\d\d){1,2}$|\d\d?:\d\d")
_ID_FIELDS = ("id", "_id", "uuid", "guid", "key", "slug", "name")
_ID_SUFFIX = re.compile(r"[-_ ](?i:id)$|[a-z]I[dD]$")
_NUMBERING = re.compile(r"#|no\.?|nr|num|number|task|step|item|ticket|issue|ref|code|wbs", re.I)
_ID_MEMBER = re.compile(rf"""\bid["']?[ \t]*[:=][ \t]*["']?((?=[A-Z]){CODE}|{DOTTED})(?![.-]?\w)""")
_SETTING = re.compile(r"(-{0,2}[\w.-]+)(?:=(?!=)|: )")
_REQUIREMENT = re.compile(r"([\w.-]+)(?:\[[\w,. -]*\])? *(?:[=!~]=|[<>;(]|@ )")
_DEPENDENCIES = re.compile(r"(dependencies|deps|requires?|requirements)$", re.IGNORECASE)


def id_rank(field: str, example: object = "") -> int | None:
    """Rank how surely a field identifies a record: 0 is surest, None is not at all."""
    if field.lower() in _ID_FIELDS:
        return 2 * _ID_FIELDS.index(field.lower())
    if _ID_SUFFIX.search(field):
        return 7
    return 11 if _NUMBERING.fullmatch(field) and _ID_VALUE.fullmatch(str(example)) else None


def is_code(value: object) -> bool:
    return isinstance(value, str) and _CODE.fullmatch(value) is not None


def is_time(value: object) -> bool:
    """Times make poor keys: two agents may well log different things at the same one."""
    return bool(_TIME.match(str(value)))


def key_prefix(field: str, example: str) -> str:
    """Return GUESS, unless the field's name or its value says that it is an id."""
    sure = id_rank(field, example) is not None or example.isdigit() or is_code(example)
    return "" if sure else GUESS


def record_keys(
    versions: Sequence[Sequence[Record]], budget: Budget
) -> list[list[str | None]] | None:
    """Return keys such as `[id=T3]`, from a field that tells the records apart."""
    first = next((records[0] for records in versions if records), NO_FIELDS)
    named = _id_fields(first)
    early = [(f, v) for f, v in list(first.items())[:8] if not STATE.fullmatch(f)]
    guesses = [field for field, value in early if is_code(value) and str(value)[0].isupper()]
    # Among a few records, any field may be unique by chance.
    early = early if len(versions[0]) > 2 else early[:1]
    guesses += [field for field, value in early if isinstance(value, str) and not is_time(value)]
    guesses += [field for field, _ in early[:1] if _counts_up(field, versions[0])]
    for field in named + guesses:
        # A side may have added an id twice, and that must not hide the field.
        strict = versions[:1] if field in named else versions
        if all(_tells_apart(field, records, budget) for records in strict):
            prefix = key_prefix(field, str(first[field]))
            return [_keys(prefix, field, records, budget) for records in versions]
    for field in ("id", "name"):  # Only some records may have one, as with a workflow's steps.
        having = [[record for record in records if field in record] for records in versions]
        if any(having) and _tells_apart(field, having[0], budget):
            return [_keys(GUESS, field, records, budget) for records in versions]
    return None


def _keys(prefix: str, field: str, records: Sequence[Record], budget: Budget) -> list[str | None]:
    start = f"{prefix}[{field}="
    if (start, id(records)) not in budget.done:  # The verifier asks again.
        keys = [f"{start}{record[field]}]" if field in record else None for record in records]
        budget.done[start, id(records)] = keys, records  # Held here, they keep their `id`.
    return budget.done[start, id(records)][0]


def repeats(names: Iterable[str]) -> Counter[str]:
    """Count each repeated name once, since a name that is known may be mentioned freely."""
    counts = Counter(names)
    return Counter(name for name, count in counts.items() if count > 1)


def repeated_ids(text: str, budget: Budget) -> Counter[str]:
    """Find the ids such as `T3` that several records have, in whichever lists they are."""
    budget.spend(len(text) / 100)
    return repeats(_ID_MEMBER.findall(text))


def records_of(values: Sequence[object]) -> list[Record]:
    if set(map(type, values)) == {dict}:
        return cast(list[Record], values)
    return [cast(Record, value) if type(value) is dict else NO_FIELDS for value in values]


def sure_id(records: Sequence[Record], budget: Budget) -> str | None:
    """Return the field that `record_keys` would choose by its name, going by these records."""
    return next((f for f in _id_fields(records[0]) if _tells_apart(f, records, budget)), None)


def _id_fields(record: Record) -> list[str]:
    ranks = ((id_rank(field, value), field) for field, value in record.items())
    return [field for _, field in sorted(each for each in ranks if each[0] is not None)]


def _counts_up(field: str, records: Sequence[Record]) -> bool:
    values = [record.get(field) for record in records[:3]]
    return len(values) > 1 and values in ([0, 1, 2][: len(values)], [1, 2, 3][: len(values)])


def _tells_apart(field: str, records: Sequence[Record], budget: Budget) -> bool:
    """Tell whether a field is a key. A few repeats only cost those records their keys."""
    for sample in (records[:100], records):
        budget.spend(len(sample) / 10)
        values = [record.get(field) for record in sample]
        if not {*map(type, values)} <= {str, int, float} or len(set(values)) < 0.9 * len(values):
            return False
    return True


def entry_name(entry: str) -> str:
    """Return what `PORT=80` or `httpx>=0.27` sets, or else the whole entry."""
    if found := _SETTING.match(entry, 0, 500):
        return found[1]
    return package_name(found[1]) if (found := _REQUIREMENT.match(entry, 0, 500)) else entry


def package_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def lists_dependencies(name: str) -> bool:
    """Tell whether a container of this name lists what is needed, which cannot count twice."""
    return _DEPENDENCIES.search(name) is not None


def with_keys(split: Split, keys: Sequence[Sequence[str | None]]) -> Split:
    """Give the units their keys. A HEAD unit keeps its own."""
    versions = [
        units._replace(keys=[*units.keys[: len(units.keys) - len(own)], *own])
        for units, own in zip(split.versions, keys, strict=True)
    ]
    return replace(split, versions=versions)


def as_mapping(split: Split, name: str) -> Split:
    is_manifest = name.lower().endswith("dependencies")
    return replace(split, joins=lists_dependencies, same_once=is_manifest)


def as_list(split: Split, name: str, values: Sequence[Sequence[object]], budget: Budget) -> Split:
    """Key a list's items by their `values`: strings by what they set, and records by their ids."""
    kinds = {kind for own in values for kind in map(type, own)}
    if kinds == {str}:
        budget.spend(sum(map(len, values)))
        strings = cast(Sequence[Sequence[str]], values)
        names = {entry: entry_name(entry) for entry in set[str]().union(*strings)}
        keys = [[f"{GUESS}[{names[entry]}]" for entry in own] for own in strings]
        return replace(with_keys(split, keys), same_once=lists_dependencies(name))
    if kinds == {dict} and (keyed := as_records(split, values, budget)):
        return keyed
    if not split.by_lines:
        return replace(split, positional=True)
    return with_keys(split, [list(map(_loose_key, own)) for own in values])


def as_records(split: Split, values: Sequence[Sequence[object]], budget: Budget) -> Split | None:
    """Key the units by the field that tells their `values` apart, if one does."""
    keys = record_keys(list(map(records_of, values)), budget)
    return with_keys(split, keys) if keys else None


def _loose_key(value: object) -> str | None:
    """Name a YAML item that is a string, a step with an action, or has a single key."""
    if isinstance(value, str):
        return f"{GUESS}[{entry_name(value)}]"
    fields = list(record := records_of([value])[0])
    if isinstance(action := record.get("uses"), str):
        return f"{GUESS}[uses={action.partition('@')[0]}]"
    return f"{GUESS}[{fields[0]}]" if len(fields) == 1 else None
