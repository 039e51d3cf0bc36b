"""Tells records apart by their ids, whatever the format that spells them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Literal, cast

from ..outcome import Budget
from ..units import GUESS, Units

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
_ABOUT = ("meta", "metadata", "properties")
"""These fields describe their record, and so may hold its id."""
_ID_SUFFIX = re.compile(r"[-_ ](?i:id)$|[a-z]I[dD]$")
_NUMBERING = re.compile(r"#|no\.?|nr|num|number|task|step|item|ticket|issue|ref|code|wbs", re.I)
_ID_MEMBER = re.compile(rf"""\bid["']?[ \t]*[:=][ \t]*["']?((?=[A-Z]){CODE}|{DOTTED})(?![.-]?\w)""")
_OPERATION = re.compile(r"""operationId"?: *+["']?([\w.-]++)""")
_PADDING = re.compile(r"(?<=[A-Za-z])[-_0]+(?=\d)")
_SAMPLE = 200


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
) -> tuple[str, list[list[str | None]]] | None:
    """Return the field that tells the records apart, and keys such as `[id=T3]` from it."""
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
            return field, _keys(key_prefix(field, str(first[field])), field, versions)
    for field in ("id", "name"):  # Only some records may have one, as with a workflow's steps.
        having = [[record for record in records if field in record] for records in versions]
        if any(having) and _tells_apart(field, having[0], budget):
            return field, _keys(GUESS, field, versions)
    for field in (each for each in _ABOUT if _id_fields(records_of([first.get(each)])[0])):
        inner = [records_of([record.get(field) for record in records]) for records in versions]
        if found := record_keys(inner, budget):
            return field, found[1]
    return None


def _keys(prefix: str, field: str, versions: Sequence[Sequence[Record]]) -> list[list[str | None]]:
    return [
        [f"{prefix}[{field}={record[field]}]" if field in record else None for record in records]
        for records in versions
    ]


def repeats(names: Iterable[str]) -> Counter[str]:
    """Count each repeated name once, since a name that is known may be mentioned freely.

    `ADR-2`, `ADR2` and `ADR-002` are one name.
    """
    first: dict[str, str] = {}
    counts = Counter(first.setdefault(_PADDING.sub("", name), name) for name in names)
    return Counter(name for name, count in counts.items() if count > 1)


def repeated_ids(text: str, budget: Budget) -> Counter[str]:
    """Find the ids such as `T3` that several records have, in whichever lists they are."""
    budget.spend(len(text) / 100)
    return repeats(_ID_MEMBER.findall(text) + _OPERATION.findall(text))


def records_of(values: Sequence[object]) -> list[Record]:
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


def unless_displaced(
    versions: Sequence[Units], record: Callable[[int, int], Record], budget: Budget
) -> Callable[[int, int, int], Literal[False] | None]:
    """Return a `same_record` that notices another record under a key, as after a renumbering.

    It is another if more of its distinctive values have changed places than have stayed.
    `record` gives the fields of a version's unit, without its key.
    """

    @cache
    def values(version: int, index: int) -> set[tuple[str, str]]:
        fields = record(version, index)
        budget.spend(3 + len(fields))
        plain = ((f, v) for f, v in fields.items() if v != "" and type(v) in (str, int, float))
        return {(field, str(value)) for field, value in plain if not _is_state(field)}

    @cache
    def survey(side: int) -> tuple[dict[tuple[str, str], int], set[int], set[tuple[str, str]]]:
        old, new = versions[0].texts, versions[side].texts
        budget.spend((len(old) + len(new)) / 5)
        was, now = set(old), set(new)
        changed = {i for i, text in enumerate(old) if text not in now}
        owners: dict[tuple[str, str], int] = {}
        for i in changed | set(range(min(len(old), _SAMPLE))):
            for value in values(0, i):
                owners[value] = -1 if value in owners else i
        written = (j for j, text in enumerate(new) if text not in was)
        return owners, changed, {value for j in written for value in values(side, j)}

    def same_record(side: int, i: int, j: int) -> Literal[False] | None:
        owners, changed, written = survey(side)
        old, new = values(0, i), values(side, j)
        moved = [value for value in old - new if owners.get(value) == i and value in written]
        moved += [value for value in new - old if owners.get(value) in changed]
        stayed = [value for value in old & new if owners.get(value) == i]
        return False if moved and _weight(moved) >= _weight(stayed) else None

    return same_record


def _is_state(field: str) -> bool:
    return STATE.fullmatch(field) is not None


def _weight(values: Sequence[tuple[str, str]]) -> int:
    """Count characters, and a number as one, since ranks and scores do change places."""
    return sum(1 if value.replace(".", "").isdigit() else 2 + len(value) for _, value in values)
