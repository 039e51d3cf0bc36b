"""Changes that merge one by one but not together reach the model as clashes that name the cause."""

import random

import pytest

from casgate.store.base.requests import Resolution
from casgate.store.merge import merge

PLAN = "## Todo\n\n- T1: a\n{}\n## Done\n\n- T2: b\n{}"
CODE = "{}\ndef f():\n    return {}\n"
TWICE = ("a.md", PLAN, ("", ""), ("- T3: c\n", ""), ("", "- T3: d\n"), "name T3")
LOST = ("a.py", CODE, ("import os\n", 1), ("", 1), ("import os\n", "os.sep"), "name os")


@pytest.mark.parametrize(
    ("case", "answers", "result"),
    [
        (TWICE, [{"text": "- T4: d"}], ("- T3: c\n", "- T4: d\n")),
        (TWICE, [{"take": "yours"}], TWICE[4]),
        (LOST, [{"take": "yours"}], LOST[4]),
        (LOST, [{"take": "current"}], LOST[3]),
    ],
)
def test_one_more_call_settles_it(local, folder, case, answers, result):
    path, form, base, current, yours, cause = case
    (folder / path).write_text(form.format(*base))
    version = local.read(path)["version"]
    (folder / path).write_text(form.format(*current))
    refusal = local.write(path, form.format(*yours), version, merge=True)
    names = [each["clash"] for each in refusal["clashes"]]
    assert [name.startswith(cause) for name in names] == [True]
    assert all(refusal["clashes"][0][side] for side in ("current", "yours"))
    resolutions = [{"clash": name} | own for name, own in zip(names, answers, strict=True)]
    local.ok("resolve_conflict", draft=refusal["draft"], resolutions=resolutions)
    assert (folder / path).read_text() == form.format(*result)


def test_settling_them_loses_and_doubles_no_line_that_only_moved():
    draw, settled = random.Random(1), 0
    for _ in range(300):
        items = [f"- T{number}: task {number}\n" for number in range(3, 9)]
        moved = items[:]
        item = moved.pop(draw.randrange(6)).replace("\n", draw.choice(["\n", " now\n"]))
        moved.insert(draw.randrange(6), item)
        moved.insert(draw.randrange(7), "- T9: one\n")
        base, current = (PLAN.format("".join(each), "") for each in (items, moved))
        texts = "a.md", base, current, base + "- T9: another\n"
        names = [clash.name for clash in merge(*texts).clashes]
        for take in ("current", "yours"):
            if text := merge(*texts, dict.fromkeys(names, Resolution(take))).text:
                settled += 1
                assert [text.count(item.strip()) for item in items] == [1] * 6, current
    assert settled > 100


def test_it_comes_up_once_the_other_clashes_are_settled():
    base = PLAN.format("- T5: e\n", "")
    current = PLAN.format("- T5: e\n- T3: c\n", "").replace("T1: a", "T1: one")
    yours = PLAN.format("- T5: e\n", "- T3: d\n").replace("T1: a", "T1: another")
    answers = {"Todo > T1": Resolution("current")}
    result = merge("a.md", base, current, yours, answers)
    assert (result.text, result.clashes[-1].name) == (None, "name T3")
    answers["name T3"] = Resolution(text="- T4: d")
    assert merge("a.md", base, current, yours, answers).text == current + "- T4: d\n"
