"""The store keeps no secret's text, and of files that nobody named only what is harmless."""

import base64
import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from changes import commit, write
from repositories import git_in
from trees import plant

from casgate.store.base.paths import is_secret
from casgate.store.db.tables import codec
from casgate.store.working_copy import browse, disk

LINES = [base64.b64encode(bytes([n]) * 48).decode() for n in (11, 22, 33)]
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----\n".format(
    "\n".join(LINES)
)
LARGE = "a line of a log\n" * 80_000


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (path := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(path))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return path


def kept(store):
    """Return the name and the number of each version that has a text."""
    with closing(sqlite3.connect(store)) as database:
        rows = database.execute("SELECT path, number FROM versions WHERE blob IS NOT NULL")
        return {(os.path.basename(path), number) for path, number in rows}


def test_secrets_are_known_by_their_usual_names_and_code_about_them_is_not():
    secret = """.aws/credentials .npmrc secrets.yaml prod.env terraform.tfstate a.tfstate.backup
        .pypirc .git-credentials .kube/config .docker/config.json app.secrets.json prod.tfvars
        config/credentials.json .pgpass .env.local a.key.bak .cargo/credentials.toml
        .env.example.local"""
    ordinary = """secrets.py docs/secrets.md credentials.go env.py vite.env.d.ts main.tf keys.json
        locales/auth.json config secretary.txt .env.example"""
    assert [name for name in secret.split() if not is_secret(f"/p/{name}")] == []
    assert [name for name in ordinary.split() if is_secret(f"/p/{name}")] == []


def test_a_private_key_is_known_by_its_header_and_a_mention_of_one_is_not():
    rsa = f"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{LINES[0]}"
    pgp = f"-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n{LINES[0]}"
    in_json = '{"private_key": "' + KEY.replace("\n", "\\n") + '"}'
    saved = (KEY.replace("\n", "\r\n"), "\ufeff" + KEY, KEY.encode("utf-16"))
    for text in (KEY, rsa, pgp, in_json, *saved, "PuTTY-User-Key-File-3: ssh-rsa"):
        assert is_secret("/p/a", text), text
    for text in ('if line == "-----BEGIN PRIVATE KEY-----":', KEY.replace("PRIVATE", "PUBLIC")):
        assert not is_secret("/p/a", text), text


def test_a_private_key_is_guarded_but_in_no_history_diff_or_draft(gate):
    first = gate.put("deploy_key", KEY)["version"]
    assert gate.edit("deploy_key", LINES[0], LINES[0].lower()).error is None
    gate.ok("append_file", path="deploy_key", content="\n")
    refused = [
        gate.write("deploy_key", KEY + "#", first),
        gate.edit("deploy_key", LINES[1], "x", expected_version=first),
    ]
    assert [(each.error, each.get("draft")) for each in refused] == [("conflict", None)] * 2
    gate.ok("move_file", source="deploy_key", destination="keys/a")
    gate.ok("move_file", source="keys", destination="other")
    assert gate.text_of("other/a") == KEY.replace(LINES[0], LINES[0].lower()) + "\n"
    told = [*refused, gate.ok("list_versions", diff=True)]
    assert not any(LINES[2] in each.text for each in told)
    with gate.workspace.backend.tables() as sql:
        assert sql.rows("SELECT COUNT(*) FROM blobs")[0][0] == 0
    gate.put("other/a", "no key any more\n")
    assert gate.workspace.upkeep.verify(lambda *_: None).problems == []


@pytest.mark.posix
def test_a_scan_keeps_only_the_hash_of_what_may_be_private(local, folder, home, store):
    git_in(folder, "init")
    plant(home, {".config/git/ignore": "by-default\n", "mine": "by-setting\n"})
    plant(home, {".gitconfig": "[include]\npath = more\n"})
    git_in(folder, "config", "--file", home / "more", "core.excludesFile", "~/mine")
    plant(folder, {".git/info/exclude": "by-info\nin-folder/\n"})
    local.versions()
    names = ["plain", ".npmrc", "by-default", "by-setting", "by-info", "in-folder/inner", "private"]
    files = dict.fromkeys(names, "hunter2\n")
    files |= {"deploy_key": KEY, "binary": b"hunter2\0", "large": "hunter2" + LARGE}
    for round_ in (b"", b"again\n"):
        plant(folder, files)
        for name in files:
            with open(folder / name, "ab") as file:
                file.write(round_)
        (folder / "private").chmod(0o600)
        versions = local.versions(diff=True, limit=100)
    assert len(versions) == 2 * len(files)
    assert {each["path"] for each in versions if "diff" in each} == {"plain"}
    assert kept(store) == {("plain", 1), ("plain", 2)}


@pytest.mark.posix
def test_an_earlier_scan_does_not_count_as_naming_a_file(local, folder, store):
    local.versions()
    names = ("ignored", "private", "large")
    plant(folder, dict.fromkeys(names, "harmless\n"))
    local.versions()
    plant(folder, {"ignored": "a", "private": "b", "large": LARGE, ".gitignore": "ignored\n"})
    (folder / "private").chmod(0o600)
    local.versions()
    assert not kept(store) & {(name, 2) for name in names}


def test_a_folder_that_is_ignored_and_listed_by_name_gives_no_text(local, folder, store):
    plant(folder, {".gitignore": "build/\n", "build/old": ""})
    local.versions("build")
    plant(folder, {"build/new": "hunter2"})
    assert [each["path"] for each in local.versions("build")] == ["build/new"]
    assert kept(store) == set()


@pytest.mark.posix
def test_a_search_stores_no_text_of_a_private_or_ignored_file(local, folder, store):
    plant(folder, {".gitignore": "build/\n"})
    plant(folder, dict.fromkeys(["plain", "private", "build/a"], "hunter2\n"))
    (folder / "private").chmod(0o600)
    assert "private" in local.ok("search_files", pattern="hunter2").text
    assert "build/a" in local.ok("search_files", pattern="hunter2", path="build").text
    assert kept(store) <= {("plain", 1)}


@pytest.mark.posix
def test_a_file_that_was_read_keeps_its_history_whatever_it_is_like(local, folder):
    files = {"ignored": "one\n", "private": "one\n", "large": LARGE}
    plant(folder, files | {".gitignore": "ignored\n"})
    (folder / "private").chmod(0o600)
    for name in files:
        local.read(name)
    plant(folder, {name: text + "two\n" for name, text in files.items()})
    assert ["+two" in each["diff"] for each in local.versions(diff=True)] == [True] * 3


def test_a_refused_read_and_a_wait_store_nothing_large(local, folder, store):
    plant(folder, {"log": "small\n"})
    local.ok("wait_for_change", path="log", timeout=0)
    for round_ in range(2):
        plant(folder, {"app.bin": b"\xff\0" + os.urandom(2 << 20), "log": LARGE + str(round_)})
        assert local.call("read_file", path="app.bin").error == "not_text"
        for path in ("log", "app.bin", "."):
            local.ok("wait_for_change", path=path, timeout=0)
    assert kept(store) == {("log", 1)}


@pytest.mark.parametrize("tool", ["append_file", "delete_file"])
def test_an_agents_change_can_be_undone_although_only_the_hash_was_known(local, folder, tool):
    plant(folder, {"log": LARGE})
    version = local.versions("log")[0]["version"]
    more = {"content": "more\n"} if tool == "append_file" else {}
    done = local.ok(tool, path="log", expected_version=version, **more)
    local.ok("revert_changes", commit=done["commit"])
    assert (folder / "log").read_text() == LARGE


@pytest.mark.parametrize("mark", [{"st_flags": 0x40000000}, {"st_file_attributes": 0x400000}])
def test_scans_and_searches_do_not_download_cloud_placeholders(local, folder, monkeypatch, mark):
    plant(folder, {"here": "text", "away": "text"})
    opened = []
    system = SimpleNamespace(**vars(os))
    system.lstat = lambda p: SimpleNamespace(**mark) if p.endswith("/away") else os.lstat(p)
    spot = browse.PathAt
    for module in (browse, disk):
        monkeypatch.setattr(
            module, "PathAt", lambda p: opened.append(os.path.basename(p)) or spot(p)
        )
    monkeypatch.setattr(browse, "os", system)
    monkeypatch.setattr(browse, "_HAS_PLACEHOLDERS", True)
    assert "partial" not in local.ok("list_versions")
    assert "in the cloud" in local.ok("search_files", pattern="text").text
    assert set(opened) == {"here"}


def test_a_secret_that_lands_beside_a_merge_is_in_no_draft(gate):
    first = gate.put("a.txt", "one\n\ntwo\n\nthree\n")["version"]
    gate.edit("a.txt", "one", "ONE")
    merging = write("a.txt", "one\n\ntwo\n\nTHREE\n", first, merge=True)
    merged = commit(gate, merging, write(".env", "hunter2\n"))["files"][0]
    with gate.workspace.backend.tables() as sql:
        drafts = [codec.unpack_batch(body) for (body,) in sql.rows("SELECT body FROM drafts")]
    assert merged["merged"] and "THREE" in str(drafts) and "hunter2" not in str(drafts)
    assert not gate.write("a.txt", "ONE\n\nTWO\n\nTHREE\n", merged["version"]).error
