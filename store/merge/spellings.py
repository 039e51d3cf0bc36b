"""Finds an addition whose key or fields the other side spells in another way."""

import re
from collections import Counter
from collections.abc import Iterable

from .outcome import Budget
from .script import EditScript

_FIELD = re.compile(r"""(?<![\w-])([\w-]++)["*]*+ ?[:=](?=\W{0,5}(\w++))""")
_KEY = re.compile(r"""(?<![\w-])([\w-]++)["']?:""")
_PREFIXED = re.compile(r"([A-Za-z]++)[._](.+)")
_SAMPLE = 5  # edited units that are read to see whether a field was renamed


def is_spelled_otherwise(own: EditScript, other: EditScript, budget: Budget) -> bool:
    """Tell whether a side added a name that the other retired, or added in another form."""
    return (
        _keeps_an_old_field(own, other, budget)
        or _keeps_an_old_prefix(own, other)
        or _spells_out_a_path(own, other, budget)
    )


def _keeps_an_old_field(own: EditScript, other: EditScript, budget: Budget) -> bool:
    """Tell whether a side added a record with a field that the other renamed in several."""
    edited = [i for i in sorted(other.touched) if other.at[i] >= 0][:_SAMPLE]
    renamed: Counter[str] = Counter()
    enough = min(2, len(other.base.texts))
    for i in edited if len(edited) >= enough else ():
        texts = other.base.texts[i], other.units.texts[other.at[i]]
        old, new = (_fields(text, budget) for text in texts)
        values = {new[field] for field in new.keys() - old.keys()}
        renamed.update(field for field in old.keys() - new.keys() if old[field] in values)
    retired = {field for field, count in renamed.items() if count >= enough}
    added = (own.units.texts[j] for j in own.added().values())
    return bool(retired) and any(retired & _fields(text, budget).keys() for text in added)


def _keeps_an_old_prefix(own: EditScript, other: EditScript) -> bool:
    """Tell whether a side added a key such as `db.user`, and the other renamed all under `db`."""

    def parts(script: EditScript, indices: Iterable[int]) -> list[re.Match[str]]:
        return [found for j in indices if (found := _PREFIXED.match(script.units.keys[j] or ""))]

    endings = {key[2] for key in parts(other, other.added().values())}
    gone = (_PREFIXED.match(other.base.keys[i] or "") for i in other.touched if other.at[i] < 0)
    renamed = Counter(key[1] for key in gone if key and key[2] in endings)
    used = {key[1] for key in parts(own, own.added().values()) if renamed[key[1]] > 1}
    return bool(used and used - {key[1] for key in parts(other, range(len(other.units.keys)))})


def _spells_out_a_path(own: EditScript, other: EditScript, budget: Budget) -> bool:
    """Tell whether a side added `server.port`, and the other added `port` inside `server`."""
    keys = (own.units.keys[j] or "" for j in own.added().values())
    if not (paths := [key.split(".") for key in keys if "." in key]):
        return False
    heads = {path[0] for path in paths}
    budget.spend(sum(1 + len(text) / 50 for text in other.units.texts) / 5)
    old, new = (
        {
            key: Counter(_KEY.findall(text))
            for key, text in zip(units.keys, units.texts, strict=True)
            if key in heads
        }
        for units in (other.base, other.units)
    )
    return any(
        head in new
        and all(map(new[head].get, steps))
        and new[head][steps[-1]] > old.get(head, Counter[str]())[steps[-1]]
        for head, *steps in paths
    )


def _fields(text: str, budget: Budget) -> dict[str, str]:
    """Map the fields at the start of a unit to the first words of their values."""
    budget.spend(3 + min(len(text), 2000) / 20)
    return dict(_FIELD.findall(text, 0, 2000))
