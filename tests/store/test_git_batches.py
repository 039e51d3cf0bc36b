"""Texts that are fetched or stored together come out as they do one by one."""

import subprocess

import pytest
from repositories import Git

from casgate.store.base.git import repository_of

TEXTS = {"a.txt": b"a\n", "empty": b"", "two words": b"\0\n\n", "é.md": b"$Id$\nb", "c.bat": b"c\n"}


@pytest.mark.parametrize(
    ("attributes", "autocrlf"),
    [("* text=auto", "false"), ("*.bat eol=crlf\n*.md ident", "input"), ("", "true")],
)
def test_texts_come_as_git_would_check_them_out(tmp_path, attributes, autocrlf):
    for name, text in (TEXTS | {".gitattributes": attributes.encode()}).items():
        (tmp_path / name).write_bytes(text)
    for words in ("init -q", f"config core.autocrlf {autocrlf}", "add ."):
        subprocess.run(["git", *words.split()], cwd=tmp_path, check=True, capture_output=True)
    repository = repository_of(str(tmp_path))
    tree = repository.run("write-tree").decode().strip()
    blobs = repository.blobs_at(tree, [str(tmp_path / name) for name in (*TEXTS, "missing")])
    assert repository.checked_out(blobs.items()) == [
        repository.run("cat-file", "--filters", f"{tree}:{name}") for name in TEXTS
    ]


@pytest.mark.posix
@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_blobs_that_are_read_from_trees_are_those_that_git_names(tmp_path, hashes):
    git, odd = Git(tmp_path), "a 1\tblob"
    git("init", "-q", f"--object-format={hashes}")
    for folder in (tmp_path, tmp_path / "in", tmp_path / "in" / odd):
        folder.mkdir(exist_ok=True)
        for name, text in TEXTS.items():
            (folder / name).write_bytes(text + folder.name.encode())
        (folder / "link").symlink_to("a.txt")
    (tmp_path / "a.txt").chmod(0o755)
    git("add", ".")
    tree = git("write-tree").strip()
    git("update-index", "--add", "--cacheinfo", f"160000,{'1' * len(tree)},module")
    tree, lost = git("write-tree").strip(), git("rev-parse", ":in/empty").strip()
    (tmp_path / ".git" / "objects" / lost[:2] / lost[2:]).unlink()
    repository = repository_of(str(tmp_path))
    paths = [
        str(tmp_path / folder / name)
        for folder in ("", "in", f"in/{odd}", "missing", "a.txt", "module")
        for name in (*TEXTS, "link", "in", "module", "missing")
    ]
    one_by_one = repository.blob_ids([f"{tree}:{repository.name_of(path)}" for path in paths])
    assert any(one_by_one) and list(map(repository.blobs_at(tree, paths).get, paths)) == one_by_one
