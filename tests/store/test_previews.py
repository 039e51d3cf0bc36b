"""What is confirmed is what was previewed, and a preview offers only what can work."""

from types import SimpleNamespace

import commands_harness
import pytest
from changes import edit, move, write

from casgate.store.base.errors import GateError
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change, Resolve, Revert

cli, here = commands_harness.cli, commands_harness.here

PERSON = Actor("person")


def preview(gate, request):
    return gate.workspace.commit(request, PERSON, preview_chars=10_000)


def confirm(gate, request, token):
    return gate.workspace.commit(request, PERSON, confirm=token)


def assert_outdated(gate, request, token):
    before = gate.ok("list_versions")
    with pytest.raises(GateError) as refused:
        confirm(gate, request, token)
    assert (refused.value.code, refused.value.reason) == ("conflict", "preview_changed")
    assert gate.ok("list_versions") == before


def refused_draft(gate, name, base, current, yours):
    version = gate.put(name, base)["version"]
    gate.put(name, current, agent="bob")
    return gate.write(name, yours, version, agent="ann")["draft"]


def test_an_undo_does_not_take_a_file_that_was_made_after_its_preview(gate):
    gate.put("a.md", "a\n", agent="ann")
    request = Revert(by="ann")
    token = preview(gate, request).token
    gate.put("b.md", "b\n", agent="ann")
    assert_outdated(gate, request, token)
    assert_outdated(gate, request, "")
    token = preview(gate, request).token
    gate.put("other.md", "It is no part of the plan.\n", agent="bob")
    assert len(confirm(gate, request, token).files) == 2


def test_a_clash_that_came_after_the_preview_calls_for_a_new_one(gate):
    gate.put("a.md", "one\n")
    request = Revert(gate.put("a.md", "two\n", agent="ann")["commit"])
    token = preview(gate, request).token
    gate.put("a.md", "three\n", agent="bob")
    assert_outdated(gate, request, token)


def test_a_restore_replaces_only_the_text_that_it_showed(gate):
    gate.put("a.md", "one\n"), gate.put("a.md", "two\n")

    def restore():
        return Batch((Change("restore", "a.md", gate.read("a.md")["version"], number=1),))

    earlier, token = restore(), preview(gate, restore()).token
    gate.put("a.md", "three\n")
    assert_outdated(gate, restore(), token)
    assert_outdated(gate, earlier, token)


def test_a_token_for_discarding_lands_nothing(gate):
    draft = refused_draft(gate, "a.md", "a\n\nb\n", "A\n\nb\n", "a\n\nB\n")
    token = preview(gate, Resolve(draft, discard=True)).token
    assert_outdated(gate, Resolve(draft), token)
    assert confirm(gate, Resolve(draft, discard=True), token).nothing_landed


def test_a_preview_shows_the_claims_in_its_way(gate):
    commit = gate.put("docs/a.md", "a\n")["commit"]
    gate.ok("claim_files", seconds=60, paths=["docs"], agent="bob", note="tidying")
    gate.ok("claim_files", seconds=60, paths=["elsewhere.md"], agent="bob")
    (claim,) = preview(gate, Revert(commit)).claims
    assert (claim["path"], claim["note"]) == ("docs", "tidying")


@pytest.mark.parametrize(
    ("name", "texts", "choices"),
    [
        ("a.md", ["one\n", "two\n", "three\n"], "yours current both text"),
        ("a.json", ['{"a": 1}\n', '{"a": 2}\n', '{"a": 3}\n'], "yours current text"),
    ],
)
def test_a_person_is_offered_the_choices_that_work(gate, cli, name, texts, choices):
    draft = refused_draft(gate, name, *texts)
    assert "choices" not in gate.ok("resolve_conflict", draft=draft, dry_run=True)["clashes"][0]
    (clash,) = cli("resolve", draft, "--dry-run", "--json").json["clashes"]
    assert clash["choices"] == choices.split()


def test_a_deletion_is_a_yes_or_a_no(gate, cli):
    version = gate.put("a.md", "one\n")["version"]
    gate.put("a.md", "two\n")
    draft = gate.call("delete_file", path="a.md", expected_version=version)["draft"]
    assert cli("resolve", draft, "--json").json["clashes"][0]["choices"] == ["yours", "current"]


def test_a_draft_that_was_sent_again_does_not_land_twice(gate, cli):
    version = gate.put("log.md", "one\n")["version"]
    gate.ok("append_file", path="log.md", content="two\n", agent="bob")
    append = {"path": "log.md", "content": "three\n", "agent": "ann"}
    draft = gate.call("append_file", expected_version=version, **append)["draft"]
    token = cli.ok("resolve", draft, "--dry-run")["token"]
    gate.ok("append_file", **append)
    outdated = cli("resolve", draft, "--confirm", token, "--json")
    assert outdated.code == 3 and outdated.json["preview"]["nothing_landed"]
    assert "have had its changes" in cli("resolve", draft).out
    assert gate.text_of("log.md") == "one\ntwo\nthree\n"


def test_a_command_shows_the_new_preview_whose_token_then_works(gate, cli):
    gate.put("a.md", "a\n", agent="ann")
    token = cli.ok("revert", "--by", "ann", "--dry-run")["token"]
    gate.put("b.md", "b\n", agent="ann")
    outdated = cli("revert", "--by", "ann", "--confirm", token)
    assert outdated.code == 3 and "delete b.md" in outdated.out
    token = outdated.out.partition("--confirm ")[2].split()[0]
    assert cli.ok("revert", "--by", "ann", "--confirm", token)["commit"]


def test_a_typed_yes_is_for_the_preview_that_it_answers(gate, cli, monkeypatch):
    gate.put("a.md", "a\n", agent="ann")

    def answers():
        gate.put("b.md", "b\n", agent="ann")
        yield from ("y\n", "n\n")

    terminal = SimpleNamespace(isatty=lambda: True, readline=answers().__next__)
    monkeypatch.setattr("sys.stdin", terminal)
    ran = cli("revert", "--by", "ann", "-i")
    assert ran.code == 2 and ran.err.count("Go ahead?") == 2 and gate.text_of("a.md") == "a\n"


def test_a_tool_takes_the_token_of_its_dry_run(gate):
    gate.put("a.md", "a\n", agent="ann")
    shown = gate.ok("revert_changes", by="ann", dry_run=True)
    assert shown["token"] in shown.text
    assert "dry_run" in gate.call("revert_changes", by="ann", confirm="another").text
    assert gate.ok("revert_changes", by="ann", confirm=shown["token"])["commit"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_clash_takes_a_persons_own_text(gate, cli, ending):
    texts = (f"top{ending}{word}{ending}end{ending}" for word in ("one", "two", "three"))
    draft = refused_draft(gate, "a.txt", *texts)
    assert "--text CLASH TEXT" in cli("resolve", draft).err
    (clash,) = cli("resolve", draft, "--json").json["clashes"]
    cli.ok("resolve", draft, "--text", clash["clash"], "four")
    assert gate.text_of("a.txt") == "top\nfour\nend\n".replace("\n", ending)


def test_a_drafts_diff_keeps_what_landing_keeps(gate, cli):
    draft = refused_draft(gate, "a.md", "a\n\nb\n", "A\n\nb\n", "a\n\nB\n")
    diff = cli.ok("conflicts", "--draft", draft)["changes"][0]["diff_from_current"]
    assert [line for line in diff.splitlines() if line[0] in "+-"] == ["-b", "+B"]


@pytest.mark.posix
def test_no_diff_shows_a_kept_text_that_is_now_known_to_be_secret(local, here, folder):
    local.put("settings", "PASSWORD=one\n"), local.put("settings", "PASSWORD=two\n")
    (folder / ".env").symlink_to("settings")
    local.read(".env")
    shown = here("diff", "settings", "--json").out
    assert "holds secrets" in shown and "PASSWORD" not in shown


def test_the_command_undoes_more_files_than_one_commit_holds(gate, cli):
    def commit(changes, agent):
        for start in (0, 300):
            gate.ok("commit_changes", changes=changes[start : start + 300], agent=agent)

    names = [f"d/{number:03}" for number in range(510)]
    commit([write(name, name) for name in names], "ann")
    commit(
        [move(n, f"e/{n}") for n in names[:200]] + [edit(n, "d", "x") for n in names[200:]], "bo"
    )
    assert "casgate revert" in gate.call("revert_changes", by="bo").text

    later = gate.put("d/200", "later")["commit"]
    assert cli("revert", "--by", "bo").code == 3 and gate.text_of("d/509") == "x/509"
    cli.ok("revert", later)
    token = cli.ok("revert", "--by", "bo", "--dry-run")["token"]
    assert cli("revert", "--by", "bo", "--confirm", "another").code == 3
    done = cli.ok("revert", "--by", "bo", "--confirm", token)
    assert len(done["commits"]) == 3 and len(done["files"]) == 510 and "left" not in done
    assert all(gate.text_of(name) == name for name in names)


def test_the_command_undoes_the_move_of_a_large_folder_with_edits_in_it(gate, cli):
    for start in (0, 255):
        gate.ok("commit_changes", changes=[write(f"d/{start + n:03}", "old") for n in range(255)])
    gate.ok("move_file", source="d", destination="e", agent="bo")
    gate.edit("e/001", "old", "new", agent="bo")
    assert len(cli.ok("revert", "--by", "bo")["commits"]) > 1
    assert gate.text_of("d/001") == gate.text_of("d/509") == "old"
    assert gate.call("read_file", path="e").error == "not_found"
