"""A refusal prints each text once, and one more call settles it."""

import pytest
from changes import held

from casgate.store.commit import diff_start

NOTES = "".join(f"line {n}\n" for n in range(40))
TABLE = "# Results\n\n| task | verdict |\n|---|---|\n| {} |\n"


def with_line(text, number, new):
    return text.replace(f"line {number}\n", f"{new}\n")


@pytest.mark.parametrize(
    ("path", "base", "form"),
    [
        ("a.md", None, TABLE.replace("{}", "{} | fine")),
        ("test_a.py", None, "import os\n\n\ndef test_{}():\n    pass\n"),
        ("a.md", "x | open", TABLE.replace("{}", "x | {}")),
        ("a.json", "0", '{{\n  "a": "{}",\n  "b": 1\n}}\n'),
        ("a.py", "start", "def f():\n    {}()\n    done()\n"),
    ],
)
def test_the_other_text_stands_once_and_your_own_never(local, path, base, form):
    version = local.put(path, form.format(base[-4:]))["version"] if base else "new"
    local.put(path, form.format("walrus"), agent="other")
    refused = local.write(path, form.format("zebra"), version)
    assert refused["clashes"]
    assert (refused.text.count("walrus"), refused.text.count("zebra")) == (1, 0), refused.text


@pytest.mark.parametrize("far", [11, 30])
def test_a_change_that_looks_like_the_clash_is_still_shown(local, far):
    base = "".join(f"[t{n}]\nstatus = todo\n" for n in range(40))

    def marked(text, number, status):
        return text.replace(f"[t{number}]\nstatus = todo", f"[t{number}]\nstatus = {status}")

    version = local.put("a.ini", base)["version"]
    local.put("a.ini", marked(marked(base, 10, "done"), far, "done"), agent="other")
    text = local.write("a.ini", marked(base, 10, "mine"), version).text
    assert f"[t{far}]" in text
    assert text.count("status = done") == 2


@pytest.mark.parametrize("whole", [False, True])
def test_the_changes_leave_out_your_own(local, whole):
    version = local.put("a.sh", NOTES)["version"]
    assert local.edit("a.sh", "line 3\n", "walrus\n").error is None
    local.edit("a.sh", "line 20\n", "zebra\n", agent="other")
    if whole:
        refused = local.write("a.sh", with_line(NOTES, 3, "walrus") + "more\n", version)
    else:
        refused = local.edit("a.sh", "line 30\n", "more\n", expected_version=version)
    assert "+zebra" in refused.text
    assert "walrus" not in refused.text


def test_your_own_change_is_shown_if_your_text_lacks_it(local):
    version = local.put("a.sh", NOTES)["version"]
    local.edit("a.sh", "line 3\n", "walrus\n")
    assert "+walrus" in local.write("a.sh", NOTES + "more\n", version).text


def test_an_edit_without_a_version_is_not_told_of_its_own_changes(local):
    local.put("a.sh", NOTES, agent="other")
    local.read("a.sh")
    local.edit("a.sh", "line 10\n", "zebra\n", agent="other")
    assert local.edit("a.sh", "line 3\n", "walrus\n", agent="me").error is None
    local.edit("a.sh", "line 20\n", "line 20 yak\n", agent="other")
    refused = local.edit("a.sh", "line 20", "mine", agent="me")
    assert (refused.error, "zebra" in refused.text) == ("conflict", True)
    assert "walrus" not in refused.text


@pytest.mark.parametrize("by_draft", [False, True])
def test_the_changes_start_from_the_last_state_shown(local, by_draft):
    version = local.put("a.sh", NOTES)["version"]
    local.edit("a.sh", "line 3\n", "walrus\n", agent="other")
    first = local.write("a.sh", with_line(NOTES, 30, "mine"), version)
    assert "+walrus" in first.text
    local.edit("a.sh", "line 20\n", "zebra\n", agent="other")
    local.edit("a.sh", "line 30\n", "yak\n", agent="other")
    if by_draft:
        again = local.call("resolve_conflict", draft=first["draft"])
    else:
        again = local.write("a.sh", with_line(NOTES, 30, "mine too"), version)
    assert [again.text.count(word) for word in ("walrus", "zebra", "yak")] == [0, 1, 1]


def test_a_very_large_files_earlier_draft_is_not_opened(local, monkeypatch):
    monkeypatch.setattr(diff_start, "MAX_MERGE_BYTES", 10)
    version = local.put("a.sh", NOTES)["version"]
    for line, word in ((3, "walrus"), (20, "zebra")):
        local.edit("a.sh", f"line {line}\n", f"{word}\n", agent="other")
        assert "+walrus" in local.write("a.sh", with_line(NOTES, 30, f"my {line}"), version).text


def add_below(local, path, anchor, line, **arguments):
    return local.edit(path, anchor, anchor + line, **arguments)


@pytest.mark.parametrize("path", ["a.py", "a.sh"])
def test_two_additions_at_one_anchor_are_no_clash(local, path):
    version = local.put(path, "start()\nend()\n")["version"]
    add_below(local, path, "start()\n", "theirs()\n", agent="other")
    refused = add_below(local, path, "start()\n", "mine()\n", expected_version=version)
    assert (refused["mergeable"], refused["clashes"]) == (True, [])
    landed = local.ok("resolve_conflict", draft=refused["draft"])
    assert held(local, path) == "start()\nmine()\ntheirs()\nend()\n"
    assert 'at one place: theirs "theirs()" and yours "mine()"' in landed.text


@pytest.mark.parametrize(("path", "line"), [("a.py", "x = {}\n"), ("a.md", "- T2: {}\n")])
def test_two_additions_of_one_name_at_one_anchor_clash(local, path, line):
    version = local.put(path, "- start\n")["version"]
    add_below(local, path, "- start\n", line.format(1), agent="other")
    assert add_below(local, path, "- start\n", line.format(2), expected_version=version)["clashes"]


def test_a_merged_write_names_both_additions_in_one_line(local):
    version = local.put("a.md", "- a\n")["version"]
    local.put("a.md", "- a\n- Buy milk\n", agent="other")
    landed = local.write("a.md", "- a\n- Get milk\n", version, merge=True)
    assert landed["both_added"] == [["- Buy milk", "- Get milk"]]
    assert sum("Buy milk" in line and "Get milk" in line for line in landed.text.split("\n")) == 1


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("by_edit", [False, True])
def test_a_word_of_the_draft_is_corrected_as_it_lands(local, folder, by_edit, ending):
    (folder / "a.md").write_bytes(f"- T1: a{ending}".encode())
    version = local.read("a.md")["version"]
    local.put("a.md", "- T1: a\n- T2: theirs\n", agent="other")
    if by_edit:
        refused = add_below(local, "a.md", "- T1: a\n", "- T2: mine\n", expected_version=version)
    else:
        refused = local.write("a.md", "- T1: a\n- T2: mine\n", version)
    for old_text in ("- T", "theirs"):
        edits = [{"old_text": old_text, "new_text": "x"}]
        assert (
            "occur once" in local.call("resolve_conflict", draft=refused["draft"], edits=edits).text
        )
    local.ok(
        "resolve_conflict", draft=refused["draft"], edits=[{"old_text": "T2", "new_text": "T3"}]
    )
    assert (folder / "a.md").read_bytes().decode() == ending.join(
        ["- T1: a", "- T2: theirs", "- T3: mine", ""]
    )


def test_a_correction_goes_with_taking_both(local):
    local.put("a.md", TABLE.format("T1 | theirs"), agent="other")
    refused = local.write("a.md", TABLE.format("T1 | mine"))
    edits = [{"old_text": "T1", "new_text": "T2"}]
    local.ok("resolve_conflict", draft=refused["draft"], take="both", edits=edits)
    assert held(local, "a.md") == TABLE.format("T1 | theirs") + "| T2 | mine |\n"


def test_a_clash_over_a_name_follows_the_others(local):
    form = "## A\n\n- T1: {}\n{}\n## B\n\n- T2: b\n{}".format
    version = local.put("a.md", form("a", "", ""))["version"]
    local.put("a.md", form("one", "- T3: c\n", ""), agent="other")
    draft = local.write("a.md", form("two", "", "- T3: d\n"), version)["draft"]
    again = local.call("resolve_conflict", draft=draft, take="current")
    assert "would have 'T3' twice" in again.text
    resolutions = [{"clash": again["clashes"][0]["clash"], "text": "- T4: d"}]
    local.ok(
        "resolve_conflict",
        draft=draft,
        resolutions=[*resolutions, {"clash": "*", "take": "current"}],
    )
    assert held(local, "a.md") == form("one", "- T3: c\n", "- T4: d\n")


@pytest.mark.parametrize("path", [".gitignore", ".env.example"])
def test_two_appends_to_a_list_of_settings_land(local, path):
    version = local.put(path, "A=1\n")["version"]
    local.put(path, "A=1\nB=2\n", agent="other")
    assert local.write(path, "A=1\nC=3\n", version, merge=True).error is None
    assert held(local, path) == "A=1\nB=2\nC=3\n"


def test_a_removed_name_is_shown_once(local):
    version = local.put("a.py", "import walrus\n\nx = 1\n")["version"]
    local.put("a.py", "\nx = 1\n", agent="other")
    text = local.write("a.py", "import walrus\n\nx = walrus.n\n", version).text
    assert text.count("import walrus") == 1
    assert "(removes)\nimport walrus" in text
