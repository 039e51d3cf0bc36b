"""Damages good merges, which the verifier must then reject."""

import json
import random
from pathlib import Path

import pytest

from casgate.store.merge import engine, merge
from casgate.store.merge.formats.registry import format_of
from casgate.store.merge.outcome import Budget, MergeState
from casgate.store.merge.undo import undo
from casgate.store.merge.verify import breaches

ORDINARY = Path(__file__).with_name("ordinary.jsonl").read_bytes().splitlines()


def rejects(name, *texts):
    kind, state = format_of(name), MergeState(texts[0], "\n", Budget())
    state.same_once = kind.same_once
    return any(breaches(kind, texts, state))


def damaged(text, rng):
    """Yield the text with a line dropped, doubled, altered or moved some way."""
    lines = text.splitlines(keepends=True)
    filled = [at for at, line in enumerate(lines) if any(map(str.isalnum, line))]
    at = rng.choice(filled)
    above, line, below = lines[:at], lines[at], lines[at + 1 :]
    yield "".join(above + below)
    yield "".join([*above, line, line, *below])
    word = next(n for n, char in enumerate(line) if char.isalnum())
    yield "".join([*above, f"{line[:word]}x{line[word:]}", *below])
    if far := [n for n in filled if abs(n - at) > 4]:
        rest, to = above + below, rng.choice(far)
        yield "".join([*rest[:to], line, *rest[to:]])


def assert_damage_is_found(name, texts, rng, rounds):
    good = merge(name, *texts).text
    if good is None or good in texts:
        return 0
    assert not rejects(name, *texts, good)
    other_order = merge(name, texts[0], texts[2], texts[1]).text
    bad = {each for _ in range(rounds) for each in damaged(good, rng)} - {good, other_order}
    bad = {each for each in bad if each.split() != good.split()}
    assert [each for each in bad if not rejects(name, *texts, each)] == []
    return len(bad)


def test_damaged_plans_are_rejected(name, spell, plans):
    rng = random.Random(1)
    trials = ([spell(tasks) for tasks in plans.trial(rng)[:3]] for _ in range(15))
    assert sum(assert_damage_is_found(name, texts, rng, 2) for texts in trials) > 20


def test_damaged_everyday_merges_are_rejected():
    rng, count = random.Random(1), 0
    for case in map(json.loads, ORDINARY):
        texts = [case[side] for side in ("base", "current", "yours")]
        count += assert_damage_is_found(case["path"], texts, rng, 8)
    assert count > 300


BREACHES = {
    "a side's change is lost": (
        "a.yml",
        "a: 1\nb: 1\n",
        "a: 2\nb: 1\n",
        "a: 1\nb: 2\n",
        "a: 2\nb: 1\n",
    ),
    "another parent": ("a.ini", "[a]\n", "[a]\n[b]\n", "[a]\nx=1\n", "[a]\n[b]\nx=1\n"),
    "a move is lost": ("a.md", "- a\n- b\n", "- b\n- a\n", "- a\n- [x] b\n", "- a\n- [x] b\n"),
    "one change for two": ("a.json", '{"n":5}', '{"n":6}', '{"n":6,"m":1}', '{"n":6,"m":1}'),
    "an edit of what is removed": ("a.toml", "a=1\nb=1\n", "b=1\n", "a=2\nb=1\n", "b=1\n"),
    "two statements": ("a.py", "a()\n", "a()\nb()\n", "a()\nc()\n", "a()\nb()\nc()\n"),
    "two kinds": ("a.md", "- a\n", "- a\n- b\n", "- a\nDue: May\n", "- a\n- b\nDue: May\n"),
    "lines that touch": ("a.sh", "a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
    "a key twice": (
        "a.env",
        "a=1\nb=1\n",
        "t=1\na=1\nb=1\n",
        "a=1\nb=1\nt=2\n",
        "t=1\na=1\nb=1\nt=2\n",
    ),
    "a removed name": ("a.py", "x = 1\na()\n", "a()\n", "x = 1\na(x)\n", "a(x)\n"),
    "no longer valid": ("a.yml", "a: &x 1\nb: 1\n", "b: 1\n", "a: &x 1\nb: *x\n", "b: *x\n"),
}


@pytest.mark.parametrize("case", BREACHES)
def test_each_clause_is_checked(case):
    assert rejects(*BREACHES[case])


def test_a_faulty_merger_lands_nothing_wrong(monkeypatch):
    def careless(way, texts, place, state):
        return real(way, texts, place, state) if way == "block" else texts[1]

    real = engine.merge_by
    monkeypatch.setattr(engine, "merge_by", careless)
    base, current, yours = "k: 0\na: 1\nb: 1\n", "k: 0\na: 2\nb: 1\n", "k: 0\na: 1\nb: 2\n"
    for result in (merge("a.yml", base, current, yours), undo("a.yml", yours, base, current)):
        assert result.text is None
        assert [(c.name, c.yours) for c in result.clashes] == [("line 2", "a: 1\nb: 2\n")]
        assert "do not fit together" in result.clashes[0].cause
