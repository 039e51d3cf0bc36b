"""Overwritten work: when it is listed, and how `recover` brings it back."""

import json

import commands_harness
import pytest
import repositories

cli, here, git = commands_harness.cli, commands_harness.here, repositories.git

PLAN = "".join(f"task {n}: open\n" for n in range(40))
NOTES = "a long note\n" * 100_000
"""A scan keeps only the hash of a file that has grown by this much."""


def plan(**states):
    text = PLAN
    for task, state in states.items():
        text = text.replace(f"task {task[1:]}: open", f"task {task[1:]}: {state}")
    return text


def finish(gate, task, agent="ann", path="plan.md"):
    result = gate.edit(path, f"task {task}: open", f"task {task}: done", agent=agent)
    assert not result.error, result.text
    return result["commit"]


def undone(cli):
    return [loss["agent"] for each in cli.ok("conflicts")["undone"] for loss in each["undid"]]


def test_recover_keeps_the_rest_of_the_save_and_later_edits(gate, cli):
    gate.put("plan.md", PLAN)
    finish(gate, 1)
    finish(gate, 5, "bob")
    gate.put("plan.md", plan(t1="done", t9="mine"), agent="careless")
    finish(gate, 20, "carl")
    assert undone(cli) == ["bob"]
    assert "+task 5: done" in gate.ok("revert_changes", recover=True, dry_run=True)["diff"]
    gate.ok("revert_changes", recover=True)
    assert gate.text_of("plan.md") == plan(t1="done", t5="done", t9="mine", t20="done")
    assert undone(cli) == [] and not any("undid" in each for each in gate.versions())
    assert gate.ok("revert_changes", recover=True)["nothing_landed"]


def test_a_dismissal_changes_no_file_and_can_be_undone(gate, cli):
    gate.put("plan.md", PLAN)
    finish(gate, 1)
    gate.put("plan.md", plan(t9="mine"), agent="careless")
    commit = cli.ok("recover", "--dismiss")["commit"]
    assert (gate.text_of("plan.md"), undone(cli)) == (plan(t9="mine"), [])
    cli.ok("revert", commit)
    assert undone(cli) == ["ann"]


def test_a_buffer_from_long_ago_loses_nothing(local, folder):
    local.put("plan.md", PLAN)
    for task in range(25):
        finish(local, task)
    (folder / "plan.md").write_text(plan(t35="mine"))
    local.ok("revert_changes", recover=True)
    assert local.text_of("plan.md") == plan(t35="mine", **{f"t{n}": "done" for n in range(25)})


def test_an_editor_that_saves_again_and_again_is_recovered_from(local, folder):
    local.put("plan.md", PLAN)
    finish(local, 1)
    (folder / "plan.md").write_text(plan(t9="mine"))
    finish(local, 5)
    (folder / "plan.md").write_text(plan(t9="mine", t12="more"))
    local.ok("revert_changes", recover=True, path="plan.md")
    (folder / "plan.md").write_text(plan(t9="mine", t12="more", t15="last"))
    local.ok("revert_changes", recover=True, path="plan.md")
    assert local.text_of("plan.md") == plan(t1="done", t5="done", t9="mine", t12="more", t15="last")


def test_two_writers_who_overwrite_each_other_both_keep_their_work(gate):
    gate.put("plan.md", PLAN)
    finish(gate, 1)
    gate.put("plan.md", plan(t9="mine"), agent="careless")
    gate.put("plan.md", plan(t1="done", t5="done"), agent="ann")
    gate.ok("revert_changes", recover=True)
    assert gate.text_of("plan.md") == plan(t1="done", t5="done", t9="mine")


@pytest.mark.parametrize(("take", "left"), [("yours", "done"), ("current", "mine")])
def test_a_line_that_both_changed_is_a_clash_and_is_asked_once(gate, cli, take, left):
    gate.put("plan.md", PLAN)
    finish(gate, 1), finish(gate, 9)
    gate.put("plan.md", plan(t1="mine"), agent="careless")
    (clash,) = gate.call("revert_changes", recover=True)["clashes"]
    assert gate.text_of("plan.md") == plan(t1="mine")
    gate.ok("revert_changes", recover=True, resolutions=[{"clash": clash["clash"], "take": take}])
    assert (gate.text_of("plan.md"), undone(cli)) == (plan(t1=left, t9="done"), [])


def test_deciding_against_all_of_the_lost_work_closes_the_matter(local, here, folder):
    local.put("a.rules", PLAN)
    finish(local, 1, path="a.rules")
    (folder / "a.rules").write_bytes(plan(t2="mine").encode())
    assert here("recover").code == 3
    here.ok("recover", "--current")
    assert (local.text_of("a.rules"), undone(here)) == (plan(t2="mine"), [])


def test_work_that_a_script_filtered_out_comes_back(local, folder):
    local.put("plan.md", PLAN)
    finish(local, 1), finish(local, 9, "bob"), finish(local, 20, "bob")
    (folder / "plan.md").write_text(plan(t9="done", t20="done"))
    local.ok("revert_changes", recover=True)
    assert local.text_of("plan.md") == plan(t1="done", t9="done", t20="done")


def test_recover_follows_a_move_and_keeps_to_its_path(local, folder):
    for name in ("a.md", "b.md"):
        local.put(name, PLAN)
        finish(local, 1, path=name)
        (folder / name).write_text(plan(t9="mine"))
    local.ok("move_file", source="a.md", destination="docs/a.md")
    local.ok("revert_changes", recover=True, path="docs/a.md")
    assert local.text_of("docs/a.md") == plan(t1="done", t9="mine")
    assert local.text_of("b.md") == plan(t9="mine")


@pytest.mark.parametrize("ending", ["\r\n", "\n"])
def test_a_deleted_file_comes_back_but_a_renamed_one_does_not(local, folder, here, ending):
    local.put("gone.md", f"one{ending}", newline="exact"), local.put("old.md", "two\n")
    local.versions()
    (folder / "gone.md").unlink()
    (folder / "old.md").rename(folder / "new.md")
    assert [each["path"] for each in here.ok("conflicts")["undone"]] == ["gone.md"]
    local.ok("revert_changes", recover=True)
    assert (folder / "gone.md").read_bytes() == f"one{ending}".encode()
    assert not (folder / "old.md").exists()


def test_a_file_without_a_kept_text_does_not_stop_the_others(local, folder):
    for name in (".env", "plan.md"):
        local.put(name, "A=1\n")
        (folder / name).unlink()
    assert local.ok("revert_changes", recover=True)["path"] == "plan.md"
    assert "not kept" in local.call("revert_changes", recover=True, path=".env").text


def test_what_was_taken_out_on_purpose_or_done_again_is_no_loss(gate, cli):
    gate.put("plan.md", PLAN)
    gate.ok("revert_changes", commit=finish(gate, 1))
    finish(gate, 2)
    gate.edit("plan.md", "task 2: done", "task 2: open", agent="reviewer")
    finish(gate, 3)
    gate.put("plan.md", plan(t9="mine"), agent="careless")
    gate.put("plan.md", plan(t3="done", t9="mine"), agent="ann")
    junk = gate.put("junk.md", "x\n", agent="ann")["version"]
    gate.ok("delete_file", path="junk.md", expected_version=junk)
    assert undone(cli) == []


@pytest.mark.parametrize("before", [PLAN, None])
def test_an_undo_that_a_stale_save_took_back_can_be_made_again(gate, before):
    if before:
        gate.put("plan.md", before)
    commit = gate.put("plan.md", plan(t1="done"), agent="bob")["commit"]
    for _ in range(2):
        assert gate.ok("revert_changes", commit=commit)["commit"]
        assert gate.call("read_file", path="plan.md").get("content") == before
        gate.put("plan.md", plan(t1="done"), agent="careless")


def test_stashed_or_committed_work_is_no_loss_and_destroyed_work_is(local, here, git):
    git.save(plan_md=PLAN)
    finish(local, 1)
    local.put("new.md", "new\n", agent="ann")
    git("stash", "-u")
    assert undone(here) == []
    git("stash", "pop")
    assert undone(here) == []
    git("checkout", "-qb", "feature")
    git.save()
    git("checkout", "-q", "main")
    assert undone(here) == [] and local.ok("revert_changes", recover=True)["nothing_landed"]
    finish(local, 9, "bob")
    git("reset", "--hard")
    assert undone(here) == ["bob"]
    local.ok("revert_changes", recover=True)
    assert local.text_of("plan.md") == plan(t9="done")


def test_a_new_file_that_was_once_in_a_stash_is_recovered(local, here, git):
    git.save(plan_md=PLAN)
    local.put("new.md", "new\n", agent="ann")
    for words in (("stash", "-u"), ("stash", "pop"), ("clean", "-f")):
        git(*words)
        missing = undone(here)
    assert missing == ["ann"]
    local.ok("revert_changes", recover=True)
    assert local.text_of("new.md") == "new\n"


def test_a_dropped_stash_is_a_loss_and_naming_a_file_recovers_even_from_git(local, here, git):
    git.save(plan_md=PLAN)
    finish(local, 1)
    git("stash")
    assert undone(here) == []
    assert local.ok("revert_changes", recover=True, path="plan.md", dry_run=True)["diff"]
    git("stash", "drop")
    assert undone(here) == ["ann"]


@pytest.mark.parametrize("resolved", [False, True])
def test_an_aborted_rebase_is_no_loss(local, here, git, resolved):
    git.save(plan_md=PLAN)
    git("checkout", "-qb", "other")
    git.save(plan_md=plan(t1="theirs"))
    git("checkout", "-q", "main")
    git.save(plan_md=plan(t1="ours"))
    local.read("plan.md")
    git("rebase", "other", check=False)
    finish(local, 30)
    if resolved:
        local.put("plan.md", plan(t1="both", t30="done"))
    git("rebase", "--abort")
    assert undone(here) == []
    assert local.ok("revert_changes", recover=True, path="plan.md")["nothing_landed"]


def test_a_revert_says_when_git_has_committed_the_work(local, git):
    git.save(plan_md=PLAN)
    saved = finish(local, 1)
    git.save()
    assert "git" not in local.ok("revert_changes", commit=finish(local, 9)).text
    result = local.ok("revert_changes", commit=saved)
    assert result["committed_in_git"] and "git has committed" in result.text


def test_a_loss_is_found_after_a_listing_that_could_not_see_the_saves_text(local, folder):
    local.put("plan.md", PLAN)
    finish(local, 1)
    (folder / "plan.md").write_text(PLAN + NOTES)
    local.versions(".")
    local.ok("revert_changes", recover=True)
    assert (folder / "plan.md").read_text() == plan(t1="done") + NOTES


@pytest.mark.parametrize("operand", [[], ["plan.md"]])
def test_the_commands_find_a_loss_in_a_save_that_only_the_file_holds(local, folder, here, operand):
    local.put("plan.md", PLAN)
    finish(local, 1)
    (folder / "plan.md").write_text(PLAN + NOTES)
    assert local.versions(".")[0]["undid"] and undone(here) == ["ann"]
    here.ok("recover", *operand)
    assert (folder / "plan.md").read_text() == plan(t1="done") + NOTES


@pytest.mark.parametrize("redone", [False, True])
def test_the_file_as_it_is_now_settles_a_save_whose_text_is_gone(local, folder, redone):
    local.put("plan.md", PLAN)
    finish(local, 1)
    for text in (PLAN + NOTES, (plan(t1="done") if redone else PLAN) + NOTES + "more\n"):
        (folder / "plan.md").write_text(text)
        local.versions(".")
    assert local.ok("revert_changes", recover=True).get("nothing_landed", False) == redone
    assert (folder / "plan.md").read_text() == plan(t1="done") + NOTES + "more\n"


def test_recover_says_where_it_cannot_know(local, folder, here):
    for name in (".env", "plan.md"):
        local.put(name, PLAN)
        finish(local, 1, path=name)
        (folder / name).write_text(plan(t9="mine"))
    assert [each["path"] for each in here.ok("recover")["files"]] == ["plan.md"]
    result = local.ok("revert_changes", recover=True)
    assert result["left"][0]["path"] == ".env" and "cannot know" in result.text
    assert "left .env: casgate cannot know" in here("recover").out
    refused = here("recover", ".env")
    assert refused.code == 4 and "cannot know" in refused.err
    assert local.ok("revert_changes", recover=True, by="nobody")["nothing_landed"]
    assert local.ok("revert_changes", recover=True, path="plan.md")["nothing_landed"]


def test_a_save_after_the_editors_removal_is_merged_and_not_deleted(local, folder, here):
    local.put("plan.md", PLAN)
    finish(local, 1)
    (folder / "plan.md").unlink()
    local.put("other.md", "x\n"), local.versions()
    (folder / "plan.md").write_text(plan(t9="mine"))
    assert undone(here) == ["ann"]
    here.ok("recover")
    assert local.text_of("plan.md") == plan(t1="done", t9="mine")


@pytest.mark.parametrize("cleaned", [True, False])
def test_a_deletion_is_no_work_to_bring_back(local, folder, here, cleaned):
    version = local.put("new.md", "one\n", agent="ann")["version"]
    if cleaned:
        (folder / "new.md").unlink()
        local.put("new.md", "one\n", agent="ann")
    else:
        local.ok("delete_file", path="new.md", expected_version=version, agent="bob")
        (folder / "new.md").write_text("one\n")
    assert undone(here) == [] and here.ok("recover")["nothing_landed"]
    assert local.text_of("new.md") == "one\n"


@pytest.mark.parametrize("how", ["revert", "restore", "revert after an edit"])
def test_a_recovery_that_is_taken_back_can_be_made_again(gate, cli, how):
    gate.put("plan.md", PLAN)
    finish(gate, 1)
    gate.put("plan.md", plan(t9="mine"), agent="careless")
    commit = cli.ok("recover")["commit"]
    later = {"t20": "done"} if how.endswith("edit") and finish(gate, 20, "bob") else {}
    cli.ok("restore", "plan.md", 3) if how == "restore" else cli.ok("revert", commit)
    assert undone(cli) == ["ann"]
    cli.ok("recover")
    assert (gate.text_of("plan.md"), undone(cli)) == (plan(t1="done", t9="mine", **later), [])
    cli.ok("revert", "--by", "ann")
    assert undone(cli) == []


@pytest.mark.parametrize("saved", [PLAN, plan(t9="mine")], ids=["unchanged", "edited"])
def test_a_stale_save_over_committed_work_is_no_checkout(local, folder, here, git, saved):
    git.save(plan_md=PLAN)
    finish(local, 1)
    git.save()
    (folder / "plan.md").write_text(saved)
    assert undone(here) == ["ann"]
    here.ok("recover")
    assert local.text_of("plan.md") == saved.replace("task 1: open", "task 1: done")


def urls(*names):
    return "urls = [\n" + "".join(f'    path("{name}/", views.index),\n' for name in names) + "]\n"


@pytest.mark.parametrize("name", ["urls.py", "urls.conf"])
@pytest.mark.parametrize("by_commit", [False, True])
def test_a_base_brings_back_a_line_that_passes_for_edited(gate, cli, name, by_commit):
    gate.put(name, urls("home"))
    gate.put(name, urls("home", "users"), agent="ann")
    save = gate.put(name, urls("home", "orders"), agent="careless")["commit"]
    gate.put(name, "# Routes\n" + urls("home", "orders"), agent="bob")
    cli.ok("recover", name, "--base", 1, *(["--commit", save] if by_commit else []))
    assert gate.text_of(name) == "# Routes\n" + urls("home", "orders", "users")
    assert cli.ok("recover", name, "--base", 1, "--commit", save)["nothing_landed"]


def test_a_base_needs_one_file_and_a_save_after_it(gate, cli):
    gate.put("plan.md", PLAN)
    assert "name the file" in cli("recover", "--base", 1).err
    assert "no save after number 1" in cli("recover", "plan.md", "--base", 1).err
    assert "no version number 7" in cli("recover", "plan.md", "--base", 7).err


def test_the_call_in_a_notice_recovers_all_that_it_names_and_no_more(local, folder):
    for name in ("a.md", "b.md", "c.md", "other.md"):
        (folder / name).write_text(PLAN)
        finish(local, 1, "bob" if name == "other.md" else None, name)
    for name in ("a.md", "b.md", "c.md", "other.md"):
        (folder / name).write_text(plan(t9="mine"))
    notice = local.put("next.md", "x\n")["notices"][0]
    result = local.ok("revert_changes", **json.loads(notice[notice.index("{") : -1]))
    assert [each["path"] for each in result["files"]] == ["a.md", "b.md", "c.md"]
