import json
import random
import re
import tomllib

import pytest
import yaml

from casgate.store.base.requests import Resolution
from casgate.store.merge import merge, undone
from casgate.store.merge.formats.registry import format_of
from casgate.store.merge.outcome import Budget
from casgate.store.merge.units import Parts, Split

SCRAPS = [
    *"\n\n\n\n,;\t\"'[]{}:=#|-",
    *(
        "\r\n",
        "\r",
        "  ",
        "- ",
        "\n## ",
        "\n```\n",
        '"""',
        "\n---\n",
        "a: ",
        "\n[t]\n",
        "<!--",
        "\\",
    ),
]


def mutated(text, rng, marks):
    """`text` with a few of its lines changed. Each added word is new, and noted in `marks`."""
    lines = text.splitlines(keepends=True)
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(lines) or 1)
        marks.append(f"w{rng.randrange(10**9)}w")
        match rng.randrange(5) if lines else 0:
            case 0:
                lines.insert(at, marks[-1] + "\n")
            case 1:
                del lines[at]
            case 2:
                lines.insert(rng.randrange(len(lines)), lines.pop(at))
            case 3:
                lines[at] = re.sub("todo|none", marks[-1], lines[at], count=1)
            case _:
                cut = rng.randrange(len(lines[at]))
                lines[at] = lines[at][:cut] + rng.choice(SCRAPS) + lines[at][cut:]
    return "".join(lines)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_look_alike_records_never_merge_wrongly(name, spell, plans, ending):
    rng, merged = random.Random(1), 0
    for _ in range(100):
        *texts, right = (spell(tasks).replace("\n", ending) for tasks in plans.trial(rng))
        text = merge(name, *texts).text
        assert text in (right, None)
        merged += text is not None
    assert merged >= (80 if name == "plan.txt" else 98)


@pytest.mark.parametrize("file", ["plan.json", "plan.md", "plan.yaml", "plan.toml", "plan.csv"])
def test_fifty_agents_all_land(file, plans):
    spell = plans.FORMATS[file]
    base, drafts, right = plans.crowd(50)
    now = spell(base)
    for draft in drafts:
        now = merge(file, spell(base), now, spell(draft)).text
    assert now == spell(right)


def test_no_merge_of_damaged_files_drops_or_doubles_a_change(name, spell, plans):
    rng = random.Random(2)
    for _ in range(80):
        base, marks = spell(plans.trial(rng)[0][:4]), []
        base = mutated(base, rng, []) if rng.random() < 0.3 else base
        current, yours = (mutated(base, rng, marks) for _ in range(2))
        assert merge(name, base, current, base).text == current
        assert merge(name, base, base, yours).text == yours
        assert current == base or merge(name, base, current, current).clashes
        assert current == base or undone(name, base, current, base)
        result = merge(name, base, current, yours)
        names = [clash.name for clash in result.clashes]
        assert len(set(names)) == len(names)
        for take, side in (("current", current), ("yours", yours)):
            text = merge(name, base, current, yours, dict.fromkeys(names, Resolution(take))).text
            wanted = side if names else current + yours
            assert text is None or all(text.count(m) == 1 for m in marks if m in wanted)
        if result.text is not None:
            for word in re.findall(r"T\d+\b", base):
                assert (word in current and word in yours) or word not in result.text


def test_splitters_lose_no_character(name, spell, plans):
    def check(text, splitter, depth):
        split = splitter([text] * 3, Budget())
        if isinstance(split, Parts) and depth < 4 and split.located(text):
            assert split.join(split.versions[0]) == text
            for part, inner in zip(split.versions[0], split.inner, strict=True):
                check(part, inner, depth + 1)
        elif isinstance(split, Split) and depth < 4 and text.strip():
            texts, gaps, keys = split.versions[0]
            assert "".join(map(str.__add__, gaps, [*texts, ""])) == text
            assert len(gaps) - 1 == len(texts) == len(keys)
            for unit, key in zip(texts, keys, strict=True):
                check(unit, split.splitter(key), depth + 1)

    rng = random.Random(3)
    for _ in range(100):
        check(mutated(spell(plans.trial(rng)[0][:3]), rng, []), format_of(name).split, 0)
        check("".join(rng.choices([*SCRAPS, "a", "1"], k=20)), format_of(name).split, 0)


def tree(rng, depth=0):
    if depth > 2 or (depth and rng.random() < 0.4):
        return rng.choice([1, 2.5, True, "a: b", "# c\n- d\n\n[e]", 'é"}', [1, 2], {}, "x " * 60])
    return {key: tree(rng, depth + 1) for key in rng.sample("abcdef", rng.randint(1, 4))}


def changed(node, rng):
    key = rng.choice("abcdef")
    if isinstance(node.get(key), dict) and rng.random() < 0.8:
        return node | {key: changed(node[key], rng)}
    return (
        node | {key: tree(rng, 2)} if rng.random() < 0.7 else {k: node[k] for k in node if k != key}
    )


def by_value(base, current, yours):
    """The merge of parsed values, to check the merge of their texts against."""
    if base in (current, yours):
        return yours if current == base else current
    # Both sides may create a mapping, and a TOML table may go while its subtable comes.
    base, current, yours = base or {}, current or {}, yours or {}
    keys = {**current, **yours}
    merged = {key: by_value(base.get(key), current.get(key), yours.get(key)) for key in keys}
    return {key: value for key, value in merged.items() if value is not None}


def as_toml(node, path=""):
    tables = {key: value for key, value in node.items() if isinstance(value, dict)}
    keys = "".join(f"{k} = {json.dumps(v)}\n" for k, v in node.items() if k not in tables)
    return keys + "".join(f"[{path}{k}]\n{as_toml(v, f'{path}{k}.')}" for k, v in tables.items())


@pytest.mark.parametrize(
    ("file", "dump", "load"),
    [
        ("a.json", json.dumps, json.loads),
        ("a.yaml", lambda node: yaml.safe_dump(json.loads(json.dumps(node))), yaml.safe_load),
        ("a.toml", as_toml, tomllib.loads),
    ],
)
def test_a_clean_merge_means_what_merging_the_values_would(file, dump, load):
    rng, merged = random.Random(4), 0
    for _ in range(200):
        base = tree(rng)
        sides = changed(base, rng), changed(base, rng)
        if (text := merge(file, dump(base), *map(dump, sides)).text) is not None:
            assert (load(text) or {}) == by_value(base, *sides)
            merged += 1
    assert merged > 140
