import json
import os
import random
import re
import shutil
import subprocess
import time

import pytest
from confined import confined
from harness import InProcess
from trees import plant

from casgate.store.read import listing
from casgate.store.working_copy import browse
from casgate.tools.toolbox import Toolbox


def paths(gate, kind=None, **arguments):
    entries = gate.ok("list_files", **arguments)["entries"]
    return [each["path"] for each in entries if kind in (None, each["type"])]


def pages(gate, **arguments):
    found = [gate.ok("list_files", **arguments)]
    while cursor := found[-1].get("cursor"):
        assert cursor in found[-1].text
        found.append(gate.ok("list_files", cursor=cursor, limit=arguments.get("limit")))
    return found


def listed(found):
    return [each["path"] for page in found for each in page["entries"]]


@pytest.fixture
def project(gate):
    for name in ("a.py", "src/b.py", "src/c.ts", "src/deep/d.py", "src-old/e.py", "z.md"):
        gate.put(name, "text\n")
    return gate


def test_each_folder_comes_before_what_is_in_it(project):
    result = project.ok("list_files")
    assert [(each["path"], each["type"], each["size"]) for each in result["entries"]] == [
        ("a.py", "file", 5),
        ("src", "folder", None),
        ("src/b.py", "file", 5),
        ("src/c.ts", "file", 5),
        ("src/deep", "folder", None),
        ("src/deep/d.py", "file", 5),
        ("src-old", "folder", None),
        ("src-old/e.py", "file", 5),
        ("z.md", "file", 5),
    ]
    assert re.search(r"^src/b.py 5 \d+s$", result.text, re.MULTILINE)
    assert result["folders"] == list(project.workspace.access.roots)


def test_path_depth_and_glob_narrow_a_listing(project):
    assert paths(project, depth=1) == ["a.py", "src", "src-old", "z.md"]
    assert paths(project, path="src", depth=1) == ["src/b.py", "src/c.ts", "src/deep"]
    assert paths(project, path="src/b.py") == ["src/b.py"]
    python = ["a.py", "src/b.py", "src/deep/d.py", "src-old/e.py"]
    for arguments, expected in [
        ({"glob": "*.py"}, python),
        ({"glob": "**/*.py"}, python),
        ({"glob": "./*.py"}, ["a.py"]),
        ({"glob": "src/*.{py,ts}"}, ["src/b.py", "src/c.ts"]),
        ({"glob": "src/**/*.py"}, python[1:3]),
        ({"glob": "src/**"}, ["src/b.py", "src/c.ts", "src/deep", "src/deep/d.py"]),
        ({"glob": "deep/*", "path": "src"}, ["src/deep/d.py"]),
        ({"glob": "src/*.py", "path": "src"}, ["src/b.py"]),
        ({"glob": "!src*"}, ["a.py", "z.md"]),
        ({"glob": "*/"}, ["src", "src/deep", "src-old"]),
    ]:
        assert paths(project, **arguments) == expected, arguments


@pytest.mark.parametrize("arguments", [{}, {"glob": "*.py"}, {"path": "src", "depth": 1}])
def test_a_cursor_alone_gives_the_next_page(project, arguments):
    for limit in (1, 2, 4):
        assert listed(pages(project, limit=limit, **arguments)) == paths(project, **arguments)


def test_bad_arguments_name_their_cause(project):
    cursor = project.ok("list_files", limit=1)["cursor"]
    for arguments, error, cause in [
        ({"path": "nowhere"}, "not_found", "nowhere"),
        ({"path": "a.py/below"}, "not_found", "a.py/below"),
        ({"glob": "[a"}, "invalid_arguments", "glob"),
        ({"glob": "{a,b}" * 30}, "too_large", "alternatives"),
        ({"cursor": "nonsense"}, "invalid_arguments", "cursor"),
        ({"cursor": cursor, "glob": "*.md"}, "invalid_arguments", "cursor"),
        ({"depth": -1}, "invalid_arguments", "depth"),
    ]:
        result = project.call("list_files", **arguments)
        assert result.error == error and cause in result.text, arguments


def test_live_claims_are_shown(project):
    holder = project.ok("claim_files", paths=["src"], seconds=60, note="renaming")["holder"]
    result = project.ok("list_files")
    assert [(c["path"], c["holder"], c["note"]) for c in result["claims"]] == [
        ("src", holder, "renaming")
    ]
    assert f"src by {holder}" in result.text
    project.ok("claim_files", paths=["src"], seconds=0, agent=holder)
    assert project.ok("list_files")["claims"] == []


def test_a_token_sees_only_its_paths_and_the_way_there(project, portal):
    project.ok("claim_files", paths=["z.md"], seconds=60)
    narrow = InProcess(confined(project.workspace, ["src/deep"], False), portal)
    assert paths(narrow) == ["src", "src/deep", "src/deep/d.py"]
    assert narrow.ok("list_files")["claims"] == []
    assert narrow.call("list_files", path="src-old").error == "not_allowed"
    assert narrow.call("list_files", cursor="from=z.md&path=z.md").error == "not_allowed"


def test_what_gitignore_hides_can_still_be_asked_for(gate):
    gate.put(".gitignore", "\ufeff*.log\r\nbuild/\r\n")
    gate.put("sub/.gitignore", "!keep.log\n")
    for name in ("a.log", "build/out.log", "sub/keep.log", "sub/other.log"):
        gate.put(name, "")
    assert paths(gate, "file") == [".gitignore", "sub/.gitignore", "sub/keep.log"]
    assert gate.ok("list_files")["ignored"] == 3
    assert paths(gate, path="sub") == ["sub/.gitignore", "sub/keep.log"]
    assert paths(gate, path="build") == ["build/out.log"]
    assert paths(gate, path="a.log") == ["a.log"]
    assert len(paths(gate, glob="*.log", ignored=True)) == 4


@pytest.mark.posix
@pytest.mark.parametrize("line", ["Icon\r\r\n", "Icon[\r]\n"])
def test_the_pattern_for_finders_icons_hides_no_folder_of_that_name(local, folder, line):
    plant(folder, {".gitignore": line, "Icon\r": "", "src/Icon/index.js": ""})
    assert paths(local, "file") == [".gitignore", "src/Icon/index.js"]


@pytest.mark.posix
def test_a_clients_own_folder_is_ignored_where_there_is_no_gitignore(local, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    plant(folder, {".codex/log": "", "project/.codex/log": ""})
    assert paths(local, "file") == ["project/.codex/log"]
    assert len(paths(local, "file", ignored=True)) == 2


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_gitignore_hides_what_git_hides(local, folder):
    draw = random.Random(4)
    names = ["a", "b", "ab", "c.log", "d d", "#e"]
    parts = [*names, "*", "**", "a*", "?", "*.log", "[ab]", "[!a]", "\\#e", "[z-a]"]

    def pattern():
        middle = "/".join(draw.choices(parts, k=draw.choice([1, 1, 1, 2, 2, 3])))
        return draw.choice(["", "", "!", "/", "!/"]) + middle + draw.choice(["", "", "/", " "])

    def grow(place, depth):
        place.mkdir()
        if draw.random() < 0.7:
            (place / ".gitignore").write_text("\n".join(pattern() for _ in range(4)))
        for name in draw.sample(names, 4):
            if depth and draw.random() < 0.6:
                grow(place / name, depth - 1)
            else:
                (place / name).touch()

    for number in range(100):
        grow(folder / f"tree{number}", 2)
    git = ["git", "-C", folder, "-c", f"core.excludesFile={os.devnull}"]
    subprocess.run([*git, "init", "-q"], check=True)
    theirs = subprocess.check_output([*git, "ls-files", "-zo", "--exclude-standard"], text=True)
    ours = [e["path"] for page in pages(local) for e in page["entries"] if e["type"] == "file"]
    assert set(ours) == set(theirs.split("\0")[:-1])


def test_a_repository_above_counts_and_one_below_starts_afresh(connect, folder):
    plant(folder, [".git/HEAD", "part/a.log", "part/a.txt", "part/lib/.git", "part/lib/b.log"])
    plant(folder, {".gitignore": "*.log"})
    assert paths(connect([folder / "part"]), "file") == ["a.txt", "lib/b.log"]
    (folder / "part/lib/.git").unlink()
    (folder / "part/lib/.git").mkdir()  # Codex's sandbox leaves such an empty folder.
    assert paths(connect([folder / "part"]), "file") == ["a.txt"]
    (folder / ".git/HEAD").unlink()
    assert "a.log" in paths(connect([folder / "part"]))


@pytest.mark.posix
def test_nothing_out_of_reach_shows(connect, folder, tmp_path):
    plant(tmp_path, ["beyond/secret"])
    plant(folder, ["a", "private/x", "sub/y.key", ".git/HEAD", ".casgate-0123456789abcdef.tmp"])
    links = {"out": tmp_path / "beyond", "loop": "loop", "peek": "private/x", "up": ".", "b": "a"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    gate = connect([folder], folder / "store.db", excludes=["private/", "*.key"])
    gate.read("a")
    entries = gate.ok("list_files", ignored=True)["entries"]
    assert [(each["path"], each["type"], each.get("target")) for each in entries] == [
        ("a", "file", None),
        ("b", "link", "a"),
        ("sub", "folder", None),
        ("up", "link", "."),
    ]
    for name in ("out", "private", "store.db", ".."):
        assert gate.call("list_files", path=name).error == "not_allowed"
    assert not [p for p in paths(connect([folder], folder / "store.db")) if "store.db" in p]


@pytest.mark.linux
def test_odd_names_pipes_and_times_do_no_harm(serve, folder):
    plant(folder, ["two\nlines", os.fsdecode(b"caf\xe9"), "old", "~x", "a&b=c +%41"])
    os.mkfifo(folder / "pipe")
    os.mkfifo(folder / ".gitignore")
    os.utime(folder / "old", (0, -(10**9)))
    server = serve()
    result = server.ok("list_files")
    kinds = {each["path"]: each["type"] for each in result["entries"]}
    assert (kinds["caf\ufffd"], kinds["pipe"], kinds["two\nlines"]) == ("other", "other", "file")
    assert len(result.text.splitlines()) == 1 + len(kinds) == 8
    assert listed(pages(server, limit=1)) == list(kinds)


def test_several_folders_are_listed_once_each(connect, tmp_path):
    plant(tmp_path, ["one/a", "one/in/b", "two/c", "two/d"])
    gate = connect([tmp_path / "one", tmp_path / "two", tmp_path / "one/in"])
    expected = ["a", "in", "in/b", *(f"{tmp_path.resolve().as_posix()}/two/{n}" for n in "cd")]
    assert paths(gate) == listed(pages(gate, limit=1)) == expected


def test_an_exclusion_holds_from_each_of_two_nested_folders(connect, folder):
    plant(folder, ["x", "in/x", "in/y", "in/deep/x"])
    gate = connect([folder, folder / "in"], excludes=["/x", "in/y"])
    assert paths(gate, "file") == paths(gate, "file", path="in") == ["in/deep/x"]


def test_pages_go_on_when_their_place_has_gone(local, folder):
    plant(folder, ["a/1", "a/2", "b/1"])
    cursor = local.ok("list_files", limit=2)["cursor"]
    shutil.rmtree(folder / "a")
    assert paths(local, cursor=cursor) == ["b", "b/1"]


@pytest.mark.posix
def test_a_page_stays_under_the_size_that_clients_show(local, folder):
    names = ['"' * 200 + f"/{number:03}" + "é" * 100 for number in range(200)]
    plant(folder, names)
    found = pages(local, limit=10_000)
    assert listed(found)[1:] == names
    for page in found:
        assert len(page.text) <= 30_000 and len(json.dumps(page, ensure_ascii=False)) <= 30_000


@pytest.mark.posix
def test_a_large_folder_is_read_again_only_once_it_changes(local, folder, monkeypatch):
    plant(folder, [f"{number:04}" for number in range(1200)])
    if folder.stat().st_ctime_ns % 10**7 == 0:
        pytest.skip("the file system's stamps are coarse")
    time.sleep(2 * browse._TICK_NS / 1e9)
    scandir, opened = os.scandir, []
    monkeypatch.setattr(os, "scandir", lambda path: opened.append(path) or scandir(path))
    assert len(listed(pages(local))) == len(listed(pages(local))) == 1200
    assert opened == [str(folder)]
    plant(folder, ["!new"])
    assert paths(local, limit=1) == ["!new"]


def test_a_walk_that_runs_out_of_time_goes_on_by_cursor(project, monkeypatch):
    expected = paths(project, glob="*.py")
    monkeypatch.setattr(listing, "_SECONDS", -1)
    found = pages(project, glob="*.py")
    assert len(found) > 1 and listed(found) == expected


def test_a_folder_that_cannot_be_opened_is_named(local, folder, monkeypatch):
    plant(folder, ["locked/a", "z"])
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    result = local.ok("list_files")
    assert listed([result]) == ["locked", "z"] and result["unreadable"] == ["locked"]
    assert local.call("list_files", path="locked").error == "not_allowed"


def test_the_two_tools_fit_their_share_of_the_tool_list():
    ours = [
        {field: tool[field] for field in ("name", "description", "inputSchema")}
        for tool in Toolbox().definitions
        if tool["name"] in ("list_files", "search_files")
    ]
    assert len(ours) == 2 and len(json.dumps(ours, separators=(",", ":"))) <= 1900
