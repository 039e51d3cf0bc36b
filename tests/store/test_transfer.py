"""`casgate import` and `casgate export`."""

import json
import os
import unicodedata
from itertools import count

import pytest
from harness import leftovers

from casgate.server.cli import main
from casgate.store.base.limits import MAX_FILE_BYTES
from casgate.store.db.tables import tallies
from casgate.store.upkeep.transfer import backfill, inventory, transfer


@pytest.fixture
def run(postgres, workspace_name, capsys):
    def command(*words, status=0, text=False):
        options = ["--store", postgres.url, "--workspace", workspace_name]
        found = main([*map(str, words), *options, *([] if text else ["--json"])])
        printed = capsys.readouterr()
        assert found == status, printed
        return printed.out + printed.err if text else json.loads(printed.out)

    return command


@pytest.fixture
def out(tmp_path):
    return tmp_path.resolve() / "out"


def reasons(report):
    return {each["path"]: each["reason"] for each in report["skipped"]}


def files_in(folder):
    found = folder.rglob("*")
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in found}


def story(gate):
    """All that the history says, with the commits renumbered from 1."""
    rows = gate.versions(limit=1000)[::-1]
    commits = list(dict.fromkeys(row["commit"] for row in rows))
    told = []
    for row in rows:
        text = row["number"] and gate.call("read_file", path=row["path"], at=row["number"])
        commit, text = commits.index(row["commit"]), text and text.get("content")
        told.append(row | {"version": None, "commit": commit, "text": text})
    return told


def work_in(gate):
    lines = [f"line {n} of the plan\n" for n in range(200)]
    gate.put("plan.md", "".join(lines), agent="ada", note="first")
    gate.edit("plan.md", "line 7 of", "line seven of", agent="bob", note="spelled out")
    for n in range(40):
        gate.ok("append_file", path="logs/run.log", content=f"step {n}\n", agent="cy")
    changes = [
        {"action": "write", "path": name, "content": name, "expected_version": "new"}
        for name in ("src/a", "src/b", "gone")
    ]
    gate.ok("commit_changes", changes=[*changes, {"action": "mkdir", "path": "empty/inner"}])
    gate.ok("move_file", source="plan.md", destination="docs/plan.md", agent="ada")
    gate.ok("move_file", source="src", destination="lib")
    gate.ok("delete_file", path="gone", expected_version=gate.read("gone")["version"])
    gate.put(".env", "KEY=1\n")
    gate.put(".env", "KEY=2\n")


@pytest.mark.posix
def test_a_folder_goes_in_and_out_with_its_whole_history(run, local, replica, connect, folder, out):
    work_in(local)
    (folder / "bytes.bin").write_bytes(bytes(range(256)) * 2000)
    (folder / "lib" / "a").write_bytes(b"\xef\xbb\xbfedited\r\noutside")
    assert run("import", folder)["copied"] == 6
    remote = replica()
    assert story(remote) == story(local) and remote.workspace.backend.check() == []
    assert [v["number"] for v in remote.versions("docs/plan.md")] == [3, 2, 1]
    assert remote.ok("append_file", path="logs/run.log", content="more\n")["number"] == 41

    other_store = out.parent / "other.db"
    assert run("export", out, "--to-store", other_store)["copied"] == 6
    local.ok("append_file", path="logs/run.log", content="more\n")
    assert files_in(out) == files_in(folder) and not leftovers(out)
    assert story(connect([out], other_store)) == story(remote)
    assert (out / ".env").stat().st_mode & 0o077 == 0


def test_a_second_run_copies_nothing(run, local, replica, folder, out):
    work_in(local)
    run("import", folder)
    run("export", out)
    before = story(replica())
    nothing = {"copied": 0, "removed": 0, "unchanged": 5, "versions": 0, "skipped": []}
    assert run("import", folder) == run("export", out) == run("export", folder) == nothing
    assert story(replica()) == story(local) == before


def test_export_updates_only_files_that_have_not_changed(run, replica, local, folder):
    for name in ("kept", "theirs", "mine", "both", "dropped", "dropped-but-mine", "deleted-here"):
        (folder / name).write_text("old\n")
    run("import", folder)
    remote = replica()
    for name in ("theirs", "both", "deleted-here", "new-on-both"):
        remote.put(name, "theirs\n", agent="ada")
    for name in ("dropped", "dropped-but-mine"):
        remote.ok("delete_file", path=name, expected_version=remote.read(name)["version"])
    for name in ("mine", "both", "dropped-but-mine", "new-on-both"):
        (folder / name).write_text("my\n")
    (folder / "deleted-here").unlink()

    report = run("export", folder, status=1)
    assert (report["copied"], report["removed"], report["unchanged"]) == (1, 1, 1)
    blocked = {each["path"] for each in report["skipped"] if each["blocked"]}
    assert blocked == {"both", "dropped-but-mine", "new-on-both", "deleted-here"}
    assert reasons(report)["mine"] == "changed since it was copied"
    mine = dict.fromkeys(("mine", "both", "dropped-but-mine", "new-on-both"), b"my\n")
    assert files_in(folder) == {"kept": b"old\n", "theirs": b"theirs\n"} | mine
    assert local.versions("theirs")[0]["agent"] == "ada"
    assert local.read("dropped", at=1)["content"] == "old\n"


def test_import_overwrites_nothing_that_changed_in_the_database(run, replica, folder):
    remote = replica()
    remote.put("taken", "theirs\n")
    remote.put("folder/inner", "x")
    remote.put("file", "x")
    remote.ok("claim_files", paths=["held"], seconds=60)
    (folder / "file").mkdir()
    for name in ("taken", "folder", "file/inner", "held", "free"):
        (folder / name).write_text("mine\n")
    report = run("import", folder, status=1)
    assert report["copied"] == 1 and set(reasons(report)) == {
        "taken",
        "folder",
        "file/inner",
        "held",
    }
    assert remote.text_of("taken") == "theirs\n" and remote.workspace.backend.check() == []


@pytest.mark.posix
def test_import_says_what_it_skips(run, local, replica, folder, tmp_path):
    (tmp_path / "private").write_text("private")
    (folder / "link").symlink_to(tmp_path / "private")
    os.mkfifo(folder / "pipe")
    for name in (".git/config", "build/out", "src/x.tmp", "src/kept"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("text")
    (folder / ".gitignore").write_bytes(b"build/\r\n*.tmp\r\n")
    with open(folder / "huge", "wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    written = local.put("build/deep/old", "ignored history")
    local.ok("delete_file", path="build/deep/old", expected_version=written["version"])

    assert reasons(run("import", folder)) == {
        ".git": "git's own",
        "build": "ignored",
        "src/x.tmp": "ignored",
        "link": "a symbolic link",
        "pipe": "a device, socket or pipe",
        "huge": "over 64 MB",
    }
    assert replica().call("read_file", path="build/deep/old", at=1).error == "not_found"
    text = run("import", folder, "--ignored", text=True)
    assert text.startswith("Copied 2 files") and "Skipped (a symbolic link):\n  link" in text
    assert replica().read("build/deep/old", at=1)["content"] == "ignored history"


def test_names_that_the_database_cannot_tell_apart_or_hold_are_reported(run, replica, folder):
    for form in ("NFC", "NFD"):
        (folder / unicodedata.normalize(form, "café")).write_text(form)
    (folder / "back\\slash").write_text("x")
    report = run("import", folder, status=1)
    # A Mac's disk takes both spellings for one file.
    assert report["copied"] == 1 and len(report["skipped"]) == len(list(folder.iterdir())) - 1
    assert replica().text_of("café") in ("NFC", "NFD")


def test_text_from_outside_the_imported_folder_stays_behind(run, local, replica, folder, postgres):
    first = local.put("private/notes", "a private line\n" + "shared line\n" * 100)
    local.edit("private/notes", "a private line\n", "", expected_version=first["version"])
    local.ok("move_file", source="private/notes", destination="public/notes")
    local.ok("append_file", path="public/notes", content="later\n")
    run("import", folder / "public")
    remote = replica()
    assert [v["number"] for v in remote.versions("notes")] == [4, 3]
    assert remote.read("notes", at=3)["content"] == "shared line\n" * 100
    with remote.workspace.backend.tables() as sql:
        assert sql.rows("SELECT count(*) FROM blobs") == [(2,)]


@pytest.mark.posix
def test_export_writes_through_no_link(run, replica, out, tmp_path):
    replica().put("dir/file", "x")
    replica().put("alias", "x")
    (tmp_path / "elsewhere").mkdir()
    out.mkdir()
    (out / "dir").symlink_to(tmp_path / "elsewhere")
    (out / "alias").symlink_to("real")
    assert set(reasons(run("export", out, status=1)).values()) == {"a symbolic link is in the way"}
    assert not os.listdir(tmp_path / "elsewhere") and not (out / "real").exists()


@pytest.mark.parametrize("direction", ["import", "export"])
def test_a_run_that_is_interrupted_again_and_again_still_gets_there(
    direction, local, replica, monkeypatch
):
    monkeypatch.setattr(inventory, "_FILES_PER_BATCH", 2)
    monkeypatch.setattr(backfill, "_COMMITS_PER_TURN", 7)
    source, target = (local, replica()) if direction == "import" else (replica(), local)
    work_in(source)

    def attempt(steps):
        def progress(stage, done, total):
            if stage == "Copying history" or (stage == "Copying files" and not next(steps)):
                raise KeyboardInterrupt

        ends = (source.workspace.access, target.workspace.access)
        transfer(*ends, "copier", ignored=True, progress=progress)

    for runs in count():
        try:
            attempt(count(-runs))
            break
        except KeyboardInterrupt:
            assert target.workspace.backend.check() == []
    assert runs > 8 and story(target) == story(source)


def test_a_write_between_the_files_and_their_history_is_kept(local, replica):
    for text in ("one", "two"):
        local.put("a", text, agent="ada")
    remote = replica()

    def progress(stage, done, total):
        if stage == "Copying files":
            remote.put("a", "three", agent="bob")

    transfer(local.workspace.access, remote.workspace.access, "x", ignored=True, progress=progress)
    assert remote.text_of("a") == "three" and remote.read("a", at=1)["content"] == "one"
    assert [v["agent"] for v in remote.versions("a")] == ["bob", "ada", "ada"]


def test_mistakes_in_the_command_are_named(run, folder, out, capsys):
    assert "--from-store" in run("import", folder, "--from-store", out, status=4, text=True)
    assert "is not a folder" in run("import", out, status=4, text=True)
    assert "no workspace" in run("export", out, status=4, text=True) and not out.exists()
    assert main(["import", str(folder)]) == 2
    assert "needs --store postgresql://" in capsys.readouterr().err


def test_an_import_adds_no_writes_of_its_own_to_the_figures(run, local, replica, folder):
    local.put("a", "one"), local.put("a", "two")
    run("import", folder)
    with replica().workspace.backend.tables() as sql:
        sums = tallies.sums(tallies.unsummed(sql, tallies.read_mark(sql), 100), sql.now())
    assert {key.agent for key in sums} - {""} == {"tester"}


def test_an_import_obeys_the_rules_of_any_commit(run, replica, folder):
    for name in ("held.md", "free.md"):
        (folder / name).write_text(name)
    gate = replica()
    gate.ok("claim_files", paths=["held.md"], seconds=60, agent="ada")
    report = run("import", folder, status=1)
    assert "claimed by ada" in reasons(report)["held.md"] and report["copied"] == 1
    assert gate.read("free.md")["content"] == "free.md"
