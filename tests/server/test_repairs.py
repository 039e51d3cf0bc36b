"""`casgate recover`, `resolve` and `release`, and what becomes of drafts."""

import commands_harness
import pytest

cli, here = commands_harness.cli, commands_harness.here

PLAN = "".join(f"task {n}: open\n" for n in range(12))


def with_task(text, number=1, plan=PLAN):
    return plan.replace(f"task {number}: open", f"task {number}: {text}")


def refuse(gate, content, path="plan.md"):
    version = gate.put(path, PLAN)["version"]
    gate.edit(path, "task 1: open", "task 1: done", agent="quick")
    return gate.write(path, content, version, agent="slow")["draft"]


def waiting(gate, **arguments):
    return [each["draft"] for each in gate.ok("list_versions", **arguments)["conflicts"]]


def test_the_advice_of_conflicts_loses_nothing(local, here, folder):
    local.put("plan.md", PLAN)
    local.edit("plan.md", "task 1: open", "task 1: done", agent="ann")
    (folder / "plan.md").write_bytes(with_task("mine", 9).encode())
    words = here("conflicts").out.rpartition("casgate ")[2].split()
    assert here(*words, "--dry-run").code == 0 and "done" not in local.text_of("plan.md")
    assert here(*words).code == 0
    assert (folder / "plan.md").read_bytes() == with_task("mine", 9, with_task("done")).encode()
    assert "Nothing to recover" in here(*words).out


@pytest.mark.parametrize(
    ("side", "left"), [("--yours", "mine"), ("--current", "done"), ("--both", "done\ntask 1: mine")]
)
def test_resolve_shows_a_clash_and_takes_a_side_for_it(gate, cli, side, left):
    draft = refuse(gate, with_task("also", 9, with_task("mine")))
    for more in ([], ["--dry-run"]):
        refused = cli("resolve", draft, *more)
        assert refused.code == 3 and "task 1: mine" in refused.err
    assert cli.ok("resolve", draft, side, "--dry-run")["commit"] is None
    assert gate.text_of("plan.md") == with_task("done")
    cli.ok("resolve", side, draft)
    assert gate.text_of("plan.md") == with_task("also", 9, with_task(left))
    assert (gate.versions("plan.md")[0]["agent"], waiting(gate)) == ("slow", [])


def test_a_person_can_take_a_side_in_bytes_that_cannot_be_shown(gate, cli):
    version = gate.put("a.bin", "/wA=", encoding="base64")["version"]
    gate.write("a.bin", "/wE=", version, encoding="base64")
    draft = gate.write("a.bin", "/wI=", version, encoding="base64")["draft"]
    cli.ok("resolve", draft, "--yours")
    assert cli("show", "a.bin", 3).raw == b"\xff\x02"


@pytest.mark.parametrize(("side", "lines"), [("--yours", 2), ("--current", 40)])
def test_a_write_that_was_held_as_an_accident_is_resolved_too(gate, cli, side, lines):
    code = "".join(f"value_{n} = {n}\n" for n in range(40))
    version = gate.put("a.py", code)["version"]
    held = gate.write("a.py", "value_0 = 5\n# ... rest of the code unchanged ...\n", version)
    assert held.error == "suspect_write" and cli("resolve", held["draft"]).code == 3
    cli.ok("resolve", held["draft"], side)
    assert len(gate.text_of("a.py").splitlines()) == lines


@pytest.mark.parametrize("how", ["--discard", "--current"])
def test_a_draft_that_is_given_up_is_no_commit_and_no_merge(gate, cli, how):
    draft, before = refuse(gate, with_task("mine")), cli.ok("stats")
    cli.ok("resolve", draft, how, "--dry-run")
    assert waiting(gate) == [draft]
    assert cli.ok("resolve", draft, how)["commit"] is None
    shown, after = cli.ok("conflicts", "--draft", draft), cli.ok("stats")
    assert (shown["state"], shown["landed"], waiting(gate)) == ("dropped", None, [])
    for name in ("writes", "merges", "resolved", "estimated_tokens_saved", "other_refusals"):
        assert after[name] == before[name]
    assert gate.text_of("plan.md") == with_task("done")
    assert "was dropped" in cli("resolve", draft).err


def test_a_draft_whose_changes_are_in_the_file_is_settled_for_good(gate, cli):
    version = gate.put("todo.md", "- plan\n")["version"]
    gate.ok("append_file", path="todo.md", content="- test\n", agent="other")
    draft = gate.write("todo.md", "- plan\n- ship\n", version)["draft"]
    assert waiting(gate) == [draft]
    commit = gate.put("todo.md", "- plan\n- test\n- ship\n")["commit"]
    gate.edit("todo.md", "- ship", "- wait", agent="other")
    assert waiting(gate) == [] == cli.ok("conflicts")["conflicts"]
    shown = cli.ok("conflicts", "--draft", draft)
    assert (shown["state"], shown["commit"]) == ("settled", commit)
    assert cli.ok("resolve", draft)["nothing_landed"]


def test_a_refused_append_waits_although_the_file_has_such_a_line(gate):
    gate.put("log", "ok\n")
    holder = gate.ok("claim_files", paths=["log"], seconds=60, agent="other")["holder"]
    draft = gate.call("append_file", path="log", content="ok\n")["draft"]
    gate.ok("append_file", path="log", content="failed\n", agent=holder)
    assert waiting(gate) == [draft]


def test_drafts_follow_a_move_and_honour_since_and_limit(gate, cli):
    old = refuse(gate, with_task("mine", 9))
    gate.ok("move_file", source="plan.md", destination="docs/plan.md")
    assert waiting(gate, path="docs") == waiting(gate, path="docs/plan.md") == [old]
    assert cli.ok("conflicts")["conflicts"][0]["path"] == "docs/plan.md"
    cursor = gate.ok("list_versions")["cursor"]
    new = [refuse(gate, with_task("mine", 9), name) for name in ("a.md", "b.md")]
    assert waiting(gate, since=cursor) == new[::-1]
    listing = gate.ok("list_versions", limit=1)
    assert (len(listing["conflicts"]), listing["more_conflicts"]) == (1, True)


def test_release_frees_a_claim_whoever_holds_it(gate, cli):
    gate.ok("claim_files", paths=["docs"], seconds=600, agent="stuck")
    gate.ok("claim_files", paths=["other.md"], seconds=600, agent="busy")
    inner = cli("release", "docs/a.md")
    assert inner.code == 4 and "holds the folder docs" in inner.err
    assert cli.ok("release", ".", "--by", "stuck", "--dry-run")["released"] == ["docs"]
    assert gate.write("docs/a.md", "x").error == "claimed"
    cli.ok("release", "docs")
    assert (gate.write("docs/a.md", "x").error, gate.write("other.md", "x").error) == (
        None,
        "claimed",
    )


def test_undoing_one_outside_save_leaves_the_others(local, here, folder):
    local.put("a.md", "a\n"), local.put("b.md", "b\n"), local.versions()
    for name in ("a.md", "b.md", "new.md"):
        (folder / name).write_bytes(b"saved\n")
    here.ok("revert", next(each["commit"] for each in local.versions() if each["path"] == "a.md"))
    assert [local.text_of(name) for name in ("a.md", "b.md", "new.md")] == ["a\n", *["saved\n"] * 2]


def test_an_undo_names_the_real_cause_when_no_text_was_kept(gate, cli):
    gate.put(".env", "A=1\n")
    refused = cli("revert", gate.put(".env", "A=2\n")["commit"])
    assert "not kept" in refused.err and "Later changes" not in refused.err


def test_resolve_asks_for_the_name_of_a_text_that_was_sent_to_a_folder(local, here):
    draft = local.write("notes/", "text")["draft"]
    assert "--path FILE" in here("resolve", draft).err
    assert here("resolve", draft, "--path", "notes/a").code == 0
    assert local.text_of("notes/a") == "text"


@pytest.mark.parametrize("way", ["advised", "--current", "--yours"])
def test_a_revert_that_clashes_succeeds_with_one_more_command(gate, cli, way):
    calls = "a();\nb();\nc();\n"
    gate.put("a.js", calls)
    gate.put("a.js", f"if (x) {{\n{calls}}}\n", agent="ann")
    gate.put("made.txt", "one\ntwo\n", agent="ann")
    gate.put("alone.txt", "text\n", agent="ann")
    gate.edit("a.js", "(x)", "(y)", agent="bob")
    gate.edit("made.txt", "two", "2", agent="bob")
    refused = cli("revert", "--by", "ann", "--json")
    assert refused.code == 3 and gate.text_of("alone.txt") == "text\n"
    advised = refused.json["command"].partition(" revert ")[2].split()[0]
    done = cli.ok("revert", "--by", "ann", advised if way == "advised" else way)
    deleted = {each["path"] for each in done["files"] if each["action"] == "delete"}
    if way == "--yours":
        assert (gate.text_of("a.js"), deleted) == (calls, {"alone.txt", "made.txt"})
    else:
        assert (gate.text_of("a.js"), deleted) == (f"if (y) {{\n{calls}}}\n", {"alone.txt"})
        assert (gate.text_of("made.txt"), done["left"][0]["path"]) == ("one\n2\n", "a.js")
