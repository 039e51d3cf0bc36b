"""Nothing outside the served folders is reachable, and no secret's text is kept."""

import os
import secrets

import pytest
import zstandard


@pytest.fixture
def beyond(tmp_path):
    path = tmp_path / "work-other"
    path.mkdir()
    (path / "private").write_text("private text")
    return path


def assert_out_of_reach(gate, name):
    gate.call("append_file", path="mine", content="x")
    for refused in (
        gate.call("read_file", path=name),
        gate.call("list_versions", path=name),
        gate.write(name, "x"),
        gate.call("move_file", source=name, destination="taken"),
        gate.call("move_file", source="mine", destination=name),
        gate.call("revert_changes", by="tester", path=name),
    ):
        assert refused.error == "not_allowed", refused.text


@pytest.mark.posix
@pytest.mark.parametrize(
    "name",
    [
        "../work-other/private",
        "link/private",
        "file-link",
        "dangling",
        "loop/../link/private",
        "C:\\x",
        "C:/x",
        "a\\b",
        "~/x",
    ],
)
def test_no_name_leads_out_of_the_served_folders(local, folder, beyond, name):
    (folder / "link").symlink_to(beyond)
    (folder / "file-link").symlink_to(beyond / "private")
    (folder / "dangling").symlink_to(beyond / "new")
    (folder / "loop").symlink_to("loop")
    assert_out_of_reach(local, name)
    assert os.listdir(beyond) == ["private"]


@pytest.mark.parametrize("ending", ["", "-wal", "-shm", ".lock"])
def test_a_store_inside_a_served_folder_is_out_of_reach(connect, folder, ending):
    gate = connect([folder], folder / "in" / "v.db")
    assert_out_of_reach(gate, f"in/v.db{ending}")
    assert gate.call("move_file", source="in", destination="out").error == "not_allowed"


@pytest.mark.posix
def test_what_is_excluded_is_out_of_reach_by_link_history_draft_and_move(connect, folder):
    everything = connect([folder])
    version = everything.write("in/hidden/a", "private text\n")["version"]
    everything.write("in/hidden/a", "private text 2\n", version)
    draft = everything.write("in/hidden/a", "private draft\n", version)["draft"]
    moved = everything.ok("move_file", source="in/hidden/a", destination="public")
    everything.put("public", "clean\n"), everything.write("in/hidden/b", "private text")
    (folder / "link").symlink_to("in/hidden")

    gate = connect([folder], excludes=["hidden/"])
    for name in ("in/hidden/b", "link/b", "in/hidden"):
        assert_out_of_reach(gate, name)
    assert gate.call("move_file", source="in", destination="out").error == "not_allowed"
    assert gate.call("resolve_conflict", draft=draft, dry_run=True).error == "not_found"
    assert gate.call("read_file", path="public", at=1).error == "not_found"
    assert gate.call("revert_changes", commit=moved["commit"]).error == "not_allowed"
    for listing in (
        gate.ok("list_versions", diff=True),
        gate.ok("list_versions", path="public", diff=True),
    ):
        assert "hidden" not in str(listing) and "private text\n" not in listing.text


def test_a_shared_store_shows_each_server_only_its_folders(connect, folder, beyond):
    other = connect([beyond])
    landed = other.put("private", "changed")
    draft = other.write("private", "draft")["draft"]
    gate = connect([folder])
    assert gate.ok("list_versions").keys() >= {"versions"} and gate.versions() == []
    assert gate.call("revert_changes", commit=landed["commit"]).error == "not_found"
    assert gate.call("resolve_conflict", draft=draft, dry_run=True).error == "not_found"
    both = connect([folder, beyond])
    assert both.read(beyond / "private")["path"] == str(beyond / "private")


@pytest.mark.posix
def test_git_read_only_files_and_links_themselves_are_not_changed(local, folder):
    (folder / ".git").mkdir()
    (folder / ".git" / "config").write_text("x")
    (folder / "frozen").write_text("x")
    (folder / "frozen").chmod(0o444)
    for name in (".git/config", "frozen"):
        version = local.read(name)["version"]
        assert local.write(name, "y", version).error == "not_allowed"
        assert local.call("delete_file", path=name, expected_version=version).error == "not_allowed"
    version = local.write("target", "x")["version"]
    (folder / "link").symlink_to("target")
    assert local.call("delete_file", path="link", expected_version=version).error == "not_allowed"


@pytest.mark.posix
def test_a_pipe_is_refused_at_once(local, folder):
    os.mkfifo(folder / "pipe")
    local.write("a", "x")
    assert local.call("read_file", path="pipe").error == "not_allowed"
    pipe, plain = local.ok("read_files", paths=["pipe", "a"])["files"]
    assert (pipe["error"], plain["content"]) == ("not_allowed", "x")


@pytest.mark.parametrize(
    ("name", "error"),
    [("", "invalid_arguments"), ("a\0b", "invalid_arguments"), ("x" * 5000, "too_large")],
)
def test_a_name_that_is_no_path_gets_a_clear_error(gate, name, error):
    assert gate.write(name, "x").error == error


@pytest.mark.parametrize("name", [".env", "in/.env.local", "tls.pem", "a.KEY", "id_ed25519"])
def test_a_secret_is_guarded_but_its_text_is_never_kept(gate, name):
    texts = [f"TOKEN={secrets.token_hex()}\n" for _ in range(4)]
    version = gate.write(name, texts[0])["version"]
    gate.write(name, texts[1], version)
    gate.ok("append_file", path=name, content=texts[2], idempotency_key=secrets.token_hex())
    refused = gate.write(name, texts[3], version, merge=True)
    assert (refused.error, refused["draft"]) == ("conflict", None)
    assert gate.text_of(name) == texts[1] + texts[2]
    for told in (
        refused,
        gate.ok("list_versions", diff=True),
        gate.call("read_file", path=name, at=1),
        gate.read(name, since=version),
    ):
        assert not any(text.strip() in str(told) for text in texts[:3])
    with gate.workspace.backend.tables() as sql:
        kept = sql.rows("SELECT data FROM blobs UNION ALL SELECT body FROM drafts")
    assert not any(b"TOKEN" in zstandard.decompress(data) for (data,) in kept)


@pytest.mark.posix
def test_a_secret_behind_a_link_keeps_no_text(local, folder):
    (folder / "prod.cfg").write_text("TOKEN=old\n")
    os.symlink("prod.cfg", folder / ".env")
    local.put(".env", "TOKEN=new\n")
    assert local.call("read_file", path=".env", at=1).error
