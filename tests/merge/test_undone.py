import json
import random

import pytest

from casgate.store.merge import merge, undone


def test_a_tweaked_draft_undoes_and_a_merge_does_not(name, spell, plans):
    rng = random.Random(1)
    for _ in range(50):
        base, current, yours, right = plans.trial(rng)
        if current == base:
            continue
        texts = spell(base), spell(current)
        for draft in (spell(yours), None):
            assert undone(name, *texts, spell(right), draft) == []
            if name != "plan.txt" or merge(name, *texts, spell(yours)).text:  # else they clash
                assert undone(name, *texts, spell([*yours, plans.task(500)]), draft)


def test_appends_may_be_reconciled_in_either_order(name, spell, plans):
    base = [plans.task(number) for number in range(3)]
    theirs, mine = plans.task(51), plans.task(52)
    before, after, draft = spell(base), spell([*base, theirs]), spell([*base, mine])
    for added in ([theirs, mine], [mine, theirs], [mine, theirs | {"status": "done"}]):
        assert undone(name, before, after, spell(base + added), draft) == []
    assert undone(name, before, after, spell([*base, mine | {"owner": "me"}]), draft)


@pytest.mark.parametrize("file", ["log.txt", "log.md", "log.csv", "log.jsonl", "log.yaml"])
@pytest.mark.parametrize("mine", ["agent 2 finished\n", "agent 2 finished.\nagent 2 left\n"])
def test_a_missing_line_is_not_mistaken_for_an_edited_one(file, mine):
    after, draft = "start\nagent 1 finished\n", "start\nagent 2 finished\n"
    (found,) = undone(file, "start\n", after, "start\n" + mine, draft)
    assert "agent 1 finished" in found


@pytest.mark.parametrize("indent", [None, 4])
def test_new_indentation_hides_nothing(indent):
    before, after = (json.dumps({"a": a, "b": ["x"]}, indent=2) for a in ("é", "new"))
    for value, expected in (("é", 1), ("new", 0), ("newer", 0)):
        later = json.dumps({"a": value, "b": ["x", "y"]}, indent=indent, ensure_ascii=False)
        assert len(undone("a.json", before, after, later)) == expected


def test_a_further_edit_is_no_undo(name, spell, plans):
    texts = (spell([plans.task(1) | {"status": s}]) for s in ("todo", "in progress", "done"))
    assert undone(name, *texts) == []


def test_part_of_a_line_can_be_undone():
    assert undone("a.txt", "a=1 b=1\n", "a=2 b=1\n", "a=1 b=2\n")
    assert undone("a.txt", "a=1 b=1\n", "a=2 b=1\n", "a=2 b=2\n") == []


def test_indentation_can_be_undone():
    assert undone("a.py", "if a:\n  b\nc\n", "if a:\n  b\n  c\n", "if a:\n  b\nc\nd\n")


def test_only_changes_that_clash_with_the_draft_are_exempt():
    def state(a, b):
        return json.dumps({"a": a, "b": b})

    before, after, draft = state(0, 0), state(1, 1), state(2, 0)
    assert undone("a.json", before, after, state(0, 1), draft) == []
    assert undone("a.json", before, after, state(2, 1), draft) == []
    assert undone("a.json", before, after, state(3, 0), draft) == [
        'b: the old text is back: "b": 0'
    ]


def test_past_the_budget_it_reports_an_undo():
    before = "x\n" * 2_000_000
    assert undone("a.txt", before, before + "a\n", before + "b\n")
