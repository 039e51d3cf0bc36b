"""Changes that merge one by one but not together reach the model as clashes that name the cause."""

import pytest

from casgate.tools.tool import Caller
from casgate.tools.toolbox import Toolbox

PLAN = "## Todo\n\n- T1: a\n{}\n## Done\n\n- T2: b\n{}"
JOBS = "jobs:\n{}  test:\n    run: b\n{}"
BUILD = "  build:\n    run: a\n"
TWICE = ("a.md", PLAN, ("", ""), ("- T3: c\n", ""), ("", "- T3: d\n"), "T3 would be defined twice")
LOST = ("a.yml", JOBS, (BUILD, ""), ("", ""), (BUILD, "    needs: build\n"), "build would be used")


@pytest.mark.parametrize(
    ("case", "answers", "result"),
    [
        (TWICE, [{"take": "current"}, {"text": "- T4: d"}], ("- T3: c\n", "- T4: d\n")),
        (TWICE, [{"take": "yours"}] * 2, TWICE[4]),
        (LOST, [{"take": "yours"}] * 2, LOST[4]),
        (LOST, [{"take": "current"}] * 2, LOST[3]),
    ],
)
async def test_one_more_call_settles_it(connect, folder, case, answers, result):
    path, form, base, current, yours, cause = case
    toolbox, caller = Toolbox(), Caller(connect([folder]).workspace, "tester")
    (folder / path).write_text(form.format(*base))
    version = (await toolbox.call("read_file", {"path": path}, caller)).data["version"]
    (folder / path).write_text(form.format(*current))
    write = {"path": path, "content": form.format(*yours), "expected_version": version}
    refusal = (await toolbox.call("write_file_if_version", write | {"merge": True}, caller)).data
    names = [each["clash"] for each in refusal["clashes"]]
    assert all(name.startswith(cause) for name in names)
    resolutions = [{"clash": name} | own for name, own in zip(names, answers, strict=True)]
    settle = {"draft": refusal["draft"], "resolutions": resolutions}
    assert not (await toolbox.call("resolve_conflict", settle, caller)).is_error
    assert (folder / path).read_text() == form.format(*result)
