"""Reverts and alarms go by the units that a merge does."""

from changes import held

BOARD = "## Todo\n\n- [ ] Old job\n{}\n## Done\n\n- [x] First job\n{}"
FUNCTION = "function {}() {{\n  run();\n}}\n"


def test_a_reconciled_text_may_tick_and_move_the_others_item(local):
    old = local.put("plan.md", BOARD.format("", ""))["version"]
    local.put("plan.md", BOARD.format("- [ ] Write the docs\n", ""), agent="other")
    shown = local.write("plan.md", BOARD.format("", "- [x] Mine\n"), old)["current_version"]
    dropped = local.write("plan.md", BOARD.format("", "- [x] Mine too\n"), shown)
    assert dropped.error == "stale_content"
    moved = BOARD.format("", "- [x] Mine\n- [x] Write the docs\n")
    assert local.write("plan.md", moved, shown).error is None
    assert not any(version.get("undid") for version in local.versions("plan.md"))


def test_the_first_of_two_merged_additions_can_be_reverted(local):
    for path, form in (("notes.txt", "line {}\n"), ("a.js", FUNCTION)):
        base, first, second = map(form.format, "abc")
        old = local.put(path, base)["version"]
        commit = local.put(path, first + base, agent="first")["commit"]
        assert local.write(path, second + base, old, merge=True).error is None
        local.ok("revert_changes", commit=commit)
        assert held(local, path) == second + base


def test_an_appended_line_is_cut_out_only_if_it_opens_nothing(local):
    for undone, reverts in (("b=2\n", True), ("[b]\n", False)):
        local.put("settings", "a=1\n")
        commit = local.ok("append_file", path="settings", content=undone, agent="first")["commit"]
        local.ok("append_file", path="settings", content="c=3\n", agent="second")
        local.call("revert_changes", commit=commit)
        assert (held(local, "settings") == "a=1\nc=3\n") == reverts
